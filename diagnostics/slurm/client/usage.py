"""Reads what each node is doing, and the names that people may call things by."""

import re
from dataclasses import dataclass
from typing import Literal

from diagnostics import hostlist
from diagnostics.names import Names
from diagnostics.slurm.client import units
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import Command, Output, Transport

_FIELDS = ("PartitionName", "Available", "NodeList", "StateComplete", "Gres", "GresUsed")
NODE_USE = Command(
    "slurm.node-use", f"sinfo --all --noheader --exact {columns(_FIELDS)}", label="sinfo", max_bytes=20_000_000
)
# A site without accounting knows only the users who have jobs.
USER_NAMES = Command(
    "slurm.user-names",
    "{ squeue --all --noheader --states=all -o %u; sacctmgr -nP show user format=User; } | sort -u",
    label="squeue and sacctmgr",
    seconds=8,
)

Activity = Literal["in_use", "idle", "reserved", "powered_down"]
_ACTIVITIES: dict[Activity, set[str]] = {
    "in_use": {"allocated", "mixed", "completing"},
    "reserved": {"reserved", "maintenance", "maint"},
    "powered_down": {"powered_down", "powering_down", "powering_up", "future"},
}


@dataclass(frozen=True, slots=True)
class NodeUse:
    activity: Activity  # whether it is out is the census's to say
    gpus: int
    gpus_in_use: int


@dataclass(frozen=True, slots=True)
class PartitionUse:
    starts_jobs: bool
    nodes: dict[str, NodeUse]


async def read_use(transport: Transport) -> dict[str, PartitionUse]:
    [output] = await transport.run([NODE_USE()])
    return await compute(_parse_use, require(output))


async def read_names(transport: Transport) -> Names:
    partitions = await read_use(transport)
    return Names(frozenset(name for each in partitions.values() for name in each.nodes), frozenset(partitions))


async def read_users(transport: Transport) -> frozenset[str]:
    [output] = await transport.run([USER_NAMES()])
    return frozenset(require(output).stdout.split())


def _parse_use(output: Output) -> dict[str, PartitionUse]:
    partitions: dict[str, PartitionUse] = {}
    for row in rows(output, _FIELDS):
        # A partition in the state DRAIN takes no new job, but still starts those that it has.
        partition = partitions.setdefault(row["PartitionName"], PartitionUse(row["Available"] in ("up", "drain"), {}))
        states = set(re.findall("[a-z_]+", row["StateComplete"].lower()))
        activity: Activity = next((name for name, signs in _ACTIVITIES.items() if signs & states), "idle")
        use = NodeUse(activity, units.gpus(row["Gres"]), units.gpus(row["GresUsed"]))
        partition.nodes.update(dict.fromkeys(hostlist.expand(row["NodeList"]), use))
    return partitions
