"""The nodes that are in service, by kind, and some of the users who send them jobs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from diagnostics import hostlist
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, optional, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import WORD, Command, Output, Transport

_FIELDS = ("StateCompact", "PartitionName", "CPUs", "Memory", "Gres", "Features", "NodeList")
IN_SERVICE = Command(
    "slurm.nodes-in-service",
    f"sinfo --all --noheader --exact --responding {columns(_FIELDS)}",
    label="sinfo",
    max_bytes=20_000_000,
)
# Users whom the login host knows: first those with jobs in the queue, and on a quiet cluster any that Slurm has.
RECENT_USERS = Command(
    "slurm.recent-users",
    r"""users=$(timeout 4 squeue --all -h -t all -o %u | awk '!seen[$0]++ && ++n <= 12')
    set -- $users
    [ $# -ge 12 ] || users="$users $(timeout 2 sacctmgr -nP list user format=user | head -n 12)"
    set -- $users
    [ $# = 0 ] || timeout 3 getent passwd -- "$@" | cut -d: -f1""",
    label="squeue",
)
USERS_ON_NODE = Command("slurm.users-on-node", 'squeue --all -h -w "$node" -o %u', {"node": WORD}, label="squeue")

_MOST_USERS = 12
# Nodes that run jobs, or could at once. sinfo marks the others with a word or a suffix of their own.
_SERVING = re.compile(r"(idle|mix|alloc|comp|plnd|resv)[-+@]?")


@dataclass(frozen=True, slots=True)
class NodeKind:
    """Nodes of one kind are meant to be alike."""

    hardware: tuple[int, int, str]  # CPUs, memory and GRES
    features: frozenset[str]
    partitions: frozenset[str]

    @classmethod
    def of(cls, node: Node) -> "NodeKind":
        return _kind(node.cpus, node.memory_mb, node.gres, node.features, node.partitions)


@dataclass(frozen=True, slots=True)
class Fleet:
    kinds: Mapping[NodeKind, list[str]]  # the nodes in service; empty where sinfo failed
    users: tuple[str, ...]
    listing: Output

    @property
    def names(self) -> list[str]:
        """Raises CannotAnswer where sinfo failed."""
        require(self.listing)
        return sorted(name for names in self.kinds.values() for name in names)


async def read_fleet(transport: Transport) -> Fleet:
    listing, users = await transport.run([IN_SERVICE(), RECENT_USERS()])
    named = [user for user in dict.fromkeys(users.stdout.split()) if re.fullmatch(WORD, user) and user != "root"]
    return Fleet(await compute(_parse_kinds, listing), tuple(sorted(named[:_MOST_USERS])), listing)


async def nodes_in_service(transport: Transport) -> list[str]:
    [listing] = await transport.run([IN_SERVICE()])
    return Fleet(await compute(_parse_kinds, listing), (), listing).names


def _parse_kinds(output: Output) -> dict[NodeKind, list[str]]:
    partitions: dict[str, list[str]] = defaultdict(list)
    hardware: dict[str, tuple[str, str, str, str]] = {}
    for row in rows(output, _FIELDS) if output.ok else ():
        if _SERVING.fullmatch(row["StateCompact"]):
            for name in hostlist.expand(row["NodeList"]):
                partitions[name].append(row["PartitionName"])
                hardware[name] = row["CPUs"], row["Memory"], row["Gres"], row["Features"]
    alike = defaultdict(list)
    for name in sorted(hardware):
        alike[hardware[name], tuple(partitions[name])].append(name)
    kinds: dict[NodeKind, list[str]] = defaultdict(list)
    for ((cpus, memory, gres, features), its_partitions), names in alike.items():
        sizes = int(cpus.rstrip("+")), int(memory.rstrip("+"))
        kinds[_kind(*sizes, optional(gres) or "", filter(optional, features.split(",")), its_partitions)] += names
    return dict(kinds)


def _kind(cpus: int, memory_mb: int, gres: str, features: Iterable[str], partitions: Iterable[str]) -> NodeKind:
    # Nodes that register themselves differ by a few megabytes, and only a registered node shows its GPUs' sockets.
    hardware = cpus, round(memory_mb / 4096), re.sub(r"\(.*?\)", "", gres)
    return NodeKind(hardware, frozenset(features), frozenset(partitions))
