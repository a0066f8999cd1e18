"""Reads the nodes of each partition, in groups that are alike: a row for each node takes sinfo seconds."""

import re
from dataclasses import dataclass, field, replace
from threading import Lock

from cachetools import LRUCache, cached

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.masking import mask_reason
from diagnostics.slurm.client import units
from diagnostics.slurm.client.table import columns, optional, rows
from diagnostics.transport.commands import WORDS, Command, Output

_FIELDS = (
    *("PartitionName", "Nodes", "NodeList", "CPUs", "Sockets", "Cores", "Memory", "Disk", "Gres", "Features"),
    *("StateComplete", "Reason"),
)
_SINFO = f"sinfo --noheader --exact --noconvert {columns(_FIELDS)}"
INVENTORY = Command("slurm.inventory", f"{_SINFO} --all", label="sinfo", max_bytes=20_000_000)
PARTITION_INVENTORY = Command(
    "slurm.partition-inventory",
    f'{_SINFO} -p "$partitions"',
    {"partitions": WORDS},
    label="sinfo",
    max_bytes=20_000_000,
)
_ACTIVE_FIELDS = ("NodeList", "features_act")
ACTIVE_FEATURES = Command(
    "slurm.active-features",
    f"sinfo --noheader --all {columns(_ACTIVE_FIELDS)}",
    label="sinfo of active features",
    max_bytes=20_000_000,
)

_OUT = frozenset({"down", "drain", "fail", "error", "future", "invalid_reg"})
_REBOOTING = frozenset({"reboot_requested", "reboot_issued"})
_NO_CONSUME = re.compile(r"([^,]+):no_consume")
_ASLEEP = frozenset({"powered_down", "powering_down", "powering_up"})


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeGroup:
    hosts: str
    count: int
    cpus: int
    threads: int = 1  # CPUs to a core, which is 1 where a site counts cores as CPUs
    memory_mb: int
    tmp_disk_mb: int = 0
    gres: dict[str, int] = field(default_factory=dict)  # under both gpu and gpu:a100
    no_consume: frozenset[str] = frozenset()  # of `gres`, those that a job asks for and does not use up
    features: frozenset[str] = frozenset()
    inactive_features: frozenset[str] = frozenset()  # available on the nodes, but not among `features` now
    state: str = "idle"
    reason: str = ""
    subset: frozenset[str] | None = None  # of `hosts`, once the group has been narrowed

    @property
    def names(self) -> frozenset[str]:
        return names_in(self.hosts) if self.subset is None else self.subset

    @property
    def out(self) -> bool:
        """Out of service until somebody acts. A node that reboots or is powered down comes back by itself."""
        words = set(self.state.split("+"))
        if words & _REBOOTING and "invalid_reg" not in words:
            return False
        return bool(words & _OUT) or ("not_responding" in words and not words & _ASLEEP)

    @property
    def in_transition(self) -> bool:
        """In service, but taking no job until it has rebooted, powered down or cleaned up after a job."""
        words = set(self.state.split("+"))
        return bool(words & {"reboot_issued", "powering_down", "completing"}) or {"reboot_requested", "drain"} <= words


# Bounded by names, as on a busy cluster every read brings new lists of thousands.
@cached(LRUCache(100_000, getsizeof=lambda names: len(names) + 1), lock=Lock())
def names_in(hosts: str) -> frozenset[str]:
    """Empty for a list that only Slurm can expand, such as feature{fast}."""
    try:
        return frozenset(hostlist.expand(hosts))
    except BadInput:
        return frozenset()


def within(groups: list[NodeGroup], names: frozenset[str]) -> list[NodeGroup]:
    return [replace(group, subset=kept, count=len(kept)) for group in groups if (kept := group.names & names)]


def without(groups: list[NodeGroup], names: frozenset[str]) -> list[NodeGroup]:
    if not names:
        return groups
    return [replace(group, subset=kept, count=len(kept)) for group in groups if (kept := group.names - names)]


def node_count(groups: list[NodeGroup]) -> int:
    return sum(group.count for group in groups)


def parse_inventory(output: Output) -> dict[str, list[NodeGroup]]:
    """The groups of each partition."""
    inventory: dict[str, list[NodeGroup]] = {}
    for row in rows(output, _FIELDS):
        groups = inventory.setdefault(row["PartitionName"], [])
        if count := units.number(row["Nodes"]):
            cpus = units.number(row["CPUs"])
            groups.append(
                NodeGroup(
                    hosts=row["NodeList"],
                    count=count,
                    cpus=cpus,
                    threads=max(cpus // (units.number(row["Sockets"], 1) * units.number(row["Cores"], 1) or 1), 1),
                    memory_mb=units.number(row["Memory"], unit="M"),
                    tmp_disk_mb=units.number(row["Disk"], unit="M"),
                    gres=units.gres(optional(row["Gres"]) or ""),
                    no_consume=frozenset(units.gres(",".join(_NO_CONSUME.findall(row["Gres"])))),
                    features=frozenset(filter(optional, row["Features"].split(","))),
                    state=row["StateComplete"].lower(),
                    reason=mask_reason(optional(row["Reason"]) or ""),
                )
            )
    return inventory


def with_active_features(inventory: dict[str, list[NodeGroup]], output: Output) -> dict[str, list[NodeGroup]]:
    """Splits the groups in which some nodes have a feature switched off."""
    active = [(names_in(row["NodeList"]), row["features_act"].split(",")) for row in rows(output, _ACTIVE_FIELDS)]

    def split(group: NodeGroup) -> list[NodeGroup]:
        parts, rest = [], [group]
        for names, features in active:
            if (off := group.features.difference(features)) and (found := within(rest, names)):
                parts.append(replace(found[0], features=group.features - off, inactive_features=off))
                rest = without(rest, names)
        return rest + parts

    return {name: [part for group in groups for part in split(group)] for name, groups in inventory.items()}
