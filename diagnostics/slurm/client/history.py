"""Reads what accounting remembers of a job: how it ended, and how it was submitted."""

import re
from dataclasses import dataclass
from datetime import datetime

from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.client.table import epoch, rows
from diagnostics.transport.commands import WORDS, Command, Output

_FIELDS = ("JobID", "State", "ExitCode", "End", "SubmitLine")
PAST_JOBS = Command(
    "slurm.past-jobs",
    f'sacct --noheader --allocations --parsable --delimiter="$mark" --format={",".join(_FIELDS)} -j "$jobs"',
    {"jobs": WORDS},
    label="sacct",
    seconds=8,
    max_bytes=10_000_000,
)
_RUN_FIELDS = ("JobID", "State", "End", "NodeList")
EARLIER_RUNS = Command(
    "slurm.earlier-runs",
    f'sacct --noheader -X --duplicates --parsable --delimiter="$mark" --format={",".join(_RUN_FIELDS)} -j "$jobs"',
    {"jobs": WORDS},
    label="sacct of earlier runs",
    seconds=8,
    max_bytes=10_000_000,
)

_SCRIPT = re.compile(r"\.(sh|bash|sbatch|slurm|job|py)\s")  # what follows it is the script's own arguments
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


@dataclass(frozen=True, slots=True)
class PastJob:
    id: str
    state: str
    exit_code: str
    end: datetime | None
    submit_line: str


@dataclass(frozen=True, slots=True)
class EarlierRun:
    state: str  # PREEMPTED, NODE_FAIL or REQUEUED
    end: datetime
    node_list: str


def parse_earlier_runs(output: Output) -> dict[str, EarlierRun]:
    """The last run of each job that has had one."""
    table = rows(output, _RUN_FIELDS) if output.ok else ()
    ended = sorted((end, row["JobID"], row["State"], row["NodeList"]) for row in table if (end := epoch(row["End"])))
    return {job: EarlierRun(state.partition(" ")[0], end, nodes) for end, job, state, nodes in ended}


def parse_past_jobs(output: Output) -> list[PastJob]:
    return [
        PastJob(row["JobID"], row["State"].partition(" ")[0], row["ExitCode"], epoch(row["End"]), row["SubmitLine"])
        for row in (rows(output, _FIELDS) if output.ok else ())
    ]


def parse_past_jobs_by_id(output: Output) -> dict[str, PastJob]:
    """An array's id gives one of its tasks."""
    return {key: job for job in parse_past_jobs(output) for key in (job.id.partition("_")[0], job.id)}


def submitted_minutes(submit_line: str) -> int | None:
    """The time limit on the command line. One in the script is not recorded."""
    match = _TIME.fullmatch(_option(submit_line, "t", "time"))
    if not match:
        return None
    days, first, second, third = match.groups()
    if days or third:
        return int(days or 0) * 1440 + int(first) * 60 + int(second or 0) + bool(int(third or 0))
    return int(first) + bool(int(second or 0))


def size_as_submitted(request: Request, submit_line: str) -> bool | None:
    """Whether the job is no larger than its command line made it. None if that cannot be told."""
    gpus = max((gres.count for gres in request.gres if gres.name.startswith("gpu")), default=0)
    sizes = [
        (request.tasks, _option(submit_line, "n", "ntasks"), ""),
        (request.nodes, _option(submit_line, "N", "nodes").partition("-")[0], ""),
        (request.memory_mb, _option(submit_line, "", "(?:mem|mem-per-cpu)"), "M"),
        (gpus, _option(submit_line, "G", "(?:gpus|gres|gpus-per-node|gpus-per-task)").rpartition(":")[2], ""),
    ]
    given = [now <= then for now, text, unit in sizes if (then := units.number(text, -1, unit)) >= 0]
    if not all(given):
        return False
    options = _SCRIPT.split(submit_line, maxsplit=1)[0]
    stated = [
        request.cpus == 1 or re.search(r" (-[nNc]|--(ntasks|nodes|cpus-per|mincpus))", options),
        request.memory_per != "node" or " --mem" in options,
        not request.gres or re.search(" (-G|--gpus|--gres)", options),
    ]
    return all(stated) or None


def _option(submit_line: str, letter: str, name: str) -> str:
    short = f"-{letter} ?|" if letter else ""
    values = re.findall(rf" (?:{short}--{name}[= ])(\S+)", _SCRIPT.split(submit_line, maxsplit=1)[0])
    return values[0] if len(values) == 1 else ""
