"""Holds, begin times, deadlines and an array's throttle: what keeps a job back whatever it asks for."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from diagnostics.findings import Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.updates import JobUpdate, time_limit
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules.reservations import LEAVE_RESERVATION
from diagnostics.words import count, moment

RELEASE = JobUpdate("release it", release=True)
_CLOCK_SLACK = timedelta(seconds=30)  # between our clock and the controller's


def timing_obstacles(job: Job, family: Sequence[Job], facts: Facts) -> Iterator[Obstacle]:
    now = facts.now
    if not job.priority:
        yield from _hold(job)
    if job.eligible and job.eligible > (now if job.reason == "BeginTime" else now + _CLOCK_SLACK):
        start_now = JobUpdate("let it start now", {"StartTime": "now"})
        own = (facts.reservations or {}).get(job.request.reservation)
        if own and own.end < job.eligible and not own.repeats and "FLEX" not in own.flags:
            times = {"reservation": own.name, "time": moment(job.eligible), "end": moment(own.end)}
            yield Obstacle("job.reservation", "over-by-then", Outlook.NEVER, times, updates=(start_now,))
        else:
            yield Obstacle(
                "job.begin-time", "ahead", Outlook.WAITING, {"time": moment(job.eligible)}, updates=(start_now,)
            )
    needed = job.request.min_minutes or job.request.minutes
    start = max(now, job.eligible or now)
    if job.deadline and needed < units.UNLIMITED and start + timedelta(minutes=needed) > job.deadline + _CLOCK_SLACK:
        values = {"deadline": moment(job.deadline), "asked": units.span(needed)}
        left = int((job.deadline - start).total_seconds() // 60) - 2
        shorter = (time_limit(job.request, left),) if left > 0 else ()
        yield Obstacle("job.deadline", "missed", Outlook.NEVER, values, updates=shorter)
    if throttle := re.search(r"%(\d+)", job.id):
        most = int(throttle[1])
        if 0 < most <= sum(task.active for task in family):
            yield Obstacle("job.array-limit", "full", Outlook.WAITING, {"most": count(most, "task")})


def _hold(job: Job) -> Iterator[Obstacle]:
    reason = look_up(job.reason)
    code = reason.code if reason else ""
    if code in ("BadConstraints", "BurstBufferOperation", "InvalidAccount", "InvalidQOS"):
        return  # Slurm's own hold, which is told through its reason
    if reason and reason.cause == "job.reservation":
        leave = JobUpdate(
            f"{LEAVE_RESERVATION.text} and release it", LEAVE_RESERVATION.settings, LEAVE_RESERVATION.edits, True
        )
        yield Obstacle("job.reservation", "gone", Outlook.BLOCKED, updates=(leave,))
    elif job.reason == "JobHeldUser":
        yield Obstacle("job.held", "user", Outlook.BLOCKED, {"user": job.request.user}, updates=(RELEASE,))
    elif reason and reason.cause == "job.held" and job.reason != "JobHeldAdmin":
        updates = (RELEASE,) if code == "JobHeldUser" else ()
        yield Obstacle("job.held", "slurm", Outlook.BLOCKED, {"explanation": reason.explanation}, updates=updates)
    else:
        yield Obstacle("job.held", "admin", Outlook.BLOCKED)
