"""Reads the runs of jobs and their steps, from accounting and from the controller while it remembers them.

A job that is requeued keeps its id and has several runs. Plain sacct shows only the last, which hides the failure.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from diagnostics import hostlist
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import JOB_ID, family_of, ranges_in
from diagnostics.slurm.client.nodes import HOSTLIST
from diagnostics.slurm.client.table import columns, epoch, optional, rows
from diagnostics.transport.commands import NUMBER, WORD, WORDS, Command, Output

FAILURES = frozenset({"FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE"})
_WAITING = frozenset({"PENDING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
_ACTIVE = frozenset({"RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "STAGE_OUT"})
_REQUEUE_WITHIN = timedelta(hours=1)  # after a longer gap, the same id is another job

# A recording holds these replies, so a change to either list needs a new command id.
_ACCOUNTED = (
    *("JobID", "JobIDRaw", "JobName", "User", "UID", "Account", "Partition", "QOS", "State", "ExitCode"),
    *("DerivedExitCode", "Submit", "Start", "End", "NodeList", "Timelimit", "AllocTRES", "TotalCPU", "MaxRSS"),
    *("TRESUsageInTot", "WorkDir", "SubmitLine", "FailedNode"),
)
_QUEUED = {
    "JobArrayID": "JobID",
    "JobID": "JobIDRaw",
    "Name": "JobName",
    "UserName": "User",
    "UserID": "UID",
    "Account": "Account",
    "Partition": "Partition",
    "QOS": "QOS",
    "State": "State",
    "exit_code": "ExitCode",
    "DerivedEC": "DerivedExitCode",
    "SubmitTime": "Submit",
    "StartTime": "Start",
    "EndTime": "End",
    "NodeList": "NodeList",
    "TimeLimit": "Timelimit",
    "tres-alloc": "AllocTRES",
    "WorkDir": "WorkDir",
    "Reason": "Reason",
    "RestartCnt": "Restarts",
}
_SQUEUE = f"squeue --noheader --all --noconvert --states=all {columns(tuple(_QUEUED))}"
# FailedNode came with 23.02. BlockID is always empty, and keeps its place before that.
_SACCT = f"""sacct --helpformat | grep -qw FailedNode && last=FailedNode || last=BlockID
sacct --noheader --duplicates --noconvert --parsable --delimiter="$mark" --format={",".join(_ACCOUNTED[:-1])},$last"""
_BETWEEN = '-S "$(date -d "@$start" +%FT%T)" -E "$(date -d "@$end" +%FT%T)"'
_WINDOW = {"start": NUMBER, "end": NUMBER}


def _sacct(name: str, options: str, params: Mapping[str, str]) -> Command:
    return Command(f"slurm.{name}", f"{_SACCT} {options}", params, label="sacct", seconds=15, max_bytes=100_000_000)


QUEUED_RUNS = Command("slurm.queued-runs", f'{_SQUEUE} -j "$job"', {"job": JOB_ID}, "squeue", max_bytes=40_000_000)
QUEUED_USER_RUNS = Command(
    "slurm.queued-user-runs", f'{_SQUEUE} -u "$user"', {"user": WORD}, "squeue", max_bytes=40_000_000
)
RUNS = _sacct("runs", '-j "$job"', {"job": JOB_ID})
RECENT_RUNS = _sacct("recent-runs", '-u "$user" -S "now-${days}days" -E now', {"user": WORD, "days": NUMBER})
USER_RUNS = _sacct("user-runs", f'--allocations -u "$users" {_BETWEEN}', {"users": WORDS, **_WINDOW})
NODE_RUNS = _sacct("node-runs", f'--allocations --allusers -N "$nodes" {_BETWEEN}', {"nodes": HOSTLIST, **_WINDOW})
FAILED_RUNS = _sacct("failed-runs", f"--allocations --allusers --state=FAILED {_BETWEEN}", _WINDOW)
USER_NAME = Command("slurm.user-name", 'id -un -- "$uid"', {"uid": NUMBER}, label="id", seconds=5)

_CPU_TIME = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)")


@dataclass(frozen=True, slots=True)
class Exit:
    status: int = 0
    signal: int = 0

    def __bool__(self) -> bool:
        return bool(self.status or self.signal)

    def __str__(self) -> str:
        return f"{self.status}:{self.signal}"


@dataclass(frozen=True, slots=True, kw_only=True)
class JobStep:
    id: str  # batch, extern, 0, 1 ...
    state: str
    exit: Exit
    end: datetime | None = None
    node_list: str = ""
    cpu_seconds: float = 0
    peak_mb: int = 0  # on one node, as far as Slurm's samples saw


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str  # 12, 12_3, 12_[4-9] or 12+1
    number: str = ""  # the record's own id, which %j stands for
    name: str = ""
    user: str = ""
    uid: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    state: str
    cancelled_by: str = ""  # a uid
    exit: Exit = Exit()  # of the script
    step_exit: Exit = Exit()  # the highest of its srun steps
    submitted: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None
    elapsed: timedelta = timedelta()  # once it has ended
    due: datetime | None = None  # while it runs, when it reaches its time limit; a suspension puts that off
    node_list: str = ""
    failed_node: str = ""
    minutes: int = units.UNLIMITED
    cpus: int = 0
    gpus: int = 0
    memory_mb: int = 0  # on each node
    work_dir: str = ""
    submit_line: str = ""  # without its quotes, and without the script's #SBATCH lines
    steps: tuple[JobStep, ...] = ()
    reason: str | None = None  # None once the controller has forgotten the job
    restarts: int = 0
    earlier: tuple["Run", ...] = ()  # the oldest first

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(hostlist.expand(self.node_list))

    @property
    def waiting(self) -> bool:
        return self.state in _WAITING

    @property
    def active(self) -> bool:
        return self.state in _ACTIVE

    @property
    def family(self) -> str:
        return family_of(self.id)

    @property
    def task(self) -> str:
        return self.id.partition("_")[2]

    @property
    def size(self) -> int:
        """How many jobs the record stands for: an array's tasks share one until they start."""
        return sum(map(len, ranges_in(self.task))) or 1


