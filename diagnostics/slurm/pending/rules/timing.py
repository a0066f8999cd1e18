"""Holds, begin times, deadlines and an array's throttle: what keeps a job back whatever it asks for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from diagnostics.findings import Confidence, Evidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.queue import NO_TIME_LIMIT
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.updates import JobUpdate, time_limit
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules.reservations import LEAVE_RESERVATION
from diagnostics.words import count, moment

RELEASE = JobUpdate("release it", release=True)
_MOST_HOURS = 365 * 24
_LONGEST_PAUSE = timedelta(minutes=15)  # it is two minutes by default
_CLOCK_SLACK = timedelta(seconds=30)  # between our clock and the controller's


def timing_obstacles(job: Job, family: Sequence[Job], facts: Facts) -> Iterator[Obstacle]:
    now = facts.now
    if not job.priority:
        yield from _hold(job)
    slack = timedelta() if job.reason == "BeginTime" else _CLOCK_SLACK
    if job.eligible and job.eligible > now + slack and not requeue_pause(job, facts):
        start_now = JobUpdate("let it start now", {"StartTime": "now"})
        own = (facts.reservations or {}).get(job.request.reservation)
        if own and own.end < job.eligible and not own.repeats and "FLEX" not in own.flags:
            times = {"reservation": own.name, "time": moment(job.eligible), "end": moment(own.end)}
            yield Obstacle("job.reservation", "over-by-then", Outlook.NEVER, times, updates=(start_now,))
        else:
            times = {"time": moment(job.eligible)}
            yield Obstacle("job.begin-time", "ahead", Outlook.WAITING, times, updates=(start_now,), until=job.eligible)
    yield from _missed_deadline(job, max(now, job.eligible or now))
    if throttle := re.search(r"%(\d+)", job.id):
        most = int(throttle[1])
        if 0 < most <= sum(task.active for task in family):
            yield Obstacle("job.array-limit", "full", Outlook.WAITING, {"most": count(most, "task")})


def requeue_pause(job: Job, facts: Facts) -> datetime | None:
    """Slurm keeps a requeued job back until its old credential has expired, and shows that as a begin time."""
    if not (job.restarts and job.eligible and job.submitted):
        return None
    return job.eligible if facts.now < job.eligible < job.submitted + _LONGEST_PAUSE else None


def estimate(job: Job, facts: Facts) -> datetime | None:
    """Slurm's estimate of the start, unless it is past, or only stands for a time limit of a year."""
    sane = job.start and facts.now - timedelta(minutes=1) < job.start < facts.now + NO_TIME_LIMIT
    return job.start if sane else None


def late_obstacles(job: Job, waits: Sequence[Obstacle], facts: Facts) -> Iterator[Obstacle]:
    """A deadline that the job will miss because of what it waits for."""
    if not job.deadline or not waits:
        return
    times = [wait.until for wait in waits] + [estimate(job, facts) for wait in waits if wait.in_queue]
    start = max(filter(None, times), default=facts.now)
    for missed in _missed_deadline(job, start):
        hours = (start - facts.now + timedelta(minutes=job.request.minutes)) // timedelta(hours=1) + 2
        values = {**missed.values, "start": moment(start), "later": f"now+{min(hours, _MOST_HOURS)}hours"}
        updates = (*(update for wait in waits if wait.in_queue for update in wait.updates), *missed.updates)
        yield replace(missed, wording="late", values=values, updates=updates, confidence=Confidence.LIKELY)


def _missed_deadline(job: Job, start: datetime) -> Iterator[Obstacle]:
    needed = job.request.min_minutes or job.request.minutes
    if not job.deadline or needed >= units.UNLIMITED:
        return
    latest = job.deadline - timedelta(minutes=needed)
    if start > latest + _CLOCK_SLACK:
        values = {"deadline": moment(job.deadline), "asked": units.span(needed), "latest": moment(latest)}
        left = int((job.deadline - start).total_seconds() // 60) - 2
        shorter = (time_limit(job.request, left),) if left > 0 else ()
        evidence = (Evidence("squeue", f"Deadline={values['deadline']}"),)
        yield Obstacle("job.deadline", "missed", Outlook.NEVER, values, updates=shorter, evidence=evidence)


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
