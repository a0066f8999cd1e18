"""What the ledger holds about nodes that are out, and about incidents."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TypeVar

from bot.approvals.requests import Place
from bot.ledger.entries import Record, typed
from bot.ledger.store import Ledger
from diagnostics.causes import catalogue
from diagnostics.errors import BadInput
from diagnostics.findings import Finding, Report, Severity
from diagnostics.hostlist import brief
from diagnostics.words import clip

INCIDENTS = "incidents"  # a number: Incident
OPEN = "open-incidents"  # a number: its cluster
WATCHES = "watches"  # a cluster: Watch
MUTES = "mutes"  # a cluster: when its latest mute ends or ended
COUNTER = ("counters", "incident")
TOPIC = "incident/"
SEVERAL = "several"  # in place of a cause
BY_AN_ALERT = "watch.alert"  # likewise, where only an alert says that something is wrong
BY_A_PERSON = "node.admin-drain"
SILENT = "node.not-responding"
UNLISTED = "no longer listed"  # in place of a state
IN_SERVICE = "in service"  # likewise, for a node that fails jobs or has an alert while its scheduler sees no fault

Key = TypeVar("Key", bound=Hashable)


class IncidentEvent(StrEnum):
    """The entries, and what their `data` holds."""

    OUT = "node.out"  # these seven hold an Absence, which is the same for all the entry's nodes
    CHANGED = "node.changed"
    OVERWRITTEN = "node.overwritten"
    RESUMED = "node.resumed"  # a reason was erased, and not through drainbot; as the node was before
    BACK = "node.back"
    MISSED = "node.missed"  # from the scheduler's own records
    RETIRED = "node.retired"
    PASSED = "node.passed"  # the probes no longer find its fault
    CLEARED = "node.cleared"
    SUSPECTED = "node.suspected"  # in service, with a black hole or an alert
    RELAPSED = "node.relapsed"  # a return to service did not hold
    ALERT_RECEIVED = "alert.received"
    ALERT_ENDED = "alert.ended"
    RECONFIGURED = "watch.reconfigured"  # changes: a list of Change
    STARTED = "watch.started"
    MUTED = "watch.muted"
    UNMUTED = "watch.unmuted"
    WARNING = "watch.warning"  # Report
    WARNED = "watch.warned"  # Place: the message of a day's warnings of one kind
    HANDOVER = "watch.handover"  # since
    OPENED = "incident.opened"  # paged
    JOINED = "incident.joined"
    MOVED = "incident.moved"
    REOPENED = "incident.reopened"
    DIAGNOSED = "incident.diagnosed"  # Diagnosis
    PAGED = "incident.paged"
    ACKNOWLEDGED = "incident.acknowledged"
    SNOOZED = "incident.snoozed"
    UNSNOOZED = "incident.unsnoozed"
    ALERTED = "incident.alerted"
    JOBS_LOST = "incident.jobs-lost"  # jobs
    NOTED = "incident.noted"  # note, and todo if it is one: its id
    DONE = "incident.done"  # todo
    RESOLVED = "incident.resolved"
    SHOWN = "incident.shown"  # Place
    CHANNEL = "incident.channel"  # Place


class Origin(StrEnum):
    FAULT = "fault"
    DELIBERATE = "deliberate"
    INHERITED = "inherited"  # out before the watcher's first look
    BLIND = "blind"  # the cluster cannot be read


@dataclass(frozen=True, slots=True)
class Phase:
    """An earlier part of an outage, such as the planned work after which a node failed to come back."""

    until: datetime
    planned: bool
    incident: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Absence:
    """A node, from when it drops out until it is proven to be back."""

    state: str
    reason: str = ""
    reason_by: str | None = None
    since: datetime | None = None  # when the reason was set
    cause: str
    severity: Severity
    cpus: int = 0
    gpus: int = 0
    out_at: datetime  # of the latest outage
    seen_at: datetime  # when it was first seen like this
    back_at: datetime | None = None
    spells: int = 1  # how often it has dropped out without proof in between that it was back
    incident: int | None = None
    came_from: int | None = None  # the incident that it left without being back
    planned: bool | None = None  # settled by its incident
    earlier: tuple[Phase, ...] = ()

    @property
    def is_planned(self) -> bool:
        """The moment of silence after planned work counts as planned, unless it lasts and gets an incident."""
        if self.planned is not None:
            return self.planned
        return self.deliberate or (bool(self.earlier) and self.earlier[-1].planned)

    @property
    def deliberate(self) -> bool:
        return self.severity is Severity.NOTICE

    @property
    def unlisted(self) -> bool:
        return self.state == UNLISTED and not self.back_at

    def __str__(self) -> str:
        """`drained, "PSU swap" by kim`, with the whole reason."""
        by = f" by {self.reason_by}" if self.reason_by else ""
        return self.state + (f', "{self.reason}"{by}' if self.reason else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Paging:
    """Who has been called for an incident, and who has answered."""

    at: datetime | None = None
    size: int = 0  # how many nodes the last call was about
    reminded: bool = False
    owner: str = ""  # the id and the name of whoever acknowledged it
    owner_name: str = ""
    snoozed_until: datetime | None = None
    relapsed: datetime | None = None  # a relapse for which nobody has been called yet
    repeats: bool = False  # there has been a call for a relapse already


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    number: int
    cluster: str
    origin: Origin
    cause: str
    words: str = ""  # the reason, where only that tells one such incident from another
    nodes: tuple[str, ...] = ()  # all that have ever belonged to it
    began: datetime
    opened: datetime
    grew: datetime  # when a node last joined or came out again
    summary: str = ""  # of the latest diagnosis
    advice: Finding | None = None  # its first finding, without the evidence
    findings: tuple[Finding, ...] = ()  # all that lead for some node, likewise
    diagnosed: dict[str, str] = field(default_factory=dict)  # each probed node's cause
    faulty: tuple[str, ...] = ()  # nodes that failed their latest probe
    retired: tuple[str, ...] = ()
    moved: dict[str, int] = field(default_factory=dict)  # nodes that went on to another incident, and its number
    fix: str = ""  # the latest of the fixes
    fixes: dict[str, str] = field(default_factory=dict)  # by node; each completes "fixed by"
    relapses: dict[str, int] = field(default_factory=dict)  # by node
    todos: int = 0  # how many it has had
    note: str = ""  # the latest, with its author
    resolved: datetime | None = None
    resolution: str = ""
    reopenings: int = 0
    reopened: datetime | None = None  # when its latest outage began
    closed_seconds: float = 0  # between its outages
    first_cause: str = ""
    paging: Paging = Paging()
    place: Place | None = None  # its message
    url: str = ""  # of that message
    own_channel: Place | None = None

    @property
    def is_alarm(self) -> bool:
        """Whether people are called for it."""
        return self.origin in (Origin.FAULT, Origin.BLIND)

    @property
    def topic(self) -> str:
        return f"{TOPIC}{self.number}"

    @property
    def title(self) -> str:
        return self.title_for(self.nodes)

    def title_for(self, nodes: Collection[str]) -> str:
        """For those of its nodes that are still unwell, or else for all."""
        nodes = nodes or self.nodes
        if self.origin is Origin.BLIND:
            return f"I cannot see {self.cluster}"
        if self.origin is Origin.INHERITED:
            return f"{brief(nodes)}: already out when I began to watch {self.cluster}"
        return f"{brief(nodes)}: {self.why}"

    @property
    def why(self) -> str:
        if self.cause == SEVERAL:
            return "Taken out for several reasons" if self.origin is Origin.DELIBERATE else "Several causes"
        if self.cause == BY_AN_ALERT:
            return f'Alert "{clip(self.words, 80)}"'
        return f'"{clip(self.words, 80)}"' if self.words else title_of(self.cause)

    def lasted(self, now: datetime) -> timedelta:
        return (self.resolved or now) - self.began - timedelta(seconds=self.closed_seconds)

    def fix_of(self, node: str) -> str:
        """A record of the first release has only `fix`, which says nothing certain about one of several nodes."""
        return self.fixes.get(node, self.fix if len(self.nodes) == 1 else "")

    def relapses_of(self, node: str) -> int:
        return self.relapses.get(node, self.reopenings if len(self.nodes) == 1 else 0)

    def nodes_by_fix(self) -> dict[str, list[str]]:
        return nodes_by_value({node: fix for node in self.nodes if (fix := self.fix_of(node))})

    def with_fix(self, nodes: Iterable[str], fix: str) -> "Incident":
        """An empty fix takes back one that did not hold."""
        fixes = {node: words for node, words in (self.fixes | dict.fromkeys(nodes, fix)).items() if words}
        return replace(self, fixes=fixes, fix=fix or next(reversed(fixes.values()), ""))

    def closed(self, now: datetime, resolution: str) -> "Incident":
        """Ownership and a snooze belong to one outage, and end with it."""
        paging = Paging(at=self.paging.at, size=self.paging.size, repeats=self.paging.repeats)
        return replace(self, resolved=now, resolution=resolution, paging=paging)

    def writes(self) -> tuple[Record, ...]:
        key = str(self.number)
        return Record(INCIDENTS, key, self), Record(OPEN, key, None if self.resolved else self.cluster)


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch:
    started: datetime | None = None  # the first successful poll
    changed: datetime | None = None  # every change expects the one before, so a watcher that overran its lease fails
    blind: int | None = None  # the latest incident in which the cluster could not be read
    blind_now: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    report: Report
    probed: int
    of: int
    news: bool  # it says more than that some nodes have recovered


def nodes_by_value(by_node: Mapping[str, Key]) -> dict[Key, list[str]]:
    """The nodes that share each value."""
    groups = defaultdict(list)
    for node, value in by_node.items():
        groups[value].append(node)
    return groups


async def watch_of(ledger: Ledger, cluster: str) -> Watch:
    return typed(Watch, (await ledger.record(WATCHES, cluster)).value or {})


async def mute_end(ledger: Ledger, cluster: str) -> datetime | None:
    """When the latest mute ends, or ended."""
    value = (await ledger.record(MUTES, cluster)).value
    return typed(datetime, value) if value else None


async def muted_until(ledger: Ledger, cluster: str) -> datetime | None:
    return until if (until := await mute_end(ledger, cluster)) and until > ledger.now() else None


def title_of(cause: str) -> str:
    if cause == BY_AN_ALERT:
        return "An alert is firing"
    return known.title if (known := catalogue().get(cause)) else cause


def absence_table(cluster: str) -> str:
    return f"absences/{cluster}"


def past_table(cluster: str) -> str:
    """A node: the numbers of its latest incidents, oldest first."""
    return f"node-incidents/{cluster}"


async def absences(ledger: Ledger, cluster: str) -> dict[str, Absence]:
    return {node: typed(Absence, value) for node, value in (await ledger.table(absence_table(cluster))).items()}


async def past_incidents(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    return {node: tuple(past) for node, past in (await ledger.values(past_table(cluster), nodes)).items() if past}


async def load_many(ledger: Ledger, numbers: Iterable[int | str]) -> dict[int, Incident]:
    found = await ledger.values(INCIDENTS, [str(number) for number in sorted(set(map(int, numbers)))])
    return {int(number): typed(Incident, value) for number, value in found.items()}


async def load(ledger: Ledger, number: int) -> Incident:
    if found := await load_many(ledger, [number]):
        return found[number]
    raise BadInput(f"There is no incident {number}; a handover lists the recent ones.")


async def open_incidents(ledger: Ledger) -> list[Incident]:
    return list((await load_many(ledger, await ledger.table(OPEN))).values())


def number_meant(text: str) -> int:
    """From `7`, `#7` or `incident 7`."""
    digits = text.lower().removeprefix("incident").strip(" #/-")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 10):
        raise BadInput(f'"{clip(text, 40)}" is not an incident\'s number; give one like 7, from its message.')
    return int(digits)
