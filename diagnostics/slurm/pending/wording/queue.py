"""Sentences on the jobs that a job waits for: those that run, and those ahead of it."""

from collections.abc import Iterator
from datetime import timedelta
from statistics import fmean

from diagnostics.findings import Evidence
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.queue import FACTOR_NAMES, NO_TIME_LIMIT, RunningJob
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.rules.timing import estimate
from diagnostics.viewer import Private, Viewer
from diagnostics.words import clip, count, listed, moment

_SAME_TIME = timedelta(minutes=2)
_MOST_NAMED = 3
_MOST_QUOTED = 20


def holders(obstacle: Obstacle, facts: Facts, viewer: Viewer) -> str:
    """Who holds how much, and until when."""
    jobs = obstacle.held_by
    if not jobs:
        return ""
    named = jobs if len(jobs) <= _MOST_NAMED else jobs[: _MOST_NAMED - 1]
    told = [_holder(job, obstacle.resources, facts, viewer) for job in named]
    if rest := jobs[len(named) :]:
        told.append(f"{count(len(rest), 'more job')}, the last {_until(rest[-1], facts)}")
    enough = obstacle.until if obstacle.holders and len(jobs) > 1 else None
    return f"In use by {'; '.join(told)}." + (f" Enough should be free by {moment(enough)}." if enough else "")


def quoted_holders(obstacle: Obstacle, viewer: Viewer) -> list[Evidence]:
    shown = [job for job in obstacle.held_by if viewer.sees_job(job.user, job.account)][:_MOST_QUOTED]
    return [Evidence("squeue", _quoted(job)) for job in shown]


def place_in_queue(job: Job, obstacle: Obstacle, facts: Facts, viewer: Viewer) -> Iterator[str]:
    """A job in a reservation competes only with the others in it."""
    partitions, reservation = job.request.partition, job.request.reservation
    ready, ahead = facts.rank(job)
    if partitions in facts.ready:
        where = f"partitions {listed(partitions.split(','))}" if "," in partitions else f"partition {partitions}"
        where = f"reservation {reservation}" if reservation else where
        others = sum(number != job.number for _, number in ready)
        position = f"It is number {ahead + 1:,} of {count(others + 1, 'job')} ready to run in {where}."
        if ahead or not obstacle.behind:  # a job ahead may show a reason that keeps it off this list
            yield position if others else f"No job is ahead of it in {where}."
    if obstacle.behind:
        first = obstacle.behind[0]
        planned = first.node_list and first.start and facts.now < first.start < facts.now + NO_TIME_LIMIT
        when = f", planned for {moment(first.start)}" if planned and first.start else ""
        yield f"First in line for its nodes is {viewer.job(first.id, first.user, first.account)}{when}."
    if job.number in facts.priorities.set_by_hand:
        yield f"Its priority was set by hand, to {job.priority:,}." if obstacle.wording != "by-hand" else ""
    elif ahead:
        yield _why_behind(job, [number for _, number in ready[:ahead]], facts, viewer)


def slurms_estimate(job: Job, obstacle: Obstacle, facts: Facts) -> str:
    # Slurm's plan leaves out the time that a reboot takes.
    if obstacle.wording.endswith(("no-estimate", "rebooting")) or obstacle.cause == "job.begin-time" or not job.start:
        return ""
    if job.start > facts.now + NO_TIME_LIMIT:
        return "No estimate is possible, as a job that it waits for has no time limit."
    start = estimate(job, facts)
    if not start or (obstacle.until and start < obstacle.until + _SAME_TIME):  # stale, or already told
        return ""
    return f"Slurm estimates a start at {moment(start)}; that is only an estimate."


def _why_behind(job: Job, ahead: list[int], facts: Facts, viewer: Viewer) -> str:
    priorities = facts.priorities
    by_hand = priorities.set_by_hand.intersection(ahead)
    boosted = f"The priority of {len(by_hand):,} of those ahead was set by hand." if by_hand else ""
    rivals = [priorities.factors[number] for number in ahead if number in priorities.factors and number not in by_hand]
    own = priorities.factors.get(job.number, ()) if rivals else ()
    gaps = [round(fmean(rival[n] for rival in rivals) - mine) for n, mine in enumerate(own)]
    if gaps and (gap := max(gaps)) > 0:
        size = f": {count(gap, 'point')} below the average of the jobs ahead" if viewer.sees(Private.USAGE) else ""
        return f"Its {FACTOR_NAMES[gaps.index(gap)]} holds it back most{size}. {boosted}".strip()
    return boosted or ("Those ahead were submitted earlier." if max(ahead) < job.number else "")


def _holder(job: RunningJob, resources: tuple[str, ...], facts: Facts, viewer: Viewer) -> str:
    """A job that names no type of GPU is counted under the plain name."""
    named = {name if name in job.tres else name.partition(":")[0] for name in resources}
    held = (named & job.tres.keys()) - ({"node"} if job.node_list else set()) or {"cpu"}
    amounts = listed([units.amount(job.tres.get(name, 1), name) for name in sorted(held)])
    where = f" on {clip(job.node_list, 60)}" if job.node_list and viewer.sees_job(job.user, job.account) else ""
    return f"{viewer.job(job.id, job.user, job.account)} ({amounts}{where}), {_until(job, facts)}"


def _until(job: RunningJob, facts: Facts) -> str:
    if job.state == "SUSPENDED":
        return "which is suspended"
    if not job.end:
        return "with no time limit"
    return f"until {moment(job.end)}" if job.end > facts.now else "which is past its time limit"


def _quoted(job: RunningJob) -> str:
    tres = ",".join(f"{name}={number}{'M' if name == 'mem' else ''}" for name, number in job.tres.items())
    fields = {
        "User": job.user,
        "NodeList": clip(job.node_list, 100),
        "TRES": tres,
        "EndTime": job.end and moment(job.end),
    }
    return " ".join([job.id, *(f"{name}={value}" for name, value in fields.items() if value)])
