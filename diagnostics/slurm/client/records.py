"""Reads jobs in full.

squeue has no column for a few things, and it folds an array's pending tasks into one row even where they differ. So
scontrol is asked as well, for four of its lines.
"""

import asyncio
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from diagnostics.findings import Unread
from diagnostics.masking import mask
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import JOB, JOB_ID, Job, parse_jobs
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, optional, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import NUMBER, WORD, Call, Command, Output, Transport

_GREP = (
    """grep -aoE -e '^JobId=[0-9]+( ArrayJobId=[0-9]+ ArrayTaskId=[^ ]+)?%s' """
    """-e '^   (ReqNodeList=.*|NumNodes=[^ ]*|MinCPUsNode=.*)'"""
)
JOB_DETAILS = Command(
    "slurm.job-details",
    f'scontrol show job "$job" | {_GREP % ""}',
    {"job": JOB_ID},
    label="scontrol show job",
    max_bytes=10_000_000,
)
# scontrol takes one id or none. For many jobs, one read of all costs the controller less than a read of each.
MANY_DETAILS = Command(
    "slurm.many-job-details",
    f"""scontrol --all show job | {_GREP % "( HetJobId=[0-9]+)?"} | awk -F '[ =]' -v jobs=",$jobs," """
    """'/^J/ { wanted = index(jobs, "," $2 ",") || index(jobs, "," $4 ","); sub(/ HetJobId.*/, "") } wanted'""",
    {"jobs": f"{NUMBER}(,{NUMBER})*"},
    label="scontrol show job",
    seconds=40,
    max_bytes=10_000_000,
)
_EXTRA_FIELDS = ("JobID", "Contiguous", "RestartCnt", "SchedNodes", "admin_comment")
JOB_EXTRAS = Command(
    "slurm.job-extras",
    f'squeue --noheader --all --states=PD,RH,SE {columns(_EXTRA_FIELDS)} ${{job:+-j "$job"}} ${{user:+-u "$user"}}',
    {"job": f"({JOB_ID}(,{NUMBER})*)?", "user": f"({WORD})?"},
    label="squeue of comments and requeues",
    max_bytes=40_000_000,
)

_DETAILS = re.compile(
    r"JobId=(?P<number>\d+)(?: \S+ ArrayTaskId=(?P<tasks>\S+))?\n   ReqNodeList=\S* ExcNodeList=(?P<excluded>\S*)\n"
    r"   NumNodes=\d+(?:-(?P<max_nodes>\d+))?\S*\n   MinCPUsNode=\S+ MinMemory(?P<per>CPU|Node)?.*\n"
)
_JOINED_REASONS = re.compile(r"(,[A-Z][A-Za-z]+)+$")
_MOST_UNFOLDED = 5000
_MOST_READ_AGAIN = 200


@dataclass(frozen=True, slots=True)
class Records:
    """All records of one job: none if Slurm shows no such job."""

    jobs: list[Job]
    read_at: datetime
    unread: tuple[Unread, ...] = ()


async def read_records(transport: Transport, job_ids: Collection[str], most_narrow: int = 2) -> dict[str, Records]:
    """By id. More than `most_narrow` plain ids are read together, in as few RPCs as one."""
    plain = sorted(filter(str.isdecimal, job_ids))
    found = await _read_together(transport, plain) if len(plain) > most_narrow else {}
    rest = [job_id for job_id in job_ids if job_id not in found]
    reads = await asyncio.gather(*(_read(transport, job_id, JOB_DETAILS(job=job_id)) for job_id in rest))
    return found | dict(zip(rest, reads, strict=True))


async def in_full(transport: Transport, jobs: list[Job], chosen: Iterable[Job]) -> list[Job]:
    """The jobs of a listing, with those that are chosen read again in full."""
    families = list(dict.fromkeys(job.family for job in chosen))[:_MOST_READ_AGAIN]
    reads = await read_records(transport, families, most_narrow=8)
    return [job for job in jobs if job.family not in reads] + [job for read in reads.values() for job in read.jobs]


def parse_listing(listing: Output, extras: Output) -> list[Job]:
    """The jobs that squeue listed, with what JOB_EXTRAS adds to them."""
    jobs = parse_jobs(listing)
    places = {job.number: place for place, job in enumerate(jobs)}
    for row in rows(extras, _EXTRA_FIELDS) if extras.ok else ():
        if (place := places.get(int(row["JobID"]))) is not None:
            jobs[place] = _with_extras(jobs[place], row)
    return jobs


def is_folded(job: Job) -> bool:
    """Whether the row stands for tasks with different reasons."""
    return "[" in job.id and _JOINED_REASONS.search(job.reason) is not None


async def _read_together(transport: Transport, numbers: list[str]) -> dict[str, Records]:
    """Leaves out the own number of a task or a part, which only a narrow read looks up as Slurm does."""
    listed = ",".join(numbers)
    read = await _read(transport, listed, MANY_DETAILS(jobs=listed))
    families: dict[str, list[Job]] = {number: [] for number in numbers}
    for job in read.jobs:
        families.get(job.family, []).append(job)
    inner = {str(job.number) for job in read.jobs if not families.get(str(job.number))}
    return {number: replace(read, jobs=jobs) for number, jobs in families.items() if number not in inner}


async def _read(transport: Transport, ids: str, show: Call) -> Records:
    listing, extras, shown = await transport.run([JOB(job=ids), JOB_EXTRAS(job=ids, user=""), show])
    if "Invalid job id" in listing.stderr:
        return Records([], listing.at)
    jobs = await compute(parse_listing, require(listing), extras)
    details = _parse_details(shown)
    folded = ",".join(map(str, sorted(details.keys() - {job.number for job in jobs})[:_MOST_UNFOLDED]))
    if folded and any("[" in job.id for job in jobs):
        tasks, their_extras = await transport.run([JOB(job=folded), JOB_EXTRAS(job=folded, user="")])
        jobs += await compute(parse_listing, tasks, their_extras) if tasks.ok else []
    refined = [_refined(job, details[job.number]) if job.number in details else job for job in jobs]
    return Records(refined, listing.at, () if extras.ok else (extras.unread(),))


def _with_extras(job: Job, row: dict[str, str]) -> Job:
    extras = units.number(row["RestartCnt"]), optional(row["SchedNodes"]), optional(row["admin_comment"])
    if row["Contiguous"] == "1":
        job = replace(job, request=replace(job.request, contiguous=True))
    restarts, nodes, comment = extras
    if any(extras):
        job = replace(job, restarts=restarts, planned_nodes=nodes or "", admin_comment=mask(comment or ""))
    return job


def _parse_details(output: Output) -> dict[int, re.Match[str]]:
    """A name or a comment can forge more such lines, and then none is believed."""
    found = list(_DETAILS.finditer(output.stdout))
    details = {int(match["number"]): match for match in found}
    return details if len(details) == len(found) and output.stdout.count("\n") == 4 * len(found) else {}


def _refined(job: Job, details: re.Match[str]) -> Job:
    request = replace(
        job.request,
        excluded=optional(details["excluded"]) or "",
        max_nodes=int(details["max_nodes"] or job.request.max_nodes),
        memory_per="cpu" if details["per"] == "CPU" and job.request.memory_per == "node" else job.request.memory_per,
    )
    if "[" in job.id and details["tasks"]:
        job = replace(job, id=f"{job.family}_[{details['tasks']}]", reason=_JOINED_REASONS.sub("", job.reason))
    return replace(job, request=request)
