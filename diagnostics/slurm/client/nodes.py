"""Reads nodes from `scontrol show node`.

Unlike sinfo it lists nodes that are in no partition, and needs one RPC. Its many-line form indents each further line of
a reason, so nothing in a reason can pass for a field.
"""

import re
from dataclasses import dataclass
from datetime import datetime

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.masking import mask_reason
from diagnostics.slurm.client import units
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import epoch, optional
from diagnostics.threads import compute
from diagnostics.transport.commands import Command, Output, Transport
from diagnostics.words import clip

HOSTLIST = r"[A-Za-z0-9_]([A-Za-z0-9_.,-]|\[[0-9,-]+])*"
MOST_NAMED = 20_000

NODES = Command(
    "slurm.nodes",
    'scontrol --all show node "$nodes"',
    {"nodes": HOSTLIST},
    label="scontrol show node",
    max_bytes=40_000_000,
)

_FREE_TEXT = re.compile(r"\n   (?=Reason=|Comment=|Extra=)")
_FIELD = re.compile(
    r" (State|Partitions|CPUTot|RealMemory|Gres|AvailableFeatures|NodeAddr|NodeHostName|Version|BootTime"
    r"|SlurmdStartTime|Boards|Sockets|CoresPerSocket|ThreadsPerCore|TmpDisk)=(\S*)"
)
_REASON = re.compile(
    r"Reason=(?P<first>.*?)(?: \[(?P<by>[^\[\]\s]+)@(?P<at>\d+)\])?(?P<rest>(?:\n {10}.*)*)$", re.MULTILINE
)
_ASLEEP = frozenset({"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    base: str  # IDLE, MIXED, DOWN ...
    flags: frozenset[str] = frozenset()  # DRAIN, NOT_RESPONDING ...
    reason: str = ""
    reason_by: str | None = None
    since: datetime | None = None
    partitions: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    gres: str = ""
    cpus: int = 0
    memory_mb: int = 0
    tmp_disk_mb: int = 0
    boards: int = 1
    sockets: int = 1
    cores_per_socket: int = 1
    threads_per_core: int = 1
    address: str = ""  # NodeAddr
    host_name: str = ""  # NodeHostName
    version: str | None = None
    booted: datetime | None = None
    slurmd_started: datetime | None = None
    read_at: datetime | None = None

    @property
    def gpus(self) -> int:
        return units.gpus(self.gres)

    @property
    def awake(self) -> bool:
        return self.base != "FUTURE" and not self.flags & _ASLEEP

    @property
    def busy(self) -> bool:
        """It runs a job, or is cleaning up after one."""
        return self.base in ("ALLOCATED", "MIXED") or "COMPLETING" in self.flags

    @property
    def silent(self) -> bool:
        """A node that is powered down is not expected to answer."""
        return "NOT_RESPONDING" in self.flags and self.awake

    @property
    def taken_out(self) -> bool:
        """In a state that only a resume ends."""
        return self.base in ("DOWN", "ERROR") or bool(self.flags & {"DRAIN", "FAIL", "INVALID_REG"})

    @property
    def out(self) -> bool:
        return self.taken_out or self.silent

    @property
    def state(self) -> str:
        """As sinfo words it, except that `inval` keeps its `*`, and `maint` hides no fault."""
        words = {
            "INVALID_REG": "inval",
            "REBOOT_ISSUED": "reboot",
            "DRAIN": "draining" if self.busy else "drained",
            "FAIL": "failing" if self.busy else "fail",
            "COMPLETING": "down" if self.base == "DOWN" else "completing",
        }
        word = next((word for flag, word in words.items() if flag in self.flags), self.base.lower())
        return word + ("*" if self.silent else "~" if "POWERED_DOWN" in self.flags else "")


def parse_nodes(output: Output) -> list[Node]:
    records = ("\n\n" + output.stdout).split("\n\nNodeName=")[1:]
    return [node for record in records if (node := _parse_node(record, output.at))]


async def read_nodes(transport: Transport, nodes: str) -> list[Node]:
    """The nodes of a hostlist, in its order. Only names that Slurm lists pass, so not ALL or a NodeSet."""
    names = hostlist.expand(nodes, MOST_NAMED)
    if not names:
        raise BadInput("Name a node, like node07 or node[01-04].")
    [output] = await transport.run([NODES(nodes=hostlist.fold(names))])
    if not re.search(r"^Node \S+ not found$", output.stdout, re.MULTILINE):
        require(output)
    found = {node.name: node for node in await compute(parse_nodes, output)}
    if missing := [name for name in names if name not in found]:
        # scontrol may stop at the first name that it does not know, and then says nothing of the rest.
        unknown = re.findall(r"^Node (\S+) not found$", output.stdout, re.MULTILINE) or missing
        raise BadInput(f"Slurm has no node named {clip(hostlist.fold(unknown), 100)}; sinfo -N lists the names.")
    return [found[name] for name in names]


def _parse_node(record: str, read_at: datetime) -> Node | None:
    fixed, *free = _FREE_TEXT.split(record, maxsplit=1)
    fields = dict(_FIELD.findall(fixed))
    if "State" not in fields or "CPUTot" not in fields:
        return None  # a Comment that holds an empty line
    base, *flags = fields["State"].replace("*", "+NOT_RESPONDING").split("+")
    reason = _REASON.match(free[0]) if free else None

    def number(name: str) -> int:
        return int(fields[name]) if fields.get(name, "").isdecimal() else 0

    def items(name: str) -> tuple[str, ...]:
        return tuple(fields[name].split(",")) if optional(fields.get(name, "")) else ()

    return Node(
        name=fixed.split(maxsplit=1)[0],
        base=base,
        flags=frozenset(flags),
        reason=mask_reason(reason["first"] + reason["rest"].replace("\n" + " " * 10, "\n")) if reason else "",
        reason_by=reason["by"] if reason else None,
        since=epoch(reason["at"] or "") if reason else None,
        partitions=items("Partitions"),
        features=items("AvailableFeatures"),
        gres=optional(fields.get("Gres", "")) or "",
        cpus=number("CPUTot"),
        memory_mb=number("RealMemory"),
        tmp_disk_mb=number("TmpDisk"),
        boards=number("Boards"),
        sockets=number("Sockets"),
        cores_per_socket=number("CoresPerSocket"),
        threads_per_core=number("ThreadsPerCore"),
        address=fields.get("NodeAddr", ""),
        host_name=fields.get("NodeHostName", ""),
        version=optional(fields.get("Version", "")),
        booted=epoch(fields.get("BootTime", "")),
        slurmd_started=epoch(fields.get("SlurmdStartTime", "")),
        read_at=read_at,
    )