def parse_accounted(output: Output) -> list[Run]:
    """Every run with its steps, in sacct's order. Empty if sacct failed."""
    return runs_of(rows(output, _ACCOUNTED)) if output.ok else []


def parse_queued(output: Output) -> list[Run]:
    return [_run(row) for row in rows(output, tuple(_QUEUED.values()))] if output.ok else []


def runs_of(table: Iterable[Mapping[str, str]]) -> list[Run]:
    """Rows by sacct's names for its fields, of which only JobID and State are needed. A step follows its run."""
    found: list[tuple[Run, list[JobStep]]] = []
    for row in table:
        job, _, step = row["JobID"].partition(".")
        if not step:
            found.append((_run(row), []))
        elif found and found[-1][0].id == job:
            found[-1][1].append(_step(step, row))
    return [replace(run, steps=tuple(steps)) if steps else run for run, steps in found]


def latest_runs(accounted: Iterable[Run], queued: Iterable[Run]) -> list[Run]:
    """The last run of each job, holding its earlier ones. Accounting lags, so the controller's word wins."""
    by_id: defaultdict[str, list[Run]] = defaultdict(list)
    live = {run.id: run for run in queued}
    ids = {run.number: run.id for run in live.values()}
    for run in accounted:
        # For its first seconds, the accounting of 22.05 shows an array's task as a job of its own.
        by_id[run.id if run.task else ids.get(run.number, run.id)].append(run)
    for run in live.values():
        runs = by_id[run.id]
        if runs and (runs[-1].submitted == run.submitted or not runs[-1].end):
            runs[-1] = _joined(runs[-1], run)
        else:
            runs.append(run)
    arrays = {run.family for run in live.values()}
    # Accounting's row for the waiting tasks of an array may still list some that have started.
    current = (
        runs for job, runs in by_id.items() if job in live or not (runs[-1].waiting and runs[-1].family in arrays)
    )
    return [_with_earlier(runs) for runs in current]


