"""A host's own copy of Slurm's configuration."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from diagnostics.slurm.config.slurm_conf import SlurmConf, parse_slurm_conf
from diagnostics.slurm.node.readings.text import pairs
from diagnostics.transport.commands import Command, Output

FETCHED = "/run/slurm/conf/slurm.conf"  # where a configless slurmd keeps what the controller sent

# Sets $conf, and reads it once: `load FILE` adds a file and what it includes to $files, and their keys to $lines.
# `settings KEY` prints all values of a key, and `setting KEY [DEFAULT]` sets $value to the last. Keys are lower-case.
READ_CONF = r"""
conf=
first() { for f; do [ -f "$f" ] && conf=$f && return; done; }
first "$SLURM_CONF" /etc/slurm/slurm.conf /etc/slurm-llnl/slurm.conf /run/slurm/conf/slurm.conf ||
  first "$(b=$(command -v sinfo); echo "${b%/bin/*}")/etc/slurm.conf" /usr/local/etc/slurm.conf \
    /cm/shared/apps/slurm/var/etc/*/slurm.conf
files= lines=
load() {
  [ -r "$1" ] && [ ${#2} -lt 4 ] || return 0
  files="$files $1"
  for line in $(sed -nE ':join; /^[^#]*\\\s*$/ { N; s/\\\s*\n//; b join }
    /^\s*(NodeName|NodeSet|DownNodes|PartitionName|Name)\s*=/Id
    /^\s*include\s/I { s/%c/*/g; s/\s*\w+/include=/ }
    s/^\s*(\w+)\s*=\s*"?([^"#[:space:]]*).*/\L\1\E=\2/p' "$1"); do
    case $line in
      include=/*) for f in ${line#*=}; do load "$f" "$2."; done ;;
      include=?*) for f in ${conf%/*}/${line#*=}; do load "$f" "$2."; done ;;
      *) lines="$lines $line" ;;
    esac
  done
}
load "$conf"
settings() { for line in $lines; do case $line in "$1"=*) echo "${line#*=}" ;; esac; done; }
setting() { value=; for line in $lines; do case $line in "$1"=*) value=${line#*=} ;; esac; done; value=${value:-$2}; }
"""


# The files are sent only where they differ from the controller's, whose checksum is `known`.
CONFIG_FILES = Command(
    "node.config-files",
    rf"""{READ_CONF}
    confs=$files files=; load "${{conf%/*}}/gres.conf"; gres=$files; load "${{conf%/*}}/cgroup.conf"
    text=$(for f in $confs $files; do
      printf '\001%s\001' "$f"; sed -E 's/^(\s*\w*Pass\s*=).*/\1hidden/I' "$f"; done)
    sum=$(printf %s "$text" | cksum); echo "sum=${{sum% *}}"; echo "conf=$conf"
    printf devices=
    for stem in /dev/nvidia $(sed 's/#.*//' $gres /dev/null | grep -oE '/dev/[A-Za-z0-9_/.-]*'); do
      for device in "$stem"*; do [ ! -e "$device" ] || printf '%s ' "$device"; done; done; echo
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
