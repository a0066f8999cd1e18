"""The seam between a kind of cluster and the rest of drainbot. Nothing above it knows Slurm from Marathon."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from diagnostics.errors import BadInput
from diagnostics.findings import Check, Report, Severity, Unread
from diagnostics.names import Names
from diagnostics.status import Status, Usage, by_cause
from diagnostics.viewer import Viewer
from diagnostics.words import count

RELAPSE = timedelta(days=1)  # a fault this soon after a node's return counts against that return

Progress = Callable[[int, int], Awaitable[None]]  # told how many nodes are done, and of how many


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeOut:
    """A node or an agent that is out of service, as its scheduler shows it."""

    name: str
    state: str  # in the scheduler's words: drained, down*, idle*
    reason: str = ""
    reason_by: str | None = None
    since: datetime | None = None
    cause: str  # what the state and reason alone suggest
    severity: Severity  # NOTICE: somebody meant it
    cpus: int = 0
    gpus: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    """One cheap look at a whole cluster."""

    total: int
    out: tuple[NodeOut, ...]
    read_at: datetime
    quiet_seconds: int = 0  # how long a node must look healthy before that is proof
    unread: tuple[Unread, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class PastReason:
    """A reason that a node once carried."""

    node: str
    state: str
    reason: str
    reason_by: str | None
    start: datetime
    end: datetime | None = None


@dataclass(frozen=True, slots=True)
class LostJob:
    """A run that the scheduler ended or requeued because of a node."""

    id: str
    nodes: tuple[str, ...]
    ended: datetime


Configuration = dict[str, dict[str, dict[str, str]]]  # a kind, such as "partition": each one's name: its settings


class JobPhase(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    ENDED = "ended"


class System(ABC):
    """One cluster. Text arguments are what the user typed, tidied; a method raises BadInput or CannotAnswer."""

    node_noun = "node"

    @abstractmethod
    async def why_pending(self, subject: str, viewer: Viewer) -> Report:
        """For a job or app, a user, or with no subject whatever is stuck."""

    @abstractmethod
    async def drain_report(self, scope: str) -> Report:
        """Everything that is out, among the nodes or in the partition named. Each finding has an `outage`."""

    @abstractmethod
    async def why_node(
        self, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
    ) -> Report:
        """Probe a hostlist. `remembered` holds the reasons that the ledger saw since each node was last in service."""

    @abstractmethod
    async def survey(self) -> Survey: ...

    @abstractmethod
    async def check(self) -> list[Check]:
        """Test the site's set-up."""

    def share_history(self, other: "System") -> None:  # noqa: B027
        """Use what another System of the same cluster has read of its past, instead of keeping a second copy."""

    async def why_failed(self, subject: str, viewer: Viewer) -> Report:
        """For a job in whatever state, or for a user's recent failures."""
        raise BadInput("This kind of cluster keeps no record of how jobs ended; ask why-pending instead.")

    async def job_phases(self, job_ids: Collection[str]) -> Mapping[str, JobPhase]:
        """One query for all of them, for polling."""
        raise BadInput("This cluster has no jobs to follow; ask why-pending about the app again later.")

    async def jobs_of(self, user: str, viewer: Viewer) -> Report:
        """Somebody's jobs that run or wait, each with its verdict."""
        raise BadInput("This kind of cluster has apps, and no users' jobs; why-pending lists those that are stuck.")

    async def status(self, partition: str, viewer: Viewer) -> Status:
        """The cluster at a glance. By default, only what its survey shows."""
        if partition:
            raise BadInput("This kind of cluster has no partitions; ask for its status alone.")
        survey = await self.survey()
        return Status(
            headline=f"{len(survey.out) or 'none'} of {count(survey.total, self.node_noun)} out",
            node_noun=self.node_noun,
            nodes=Usage(in_service=survey.total - len(survey.out), out=len(survey.out)),
            out=by_cause((node.name, node.cause, node.severity) for node in survey.out),
            unread=survey.unread,
            read_at=survey.read_at,
        )

    async def names(self) -> Names:
        """For matching what people type."""
        return Names()

    async def users(self) -> frozenset[str]:
        return frozenset()

    async def listed(self, names: Collection[str]) -> set[str]:
        """Those of the names that are this cluster's nodes."""
        return {node.name for node in (await self.survey()).out if node.name in names}

    async def past_reasons(self, since: datetime) -> list[PastReason]:
        """The scheduler's own record of outages that began or ended after `since`, where it keeps one."""
        return []

    async def lost_jobs(self, since: datetime) -> list[LostJob] | None:
        """None where the scheduler keeps no such record."""
        return None

    async def configuration(self) -> Configuration:
        """What administrators have set. A kind that could not be read is left out."""
        return {}

    async def pcluster_check(self) -> Report:
        """Whether a capacity reservation can break this cluster's updates."""
        raise BadInput("This is not an AWS ParallelCluster; to check a config file, run drainbot pcluster-check FILE.")

    async def node_health(self, scope: str = "", progress: Progress | None = None) -> Report:
        """The nodes that are in service and unfit, among all of them or those in a partition or a hostlist."""
        raise BadInput("Only Slurm nodes can be checked while in service; why-node diagnoses an agent that is out.")

    async def black_holes(self) -> Report:
        """Nodes in service that fail every job. Cheap enough for every poll."""
        return Report()

    async def early_warnings(self, sweep: int) -> Report:
        """Trouble that has taken no node out yet. Successive values of `sweep` cover the cluster a part at a time."""
        return Report()
