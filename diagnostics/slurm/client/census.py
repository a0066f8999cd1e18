"""Which nodes are out, among all of a cluster's or some of them."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Unread
from diagnostics.slurm.client.fence import FENCE_PREFIX
from diagnostics.slurm.client.nodes import Node, parse_nodes, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.reservations import RESERVATIONS, Reservation, parse_reservations
from diagnostics.slurm.client.table import columns, epoch, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import WORD, Command, Output, Transport
from diagnostics.words import clip

SLOW_TO_COMPLETE = timedelta(seconds=30)  # Slurm's default KillWait; an ordinary job is gone well before

# At 10,000 nodes the records are 6 MB. So the far side only counts the healthy ones, and sends one short record for
# all those of the rest that are alike, with their names joined by commas.
UNWELL = Command(
    "slurm.unwell-nodes",
    r"""{ scontrol --all show node || printf '\n\nfailed\n'; } | awk -v RS= -v ORS='\n\n' '
    function field(name,  rest) {
        if (!(at = index($0, " " name "="))) return ""
        rest = substr($0, at + 1); return "\n   " substr(rest, 1, match(rest, /[ \n]|$/) - 1)
    }
    $0 == "failed" { exit 1 }
    !/^NodeName=/ { next }
    { total++ }
    /\n   State=[A-Z_+]*(DOWN[+ ]|DRAIN|FAIL|ERROR|INVALID|NOT_RESP|COMPLETING|MAINT|\*)/ {
        name = substr($0, 10, match($0, /[ \n]/) - 10)
        key = field("State") field("CPUTot") field("Gres") field("Partitions")
        if (match($0, /\n   (Reason|Comment|Extra)=/) && substr($0, RSTART + 4, 1) == "R") key = key substr($0, RSTART)
        if (key in names) names[key] = names[key] "," name; else names[order[++kinds] = key] = name
    }
    END {
        for (kind = 1; kind <= kinds; kind++) print "NodeName=" names[order[kind]] order[kind]
        print "Total=" total + 0
    }'""",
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
    out: tuple[Node, ...]  # also those slow to finish a job or fenced for a test, with `since` set to when that began
    read_at: datetime
    unread: tuple[Unread, ...] = ()
    maintenance: tuple[Reservation, ...] = ()  # under way or to come, on nodes in scope
    fences: Mapping[str, Reservation] = field(default_factory=dict)  # by node
    stale: str = ""  # why this earlier read stands in for a new one


async def read_census(transport: Transport, scope: str = "") -> Census:
    """`scope` is a partition or a hostlist."""
    if scope:
        nodes, [reserved] = await asyncio.gather(read_scope(transport, scope), transport.run([RESERVATIONS()]))
        total, read_at = len(nodes), nodes[0].read_at
    else:
        output, reserved = await transport.run([UNWELL(), RESERVATIONS()])
        nodes = await compute(_parse_unwell, require(output))
        total, read_at = int(output.stdout.rpartition("Total=")[2]), output.at
    assert read_at
    names = {node.name for node in nodes}
    reservations = [
        each
        for each in parse_reservations(reserved).values()
        if "MAINT" in each.flags
        and each.end > read_at
        and not (scope and names.isdisjoint(hostlist.expand(each.hosts)))
    ]
    fences = {each.hosts: each for each in reservations if each.name.startswith(FENCE_PREFIX)}
    in_service = [node for node in nodes if not node.out]
    fenced = [replace(node, since=fences[node.name].start) for node in in_service if node.name in fences]
    completing = [node for node in in_service if "COMPLETING" in node.flags and node.name not in fences]
    slow, unread = await _slow_to_complete(transport, completing) if completing else ([], ())
    return Census(
        total,
        (*(node for node in nodes if node.out), *fenced, *slow),
        read_at,
        unread if reserved.ok else (*unread, reserved.unread()),
        tuple(each for each in reservations if each not in fences.values()),
        fences,
    )


async def listed_nodes(transport: Transport) -> set[str]:
    [output] = await transport.run([NODE_NAMES()])
    return set(hostlist.expand(require(output).stdout))


def _parse_unwell(output: Output) -> list[Node]:
    """Of each node only its state, reason, size and partitions are known."""
    nodes = []
    for alike in parse_nodes(output):
        shared = {each.name: getattr(alike, each.name) for each in fields(Node) if each.name != "name"}
        nodes += [Node(name=name, **shared) for name in alike.name.split(",")]
    return nodes


async def read_scope(transport: Transport, scope: str) -> list[Node]:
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
