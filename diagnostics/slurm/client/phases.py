"""Reads how far each of many jobs has come, in one query."""

from collections.abc import Collection, Sequence

from diagnostics.slurm.client.jobs import JOB, Job, parse_jobs
from diagnostics.slurm.client.replies import require
from diagnostics.system import JobPhase
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport


async def read_phases(transport: Transport, job_ids: Collection[str]) -> dict[str, JobPhase]:
    """For ids like 12 and 12_3. A job that Slurm no longer lists has ended."""
    families = sorted({job_id.partition("_")[0] for job_id in job_ids})
    [output] = await transport.run([JOB(job=",".join(families))])
    records: dict[str, list[Job]] = {}
    for job in [] if "Invalid job id" in output.stderr else await compute(parse_jobs, require(output)):
        for name in {job.family, str(job.number)}:  # a task of an array also has a number of its own
            records.setdefault(name, []).append(job)
    return {job_id: _phase(_own(job_id, records)) for job_id in job_ids}


def _own(job_id: str, records: dict[str, list[Job]]) -> list[Job]:
    family, _, task = job_id.partition("_")
    jobs = records.get(family, [])
    return [job for job in jobs if not task or any(int(task) in tasks for tasks in job.task_ranges)]


def _phase(jobs: Sequence[Job]) -> JobPhase:
    """An array runs from when its first task starts until its last has ended."""
    if any(job.active and job.state != "CONFIGURING" for job in jobs):
        return JobPhase.RUNNING
    if not any(job.pending or job.active for job in jobs):
        return JobPhase.ENDED
    has_run = any(job.node_list for job in jobs if not job.pending and not job.active)
    return JobPhase.RUNNING if has_run else JobPhase.PENDING
