"""Dependencies, followed to their root."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product

from diagnostics.findings import Outlook, rank
from diagnostics.slurm.client import units
from diagnostics.slurm.client.history import PastJob
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.obstacles import Change, Obstacle, worst_first
from diagnostics.words import clip, moment

_CONDITION = re.compile(r"([a-z]+)(?::(\d+)(?:_(\d+|\*))?(\+\d+)?)?(?:\((\w+)\))?")
_EVENTS = {"after": "start", "afterok": "succeed", "aftercorr": "succeed", "afternotok": "fail"}

FirstObstacle = Callable[[Job], Obstacle]


@dataclass(frozen=True, slots=True)
class Condition:
    kind: str  # afterok, singleton ...
    family: str
    task: str  # a number, * or nothing
    delay: str
    failed: bool

    @property
    def target(self) -> str:
        return f"{self.family}_{self.task}" if self.task.isdecimal() else self.family

    def __str__(self) -> str:
        return f"{self.kind}:{self.target}{self.delay}" if self.family else self.kind


def conditions(job: Job) -> list[Condition]:
    """Those still unmet: Slurm drops the others from the text."""
    found = _CONDITION.findall(job.dependency)
    return [Condition(kind, family, task, delay, state == "failed") for kind, family, task, delay, state in found]


class Queue:
    """The jobs that were read, indexed for following dependencies."""

    def __init__(self, jobs: Iterable[Job], past_jobs: Mapping[str, PastJob] | None = None) -> None:
        self.past_jobs = past_jobs or {}
        self.judged: dict[Condition, Obstacle] = {}
        self.by_number = {job.number: job for job in sorted(jobs, key=lambda job: job.number)}
        self.families: dict[str, list[Job]] = defaultdict(list)
        self._namesakes: dict[tuple[str, str], list[Job]] = defaultdict(list)
        for job in self.by_number.values():
            self.families[job.family].append(job)
            if job.pending or job.active:
                self._namesakes[job.request.user, job.name].append(job)

    def parents(self, job: Job, condition: Condition) -> list[Job]:
        if condition.kind == "singleton":
            # It waits for every earlier namesake. The first and the nearest stand for them, to keep long runs linear.
            namesakes = self._namesakes[job.request.user, job.name]
            before = bisect_left(namesakes, job.number, key=lambda other: other.number)
            return [namesakes[0], namesakes[before - 1]] if before else [o for o in namesakes[1:2] if o.active]
        family = self.families.get(condition.family, [])
        if condition.task.isdecimal():
            return [task for task in family if any(int(condition.task) in span for span in task.task_ranges)]
        if condition.kind == "aftercorr" and job.task_ranges:
            return [task for task in family if _share_a_task(task, job)] or family
        if condition.task or "+" in "".join(part.id for part in family[:1]):
            return family
        return [parent] if (parent := self.by_number.get(int(condition.family))) else []


def _share_a_task(one: Job, other: Job) -> bool:
    return any(
        task in longer
        for pair in product(one.task_ranges, other.task_ranges)
        for shorter, longer in [sorted(pair, key=len)]
        for task in shorter
    )


def dependency_obstacles(job: Job, queue: Queue, first_obstacle: FirstObstacle) -> Iterator[Obstacle]:
    unmet = conditions(job)
    for condition in unmet:
        # Many jobs may wait for one large array. Only these two kinds differ from job to job.
        if condition.kind in ("singleton", "aftercorr") or condition not in queue.judged:
            queue.judged[condition] = _judge(condition, job, queue, first_obstacle)
    found = [queue.judged[condition] for condition in unmet]
    if not found:
        return
    any_will_do = "?" in job.dependency
    deciding = worst_first(found)[-1 if any_will_do else 0]
    kept = [str(condition) for condition, one in zip(unmet, found, strict=True) if not one.stuck]
    text = "drop that dependency, if it can do without the result"
    drop = (Change(text, {"Dependency": ",".join(kept)}),) if deciding.stuck else ()
    others = f" Any one of these will do: {clip(job.dependency, 200)}." if any_will_do else ""
    if len(found) > 1 and not any_will_do:
        others = f" It needs all of these: {clip(job.dependency, 200)}."
    yield replace(deciding, values={**deciding.values, "others": others}, changes=drop)


def _judge(condition: Condition, job: Job, queue: Queue, first_obstacle: FirstObstacle) -> Obstacle:
    parents = queue.parents(job, condition)
    values = {"parent": condition.target, "event": _EVENTS.get(condition.kind, "end")}
    wrong = next((parent for parent in parents if _ended_wrongly(condition, parent, len(parents))), None)
    if condition.failed or wrong:
        ended = next((parent for parent in parents if not parent.pending and not parent.active), None)
        ending = wrong or ended or queue.past_jobs.get(condition.target)
        values["parent"] = ending.id if ending else condition.target
        values["ending"] = f"ended as {ending.state}" if ending else "ended otherwise and has left the queue"
        return Obstacle("job.dependency-never", "failed", Outlook.NEVER, values)
    if not parents:
        return Obstacle("job.dependency", "unseen" if condition.family else "namesake", Outlook.WAITING, values)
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
        state = "is running" if any(parent.active for parent in parents) else "has just ended"
        values |= {"parent": condition.target or parents[0].id, "state": state}
        return Obstacle("job.dependency", "running", Outlook.WAITING, values)
    obstacle, parent = min(waiting, key=lambda pair: rank(pair[0].outlook))
    root = obstacle.root or parent
    values |= {
        "parent": condition.target or parent.id,
        "root": root.family if "[" in root.id else root.id,
        "why": str(obstacle.values["why"]) if obstacle.root else obstacle.clause,
    }
    cause = "job.dependency-never" if obstacle.outlook is Outlook.NEVER else "job.dependency"
    return Obstacle(
        cause,
        f"job.dependency/{obstacle.outlook}" + "-chain" * bool(obstacle.root),
        obstacle.outlook,
        values,
        confidence=obstacle.confidence,
        diagnose=obstacle.diagnose,
        root=root,
    )


def _ended_wrongly(condition: Condition, parent: Job, parts: int) -> bool:
    """Slurm marks a dependency on an array as failed only once every task has ended."""
    if parent.pending or parent.active:
        return False
    if condition.kind == "afternotok":
        return parts == 1 and parent.state == "COMPLETED" and condition.task != "*"
    return condition.kind == "afterok" and parent.state != "COMPLETED"
