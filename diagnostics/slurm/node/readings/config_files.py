"""A host's own copy of Slurm's configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from diagnostics.slurm.config.slurm_conf import SlurmConf, parse_slurm_conf
from diagnostics.slurm.node.readings.text import pairs
from diagnostics.transport.commands import Command, Output

FETCHED = "/run/slurm/conf/slurm.conf"  # where a configless slurmd keeps what the controller sent

# Sets $conf, and defines `files` (a file and what it includes), `settings` (all values of a key) and `setting`.
READ_CONF = r"""
conf=
first() { for f; do [ -f "$f" ] && conf=$f && return; done; }
first "$SLURM_CONF" /etc/slurm/slurm.conf /etc/slurm-llnl/slurm.conf /run/slurm/conf/slurm.conf ||
  first "$(b=$(command -v sinfo); echo "${b%/bin/*}")/etc/slurm.conf" /usr/local/etc/slurm.conf \
    /cm/shared/apps/slurm/var/etc/*/slurm.conf
files() {
  [ -r "$1" ] && [ ${#2} -lt 4 ] || return 0
  echo "$1"
  for i in $(sed -nE 's/%c/*/g; s/^\s*include\s+"?([^" #\r]+).*/\1/Ip' "$1"); do
    case $i in /*) ;; *) i=${conf%/*}/$i ;; esac
    for j in $i; do (files "$j" "$2."); done
  done
}
confs=$(files "$conf")
settings() { sed -nE "s/^\s*($1)\s*=\s*\"?([^\"#[:space:]]*).*/\2/Ip" $confs /dev/null; }
setting() { sed -nE "/^\s*($1)\s*=\s*\"?([^\"#[:space:]]*).*/I { s//\2/; h }; \$ { x; p }" $confs /dev/null; }
"""


# The files are sent only where they differ from the controller's, whose checksum is `known`.
CONFIG_FILES = Command(
    "node.config-files",
    rf"""{READ_CONF}
    gres=$(files "${{conf%/*}}/gres.conf")
    text=$(for f in $confs $gres $(files "${{conf%/*}}/cgroup.conf"); do
      printf '\001%s\001' "$f"; sed -E 's/^(\s*\w*Pass\s*=).*/\1hidden/I' "$f"; done)
    sum=$(printf %s "$text" | cksum); echo "sum=${{sum% *}}"; echo "conf=$conf"
    echo devices=$(ls -d /dev/nvidia* $(sed -E 's/#.*//' $gres /dev/null | grep -oE '/dev/[A-Za-z0-9_/.-]*' |
      sed 's/$/*/') 2>/dev/null)
    [ "${{sum% *}}" = "$known" ] || printf %s "$text" | sed "s/\x01/$mark/g" """,
    {"known": "[0-9]{1,10}"},
    label="slurm.conf",
    max_bytes=8_000_000,
)


@dataclass(frozen=True, kw_only=True)
class ConfigFiles:
    checksum: str
    path: str  # of slurm.conf; empty if there is none
    texts: Mapping[str, str]  # empty where they are the controller's
    devices: frozenset[str]

    @classmethod
    def parse(cls, output: Output) -> "ConfigFiles":
        head, *rest = output.stdout.split("\0")
        said = pairs(head)
        return cls(
            checksum=said.get("sum", "0"),
            path=said.get("conf", ""),
            texts=dict(zip(rest[::2], rest[1::2], strict=False)),
            devices=frozenset(said.get("devices", "").split()),
        )

    @cached_property
    def conf(self) -> SlurmConf | None:
        return _parsed(self.path, *self.texts.items()) if self.path in self.texts else None

    def beside(self, name: str) -> str:
        return str(PurePosixPath(self.path).with_name(name)) if self.path else name


@lru_cache(maxsize=2)  # every question reads the controller's files again, and they may name 10,000 nodes
def _parsed(path: str, *texts: tuple[str, str]) -> SlurmConf:
    return parse_slurm_conf(path, dict(texts))
