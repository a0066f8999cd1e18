"""Reads what the action `test` makes: the reservation that fences a node off from users, and the job inside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from diagnostics.masking import mask
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, epoch, optional, rows
from diagnostics.transport.commands import WORDS, Command, Transport

FENCE_PREFIX = "drainbot-test-"  # and then the node's name

_UNFINISHED = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "COMPLETING", "STAGE_OUT", "SIGNALING")
_FIELDS = ("Name", "JobID", "State", "Reason", "EndTime", "Comment")
_QUEUED = Command(
    "slurm.test-jobs",
    f'squeue --noheader --all --local --me --states=all {columns(_FIELDS)} --name="$names"',
    {"names": WORDS},
    label="squeue",
)
_PAST = Command(
    "slurm.past-test-jobs",
    'sacct -nPX --local --starttime=now-3days --format=JobName,JobID,State,End --name="$names"',
    {"names": WORDS},
    label="sacct",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FencedJob:
    id: str
    state: str
    reason: str = ""
    end: datetime | None = None
    last_lines: str = ""  # which it leaves in its own Comment

    @property
    def finished(self) -> bool:
        return self.state not in _UNFINISHED


async def read_fenced_jobs(transport: Transport, names: Sequence[str]) -> dict[str, FencedJob]:
    """By name. The controller forgets a job minutes after its end, and accounting, if there is any, does not."""
    [queued] = await transport.run([_QUEUED(names=",".join(names))])
    jobs = {
        row["Name"]: FencedJob(
            id=row["JobID"],
            state=row["State"],
            reason=row["Reason"],
            end=epoch(row["EndTime"]),
            last_lines=mask(optional(row["Comment"]) or ""),
        )
        for row in rows(require(queued), _FIELDS)
    }
    if forgotten := [name for name in names if name not in jobs]:
        [past] = await transport.run([_PAST(names=",".join(forgotten))])
        for line in past.stdout.splitlines() if past.ok else ():
            name, number, state, end = line.split("|")
            jobs[name] = FencedJob(id=number, state=state.split()[0], end=epoch(end))
    return jobs
