"""The questions. Slack, the terminal, the help and the manifest all read this table.

`drainbot --help` imports it, so it imports nothing that is slow to load.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto

from diagnostics.findings import Report
from diagnostics.system import PastReason, Progress, System
from diagnostics.viewer import Shows, Viewer


class Subject(Enum):
    """What a question is about."""

    JOB = auto()  # a job, a user, or nothing
    USER = auto()
    PARTITION = auto()  # or nothing
    SCOPE = auto()  # nodes, a partition, or nothing
    NODES = auto()  # nodes, which must be named
    CLUSTER = auto()  # always the whole cluster


@dataclass(frozen=True, slots=True)
class Asked:
    subject: str
    viewer: Viewer
    remembered: tuple[PastReason, ...] = ()  # the reasons that the ledger saw on the nodes that are named
    progress: Progress | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    name: str
    usage: str  # what follows the name
    about: str
    subject: Subject
    ask: Callable[[System, Asked], Awaitable[Report]]
    shows: Shows = Shows.ANYTHING  # what its answers may hold, which decides who gets them
    slash_command: bool = False  # it has one of its own, beside `/drainbot <name>`
    survey: bool = False  # its findings are laid out as rows of nodes that are out
    probes: bool = False  # it logs in to hosts, so it reports its progress and is worth asking again


_QUESTIONS = (
    Question(
        name="status",
        usage="[partition]",
        about="Nodes and GPUs in use, idle and out, the queue, and coming maintenance",
        subject=Subject.PARTITION,
        ask=lambda system, asked: system.status(asked.subject, asked.viewer),
        shows=Shows.OVERVIEW,
    ),
    Question(
        name="jobs",
        usage="[user]",
        about="Somebody's running and pending jobs, each with its verdict",
        subject=Subject.USER,
        ask=lambda system, asked: system.jobs_of(asked.subject.removeprefix("user:"), asked.viewer),
        shows=Shows.JOBS,
    ),
    Question(
        name="why-pending",
        usage="[job or user]",
        about="Why a job waits, whether it will ever start, and the fix",
        subject=Subject.JOB,
        ask=lambda system, asked: system.why_pending(asked.subject, asked.viewer),
        shows=Shows.JOBS,
        slash_command=True,
    ),
    Question(
        name="why-failed",
        usage="<job or user>",
        about="Why a job died, whose fault it was, and what to change",
        subject=Subject.JOB,
        ask=lambda system, asked: system.why_failed(asked.subject, asked.viewer),
        shows=Shows.JOB_LOGS,
        slash_command=True,
    ),
    Question(
        name="drain-report",
        usage="[nodes or partition]",
        about="Every node that is out, grouped by cause, worst first",
        subject=Subject.SCOPE,
        ask=lambda system, asked: system.drain_report(asked.subject),
        shows=Shows.NODES,
        slash_command=True,
        survey=True,
    ),
    Question(
        name="why-node",
        usage="<nodes>",
        about="The root cause, the fix, and whether the node may return",
        subject=Subject.NODES,
        ask=lambda system, asked: system.why_node(asked.subject, asked.remembered, asked.progress),
        shows=Shows.NODES,
        slash_command=True,
        probes=True,
    ),
    Question(
        name="node-health",
        usage="[nodes or partition]",
        about="The nodes that are in service and unfit, and what they have cost",
        subject=Subject.SCOPE,
        ask=lambda system, asked: system.node_health(asked.subject, asked.progress),
        shows=Shows.NODES,
        slash_command=True,
        probes=True,
    ),
    Question(
        name="pcluster-check",
        usage="",
        about="Whether a capacity reservation can break a ParallelCluster's updates",
        subject=Subject.CLUSTER,
        ask=lambda system, asked: system.pcluster_check(),
        probes=True,
    ),
)
QUESTIONS = {question.name: question for question in _QUESTIONS}
