"""/why-pending: gathers for a job, a user or the cluster, and hands what it read to the judge."""

from dataclasses import replace

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Report, Unread
from diagnostics.slurm.client.dependencies import conditions
from diagnostics.slurm.client.jobs import ALL_JOBS, USER_JOBS, Job, parse_jobs
from diagnostics.slurm.client.records import in_full, is_folded, read_records
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.client.users import PRIVATE, jobs_are_hidden
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.reading.ancestry import with_ancestors
from diagnostics.slurm.pending.reading.cluster import read_facts, read_more
from diagnostics.slurm.pending.rules.exemptions import might_be_exempt
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.slurm.pending.subject import Subject, parse_subject
from diagnostics.slurm.pending.wording.job import job_findings, parts_of
from diagnostics.slurm.pending.wording.not_pending import not_in_queue, not_pending
from diagnostics.slurm.pending.wording.queue import Standing, read_holders, read_place
from diagnostics.slurm.pending.wording.summaries import summarise
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport

_MOST_PAST_JOBS = 200


async def why_pending(transport: Transport, subject: str) -> Report:
    """For a job id in any of Slurm's forms, a user, or with no subject the jobs that are blocked or can never start."""
    asked = parse_subject(subject)
    return await _one_job(transport, asked) if asked.job else await _many_jobs(transport, asked.user)


async def _one_job(transport: Transport, asked: Subject) -> Report:
    jobs, read_at = await read_records(transport, asked.job)
    if not jobs:
        return await not_in_queue(transport, asked.job)
    name = asked.job + asked.component
    if asked.component and not any(job.id == name for job in jobs):
        raise BadInput(f"Job {asked.job} has no part {asked.component}; ask about {asked.job} itself.")
    pending = [job for job in jobs if job.pending]
    if not pending:
        return Report(headline=not_pending(name, jobs), read_at=read_at)
    related, unread = await with_ancestors(transport, jobs)
    judge = await _informed_judge(transport, related)
    parts = parts_of(judge.diagnoses(pending))
    standing = await _standing(transport, parts[0][0], judge)
    findings = await compute(job_findings, name, parts, judge, standing)
    return Report(findings=findings, unread=unread + judge.facts.unread + standing.unread, read_at=read_at)


async def _standing(transport: Transport, diagnosis: Diagnosis, judge: Judge) -> Standing:
    if diagnosis.first.holders:
        return await read_holders(transport, diagnosis.first.holders, judge.facts)
    return (
        await read_place(transport, diagnosis.job, judge.facts) if diagnosis.first.wording == "ordinary" else Standing()
    )


async def _many_jobs(transport: Transport, user: str) -> Report:
    call = USER_JOBS(user=user) if user else ALL_JOBS()
    listing, config = await transport.run([call, RUNNING_CONFIG()])
    if "Invalid user" in listing.stderr:
        raise BadInput(f"The cluster has no user named {user}; give a login name or a job id.")
    jobs = await compute(parse_jobs, require(listing))
    jobs = await in_full(transport, jobs, filter(is_folded, jobs))
    hidden = await jobs_are_hidden(transport, parse_running_config(config), user)
    unread = (Unread("other users' jobs", PRIVATE),) if hidden else ()
    if not any(job.pending for job in jobs):
        if hidden and user:
            raise CannotAnswer(f"The jobs of {user} cannot be seen: {PRIVATE}.")
        headline = f"{user or 'The cluster'} has no pending jobs{' that drainbot may see' if hidden else ''}."
        return Report(headline=headline, unread=unread, read_at=listing.at)
    related, unread_parents = await with_ancestors(transport, jobs, [call]) if user else (jobs, ())
    judge = await _informed_judge(transport, related)
    report = await compute(summarise, jobs, judge, user)
    return replace(report, unread=unread + unread_parents + judge.facts.unread, read_at=listing.at)


async def _informed_judge(transport: Transport, jobs: list[Job]) -> Judge:
    """Most jobs only wait. If one looks stuck, more is read and all are judged again."""
    pending = [job for job in jobs if job.pending]
    judge, diagnoses = await compute(_judged, await read_facts(transport, pending), jobs)
    stuck = [diagnosis for diagnosis in diagnoses if diagnosis.first.stuck or diagnosis.request.time_exempt]
    if not stuck:
        return judge
    past_ids = sorted({job_id for diagnosis in stuck for job_id in _records_wanted(diagnosis)})[:_MOST_PAST_JOBS]
    facts = await read_more(transport, judge.facts, pending, past_ids)
    return (await compute(_judged, facts, jobs))[0]


def _judged(facts: Facts, jobs: list[Job]) -> tuple[Judge, list[Diagnosis]]:
    judge = Judge(facts, jobs)
    return judge, judge.diagnoses(jobs)


def _records_wanted(diagnosis: Diagnosis) -> list[str]:
    """Its own, if how it was submitted could change the diagnosis, and those of parents that failed it."""
    job = diagnosis.job
    doubted = diagnosis.request.time_exempt or any(might_be_exempt(job, found) for found in diagnosis.obstacles)
    return ([job.family] if doubted else []) + [
        found.target for found in conditions(job) if found.failed and found.target
    ]
