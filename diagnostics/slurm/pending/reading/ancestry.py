"""Reads the jobs that some jobs depend on, and theirs in turn."""

from collections.abc import Iterable, Sequence

from diagnostics.findings import Unread
from diagnostics.slurm.client.dependencies import conditions
from diagnostics.slurm.client.jobs import ALL_JOBS, JOB, USER_JOBS, Job, parse_jobs
from diagnostics.slurm.client.records import in_full, is_folded
from diagnostics.slurm.client.users import is_word
from diagnostics.slurm.pending.model.queue import Queue
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Transport

_NARROW_ROUNDS = 4
_MOST_NARROW_READS = 8


async def with_ancestors(
    transport: Transport, jobs: Sequence[Job], already_read: Iterable[Call] = ()
) -> tuple[list[Job], tuple[Unread, ...]]:
    """A short chain is read job by job. For a long or wide one, a single read of the queue costs less."""
    found, asked = list(jobs), set(already_read)
    known, unread = list(jobs), list[Unread]()
    for round_number in range(_NARROW_ROUNDS + 1):
        calls = [call for call in _wanted(found) if call not in asked]
        if not calls:
            break
        if round_number == _NARROW_ROUNDS or len(calls) > _MOST_NARROW_READS:
            calls = [ALL_JOBS()]
        asked.update(calls)
        for output in await transport.run(calls):
            if output.ok:
                known += await compute(parse_jobs, output)
            elif "Invalid job id" not in output.stderr:
                unread.append(output.unread())
        found = await compute(_closure, jobs, known)
        if calls == [ALL_JOBS()]:
            break
    roots = (job for job in found[len(jobs) :] if job.pending and (is_folded(job) or not job.dependency))
    return await in_full(transport, found, roots), tuple(unread)


def _wanted(jobs: Sequence[Job]) -> list[Call]:
    have = {job.family for job in jobs} | {str(job.number) for job in jobs}
    unmet = [(job, condition) for job in jobs if job.pending for condition in conditions(job)]
    families = {condition.family for _, condition in unmet if condition.family} - have
    owners = {job.request.user for job, condition in unmet if not condition.family}
    return [JOB(job=job) for job in sorted(families)] + [
        USER_JOBS(user=user) for user in sorted(owners) if is_word(user)
    ]


def _closure(jobs: Sequence[Job], known: Iterable[Job]) -> list[Job]:
    queue = Queue([*known, *jobs])
    kept = {job.number: job for job in jobs}
    todo, followed = list(jobs), set()
    while todo:
        job = todo.pop()
        for condition in conditions(job) if job.pending else ():
            if condition not in followed or not condition.family:
                followed.add(condition)
                families = {parent.family for parent in queue.parents(job, condition)}
                new = [one for family in families for one in queue.families[family] if one.number not in kept]
                kept.update((one.number, one) for one in new)
                todo += new
    return list(kept.values())
