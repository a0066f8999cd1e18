"""/why-pending, for a job, a user or the cluster."""

from dataclasses import dataclass, replace
from functools import partial

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Outlook, Report, Unread
from diagnostics.slurm.client.jobs import ALL_JOBS, USER_JOBS
from diagnostics.slurm.client.records import JOB_EXTRAS, Records, in_full, is_folded, parse_listing, read_records
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.client.users import PRIVATE, jobs_are_hidden
from diagnostics.slurm.pending.not_pending import not_in_queue, not_pending
from diagnostics.slurm.pending.reading.ancestry import with_ancestors
from diagnostics.slurm.pending.reading.rounds import informed_judge
from diagnostics.slurm.pending.rules.judge import Judge
from diagnostics.slurm.pending.subject import Subject, parse_subject
from diagnostics.slurm.pending.wording.job import job_findings
from diagnostics.slurm.pending.wording.privacy import sees
from diagnostics.slurm.pending.wording.summaries import summarise
from diagnostics.threads import compute
from diagnostics.transport.batches import Batches
from diagnostics.transport.commands import Transport
from diagnostics.viewer import UNRESTRICTED, Hidden, Private, Viewer


class NotInSight(Hidden):
    """The queue holds no such job that the asker may see. Accounting may still know it as one of theirs."""


@dataclass(frozen=True, slots=True)
class JudgedJobs:
    """What was read and judged for some job ids. There is no judge if none of the jobs is pending."""

    records: dict[str, Records]
    judge: Judge | None = None
    unread: tuple[Unread, ...] = ()


def job_batches(transport: Transport) -> Batches[JudgedJobs]:
    """Keep one for each cluster, and questions that are asked at about the same time share their reads."""
    return Batches(partial(_judge_jobs, transport))


async def why_pending(
    transport: Transport, subject: str, viewer: Viewer = UNRESTRICTED, batches: Batches[JudgedJobs] | None = None
) -> Report:
    """For a job id in any of Slurm's forms, a user, or with no subject the jobs that are blocked or can never start."""
    asked = parse_subject(subject)
    if not asked.job:
        return await _many_jobs(transport, asked.user, viewer)
    judged = await (batches.read(asked.job) if batches else _judge_jobs(transport, {asked.job}))
    return await _one_job(transport, asked, judged, viewer)


async def _judge_jobs(transport: Transport, job_ids: set[str]) -> JudgedJobs:
    records = await read_records(transport, job_ids)
    queued = [job for read in records.values() if any(job.pending for job in read.jobs) for job in read.jobs]
    if not queued:
        return JudgedJobs(records)
    related, unread = await with_ancestors(transport, list({job.number: job for job in queued}.values()))
    judge = await informed_judge(transport, related)
    return JudgedJobs(records, judge, unread + judge.facts.unread)


async def _one_job(transport: Transport, asked: Subject, judged: JudgedJobs, viewer: Viewer) -> Report:
    read, name = judged.records[asked.job], asked.job + asked.component
    if not (sees(viewer, read.jobs[0]) if read.jobs else viewer.sees(Private.JOBS) and viewer.sees(Private.PAST_JOBS)):
        raise NotInSight(viewer.no_such_job(asked.job))
    if not read.jobs:
        return await not_in_queue(transport, asked.job)
    if asked.component and not any(job.id == name for job in read.jobs):
        raise BadInput(f"Job {asked.job} has no part {asked.component}; ask about {asked.job} itself.")
    pending = [job for job in read.jobs if job.pending]
    if not pending or not judged.judge:
        return Report(headline=not_pending(name, read.jobs), read_at=read.read_at)
    findings = await compute(job_findings, name, pending, judged.judge, viewer)
    # Comments and requeues add nothing to a job that can never start, or that waits for a limit.
    settled = findings[0].outlook is Outlook.NEVER or judged.judge.diagnosis(pending[0]).first.holders
    return Report(findings=findings, unread=judged.unread + (() if settled else read.unread), read_at=read.read_at)


async def _many_jobs(transport: Transport, user: str, viewer: Viewer) -> Report:
    if user:
        viewer.require_user(user)
    call = USER_JOBS(user=user) if user else ALL_JOBS()
    listing, extras, config = await transport.run([call, JOB_EXTRAS(job="", user=user), RUNNING_CONFIG()])
    if "Invalid user" in listing.stderr:
        raise BadInput(f"The cluster has no user named {user}; give a login name or a job id.")
    jobs = await compute(parse_listing, require(listing), extras)
    jobs = await in_full(transport, jobs, filter(is_folded, jobs))
    hidden = await jobs_are_hidden(transport, parse_running_config(config), user)
    unread = [Unread("other users' jobs", PRIVATE)] if hidden else []
    shown = [job for job in jobs if job.pending and sees(viewer, job)]
    if not shown:
        if hidden and user:
            raise CannotAnswer(f"The jobs of {user} cannot be seen: {PRIVATE}.")
        scope = " that drainbot may see" if hidden else "" if viewer.sees_job(user) else " that you may see"
        return Report(
            headline=f"{user or 'The cluster'} has no pending jobs{scope}.", unread=tuple(unread), read_at=listing.at
        )
    related, unread_parents = await with_ancestors(transport, jobs, [call]) if user else (jobs, ())
    judge = await informed_judge(transport, related, brief=True)
    unread += [*unread_parents, *judge.facts.unread, *([] if extras.ok else [extras.unread()])]
    return replace(await compute(summarise, shown, judge, user, viewer), unread=tuple(unread), read_at=listing.at)
