"""The jobs that were read, and which of them depend on which."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product

from diagnostics.slurm.client.dependencies import Condition
from diagnostics.slurm.client.history import PastJob
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.obstacles import Obstacle


class Queue:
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
