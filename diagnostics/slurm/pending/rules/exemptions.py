"""What an administrator sets on a job escapes its limits, and no Slurm command shows that. These are the signs."""

from datetime import timedelta

from diagnostics.findings import Outlook
from diagnostics.slurm.client.history import size_as_submitted, submitted_minutes
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.updates import Quantity
from diagnostics.slurm.pending.reasons import look_up

# Every pass tests every job against its partition's MaxTime before it can come to one of these.
_PAST_TIME_CHECK = ("None", "Priority", "Resources", "ReqNodeNotAvail", "Licenses")
_FIRST_PASS = timedelta(minutes=5)  # five times the default sched_interval
_TOO_SOON_TO_CHANGE = timedelta(seconds=15)  # and accounting may not have the command line yet
_LIFTED = ("job.qos-limit", "job.assoc-limit", "job.partition-time-limit")
_CHANGED = "its {what} is more than it was submitted with, and what an administrator sets escapes limits"
_UNPROVEN = "Slurm does not name this limit, and it would not apply if an administrator had changed the job"


def time_is_exempt(job: Job, obstacle: Obstacle, facts: Facts) -> bool:
    """Slurm lets the job past a time limit that it exceeds, and the job was not submitted that way."""
    if not _is_time_limit(obstacle) or not _slurm_passed_it(job) or _as_submitted(job, obstacle, facts):
        return False
    if submitted_minutes(facts.submit_line(job)) is not None:
        return True
    # QOS limits are tested only on the jobs that a pass reaches, so there Priority proves nothing.
    telling = obstacle.cause == "job.partition-time-limit" or job.reason == "Resources"
    return telling and not _awaits_first_pass(job, facts)


def doubt(job: Job, obstacle: Obstacle, facts: Facts) -> str:
    """Why a limit might not apply to this job."""
    if obstacle.outlook is not Outlook.NEVER or obstacle.cause not in _LIFTED or "+" in job.id:
        return ""
    as_submitted = _as_submitted(job, obstacle, facts)
    if as_submitted is False:
        return _CHANGED.format(what="time limit" if _is_time_limit(obstacle) else "size")
    # Backfill plans a job that is over a limit only by what the rest of its whole nodes adds.
    if job.planned_nodes and not _is_time_limit(obstacle) and not (job.request.exclusive and as_submitted):
        return "Slurm has planned nodes for it all the same, as it does when an administrator has enlarged a job"
    too_soon = not facts.submit_line(job) and facts.now - (job.submitted or facts.now) <= _TOO_SOON_TO_CHANGE
    return _UNPROVEN if as_submitted is None and might_be_exempt(job, obstacle) and not too_soon else ""


def might_be_exempt(job: Job, obstacle: Obstacle) -> bool:
    """A limit that Slurm does not itself name. How the job was submitted may tell."""
    reason = look_up(job.reason)
    is_limit = obstacle.cause in _LIFTED and (obstacle.outlook is Outlook.NEVER or bool(obstacle.doubt))
    return is_limit and not (reason and reason.cause == obstacle.cause)


def _is_time_limit(obstacle: Obstacle) -> bool:
    return obstacle.quantities == (Quantity.TIME,)


def _slurm_passed_it(job: Job) -> bool:
    reason, request = look_up(job.reason), job.request
    several = "," in request.partition + request.qos  # the reason is then that of whichever was tested last
    return bool(reason and reason.code in _PAST_TIME_CHECK and job.priority and not job.dependency and not several)


def _awaits_first_pass(job: Job, facts: Facts) -> bool:
    """Until a pass comes, 26.05 gives Priority to a job behind another, whatever its time limit."""
    return job.submitted is not None and job.evaluated == job.submitted and facts.now - job.submitted < _FIRST_PASS


def _as_submitted(job: Job, obstacle: Obstacle, facts: Facts) -> bool | None:
    """None if it cannot be told, as only an operator may read a job's #SBATCH lines."""
    submit_line = facts.submit_line(job)
    if not _is_time_limit(obstacle):
        return obstacle.too_small or not obstacle.quantities or size_as_submitted(job.request, submit_line)
    if submitted := submitted_minutes(submit_line):
        return job.request.minutes <= submitted
    return job.request.minutes == facts.partition(job.request).default_minutes or None
