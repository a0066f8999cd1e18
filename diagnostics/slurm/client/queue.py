"""Reads the rest of the queue: the jobs that run, and the order of those that are ready to."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import family_of, gres_list, gres_totals, licence_counts
from diagnostics.slurm.client.table import columns, epoch, optional, rows
from diagnostics.transport.commands import WORD, WORDS, Command, Output

NO_TIME_LIMIT = timedelta(days=300)  # Slurm gives a job with no time limit an end in a year, and plans by that

_FIELDS = ("JobArrayID", "UserName", "UserID", "Account", "QOS", "Partition", "Licenses", "EndTime", "tres-alloc")
RUNNING = Command(
    "slurm.running-jobs",
    f'squeue --noheader --all --noconvert --states=R,CF,S {columns(_FIELDS)} ${{user:+-u "$user"}}',
    {"user": f"({WORD})?"},
    label="squeue",
    max_bytes=40_000_000,
)

# Of the pending jobs, only those that backfill has planned or that head a queue are kept. The reason is cut to the
# length of "Resources", so that no free text can break a row.
_LOAD_FIELDS = (
    *("State", "SchedNodes", "Reason", "JobID", "PriorityLong", "StartTime", "NodeList", "tres-per-node"),
    *("tres-per-job", "TimeLimit", *_FIELDS),
)
_LOAD_COLUMNS = columns(_LOAD_FIELDS).replace("Reason:0", "Reason:9")
LOAD = Command(
    "slurm.load",
    f"{{ squeue --noheader --all --noconvert --states=R,CF,S,CG,PD {_LOAD_COLUMNS} || echo failed; }} | "
    """awk -F "$mark" '$0 == "failed" { exit 1 } $1 != "PENDING" || $2 != "(null)" || $3 == "Resources"'""",
    label="squeue of running jobs",
    max_bytes=40_000_000,
)

# These depend on the partitions alone, so askers share a read. Jobs that are alike make one line: "values: ids".
_RUNS = r'values != last { printf "\n%s:", last = values } { printf " %s", $1 }'
READY = Command(
    "slurm.ready-jobs",
    r"""queue=$(squeue --noheader --all --states=PD -p "$partitions" -o '%A %Q %v %r') &&
printf '%s\n' "$queue" | awk '$4 !~ /^(Priority|Resources|None|Nodes|Licenses)/ { next } { values = $2 " " $3 } """
    f"{_RUNS}'",
    {"partitions": WORDS},
    label="squeue",
    max_bytes=20_000_000,
)
FACTOR_NAMES = (
    *("time in the queue", "association priority", "fair share", "job size", "partition", "QOS", "nice value"),
    *("site factor", "TRES factor"),
)
# The normalised priority, %y, is below 1 unless somebody set the priority by hand.
PRIORITIES = Command(
    "slurm.priorities",
    r"""factors=$(sprio --noheader -p "$partitions" -o '%i %A %B %F %J %P %Q %N %S %y %T') &&
printf '%s\n' "$factors" | awk 'NF < 10 { next } {
  tres = 0; for (i = split($11, each, /[=,]/); i > 0; i -= 2) tres += each[i]
  values = sprintf("%d %s %s %s %s %s %s %.0f %s %.0f", ($10 >= 1), $2, $3, $4, $5, $6, $7, -$8, $9, tres) } """
    f"{_RUNS}'",
    {"partitions": WORDS},
    label="sprio",
    max_bytes=20_000_000,
)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class RunningJob:
    id: str
    user: str
    uid: str = ""
    account: str = ""
    qos: str = ""
    partition: str = ""
    state: str = "RUNNING"
    node_list: str = ""
    tres: dict[str, int] = field(default_factory=dict)  # over all its nodes, with licences as license/NAME
    end: datetime | None = None  # None: it has no time limit


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedJob:
    """A pending job with a claim on nodes: backfill has planned it, or it heads its partition's queue."""

    id: str
    number: int
    user: str
    account: str = ""
    partition: str
    priority: int
    node_list: str = ""
    start: datetime | None = None

    @property
    def family(self) -> str:
        return family_of(self.id)


@dataclass(frozen=True, slots=True)
class Load:
    running: tuple[RunningJob, ...] = ()
    planned: tuple[PlannedJob, ...] = ()


@dataclass(frozen=True, slots=True)
class Priorities:
    factors: dict[int, tuple[float, ...]] = field(default_factory=dict)  # by job, in the order of FACTOR_NAMES
    set_by_hand: frozenset[int] = frozenset()


ReadyJobs = dict[str, list[tuple[int, int]]]  # by reservation or "": each job's -priority and number, the first first


def parse_running(output: Output) -> list[RunningJob]:
    return [_running_job(row, output.at) for row in rows(output, _FIELDS)]


# Questions that share one of these three reads also share its records, which take megabytes for a long queue.
@lru_cache(maxsize=1)
def parse_load(output: Output) -> Load:
    table = list(rows(output, _LOAD_FIELDS))
    return Load(
        tuple(_running_job(row, output.at) for row in table if row["State"] != "PENDING"),
        tuple(_planned_job(row) for row in table if row["State"] == "PENDING"),
    )


@lru_cache(maxsize=1)
def parse_ready(output: Output) -> ReadyJobs:
    ready: dict[str, set[tuple[int, int]]] = {}
    for (priority, reservation), numbers in _runs(output):
        ready.setdefault(optional(reservation) or "", set()).update((-int(priority), number) for number in numbers)
    return {reservation: sorted(jobs) for reservation, jobs in ready.items()}


@lru_cache(maxsize=1)
def parse_priorities(output: Output) -> Priorities:
    factors, set_by_hand = dict[int, tuple[float, ...]](), set[int]()
    for (by_hand, *values), numbers in _runs(output):
        factors |= dict.fromkeys(numbers, tuple(map(float, values)))
        if by_hand == "1":
            set_by_hand.update(numbers)
    return Priorities(factors, frozenset(set_by_hand))


def _runs(output: Output) -> Iterator[tuple[list[str], list[int]]]:
    for line in filter(None, output.stdout.splitlines()):
        values, _, numbers = line.rpartition(":")
        yield values.split(), list(map(int, numbers.split()))


def _running_job(row: dict[str, str], now: datetime) -> RunningJob:
    """The allocated TRES list only the GPUs and licences that accounting tracks, so the request fills in the rest."""
    allocated = units.tres(row["tres-alloc"])
    asked = {f"license/{name}": count for name, count in licence_counts(optional(row["Licenses"]) or "")}
    if gres := gres_list(row.get("tres-per-node", ""), "node") + gres_list(row.get("tres-per-job", ""), "job"):
        asked |= gres_totals(gres, allocated.get("node", 1))
    end = epoch(row["EndTime"])
    endless = row.get("TimeLimit") == "UNLIMITED" or (end and end > now + NO_TIME_LIMIT)
    return RunningJob(
        id=row["JobArrayID"],
        user=row["UserName"],
        uid=row["UserID"],
        account=row["Account"],
        qos=row["QOS"],
        partition=row["Partition"],
        state=row.get("State", "RUNNING"),
        node_list=optional(row.get("NodeList", "")) or "",
        tres=asked | allocated,
        end=None if endless else end,
    )


def _planned_job(row: dict[str, str]) -> PlannedJob:
    return PlannedJob(
        id=row["JobArrayID"],
        number=int(row["JobID"]),
        user=row["UserName"],
        account=row["Account"],
        partition=row["Partition"],
        priority=units.number(row["PriorityLong"]),
        node_list=optional(row["SchedNodes"]) or "",
        start=epoch(row["StartTime"]),
    )
