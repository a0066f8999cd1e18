"""Reads partitions."""

import re
from dataclasses import dataclass, field

from diagnostics.slurm.client import units
from diagnostics.slurm.client.table import optional
from diagnostics.transport.commands import Command, Output

PARTITIONS = Command("slurm.partitions", "scontrol --all --oneliner show partition", label="scontrol show partition")


@dataclass(frozen=True, slots=True)
class AccessList:
    allowed: frozenset[str] = frozenset()  # empty: all who are not denied
    denied: frozenset[str] = frozenset()

    def admits(self, *names: str) -> bool:
        return not self.allowed.isdisjoint(names) if self.allowed else self.denied.isdisjoint(names)


@dataclass(frozen=True, slots=True, kw_only=True)
class Partition:
    name: str
    state: str = "UP"
    qos: str = ""
    total_nodes: int = 0
    max_minutes: int = units.UNLIMITED
    default_minutes: int = units.UNLIMITED
    min_nodes: int = 0
    max_nodes: int = units.UNLIMITED
    max_cpus_per_node: int = units.UNLIMITED
    max_memory_mb: int = 0  # per node
    max_memory_per_cpu_mb: int = 0
    accounts: AccessList = AccessList()
    qoses: AccessList = AccessList()
    groups: AccessList = AccessList()
    root_only: bool = False
    needs_reservation: bool = False
    exclusive: bool = False
    open_to_moves: bool = True
    tier: int = 1
    preempt_mode: str = "OFF"
    billing_weights: dict[str, float] = field(default_factory=dict)


def settings(line: str) -> dict[str, str]:
    """A line of `scontrol --oneliner`, for records without free text."""
    return dict(re.findall(r"(\S+?)=(\S*)", line))


def parse_partitions(output: Output) -> dict[str, Partition]:
    records = [settings(line) for line in output.stdout.splitlines() if line.startswith("PartitionName=")]
    return {record["PartitionName"]: _partition(record) for record in records}


def _partition(record: dict[str, str]) -> Partition:
    def names(key: str) -> frozenset[str]:
        return (
            frozenset(record[key].split(",")) if optional(record.get(key, "")) and record[key] != "ALL" else frozenset()
        )

    return Partition(
        name=record["PartitionName"],
        state=record["State"],
        qos=optional(record.get("QoS", "")) or "",
        max_minutes=units.minutes(record["MaxTime"]),
        default_minutes=units.minutes(record["DefaultTime"]),
        total_nodes=units.number(record["TotalNodes"]),
        min_nodes=units.number(record["MinNodes"]),
        max_nodes=units.number(record["MaxNodes"], units.UNLIMITED),
        max_cpus_per_node=units.number(record["MaxCPUsPerNode"], units.UNLIMITED),
        max_memory_mb=units.number(record.get("MaxMemPerNode", "")),
        max_memory_per_cpu_mb=units.number(record.get("MaxMemPerCPU", "")),
        accounts=AccessList(names("AllowAccounts"), names("DenyAccounts")),
        qoses=AccessList(names("AllowQos"), names("DenyQos")),
        groups=AccessList(names("AllowGroups")),
        root_only=record["RootOnly"] == "YES",
        needs_reservation=record["ReqResv"] == "YES",
        exclusive=record["OverSubscribe"] == "EXCLUSIVE" or record.get("Exclusive") == "NODE",
        open_to_moves=record["State"] == "UP" and record["Hidden"] == "NO" and not names("AllocNodes"),
        tier=units.number(record["PriorityTier"]),
        preempt_mode=record["PreemptMode"],
        billing_weights=_weights(record.get("TRESBillingWeights", "")),
    )


def _weights(text: str) -> dict[str, float]:
    """`CPU=1.0,Mem=0.25G`: the suffix says per how much, and memory is counted in MiB."""
    weights = {}
    for name, weight, suffix in re.findall(r"([^,=]+)=([\d.]+)([KMGTPkmgtp]?)", text):
        unit = "M" if name.lower() == "mem" else ""
        weights[name.lower()] = float(weight) / (units.number(f"1024{suffix}", unit=unit) / 1024)
    return weights
