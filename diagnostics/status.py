"""A cluster at a glance."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from diagnostics.causes import cause
from diagnostics.findings import Report, Severity, rank


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """A cluster's nodes, or its GPUs, by what they are doing."""

    in_use: int = 0
    idle: int = 0
    in_service: int = 0  # where the scheduler does not say whether they are in use
    reserved: int = 0  # idle, but kept for a reservation or a maintenance
    powered_down: int = 0
    out: int = 0

    @property
    def total(self) -> int:
        return self.in_use + self.idle + self.in_service + self.reserved + self.powered_down + self.out


@dataclass(frozen=True, slots=True)
class NodeTrouble:
    cause: str
    severity: Severity
    nodes: tuple[str, ...]

    @property
    def title(self) -> str:
        return cause(self.cause).title


@dataclass(frozen=True, slots=True, kw_only=True)
class UserLoad:
    user: str
    running: int
    suspended: int
    pending: int
    gpus: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Maintenance:
    start: datetime
    end: datetime
    name: str = ""  # these two are left out where reservations are private
    nodes: str = ""


@dataclass(frozen=True, slots=True)
class OpenItem:
    """An incident, or a request that waits for approval."""

    id: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Status(Report):
    """Its findings are about the jobs that are stuck. What is None was not read, or may not be shown."""

    partition: str = ""
    node_noun: str = "node"
    nodes: Usage | None = None
    gpus: Usage | None = None
    out: tuple[NodeTrouble, ...] = ()
    failing_jobs: tuple[str, ...] = ()  # nodes that are in service, and fail the jobs that they are given
    closed_partitions: tuple[str, ...] = ()  # they start no job
    users: tuple[UserLoad, ...] | None = None  # those with jobs in the queue, whoever holds most first
    all_jobs_shown: bool = True
    maintenance: tuple[Maintenance, ...] = ()
    incidents: tuple[OpenItem, ...] = ()  # the bot adds these two from its ledger
    requests: tuple[OpenItem, ...] = ()


def by_cause(nodes: Iterable[tuple[str, str, Severity]]) -> tuple[NodeTrouble, ...]:
    """From each node's name, cause and severity. The worst come first."""
    groups: dict[tuple[str, Severity], list[str]] = {}
    for name, cause_id, severity in nodes:
        groups.setdefault((cause_id, severity), []).append(name)
    troubles = (NodeTrouble(cause_id, severity, tuple(names)) for (cause_id, severity), names in groups.items())
    return tuple(sorted(troubles, key=lambda trouble: (rank(trouble.severity), -len(trouble.nodes))))
