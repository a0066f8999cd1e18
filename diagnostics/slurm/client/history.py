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

_SCRIPT = re.compile(r"\.(sh|bash|sbatch|slurm|job|py)\s")  # what follows it is the script's own arguments
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


@dataclass(frozen=True, slots=True)
class PastJob:
    id: str
    state: str
    exit_code: str
    end: datetime | None
    submit_line: str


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


def has_grown(request: Request, submit_line: str) -> bool:
    """Whether somebody has since raised the tasks, nodes or memory given on the command line."""
    tasks = units.number(_option(submit_line, "n", "ntasks"), units.UNLIMITED)
    nodes = units.number(_option(submit_line, "N", "nodes"), units.UNLIMITED)
    memory_mb = units.number(_option(submit_line, "", "mem"), units.UNLIMITED, unit="M")
    return request.tasks > tasks or request.nodes > nodes or request.memory_mb > memory_mb


def _option(submit_line: str, letter: str, name: str) -> str:
    short = f"-{letter} ?|" if letter else ""
    values = re.findall(rf" (?:{short}--{name}[= ])(\S+)", _SCRIPT.split(submit_line, maxsplit=1)[0])
    return values[0] if len(values) == 1 else ""
