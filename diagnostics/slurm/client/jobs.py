"""Reads jobs, and what each asks for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Literal

from diagnostics.slurm.client import units
from diagnostics.slurm.client.table import columns, epoch, optional, rows
from diagnostics.transport.commands import NUMBER, WORD, Command, Output

JOB_ID = r"([0-9]{1,10}(_[0-9]{1,10})?|s[0-9A-Z]{13})"

# An older squeue complains of ExcNodes and Exclusive, and prints them empty.
_REQUEST_FIELDS = (
    *("UserName", "UserID", "Account", "QOS", "Partition", "Reservation", "TimeLimit", "MinTime", "tres-alloc"),
    *("NumNodes", "MaxNodes", "NumCPUs", "MinCPUs", "NumTasks", "cpus-per-task", "NTPerNode", "MinMemory"),
    *("MinTmpDisk", "tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "cpus-per-tres"),
    *("mem-per-tres", "Feature", "ReqNodes", "ExcNodes", "OverSubscribe", "Exclusive", "Licenses", "Threads"),
)
_FIELDS = (
    *("JobArrayID", "JobID", "Name", "State", "Reason", "PriorityLong", "Dependency", "NodeList"),
    *("SubmitTime", "EligibleTime", "StartTime", "EndTime", "Deadline", "LastSchedEval", *_REQUEST_FIELDS),
)
_SQUEUE = f"squeue --noheader --all --noconvert --states=all {columns(_FIELDS)}"

# One id or one user is a narrow RPC. Any other squeue fetches the whole table.
JOB = Command(
    "slurm.job", f'{_SQUEUE} -j "$job"', {"job": f"{JOB_ID}(,{NUMBER})*"}, label="squeue", max_bytes=40_000_000
)
USER_JOBS = Command("slurm.user-jobs", f'{_SQUEUE} -u "$user"', {"user": WORD}, label="squeue", max_bytes=100_000_000)
ALL_JOBS = Command("slurm.all-jobs", _SQUEUE, label="squeue", seconds=40, max_bytes=100_000_000)

_GRES = re.compile(r"(?:gres[:/])?(?P<name>[^=]+?)(?:[:=](?P<count>\d+[KMGTP]?))?", re.IGNORECASE)
_TASKS = re.compile(r"(\d+)(?:-(\d+)(?::(\d+))?)?")

Per = Literal["node", "job", "task", "socket"]
_SCOPES: tuple[Per, ...] = ("node", "job", "task", "socket")


@dataclass(frozen=True, slots=True)
class Gres:
    name: str  # gpu, or with a type gpu:a100
    count: int
    per: Per


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """All that decides whether a job fits. Jobs that ask for the same are judged once."""

    user: str
    uid: str = ""
    account: str = ""
    qos: str = ""  # like `partition` and `reservation`, it may list several with commas
    partition: str
    reservation: str = ""
    minutes: int
    min_minutes: int = 0
    time_exempt: bool = False  # an administrator set the time limit
    nodes: int = 1
    max_nodes: int = units.UNLIMITED
    cpus: int = 1
    tasks: int = 1
    cpus_per_task: int = 1
    cpus_per_node: int = 1
    cpus_per_gpu: int = 0
    tasks_per_node: int = 0
    threads_per_core: int = 0
    memory_mb: int = 0  # 0: all of each node's
    memory_per: Literal["node", "cpu", "gpu"] = "node"
    tmp_disk_mb: int = 0
    gres: tuple[Gres, ...] = ()
    licences: tuple[tuple[str, int], ...] = ()
    features: str = ""
    required: str = ""
    excluded: str = ""
    exclusive: bool = False
    contiguous: bool = False
    earlier_parts: tuple["Request", ...] = ()  # of a heterogeneous job


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One record. The tasks of an array that have not been split off share one."""

    id: str  # 12, 12_3, 12_[4-9%2] or 12+1
    number: int  # the record's own id
    name: str
    state: str
    reason: str
    priority: int
    dependency: str
    node_list: str
    submitted: datetime | None
    eligible: datetime | None
    start: datetime | None  # of a pending job: an estimate
    end: datetime | None
    deadline: datetime | None
    evaluated: datetime | None
    request: Request
    restarts: int = 0
    planned_nodes: str = ""  # where backfill means to start it
    admin_comment: str = ""

    @property
    def pending(self) -> bool:
        return self.state in ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")

    @property
    def active(self) -> bool:
        return self.state in ("RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING")

    @property
    def suspended(self) -> bool:
        """It keeps its nodes, and does no work."""
        return self.state in ("SUSPENDED", "STOPPED")

    @property
    def family(self) -> str:
        return family_of(self.id)

    @property
    def handle(self) -> str:
        """The id as scontrol takes it. It refuses 12+1 in an update of the size, but takes that part's own number."""
        return str(self.number) if "+" in self.id and not self.id.endswith("+0") else re.sub(r"%\d+", "", self.id)

    @property
    def task_ranges(self) -> list[range]:
        return ranges_in(self.handle.partition("_")[2])

    @property
    def size(self) -> int:
        """How many jobs the record stands for."""
        return sum(map(len, self.task_ranges)) if "[" in self.id else 1


