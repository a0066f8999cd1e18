"""What every diagnosis returns. All text is plain: only `templates` knows how it is shown."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Confidence(StrEnum):
    CONFIRMED = "confirmed"  # measured
    LIKELY = "likely"
    POSSIBLE = "possible"


class Outlook(StrEnum):
    """Whether a job or an app will start. Worst first."""

    NEVER = "never"
    BLOCKED = "blocked"
    UNKNOWN = "unknown"
    WAITING = "waiting"


class Resume(StrEnum):
    """Whether a node would stay in service. Worst first."""

    WILL_FAIL = "will-fail"
    ASK_OWNER = "ask-owner"
    UNKNOWN = "unknown"
    READY = "ready"


class Blame(StrEnum):
    """Whose fault it is that a job failed."""

    JOB = "job"
    NODE = "node"
    PERSON = "person"
    CLUSTER = "cluster"
    UNKNOWN = "unknown"


class Severity(StrEnum):
    """Worst first."""

    CRITICAL = "critical"
    FAULT = "fault"
    WARNING = "warning"
    NOTICE = "notice"  # deliberate or harmless: nobody is woken for it


def rank(member: Outlook | Resume | Severity) -> int:
    """A sort key that puts the worst first."""
    return list(type(member)).index(member)


@dataclass(frozen=True, slots=True)
class Evidence:
    source: str
    text: str


@dataclass(frozen=True, slots=True)
class Step:
    """Something to do. A command is complete, and runs as printed on `host` (a hostlist) as `run_as`."""

    text: str
    command: str | None = None
    host: str | None = None
    run_as: str | None = None
    action: str | None = None  # the id of the gated action that does the same


@dataclass(frozen=True, slots=True)
class Unread:
    """Evidence that could not be had. It is shown, so that silence is never taken for health."""

    source: str
    why: str
    subjects: tuple[str, ...] = ()  # the hosts that it is about, where it is about only some


@dataclass(frozen=True, slots=True, kw_only=True)
class Outage:
    """What a group of nodes that are out costs, and what the scheduler says of them."""

    state: str
    reason: str
    reason_by: str | None
    since: datetime | None
    cpus: int
    gpus: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    cause: str
    subjects: tuple[str, ...]
    summary: str  # the verdict, in one sentence that reads on a lock screen
    detail: str = ""  # the numbers behind it
    confidence: Confidence = Confidence.CONFIRMED
    severity: Severity = Severity.FAULT
    outlook: Outlook | None = None
    resume: Resume | None = None
    blame: Blame | None = None
    blamed_nodes: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    next_steps: tuple[Step, ...] = ()  # the least drastic first
    steps_are_alternatives: bool = False  # any one of them will do; otherwise they are taken in order
    actions: tuple[str, ...] = ()  # ids of the gated actions that it calls for, on its subjects
    drain_reason: str = ""  # what a request to drain its subjects is filled in with
    diagnose: tuple[str, ...] = ()  # nodes that are worth a closer look
    outage: Outage | None = None
    history: tuple[str, ...] = ()  # sentences that the bot adds from its ledger
    runbook: str | None = None
    private: bool = False  # in an answer about nodes: its own words name a job, a user or a reservation
    public_detail: str = ""  # in place of `private`, where only the detail names them: the detail without the names


@dataclass(frozen=True, slots=True)
class PendingJobs:
    """The jobs that a report sums up. Those that only wait may have no finding."""

    user: str  # empty for the whole cluster
    count: int
    whole: bool = True  # otherwise only those that the asker may see are counted


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """One answer. A subject's first finding is the one that matters."""

    findings: tuple[Finding, ...] = ()
    unread: tuple[Unread, ...] = ()
    headline: str = ""  # sums up several findings, or says why there are none
    detail: str = ""  # under the headline: how much was looked at, and what was not tested
    read_at: datetime | None = None
    pending_jobs: PendingJobs | None = None
    passed: tuple[str, ...] = ()  # nodes that were logged in to, and showed no fault


@dataclass(frozen=True, slots=True)
class Check:
    """One line of `drainbot check`."""

    name: str
    passed: bool
    text: str
    fix: str = ""
    required: bool = True  # a failed check that is not required is a warning
