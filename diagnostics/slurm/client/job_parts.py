"""Reads the tasks and components of named jobs, with whether each is held."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from diagnostics.slurm.client.jobs import family_of, ranges_in
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import NUMBER, Command, Output, Transport

_QUEUED = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_FIELDS = ("JobID", "JobArrayID", "State", "PriorityLong", "Reason", "UserName", "Account", "Name")
# One squeue for all, as Slurm's rate limit counts requests. Without --array it merges held tasks with the others.
_PARTS = Command(
    "slurm.parts-of-jobs",
    f'squeue --noheader --all --array --states=all {columns(_FIELDS)} -j "$jobs"',
    {"jobs": f"{NUMBER}(,{NUMBER})*"},
    label="squeue",
    seconds=60,
    max_bytes=100_000_000,
)


@dataclass(frozen=True, slots=True)
class JobPart:
    """A plain job, a task of an array, or a component of a heterogeneous job. In the order of _FIELDS."""

    number: str  # every task and component also has a plain id of its own
    id: str  # 12, 12_3 or 12+1
    state: str
    priority: str
    reason: str
    user: str
    account: str
    name: str

    @property
    def held(self) -> bool:
        return self.state in _QUEUED and self.priority == "0"


async def read_job_parts(transport: Transport, names: Sequence[str]) -> dict[str, list[JobPart]]:
    """The parts that each of 12, 12_3, 12_[4-9] or 12+1 stands for: none, if Slurm does not list the job."""
    [output] = await transport.run([_PARTS(jobs=",".join(dict.fromkeys(map(_whole_job, names))))])
    return await compute(_parse, names, output)


def _whole_job(name: str) -> str:
    return str(int(family_of(name)))


def _parse(names: Sequence[str], output: Output) -> dict[str, list[JobPart]]:
    by_job = defaultdict(list)
    if "Invalid job id" not in output.stderr:
        for row in rows(require(output), _FIELDS):
            part = JobPart(*row.values())
            for job in {part.number, _whole_job(part.id)}:
                by_job[job].append(part)
    return {name: _named(name, by_job[_whole_job(name)]) for name in names}


def _named(name: str, parts: list[JobPart]) -> list[JobPart]:
    if not (some := re.fullmatch(r"([0-9]+[_+])(.*)", name)):
        return parts
    wanted = ranges_in(some[2])
    indexed = ((part, part.id.removeprefix(some[1])) for part in parts if part.id.startswith(some[1]))
    return [part for part, index in indexed if any(int(index) in span for span in wanted)]
