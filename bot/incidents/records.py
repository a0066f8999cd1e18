"""What the ledger holds about nodes that are out, and about incidents."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

from bot.approvals.requests import Place
from bot.ledger.entries import Record, typed
from bot.ledger.store import Ledger
from diagnostics.causes import catalogue
from diagnostics.errors import BadInput
from diagnostics.findings import Finding, Severity
from diagnostics.hostlist import brief
from diagnostics.words import clip

INCIDENTS = "incidents"  # a number: Incident
OPEN = "open-incidents"  # a number: its cluster
WATCHES = "watches"  # a cluster: Watch
MUTES = "mutes"  # a cluster: until when
COUNTER = ("counters", "incident")
TOPIC = "incident/"
SEVERAL = "several"  # in place of a cause
PREVENTION = re.compile(r"(?:prevent(?:ion)?|to-?do|follow-?up)\s*:\s*", re.IGNORECASE)  # starts such a note
BY_A_PERSON = "node.admin-drain"
UNLISTED = "no longer listed"  # in place of a state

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
    NOTED = "incident.noted"  # note
    RESOLVED = "incident.resolved"
    SHOWN = "incident.shown"  # Place
    CHANNEL = "incident.channel"  # Place


class Origin(StrEnum):
    FAULT = "fault"
    DELIBERATE = "deliberate"
    INHERITED = "inherited"  # out before the watcher's first look
    BLIND = "blind"  # the cluster cannot be read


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
    spells: int = 1
    incident: int | None = None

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
    diagnosed: dict[str, str] = field(default_factory=dict)  # each probed node's cause
    faulty: tuple[str, ...] = ()  # nodes that failed their latest probe
    retired: tuple[str, ...] = ()
    fix: str = ""  # completes "fixed by"
    note: str = ""  # the latest, with its author
    resolved: datetime | None = None
    resolution: str = ""
    reopenings: int = 0
    paging: Paging = Paging()
    place: Place | None = None  # its message
    own_channel: Place | None = None

    @property
    def topic(self) -> str:
        return f"{TOPIC}{self.number}"

    @property
    def title(self) -> str:
        if self.origin is Origin.BLIND:
            return f"I cannot see {self.cluster}"
        if self.origin is Origin.INHERITED:
            return f"{brief(self.nodes)}: already out when I began to watch {self.cluster}"
        return f"{brief(self.nodes)}: {self.why}"

    @property
    def why(self) -> str:
        if self.cause == SEVERAL:
            return "Taken out for several reasons" if self.origin is Origin.DELIBERATE else "Several causes"
        return f'"{clip(self.words, 80)}"' if self.words else title_of(self.cause)

    def writes(self) -> tuple[Record, ...]:
        key = str(self.number)
        return Record(INCIDENTS, key, self), Record(OPEN, key, None if self.resolved else self.cluster)


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch:
    started: datetime | None = None  # the first successful poll
    changed: datetime | None = None  # every change expects the one before, so a watcher that overran its lease fails
    blind: int | None = None  # the latest incident in which the cluster could not be read
    blind_now: bool = False


def nodes_by_value(by_node: Mapping[str, Key]) -> dict[Key, list[str]]:
    """The nodes that share each value."""
    groups = defaultdict(list)
    for node, value in by_node.items():
        groups[value].append(node)
    return groups


async def muted_until(ledger: Ledger, cluster: str) -> datetime | None:
    value = (await ledger.record(MUTES, cluster)).value
    return until if value and (until := typed(datetime, value)) > ledger.now() else None


def title_of(cause: str) -> str:
    return known.title if (known := catalogue().get(cause)) else cause


def absence_table(cluster: str) -> str:
    return f"absences/{cluster}"


def past_table(cluster: str) -> str:
    """A node: the numbers of its latest incidents, oldest first."""
    return f"node-incidents/{cluster}"


async def absences(ledger: Ledger, cluster: str) -> dict[str, Absence]:
    return {node: typed(Absence, value) for node, value in (await ledger.table(absence_table(cluster))).items()}


async def past_incidents(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    return {found.key: tuple(found.value) for found in await ledger.records(past_table(cluster), nodes) if found.value}


async def load_many(ledger: Ledger, numbers: Iterable[int | str]) -> dict[int, Incident]:
    records = await ledger.records(INCIDENTS, [str(number) for number in sorted(set(map(int, numbers)))])
    return {int(record.key): typed(Incident, record.value) for record in records if record.value}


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
