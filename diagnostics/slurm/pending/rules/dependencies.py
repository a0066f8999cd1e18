"""Dependencies, followed to their root."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta

from diagnostics.findings import Outlook, rank
from diagnostics.slurm.client import units
from diagnostics.slurm.client.dependencies import Condition, conditions
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.obstacles import Obstacle, worst_first
from diagnostics.slurm.pending.model.queue import Queue
from diagnostics.slurm.pending.model.updates import JobUpdate
from diagnostics.words import clip, moment

_EVENTS = {"after": "start", "afterok": "succeed", "aftercorr": "succeed", "afternotok": "fail"}

FirstObstacle = Callable[[Job], Obstacle]


def dependency_obstacles(job: Job, queue: Queue, first_obstacle: FirstObstacle) -> Iterator[Obstacle]:
    unmet = conditions(job)
    for condition in unmet:
        # Many jobs may wait for one large array. Only these two kinds differ from job to job.
        if condition.kind in ("singleton", "aftercorr") or condition not in queue.judged:
            parents = queue.parents(job, condition)
            judged = _judge(condition, parents, queue, first_obstacle)
            queue.judged[condition] = replace(judged, parents=tuple(parents[:1]))
    found = [queue.judged[condition] for condition in unmet]
    if not found:
        return
    any_will_do = "?" in job.dependency
    deciding = worst_first(found)[-1 if any_will_do else 0]
    kept = [str(condition) for condition, one in zip(unmet, found, strict=True) if not one.stuck]
    text = "drop that dependency, if it can do without the result"
    drop = (JobUpdate(text, {"Dependency": ",".join(kept)}),) if deciding.stuck else ()
    others = f" Any one of these will do: {clip(job.dependency, 200)}." if any_will_do else ""
    if len(found) > 1 and not any_will_do:
        others = f" It needs all of these: {clip(job.dependency, 200)}."
    yield replace(deciding, values={**deciding.values, "others": others}, updates=drop)


def _judge(condition: Condition, parents: list[Job], queue: Queue, first_obstacle: FirstObstacle) -> Obstacle:
    values = {"parent": condition.target, "target": condition.target, "event": _EVENTS.get(condition.kind, "end")}
    wrong = next((parent for parent in parents if _ended_wrongly(condition, parent, len(parents))), None)
    if condition.failed or wrong:
        ended = next((parent for parent in parents if not parent.pending and not parent.active), None)
        ending = wrong or ended or queue.past_jobs.get(condition.target)
        values["parent"] = ending.id if ending else condition.target
        values["ending"] = f"ended as {ending.state}" if ending else "ended otherwise and has left the queue"
        return Obstacle("job.dependency-never", "failed", Outlook.NEVER, values)
    if not parents:
        return Obstacle("job.dependency", "unseen" if condition.family else "namesake", Outlook.UNKNOWN, values)
    waiting = [(first_obstacle(parent), parent) for parent in parents if parent.pending]
    if not waiting and condition.delay:
        ready = max(filter(None, (parent.start for parent in parents)), default=None)
        delay = int(condition.delay)
        values |= {
            "delay": units.span(delay),
            "time": f", at {moment(ready + timedelta(minutes=delay))}" if ready else "",
        }
        return Obstacle("job.dependency", "delay", Outlook.WAITING, values)
    if not waiting:
        states = sorted({parent.state for parent in parents if parent.active})
        state = "is running" if "RUNNING" in states else f"is {states[-1].lower()}" if states else "has just ended"
        # The end of a job that is suspended or completing says nothing of when it will be gone.
        timed = [parent for parent in parents if parent.state in ("RUNNING", "CONFIGURING")]
        limited = [parent for parent in timed if parent.request.minutes < units.UNLIMITED]
        end = max((parent.end for parent in limited if parent.end), default=None)
        ends = f"Its time limit runs out at {moment(end)}." if end else ""
        values |= {"parent": condition.target or parents[0].id, "state": state, "ends": ends}
        return Obstacle("job.dependency", "running", Outlook.WAITING, values, until=end)
    obstacle, parent = min(waiting, key=lambda pair: rank(pair[0].outlook))
    root, at_root = obstacle.root or (parent, obstacle)
    values |= {
        "parent": condition.target or parent.id,
        "root": root.family if "[" in root.id else root.id,
    }
    cause = "job.dependency-never" if obstacle.outlook is Outlook.NEVER else "job.dependency"
    return Obstacle(
        cause,
        f"job.dependency/{obstacle.outlook}" + ("-chain" if obstacle.root else ""),
        obstacle.outlook,
        values,
        confidence=obstacle.confidence,
        diagnose=obstacle.diagnose,
        root=(root, at_root),
    )


def _ended_wrongly(condition: Condition, parent: Job, parts: int) -> bool:
    """Slurm marks a dependency on an array as failed only once every task has ended."""
    if parent.pending or parent.active:
        return False
    if condition.kind == "afternotok":
        return parts == 1 and parent.state == "COMPLETED" and condition.task != "*"
    return condition.kind == "afterok" and parent.state != "COMPLETED"
