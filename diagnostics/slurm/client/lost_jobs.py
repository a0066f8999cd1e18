"""The runs that a node's failure ended, from accounting."""

from datetime import datetime

from diagnostics import hostlist
from diagnostics.slurm.client.events import has_no_accounting
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import TIMESTAMP, epoch, timestamp
from diagnostics.system import LostJob
from diagnostics.transport.commands import Command, Transport

# A requeued job keeps its id, and only --duplicates shows the run that it lost.
LOST_JOBS = Command(
    "slurm.lost-jobs",
    'sacct --local --allusers --allocations --duplicates -nP --state=NF,BF,RQ -S "$start" -E now '
    "-o JobIDRaw,End,NodeList",
    {"start": TIMESTAMP},
    label="sacct",
    max_bytes=20_000_000,
)


async def read_lost_jobs(transport: Transport, since: datetime) -> list[LostJob] | None:
    [output] = await transport.run([LOST_JOBS(start=timestamp(since))])
    if has_no_accounting(output):
        return None
    rows = (line.split("|") for line in require(output).stdout.splitlines() if line.count("|") == 2)
    return [
        LostJob(job, tuple(hostlist.expand(nodes)), ended)
        for job, end, nodes in rows
        if (ended := epoch(end)) and nodes != "None assigned"
    ]