def family_of(job_id: str) -> str:
    """The id of the whole array or heterogeneous job."""
    return job_id.partition("_")[0].partition("+")[0]


def ranges_in(tasks: str) -> list[range]:
    """`3`, or `[1,4-9:2%5]`, in which %5 only limits how many run at once."""
    found = _TASKS.findall(tasks.partition("%")[0])
    return [range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in found]


def parse_jobs(output: Output) -> list[Job]:
    return [
        Job(
            id=row["JobArrayID"],
            number=int(row["JobID"]),
            name=row["Name"],
            state=intern(row["State"]),
            reason=intern(row["Reason"]),
            priority=units.number(row["PriorityLong"]),
            dependency=optional(row["Dependency"]) or "",
            node_list=optional(row["NodeList"]) or "",
            submitted=epoch(row["SubmitTime"]),
            eligible=epoch(row["EligibleTime"]),
            start=epoch(row["StartTime"]),
            end=epoch(row["EndTime"]),
            deadline=epoch(row["Deadline"]),
            evaluated=epoch(row["LastSchedEval"]),
            request=_request(tuple(map(row.__getitem__, _REQUEST_FIELDS))),
        )
        for row in rows(output, _FIELDS)
    ]


@lru_cache(maxsize=1024)
def _request(cells: tuple[str, ...]) -> Request:
    row = {name: "" if cell in ("(null)", "N/A") else cell for name, cell in zip(_REQUEST_FIELDS, cells, strict=True)}
    totals = units.tres(row["tres-alloc"])
    nodes = totals.get("node") or units.number(row["NumNodes"], 1)  # NumNodes is the controller's guess
    cpus = units.number(row["NumCPUs"], 1)
    memory_mb = units.number(row["MinMemory"], unit="M")
    per_cpu = cpus != nodes and memory_mb and totals.get("mem") == memory_mb * cpus  # squeue does not say which
    per_gpu = sum(gres.count for gres in gres_list(row["mem-per-tres"], "job"))
    return Request(
        user=row["UserName"],
        uid=row["UserID"],
        account=row["Account"],
        qos=row["QOS"],
        partition=row["Partition"],
        reservation=row["Reservation"],
        minutes=units.minutes(row["TimeLimit"]),
        min_minutes=units.minutes(row["MinTime"]) % units.UNLIMITED,
        nodes=nodes,
        # Where no maximum was given, squeue repeats its guess.
        max_nodes=units.UNLIMITED if row["MaxNodes"] == row["NumNodes"] else units.number(row["MaxNodes"]),
        cpus=cpus,
        tasks=units.number(row["NumTasks"], 1),
        cpus_per_task=units.number(row["cpus-per-task"]) or 1,
        cpus_per_node=units.number(row["MinCPUs"]) or 1,
        cpus_per_gpu=sum(gres.count for gres in gres_list(row["cpus-per-tres"], "job")),
        tasks_per_node=units.number(row["NTPerNode"]),
        threads_per_core=units.number(row["Threads"]),
        memory_mb=per_gpu or memory_mb,
        memory_per="gpu" if per_gpu else "cpu" if per_cpu else "node",
        tmp_disk_mb=units.number(row["MinTmpDisk"], unit="M"),
        gres=tuple(gres for per in _SCOPES for gres in gres_list(row[f"tres-per-{per}"], per)),
        licences=licence_counts(row["Licenses"]),
        features=row["Feature"],
        required=row["ReqNodes"],
        excluded=row["ExcNodes"],
        exclusive=row["Exclusive"] == "NODE" if row["Exclusive"] else row["OverSubscribe"] == "NO",
    )


def gres_list(text: str, per: Per) -> list[Gres]:
    """`gres:gpu:2` (22.05), `gres/gpu:a100:2` or `cpu=2,gres/gpu=1`."""
    matches = filter(None, map(_GRES.fullmatch, text.split(",")))
    found = [Gres(match["name"], units.number(match["count"] or "1"), per) for match in matches]
    return [gres for gres in found if gres.count and gres.name not in ("cpu", "none") and "/" not in gres.name]


def gres_totals(wanted: Iterable[Gres], nodes: int, tasks: int = 1) -> dict[str, int]:
    """By TRES. Types add up under the plain name, while counts per node, job and task describe the same devices."""
    by_scope: dict[tuple[str, Per], int] = {}
    totals: dict[str, int] = {}
    for gres in wanted:
        total = gres.count * {"job": 1, "task": tasks}.get(gres.per, nodes)
        for name in (f"gres/{name}" for name in {gres.name, gres.name.partition(":")[0]}):
            by_scope[name, gres.per] = by_scope.get((name, gres.per), 0) + total
            totals[name] = max(by_scope[name, gres.per], totals.get(name, 0))
    return totals


def licence_counts(text: str) -> tuple[tuple[str, int], ...]:
    """A choice of licences (`a|b`) is left to Slurm's own reason."""
    items = [re.split(r"[:*=]", item) for item in re.split("[,;]", text) if item and "|" not in text]
    return tuple((name, units.number(count[0]) if count else 1) for name, *count in items)
