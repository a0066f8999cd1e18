"""Puts the rules together: every obstacle of a job, the worst first."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from diagnostics.findings import Confidence, Outlook, rank
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.client.queue import PlannedJob
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle, outlook_of
from diagnostics.slurm.pending.model.occupancy import Occupancy
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.queue import Queue
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules import exemptions
from diagnostics.slurm.pending.rules.dependencies import dependency_obstacles
from diagnostics.slurm.pending.rules.forecast import Forecast
from diagnostics.slurm.pending.rules.holders import with_holders
from diagnostics.slurm.pending.rules.licences import licence_obstacles
from diagnostics.slurm.pending.rules.limits import limit_obstacles
from diagnostics.slurm.pending.rules.nodes import node_obstacles
from diagnostics.slurm.pending.rules.partition import partition_obstacles
from diagnostics.slurm.pending.rules.slurm_reason import reason_obstacles
from diagnostics.slurm.pending.rules.timing import late_obstacles, timing_obstacles
from diagnostics.slurm.pending.rules.waiting import Wait

RULES = (partition_obstacles, node_obstacles, limit_obstacles, licence_obstacles)
_DEEPEST = 50  # of dependencies on later jobs; those on earlier ones are judged in order, without recursion


@dataclass(frozen=True, slots=True)
class Option:
    """One of the ways to run that a job lists: a partition, a QOS and a reservation."""

    request: Request
    obstacles: tuple[Obstacle, ...]

    @property
    def stuck(self) -> list[Obstacle]:
        return [obstacle for obstacle in self.obstacles if obstacle.stuck]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    job: Job
    request: Request  # the job's own, with any exemption
    obstacles: tuple[Obstacle, ...]  # never empty
    own: tuple[Obstacle, ...]  # those of them that no change to the request would clear
    other_options: tuple[Option, ...]

    @property
    def first(self) -> Obstacle:
        return self.obstacles[0]

    @property
    def wait(self) -> Obstacle:
        """The first obstacle, or if that is a deadline that it will miss, the wait that makes it late."""
        return self.obstacles[1] if self.first.wording == "late" else self.first


class Judge:
    """`brief` is for summaries: it finds what like jobs wait for only once, and does not work out for how long."""

    def __init__(self, facts: Facts, jobs: Iterable[Job], brief: bool = False) -> None:
        self.facts, self._brief = facts, brief
        self._occupancy = Occupancy(facts)
        self._forecasts: dict[Request, Forecast] = {}
        self._brief_waits: dict[object, Obstacle] = {}
        self.queue = Queue(jobs, facts.past_jobs)
        self._options: dict[Request, list[Option]] = {}
        self._diagnoses: dict[int, Diagnosis] = {}
        self._open: set[int] = set()

    def diagnoses(self, jobs: Iterable[Job]) -> list[Diagnosis]:
        return [self.diagnosis(job) for job in sorted(jobs, key=lambda job: job.number) if job.pending]

    def diagnosis(self, job: Job) -> Diagnosis:
        if job.number not in self._diagnoses:
            self._open.add(job.number)
            self._diagnoses[job.number] = self._judge(job)
            self._open.remove(job.number)
        return self._diagnoses[job.number]

    def options(self, request: Request) -> list[Option]:
        """The most promising first: Slurm starts a job by whichever opens."""
        if request not in self._options:
            choices = product(*(text.split(",") for text in (request.partition, request.qos, request.reservation)))
            variants = [replace(request, partition=part, qos=qos, reservation=name) for part, qos, name in choices]
            self._options[request] = _best_first([self._option(variant) for variant in variants])
        return self._options[request]

    def _option(self, request: Request) -> Option:
        place = Placement(request, self.facts)
        return Option(request, tuple(with_holders(obstacle, self.facts) for rule in RULES for obstacle in rule(place)))

    def _judge(self, job: Job) -> Diagnosis:
        request, reason = job.request, look_up(job.reason)
        if "+" in job.id:
            earlier = (part.request for part in self.queue.families[job.family] if part.number < job.number)
            request = replace(request, earlier_parts=tuple(earlier))
        if any(exemptions.time_is_exempt(job, found, self.facts) for found in self.options(request)[0].obstacles):
            request = replace(request, time_exempt=True)
        blamed = reason.cause if reason else ""
        confirms = blamed if len(self.options(request)) == 1 else ""  # of several, it is the last one tested
        options = [
            Option(option.request, tuple(self._weighed(job, obstacle, confirms) for obstacle in option.obstacles))
            for option in self.options(request)
        ]
        best, *others = _best_first(options)
        own = [
            *timing_obstacles(job, self.queue.families[job.family], self.facts),
            *dependency_obstacles(job, self.queue, self._first_obstacle),
        ]
        found = own + [obstacle for option in options for obstacle in option.obstacles if not obstacle.caveat]
        own += reason_obstacles(job, Placement(best.request, self.facts), found)
        obstacles = [*own, *best.obstacles]
        if _only_queues(obstacles):
            in_play = [option for option in (best, *others) if _only_queues(option.obstacles)]
            waits = [self._wait(job, option) for option in in_play]
            obstacles = [min(waits, key=_promise), *(obstacle for obstacle in obstacles if obstacle.caveat)]
        if not any(obstacle.stuck for obstacle in obstacles):
            late = list(late_obstacles(job, obstacles, self.facts))
            own, obstacles = own + late, obstacles + late
        # Of equally bad obstacles, the one that Slurm names comes first.
        obstacles.sort(key=lambda one: (rank(one.outlook), one.caveat, one.cause != blamed))
        return Diagnosis(job, request, tuple(obstacles), tuple(own), tuple(others))

    def _weighed(self, job: Job, obstacle: Obstacle, blamed: str) -> Obstacle:
        """A doubtful obstacle stands only if Slurm names the same cause."""
        if obstacle.holders:
            return obstacle
        doubt = obstacle.stuck and (obstacle.doubt or exemptions.doubt(job, obstacle, self.facts))
        if not doubt:
            return obstacle
        if obstacle.cause == blamed and obstacle.outlook is not Outlook.UNKNOWN:
            return replace(obstacle, confidence=Confidence.LIKELY, doubt="")
        return replace(obstacle, outlook=Outlook.UNKNOWN, confidence=Confidence.POSSIBLE, doubt=doubt)

    def _wait(self, job: Job, option: Option) -> Obstacle:
        reservation = next((obstacle for obstacle in option.obstacles if obstacle.in_queue), None)
        if reservation and (self._brief or not self.facts.load):
            return reservation
        if option.request not in self._forecasts:
            self._forecasts[option.request] = Forecast(Placement(option.request, self.facts), self._occupancy)
        wait = Wait(job, self._forecasts[option.request], self._stuck_part, self._brief)
        if self._brief and not (job.deadline or job.restarts or "+" in job.id):
            if (alike := (option.request, job.reason)) not in self._brief_waits:
                self._brief_waits[alike] = wait.obstacle()
            return self._brief_waits[alike]
        found = wait.obstacle()
        if "+" in job.id and found.outlook is Outlook.UNKNOWN and self._waits_for_a_part(job):
            return Obstacle("job.resources", "other-parts", Outlook.WAITING, in_queue=True)
        return found

    def _waits_for_a_part(self, job: Job) -> bool:
        """If no part has anything to wait for, the first part says so."""
        first, *others = self.queue.families[job.family]
        return job is not first or any(self._first_obstacle(part).wording != "other-parts" for part in others)

    def _stuck_part(self, plan: PlannedJob) -> Job | None:
        """Backfill plans no other job that cannot start, but a heterogeneous one it plans a part at a time."""
        parts = self.queue.families.get(plan.family, []) if "+" in plan.id else []
        stuck = (Outlook.NEVER, Outlook.BLOCKED)
        return next((part for part in parts if part.pending and self._first_obstacle(part).outlook in stuck), None)

    def _first_obstacle(self, parent: Job) -> Obstacle:
        if parent.number in self._open or len(self._open) > _DEEPEST:
            return Obstacle("job.dependency", "tangled", Outlook.UNKNOWN, confidence=Confidence.POSSIBLE)
        return self.diagnosis(parent).first


def _only_queues(obstacles: Iterable[Obstacle]) -> bool:
    return all(obstacle.caveat or obstacle.in_queue for obstacle in obstacles)


def _promise(wait: Obstacle) -> tuple[int, float]:
    """Sorts the waits of a job's options, the best first."""
    return -rank(wait.outlook), wait.until.timestamp() if wait.until else math.inf


def _best_first(options: Sequence[Option]) -> list[Option]:
    return sorted(options, key=lambda option: (-rank(outlook_of(option.obstacles)), len(option.obstacles)))
