"""A host's name, addresses, clock and listening ports."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.slurm.node.readings.text import number, pairs
from diagnostics.transport.commands import Command, Output

# The kernel lists the listening sockets first, before 4.4 with their half-open connections (03) among them. Reading on
# would make it walk its whole table of connections. IPv6's list may cost that anyway, so it is left out where slurmd is
# found to listen on IPv4.
IDENTITY = Command(
    "node.identity",
    rf"""date +now=%s; read -r host </proc/sys/kernel/hostname; echo "host=$host"; echo "addresses=$(hostname -I)"
    read -r up _ </proc/uptime; echo "uptime=${{up%.*}}"
    {READ_CONF}
    setting slurmuser root; echo "slurm_user=$value"; echo "slurm_uid=$(timeout 3 id -u "$value")"
    setting slurmdport 6818; ports=
    for table in /proc/net/tcp*; do
      while read -r _ near _ state _; do
        case $state in 0A) ports="$ports ${{near#*:}}" ;; 03) ;; [0-9]*) break ;; esac
      done <"$table"
      for port in $ports; do [ $((0x$port)) != "$value" ] || break 2; done
    done
    echo ports=${{ports# }}""",
    label="host name, clock and ports",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    host: str
    addresses: tuple[str, ...]
    ports: frozenset[int]  # that something listens on
    slurm_user: str
    slurm_uid: int | None
    clock_offset: float | None  # from drainbot's clock, and too low by as long as the slowest probe took
    booted: datetime | None

    @classmethod
    def parse(cls, output: Output) -> "Identity":
        said = pairs(output.stdout)
        now, uptime = number(said.get("now")), number(said.get("uptime"))
        return cls(
            host=said.get("host", "").partition(".")[0],
            addresses=tuple(said.get("addresses", "").split()),
            ports=frozenset(int(port, 16) for port in re.findall(r"\b[0-9A-F]{4}\b", said.get("ports", ""))),
            slurm_user=said.get("slurm_user") or "root",
            slurm_uid=number(said.get("slurm_uid")),
            clock_offset=now - output.at.timestamp() if now else None,
            booted=datetime.fromtimestamp(now - uptime, UTC) if now and uptime is not None else None,
        )
