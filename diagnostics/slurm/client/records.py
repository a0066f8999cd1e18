"""Reads every record of one job in full.

squeue has no column for a few things, and it folds an array's pending tasks into one row even where they differ. So
scontrol is asked as well, for four of its lines.
"""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from diagnostics.slurm.client.jobs import JOB, JOB_ID, Job, parse_jobs
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import optional
from diagnostics.threads import compute
from diagnostics.transport.commands import Command, Output, Transport

JOB_DETAILS = Command(
    "slurm.job-details",
    """scontrol show job "$job" | grep -aoE -e '^JobId=[0-9]+( ArrayJobId=[0-9]+ ArrayTaskId=[^ ]+)?' """
    """-e '^   (ReqNodeList=.*|NumNodes=[^ ]*|MinCPUsNode=.*)'""",
    {"job": JOB_ID},
    label="scontrol show job",
    max_bytes=10_000_000,
)

_DETAILS = re.compile(
    r"JobId=(?P<number>\d+)(?: \S+ ArrayTaskId=(?P<tasks>\S+))?\n   ReqNodeList=\S* ExcNodeList=(?P<excluded>\S*)\n"
    r"   NumNodes=\d+(?:-(?P<max_nodes>\d+))?\S*\n   MinCPUsNode=\S+ MinMemory(?P<per>CPU|Node)?.*\n"
)
_JOINED_REASONS = re.compile(r"(,[A-Z][A-Za-z]+)+$")
_MOST_UNFOLDED = 5000
_MOST_READ_AGAIN = 8


async def read_records(transport: Transport, job_id: str) -> tuple[list[Job], datetime]:
    """The records, none if Slurm shows no such job, and when they were read."""
    listing, shown = await transport.run([JOB(job=job_id), JOB_DETAILS(job=job_id)])
    if "Invalid job id" in listing.stderr:
        return [], listing.at
    jobs = await compute(parse_jobs, require(listing))
    details = _parse_details(shown)
    folded = sorted(details.keys() - {job.number for job in jobs})[:_MOST_UNFOLDED]
    if folded and any("[" in job.id for job in jobs):
        [tasks] = await transport.run([JOB(job=",".join(map(str, folded)))])
        jobs += await compute(parse_jobs, tasks) if tasks.ok else []
    return [_refined(job, details[job.number]) if job.number in details else job for job in jobs], listing.at


async def in_full(transport: Transport, jobs: list[Job], chosen: Iterable[Job]) -> list[Job]:
    """The jobs of a listing, with the first few that are chosen read again in full."""
    families = list(dict.fromkeys(job.family for job in chosen))[:_MOST_READ_AGAIN]
    reads = await asyncio.gather(*(read_records(transport, family) for family in families))
    return [job for job in jobs if job.family not in families] + [job for records, _ in reads for job in records]


def is_folded(job: Job) -> bool:
    """Whether the row stands for tasks with different reasons."""
    return "[" in job.id and _JOINED_REASONS.search(job.reason) is not None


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
