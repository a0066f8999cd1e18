"""The right sentence for a job that is not pending: running, ended, purged, hidden or unknown."""

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Report
from diagnostics.slurm.client.history import PAST_JOBS, parse_past_jobs
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, has_slurmdbd, parse_running_config
from diagnostics.slurm.client.users import PRIVATE, jobs_are_hidden
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.transport.commands import Transport
from diagnostics.words import clip, count, listed, moment


def not_pending(subject: str, jobs: list[Job]) -> str:
    jobs = [job for job in jobs if job.id == subject] or jobs
    if len(jobs) > 1:
        states = [job.state.lower().replace("_", " ") for job in jobs]
        counts = [f"{states.count(state):,} {state}" for state in sorted(set(states))]
        return f"Job {subject} has no pending {'tasks' if '_' in jobs[0].id else 'parts'}: {listed(counts)}."
    job = jobs[0]
    if job.active:
        where = f" on {clip(job.node_list, 100)}" if job.node_list else ""
        since = f", started at {moment(job.start)}" if job.start else ""
        return f"Job {subject} is not pending: it is {job.state.lower()}{where}{since}."
    reason = look_up(job.reason)
    why = f" {reason.explanation}" if reason and reason.cause == "job.ended" else ""
    return f"Job {subject} is not pending: it ended as {job.state}{f' at {moment(job.end)}' if job.end else ''}.{why}"


async def not_in_queue(transport: Transport, subject: str) -> Report:
    history, config = await transport.run([PAST_JOBS(jobs=subject), RUNNING_CONFIG()])
    records = parse_past_jobs(history)
    if records and all(record.end for record in records):
        last = max(records, key=lambda record: record.end or history.at)
        when = moment(last.end or history.at)
        what = f"the last of its {count(len(records), 'part')}" if len(records) > 1 else "it"
        headline = (
            f"Job {subject} has left the queue: {what} ended as {last.state} at {when}, exit code {last.exit_code}."
        )
        return Report(headline=headline, read_at=history.at)
    settings = parse_running_config(require(config))
    if await jobs_are_hidden(transport, settings):
        raise CannotAnswer(f"Job {subject} is hidden or does not exist: {PRIVATE}.")
    if unended := next((record for record in records if not record.end), None):
        raise CannotAnswer(
            f"Job {subject} is not in the queue, yet accounting shows it as {unended.state}; "
            "ask again, and if that lasts, have an administrator run sacctmgr show runawayjobs."
        )
    if history.ok:
        raise BadInput(f"Neither Slurm's queue nor its accounting has a job {subject}; check the id and the cluster.")
    kept = settings.get("MinJobAge", "300 sec")
    why = "could not be read" if has_slurmdbd(settings) else "is not kept"
    raise BadInput(
        f"Job {subject} is not in the queue, which drops a job {kept} after it ends, and accounting {why}; "
        "check the id and the cluster."
    )
