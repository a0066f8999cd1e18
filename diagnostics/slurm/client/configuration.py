"""All that administrators set, as plain values that can be compared from one read to the next."""

import re
from collections.abc import Iterator, Mapping, Sequence

from diagnostics.masking import mask
from diagnostics.slurm.client.fence import FENCE_PREFIX
from diagnostics.slurm.client.partitions import PARTITIONS, settings
from diagnostics.slurm.client.reservations import RESERVATIONS
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.client.table import epoch
from diagnostics.system import Configuration
from diagnostics.transport.commands import Command, Output, Transport
from diagnostics.words import moment

_LIMITS = (
    *("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpSubmitJobs", "GrpWall"),
    *("MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESMinsPerJob", "MaxWall"),
)
_OF_QOS = (
    *_LIMITS,
    *("MaxTRESPerUser", "MaxJobsPerUser", "MaxSubmitJobsPerUser", "MinTRESPerJob"),
    *("MaxTRESPerAccount", "MaxJobsPerAccount", "MaxSubmitJobsPerAccount", "Priority", "Flags", "Preempt"),
)
_OF_ASSOCIATIONS = (*_LIMITS, "MaxJobs", "MaxSubmitJobs")
QOS_LIMITS = Command(
    "slurm.qos-settings", f"sacctmgr -nP show qos format=Name,{','.join(_OF_QOS)}", label="sacctmgr show qos"
)
# Without WOPLimits, a limit on an account would also be printed for each of its users.
ASSOCIATION_LIMITS = Command(
    "slurm.association-settings",
    f"all=$(sacctmgr -nP show assoc WOPLimits format=Cluster,Account,User,Partition,{','.join(_OF_ASSOCIATIONS)}) &&\n"
    f"printf '%s\\n' \"$all\" | sed -E '/[|]{{{len(_OF_ASSOCIATIONS)}}}$/d'",
    label="sacctmgr show assoc",
    max_bytes=20_000_000,
)
# These change by themselves, or only restate another value.
_NOT_SET_BY_HAND = {"BOOT_TIME", "NEXT_JOB_ID", "HASH_VAL", "TRES", "TotalCPUs", "TotalNodes", "CoreCnt", "Duration"}


async def read_configuration(transport: Transport) -> Configuration:
    calls = [PARTITIONS(), RESERVATIONS(), RUNNING_CONFIG(), QOS_LIMITS(), ASSOCIATION_LIMITS()]
    partitions, reservations, config, qos, associations = await transport.run(calls)
    running = parse_running_config(config)
    found = {
        "partition": (partitions, _records(partitions, "PartitionName")),
        "reservation": (reservations, _reservations(reservations)),
        "configuration": (config, [("slurm.conf", running)]),
        "QOS": (qos, ((name, values) for (name,), values in _table(qos, 1, _OF_QOS))),
    }
    if config.ok:
        found["association"] = associations, _associations(associations, running.get("ClusterName", ""))
    return {
        kind: {name: _kept(values) for name, values in items} for kind, (output, items) in found.items() if output.ok
    }


def _records(output: Output, key: str) -> Iterator[tuple[str, dict[str, str]]]:
    for line in output.stdout.splitlines():
        if line.startswith(f"{key}="):
            values = settings(line.partition(" Comment=")[0])
            yield values.pop(key), values


def _reservations(output: Output) -> Iterator[tuple[str, dict[str, str]]]:
    for name, values in _records(output, "ReservationName"):
        times = {key: moment(time) for key in ("StartTime", "EndTime") if (time := epoch(values.get(key, "")))}
        if not name.startswith(FENCE_PREFIX):
            yield name, values | times


def _associations(output: Output, cluster: str) -> Iterator[tuple[str, dict[str, str]]]:
    for (in_cluster, account, user, partition), values in _table(output, 4, _OF_ASSOCIATIONS):
        if in_cluster.lower() == cluster.lower():
            whose = f"user {user} in account {account}" if user else f"account {account}"
            yield whose + (f" on partition {partition}" if partition else ""), values


def _table(output: Output, keys: int, fields: Sequence[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    for line in output.stdout.splitlines():
        if len(cells := line.split("|")) == keys + len(fields):
            yield cells[:keys], dict(zip(fields, cells[keys:], strict=True))


def _kept(values: Mapping[str, str]) -> dict[str, str]:
    return {
        key: mask(f"{key}={value}").partition("=")[2]
        for key, value in values.items()
        if key not in _NOT_SET_BY_HAND and not re.fullmatch(r"|\(null\)|N/A", value)
    }
