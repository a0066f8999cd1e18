"""What is known of a failure: the run and its log, what was read around it, and what was concluded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from diagnostics.findings import Blame, Confidence, Evidence, Finding, Unread
from diagnostics.signatures.first_error import FirstError
from diagnostics.slurm.client import units
from diagnostics.slurm.client.job_logs import JobLog
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.runs import Run
from diagnostics.system import PastReason


@dataclass(frozen=True, slots=True)
class Case:
    run: Run
    log: JobLog | None = None  # None: it was not asked for
    error: FirstError | None = None
    last_line: str = ""  # of the job's own output, masked
    complaint: str = ""  # the cause that this line suggests, if any


@dataclass(frozen=True, slots=True)
class KernelEvent:
    node: str
    at: datetime
    cause: str  # what it would do to a job
    line: str
    uid: str = ""  # whose process the out-of-memory killer chose


@dataclass(frozen=True, slots=True, kw_only=True)
class Ceilings:
    """The most that the job could ask for in its partition and QOS."""

    minutes: int = units.UNLIMITED
    memory_mb: int = units.UNLIMITED


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Only what bears on the cause is read, so any part may be empty."""

    runs: tuple[Run, ...] = ()  # other runs around that time: the owner's, and those on its nodes
    simultaneous: tuple[Case, ...] = ()  # other users' failures in the same minutes, anywhere
    nodes: Mapping[str, Node] = field(default_factory=dict)  # as they are now
    outages: tuple[PastReason, ...] = ()
    kernel: tuple[KernelEvent, ...] = ()
    faults: tuple[Finding, ...] = ()  # what a probe of its nodes shows now
    passed: tuple[str, ...] = ()  # the nodes on which that probe found nothing
    ceilings: Ceilings = Ceilings()
    canceller: str = ""
    unread: tuple[Unread, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Witness:
    """A reason to blame nodes, beyond the failure having happened there."""

    nodes: tuple[str, ...]
    sentence: str  # it names no job, no user and nothing from a log
    evidence: tuple[Evidence, ...] = ()
    confidence: Confidence = Confidence.CONFIRMED
    is_about_the_node: bool = False  # it tells of the node's state or reasons, which a cluster may keep private
    cause: str = ""  # set where the witness knows the cause better than the log does


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    cause: str
    blame: Blame
    wording: str = "job"
    confidence: Confidence = Confidence.CONFIRMED
    from_log: bool = False  # the log's first error is the cause
    doubts_nodes: bool = False  # a witness would move the blame to a node
    nodes: tuple[str, ...] = ()  # those that are blamed
    witness: Witness | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """Runs of the same work that failed of one cause. The first was looked into."""

    cases: Sequence[Case]
    verdict: Verdict
    context: Context

    @property
    def run(self) -> Run:
        return self.cases[0].run
