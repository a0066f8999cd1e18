"""How every job on the cluster fared, from accounting: one short record for each run."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from sys import intern
from zlib import crc32

from diagnostics import hostlist
from diagnostics.slurm.client.table import TIMESTAMP, rows, timestamp
from diagnostics.transport.commands import Call, Command, Output

_FIELDS = (
    "JobIDRaw",
    "JobID",
    "User",
    "State",
    "ExitCode",
    "Submit",
    "Start",
    "End",
    "NodeList",
    "JobName",
    "SubmitLine",
)
_SACCT = f'sacct --allusers --allocations --duplicates -np --delimiter="$mark" --format={",".join(_FIELDS)}'
_TIME = f"now|now-[0-9]{{1,3}}hours|{TIMESTAMP}"
# Asked for final states alone, slurmdbd picks jobs by its index of end times, and so reads no others.
ENDED_JOBS = Command(
    "slurm.ended-jobs",
    f'{_SACCT} --state=CD,F,NF,OOM,TO,CA,PR -S "$start" -E "$end"',
    {"start": _TIME, "end": _TIME},
    label="sacct",
    seconds=40,
    max_bytes=60_000_000,
)
STARTED_JOBS = Command("slurm.started-jobs", f"{_SACCT} --state=R", label="sacct --state=R", max_bytes=60_000_000)

# Where a job was sent and what its files are called do not make it other work.
_PLACEMENT = re.compile(r" (?:-[wxoeJ] ?|--(?:nodelist|exclude|output|error|job-name)[= ])\S+")
_SETTLE_SECONDS = 30
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """One run of a job. Its times are Unix seconds, as a day can hold tens of thousands."""

    number: int  # the record's own id, which a requeue keeps
    job: int  # for a task, its array's id
    task: int | None = None
    user: str
    work: int  # equal for jobs that one user submitted in the same way
    state: str
    exit_code: str
    submit: int
    start: int
    end: int  # while it runs, the time of the read
    nodes: tuple[str, ...]


def ended_between(start: int, end: int | None = None) -> Call:
    def written(time: int) -> str:
        return timestamp(datetime.fromtimestamp(time, UTC))

    return ENDED_JOBS(start=written(start), end=written(end) if end else "now")


def parse_outcomes(output: Output) -> list[Outcome]:
    """Jobs that were cancelled before they started are left out."""
    now = int(output.at.timestamp())
    return [
        _outcome(row, now)
        for row in rows(output, _FIELDS)
        if row["Start"].isdecimal() and not row["NodeList"].startswith("None") and _is_settled(row, now)
    ]


def _is_settled(row: dict[str, str], now: int) -> bool:
    """On 22.05 a short job's end is stored first, and its array id and command line follow some seconds later."""
    return bool(row["SubmitLine"]) or now - int(row["Start"]) > _SETTLE_SECONDS


def _outcome(row: dict[str, str], now: int) -> Outcome:
    job, *part = map(int, _NUMBER.findall(row["JobID"]))
    work = (row["User"], _NUMBER.sub("", row["JobName"]), _PLACEMENT.sub("", row["SubmitLine"]))
    return Outcome(
        number=int(row["JobIDRaw"]),
        job=job,
        task=part[0] if part else None,
        user=intern(row["User"]),
        work=crc32("\0".join(work).encode()),
        state=intern(row["State"].partition(" ")[0]),
        exit_code=intern(row["ExitCode"]),
        submit=int(row["Submit"]),
        start=int(row["Start"]),
        end=int(row["End"]) if row["End"].isdecimal() else now,
        nodes=_nodes(row["NodeList"]),
    )


@lru_cache(maxsize=20_000)
def _nodes(names: str) -> tuple[str, ...]:
    return tuple(map(intern, hostlist.expand(names)))
