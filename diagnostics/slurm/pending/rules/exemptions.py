"""What an administrator sets on a job escapes its limits, and no Slurm command shows that. These are the signs."""

from datetime import timedelta

from diagnostics.findings import Outlook
from diagnostics.slurm.client.history import has_grown, submitted_minutes
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.updates import Quantity
from diagnostics.slurm.pending.reasons import look_up

# Every pass tests every job against its partition's MaxTime before it can come to one of these.
_PAST_TIME_CHECK = ("None", "Priority", "Resources", "ReqNodeNotAvail", "Licenses")
_FIRST_PASS = timedelta(minutes=5)  # five times the default sched_interval
_LIMITS = ("job.qos-limit", "job.assoc-limit")
_CHANGED = "its {what} was changed after submission, and what an administrator sets escapes limits"


def time_is_exempt(job: Job, obstacle: Obstacle, facts: Facts) -> bool:
    """Slurm lets the job past a time limit that it exceeds, and the job was not submitted that way."""
    if not _is_time_limit(obstacle) or not _slurm_passed_it(job) or _as_submitted(job, facts):
        return False
    if submitted_minutes(facts.submit_line(job)) is not None:
        return True
    # QOS limits are tested only on the jobs that a pass reaches, so there Priority proves nothing.
    telling = obstacle.cause == "job.partition-time-limit" or job.reason == "Resources"
    return telling and not _awaits_first_pass(job, facts)


def doubt(job: Job, obstacle: Obstacle, facts: Facts) -> str:
    """Why a limit might not apply to this job."""
    submit_line = facts.submit_line(job)
    if _is_time_limit(obstacle):
        submitted = submitted_minutes(submit_line)
        return _CHANGED.format(what="time limit") if submitted and submitted < job.request.minutes else ""
    is_limit = obstacle.cause in _LIMITS and obstacle.quantities
    return _CHANGED.format(what="size") if is_limit and submit_line and has_grown(job.request, submit_line) else ""


def might_be_exempt(job: Job, obstacle: Obstacle) -> bool:
    """A limit that Slurm does not itself name. How the job was submitted may tell."""
    reason = look_up(job.reason)
    is_limit = obstacle.cause in (*_LIMITS, "job.partition-time-limit")
    return is_limit and obstacle.outlook is Outlook.NEVER and not (reason and reason.cause == obstacle.cause)


def _is_time_limit(obstacle: Obstacle) -> bool:
    return obstacle.quantities == (Quantity.TIME,)


def _slurm_passed_it(job: Job) -> bool:
    reason, request = look_up(job.reason), job.request
    several = "," in request.partition + request.qos  # the reason is then that of whichever was tested last
    return bool(reason and reason.code in _PAST_TIME_CHECK and job.priority and not job.dependency and not several)


def _awaits_first_pass(job: Job, facts: Facts) -> bool:
    """Until a pass comes, 26.05 gives Priority to a job behind another, whatever its time limit."""
    return job.submitted is not None and job.evaluated == job.submitted and facts.now - job.submitted < _FIRST_PASS


def _as_submitted(job: Job, facts: Facts) -> bool:
    default = facts.partition(job.request).default_minutes
    return job.request.minutes == (submitted_minutes(facts.submit_line(job)) or default)
