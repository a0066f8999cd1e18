"""Which nodes are out, among all of a cluster's or some of them."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Unread
from diagnostics.slurm.client.nodes import Node, parse_nodes, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, epoch, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import WORD, Command, Transport
from diagnostics.words import clip

SLOW_TO_COMPLETE = timedelta(seconds=30)  # Slurm's default KillWait; an ordinary job is gone well before

# Healthy nodes are only counted, on the far side: at 10,000 nodes their records are 6 MB.
UNWELL = Command(
    "slurm.unwell-nodes",
    r"""{ scontrol --all show node || printf '\n\nfailed\n'; } | awk -v RS= -v ORS='\n\n' '
    $0 == "failed" { exit 1 }
    /^NodeName=/ { total++ }
    /\n   State=[A-Z_+]*(DOWN[+ ]|DRAIN|FAIL|ERROR|INVALID|NOT_RESP|COMPLETING|\*)/ { print }
    END { print "Total=" total + 0 }'""",
    label="scontrol show node",
    max_bytes=100_000_000,
)
PARTITION_NODES = Command("slurm.partition-nodes", 'sinfo -h -p "$partition" -o %N', {"partition": WORD}, label="sinfo")
NODE_NAMES = Command("slurm.node-names", "sinfo --all -h -o %N", label="sinfo")
_COMPLETING_FIELDS = ("EndTime", "NodeList")
COMPLETING = Command(
    "slurm.completing-jobs",
    f"squeue --all -h -t COMPLETING {columns(_COMPLETING_FIELDS)}",
    label="squeue -t COMPLETING",
)


@dataclass(frozen=True, slots=True)
class Census:
    total: int
    out: tuple[Node, ...]  # also those that are slow to finish a job, with `since` set to its end
    read_at: datetime
    unread: tuple[Unread, ...] = ()


async def read_census(transport: Transport, scope: str = "") -> Census:
    """`scope` is a partition or a hostlist."""
    if scope:
        nodes = await _read_scope(transport, scope)
        total, read_at = len(nodes), nodes[0].read_at
    else:
        [output] = await transport.run([UNWELL()])
        nodes = await compute(parse_nodes, require(output))
        total, read_at = int(output.stdout.rpartition("Total=")[2]), output.at
    assert read_at
    completing = [node for node in nodes if "COMPLETING" in node.flags and not node.out]
    slow, unread = await _slow_to_complete(transport, completing) if completing else ([], ())
    return Census(total, (*(node for node in nodes if node.out), *slow), read_at, unread)


async def listed_nodes(transport: Transport) -> set[str]:
    [output] = await transport.run([NODE_NAMES()])
    return set(hostlist.expand(require(output).stdout))


async def _read_scope(transport: Transport, scope: str) -> list[Node]:
    if not re.fullmatch(WORD, scope):
        return await read_nodes(transport, scope)
    [partition] = await transport.run([PARTITION_NODES(partition=scope)])
    try:
        return await read_nodes(transport, require(partition).stdout.strip() or scope)
    except BadInput:
        raise BadInput(
            f"Slurm has no node, or partition with nodes, named {clip(scope, 60)}; sinfo lists them."
        ) from None


async def _slow_to_complete(transport: Transport, nodes: list[Node]) -> tuple[list[Node], tuple[Unread, ...]]:
    [output] = await transport.run([COMPLETING()])
    if not output.ok:
        names = clip(hostlist.fold(node.name for node in nodes), 100)
        return [], (Unread(f"how long {names} has been completing", output.why),)
    ended: dict[str, datetime] = {}
    for row in rows(output, _COMPLETING_FIELDS):
        if (end := epoch(row["EndTime"])) and output.at - end >= SLOW_TO_COMPLETE:
            ended |= {name: min(end, ended.get(name, end)) for name in hostlist.expand(row["NodeList"])}
    return [replace(node, since=ended[node.name]) for node in nodes if node.name in ended], ()
