"""One thing that keeps a job from starting."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from diagnostics import causes
from diagnostics.findings import Confidence, Evidence, Outlook, Step, rank
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity


@dataclass(frozen=True, slots=True, kw_only=True)
class Holders:
    """Which running jobs use up a limit. An empty field matches every job."""

    accounts: frozenset[str] = frozenset()
    qos: str = ""
    resource: str = ""
    owners: tuple[str, ...] = ()  # names or uids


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
    root: Job | None = None  # the job at the end of a chain of dependencies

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


def worst_first(obstacles: Iterable[Obstacle]) -> list[Obstacle]:
    return sorted(obstacles, key=lambda obstacle: rank(obstacle.outlook))


def outlook_of(obstacles: Iterable[Obstacle]) -> Outlook:
    return min((obstacle.outlook for obstacle in obstacles), key=rank, default=Outlook.WAITING)
