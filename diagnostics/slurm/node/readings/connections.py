"""Connections between the controller and a host, in both directions."""

import re
from dataclasses import dataclass
from enum import StrEnum

from diagnostics.findings import Evidence
from diagnostics.slurm.client.nodes import HOSTLIST
from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.slurm.node.readings.text import number, pairs, sections
from diagnostics.transport.commands import Command, Output

# `resolve NAME` sets $address to its addresses, and `connect PORT` sets $connection to how a TCP connection to the
# first ends. The clock starts once bash has, so a host that is merely busy does not pass for a blocked port.
CONNECT = r"""
resolve() {
  rows=$(timeout 8 getent ahostsv4 "$1") || rows=$(timeout 2 getent ahostsv6 "$1")
  address= before=
  for word in $rows; do [ "$word" != STREAM ] || case ,$address, in
    *,"$before",*) ;; *) address=${address:+$address,}$before ;; esac; before=$word; done
}
connect() {
  command -v bash >/dev/null || { connection=untested; return; }
  try='(sleep 4; kill $$) >/dev/null 2>&1 & true </dev/tcp/$0/$1 && echo open; kill $!'
  case $(bash -c "$try" "${address%%,*}" "$1" 2>&1) in
    *open*) connection=open ;; *refused*) connection=refused ;; *) connection=silent ;; esac
}
"""


# An authenticated request the other way, from this host to the controller. If it fails, how far a connection gets.
ROUTE = Command(
    "node.route",
    rf"""said=$(timeout 6 scontrol show config 2>&1)
    echo "$said" | sed -nE 's/^HASH_VAL += (\w+).*/hash=\1/p; s/^SLURM_VERSION += /version=/p'
    case $said in *SLURM_VERSION*) exit 0 ;; esac
    {READ_CONF}{CONNECT}
    set -- $(settings slurmctldhost; settings controladdr; settings controlmachine)
    target=${{1%%,*}}; target=${{target#*\(}}; target=${{target%\)}}
    setting slurmctldport 6817; port=${{value%-*}}
    resolve "$target"
    echo "target=$target"; echo "port=$port"; echo "address=$address"
    [ -z "$address" ] || {{ connect "$port"; echo "connection=$connection"; }}
    printf %s "$mark"; echo "$said" | tail -n 8""",
    label="scontrol show config",
    seconds=25,
)

# Run on the controller: each node's address, and how a connection to its slurmd ends.
REACH = Command(
    "node.reach",
    rf"""{READ_CONF}{CONNECT}
    setting slurmdport 6818
    scontrol --all -o show node "$nodes" | awk -v usual="$value" '/^NodeName=/ {{
      addr = ""; port = usual
      for (i = 2; i <= NF && $i !~ /^(OS|RealMemory)=/; i++) {{
        if ($i ~ /^NodeAddr=/) addr = substr($i, 10); else if ($i ~ /^Port=/) port = substr($i, 6) }}
      if (addr) print substr($1, 10), port, addr }}' | head -n 256 | {{
      while read -r name port addr; do
        (resolve "$addr"; [ -z "$address" ] || connect "$port"; echo "$name $port ${{address:+$connection $address}}") &
      done; wait; }} | sort""",
    {"nodes": HOSTLIST},
    label="connections to slurmd",
    seconds=25,
)


class Connection(StrEnum):
    OPEN = "open"
    REFUSED = "refused"
    SILENT = "silent"
    UNRESOLVED = "unresolved"
    UNTESTED = "untested"

    @classmethod
    def parse(cls, word: str) -> "Connection":
        return next((member for member in cls if member == word), cls.UNRESOLVED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reach:
    """A TCP connection to a daemon."""

    source: str
    port: int
    connection: Connection
    addresses: tuple[str, ...]

    def evidence(self, target: str) -> Evidence:
        if self.connection is Connection.UNRESOLVED:
            return Evidence(self.source, f"getent finds no address for {target}")
        outcome = "no answer" if self.connection is Connection.SILENT else self.connection
        return Evidence(self.source, f"{target} ({', '.join(self.addresses)}) port {self.port}: {outcome}")


def parse_reach(output: Output) -> dict[str, Reach]:
    return {
        name: Reach(
            source=output.source, port=int(port), connection=Connection.parse(how), addresses=tuple(found.split(","))
        )
        for name, port, how, found in re.findall(r"^(\S+) (\d+) ?(\w*) ?(\S*)$", output.stdout, re.MULTILINE)
    }


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """A request from a host to the controller."""

    answered: bool
    same_conf: bool | None  # as the one that the controller has loaded
    target: str
    reach: Reach | None  # tried only if the request failed
    error: str

    @classmethod
    def parse(cls, output: Output) -> "Route":
        facts, error = sections(output, 2)
        said = pairs(facts)
        reach = Reach(
            source=output.source,
            port=number(said.get("port")) or 0,
            connection=Connection.parse(said.get("connection", "")),
            addresses=tuple(said.get("address", "").split(",")),
        )
        return cls(
            answered="version" in said,
            same_conf=said["hash"] == "Match" if "hash" in said else None,
            target=said.get("target", ""),
            reach=reach if said.get("target") else None,
            error=error.strip(),
        )
