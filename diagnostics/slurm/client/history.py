"""Reads what accounting remembers of a job: how it ended, and how it was submitted."""

import re
from dataclasses import dataclass
from datetime import datetime

from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.client.table import epoch, rows
from diagnostics.transport.commands import NUMBER, WORDS, Command, Output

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
# Only the options that size a job leave the cluster, as a script may hold secrets. Slurm shows it to operators.
SCRIPT_OPTIONS = Command(
    "slurm.script-options",
    r"""scontrol write batch_script "$job" - | tr '\t' ' ' | sed -n -e '/^ *[^# ]/q' -e 's/^#SBATCH\([^#]*\).*/\1/p' |
    grep -oE ' (-[nNcGt] ?|--(ntasks|nodes|cpus|mincpus|mem|gpus|gres|time)[a-z-]*[= ])[A-Za-z0-9:,_-]+'""",
    {"job": NUMBER},
    label="the job's #SBATCH lines",
    seconds=8,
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
    """The longest time limit that the options give."""
    matches = filter(None, map(_TIME.fullmatch, _values(submit_line, "t", "time")))
    return max((_minutes(*match.groups()) for match in matches), default=None)


def _minutes(days: str | None, first: str, second: str | None, third: str | None) -> int:
    if days or third:
        return int(days or 0) * 1440 + int(first) * 60 + int(second or 0) + bool(int(third or 0))
    return int(first) + bool(int(second or 0))


def size_as_submitted(request: Request, submit_line: str) -> bool | None:
    """Whether the job is no larger than its options made it. None if that cannot be told."""
    gpus = max((gres.count for gres in request.gres if gres.name.startswith("gpu")), default=0)
    gpu_options = _values(submit_line, "G", "(?:gpus|gres|gpus-per-node|gpus-per-task)")
    sizes = [
        (request.tasks, _values(submit_line, "n", "ntasks"), ""),
        (request.cpus_per_task, _values(submit_line, "c", "cpus-per-task"), ""),
        (request.nodes, [nodes.partition("-")[0] for nodes in _values(submit_line, "N", "nodes")], ""),
        (request.memory_mb, _values(submit_line, "", "(?:mem|mem-per-cpu)"), "M"),
        (gpus, [option.rpartition(":")[2] for option in gpu_options], ""),
    ]
    for now, texts, unit in sizes:
        if 0 <= max((units.number(text, -1, unit) for text in texts), default=-1) < now:
            return False
    options = _options(submit_line)
    stated = [
        request.cpus == 1 or re.search(r" (-[nNc]|--(ntasks|nodes|cpus-per|mincpus))", options),
        request.memory_per != "node" or not request.memory_mb or " --mem" in options,
        not request.gres or re.search(" (-G|--gpus|--gres)", options),
    ]
    return all(stated) or None


def _options(submit_line: str) -> str:
    return _SCRIPT.split(submit_line, maxsplit=1)[0]


def _values(submit_line: str, letter: str, name: str) -> list[str]:
    short = f"-{letter} ?|" if letter else ""
    return re.findall(rf" (?:{short}--{name}[= ])(\S+)", _options(submit_line))
