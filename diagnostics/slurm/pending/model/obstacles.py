"""One thing that keeps a job from starting."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from diagnostics import causes
from diagnostics.findings import Confidence, Evidence, Outlook, Step, rank
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.queue import PlannedJob, RunningJob
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity
from diagnostics.viewer import Private


@dataclass(frozen=True, slots=True, kw_only=True)
class Holders:
    """Which running jobs use up a limit. An empty field matches every job."""

    accounts: frozenset[str] = frozenset()
    qos: str = ""
    resource: str = ""
    owners: tuple[str, ...] = ()  # names or uids
    excess: int = 0  # how much must be given back, in jobs if there is no resource; 0 if ending is not the only way

    def include(self, job: RunningJob, partition_qos: str) -> bool:
        return (
            (not self.owners or job.user in self.owners or job.uid in self.owners)
            and (not self.accounts or job.account in self.accounts)
            and self.qos in ("", job.qos, partition_qos)
            and self.resource in ("", *job.tres)
        )


@dataclass(frozen=True, slots=True)
class Redaction:
    """How to word an obstacle for somebody from whom PrivateData hides this kind of data."""

    kind: Private
    values: Mapping[str, object] = field(default_factory=dict)
    wording: str = ""


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: str
    wording: str
    outlook: Outlook
    values: Mapping[str, object] = field(default_factory=dict)
    rule: str = ""  # tells it from others in the same wording, whatever the numbers
    quantities: tuple[Quantity, ...] = ()  # resizing one of these may clear it
    updates: tuple[JobUpdate, ...] = ()  # or making one of these
    too_small: bool = False  # it must ask for more, not less
    doubt: str = ""  # why it may be wrong; it then counts only if Slurm's reason agrees
    caveat: bool = False  # the job can start, but will be cut short
    confidence: Confidence = Confidence.CONFIRMED
    evidence: tuple[Evidence, ...] = ()
    steps: tuple[Step, ...] = ()  # beside those of its wording
    diagnose: tuple[str, ...] = ()
    holders: Holders | None = None
    held_by: tuple[RunningJob, ...] = ()  # the running jobs that it waits for, the first to end first
    resources: tuple[str, ...] = ()  # the TRES that they hold and it needs
    behind: tuple[PlannedJob, ...] = ()  # the pending jobs that have the first claim on its nodes
    until: datetime | None = None  # it clears no sooner, if running jobs use all their time
    in_queue: bool = False  # ordinary queueing: the job breaks no rule, and only the load keeps it waiting
    blocker: Job | None = None  # a job ahead that keeps its nodes, and cannot start
    note: str = ""  # a further sentence
    parents: tuple[Job, ...] = ()  # the jobs that it depends on
    root: "tuple[Job, Obstacle] | None" = None  # the job at the end of a chain of dependencies, and what stops that
    redaction: Redaction | None = None

    @property
    def stuck(self) -> bool:
        return self.outlook is not Outlook.WAITING

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.cause, self.wording, self.rule

    @property
    def said(self) -> causes.Wording:
        """A wording that several causes share is named in full: job.qos-limit/over."""
        owner, _, name = self.wording.rpartition("/")
        return causes.cause(owner or self.cause).says[name]

    @property
    def texts(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.values.items()}

    @property
    def clause(self) -> str:
        return causes.fill(self.said.summary, self.texts)


def by_end(jobs: Iterable[RunningJob]) -> tuple[RunningJob, ...]:
    return tuple(sorted(jobs, key=lambda job: (job.end.timestamp() if job.end else math.inf, job.id)))


def worst_first(obstacles: Iterable[Obstacle]) -> list[Obstacle]:
    return sorted(obstacles, key=lambda obstacle: rank(obstacle.outlook))


def outlook_of(obstacles: Iterable[Obstacle]) -> Outlook:
    return min((obstacle.outlook for obstacle in obstacles), key=rank, default=Outlook.WAITING)