def _joined(accounted: Run, queued: Run) -> Run:
    if queued.state == "COMPLETING" and accounted.end:  # its epilog runs, and only accounting says how it ended
        return replace(accounted, reason=queued.reason, exit=queued.exit)
    return replace(
        queued,
        cancelled_by=accounted.cancelled_by,
        failed_node=accounted.failed_node,
        node_list=queued.node_list or accounted.node_list,
        start=queued.start or accounted.start,
        elapsed=queued.elapsed or accounted.elapsed,
        submit_line=accounted.submit_line,
        steps=accounted.steps,
    )


def _with_earlier(runs: list[Run]) -> Run:
    kept = [runs[-1]]
    for run in reversed(runs[:-1]):
        requeued = kept[0].submitted
        if run.uid != kept[0].uid or not run.end or not requeued or requeued - run.end > _REQUEUE_WITHIN:
            break
        kept.insert(0, run)
    return replace(kept[-1], earlier=tuple(kept[:-1])) if len(kept) > 1 else kept[0]


def _run(row: Mapping[str, str]) -> Run:
    state, _, cancelled_by = row["State"].partition(" by ")
    node_list = _node_list(row)
    held = units.tres(row.get("AllocTRES", ""))
    ended = state == "COMPLETING" or state not in _WAITING | _ACTIVE  # until then, squeue prints estimates
    start = epoch(row.get("Start", "")) if node_list else None
    end = epoch(row.get("End", "")) if ended else None
    return Run(
        id=row["JobID"],
        number=row.get("JobIDRaw", ""),
        name=row.get("JobName", ""),
        user=row.get("User", ""),
        uid=row.get("UID", ""),
        account=row.get("Account", ""),
        partition=row.get("Partition", ""),
        qos=optional(row.get("QOS", "")) or "",
        state=state,
        cancelled_by=cancelled_by,
        exit=_exit(row.get("ExitCode", "")),
        step_exit=_exit(row.get("DerivedExitCode", "")),
        submitted=epoch(row.get("Submit", "")),
        start=start,
        end=end,
        elapsed=end - start if start and end else timedelta(),
        due=epoch(row.get("End", "")) if state == "RUNNING" else None,
        node_list=node_list,
        failed_node=optional(row.get("FailedNode", "")) or "",
        minutes=units.minutes(row.get("Timelimit", "")),
        cpus=held.get("cpu", 0),
        gpus=held.get("gres/gpu", 0),
        memory_mb=held.get("mem", 0) // (held.get("node") or 1),
        work_dir=row.get("WorkDir", ""),
        submit_line=row.get("SubmitLine", ""),
        reason=row.get("Reason"),
        restarts=units.number(row.get("Restarts", "")),
    )


def _step(step: str, row: Mapping[str, str]) -> JobStep:
    """MaxRSS is one task's peak, and TotalCPU misses the children of a task that was killed."""
    used = dict(re.findall(r"([^,=]+)=([^,]*)", row.get("TRESUsageInTot", "")))
    nodes = units.tres(row.get("AllocTRES", "")).get("node") or 1
    return JobStep(
        id=step,
        state=row["State"].partition(" ")[0],
        exit=_exit(row.get("ExitCode", "")),
        end=epoch(row.get("End", "")),
        node_list=_node_list(row),
        cpu_seconds=max(seconds_in(row.get("TotalCPU", "")), seconds_in(used.get("cpu", ""))),
        peak_mb=max(units.number(row.get("MaxRSS", "")), units.number(used.get("mem", "")) // nodes) // 2**20,
    )


def _node_list(row: Mapping[str, str]) -> str:
    """Empty for `None assigned`."""
    text = row.get("NodeList", "")
    return text if optional(text) and re.fullmatch(HOSTLIST, text) else ""


def _exit(text: str) -> Exit:
    """`1:0`, or from the squeue of 22.05 the status as wait() gave it."""
    if text.isdecimal():
        status, signal = divmod(int(text) % 65536, 256)
        return Exit(0, signal % 128) if signal else Exit(status)
    return Exit(*map(units.number, text.split(":")[:2]))


def seconds_in(text: str) -> float:
    match = _CPU_TIME.fullmatch(text)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()) if match else (0, 0, 0, 0)
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
