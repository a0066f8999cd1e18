"""One cluster's state for the length of one poll: read, changed by pure functions, and stored in one step."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypeVar

from bot.incidents.records import (
    INCIDENTS,
    OPEN,
    TOPIC,
    Absence,
    Incident,
    IncidentEvent,
    Origin,
    absence_table,
    absences,
    past_incidents,
    past_table,
)
from bot.ledger.entries import Draft, Record, typed
from bot.ledger.reasons import remember, remembered
from bot.ledger.store import Ledger
from diagnostics.system import PastReason

WATCHES = "watches"  # a cluster: Watch
MUTES = "mutes"  # a cluster: until when
COUNTER = ("counters", "incident")
MOST_REASONS = 10
MOST_PAST = 30

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch:
    started: datetime | None = None  # the first successful poll
    changed: datetime | None = None  # every change expects the one before, so a watcher that overran its lease fails
    blind: int | None = None  # the latest incident in which the cluster could not be read
    blind_now: bool = False


@dataclass(kw_only=True)
class Board:
    cluster: str
    now: datetime
    watch: Watch = field(default_factory=Watch)
    absences: dict[str, Absence] = field(default_factory=dict)
    incidents: dict[int, Incident] = field(default_factory=dict)  # the open ones, and any that may reopen
    past: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of the nodes that are out
    last_number: int = 0
    muted: bool = False
    drafts: list[Draft] = field(default_factory=list)

    def tell(
        self, kind: IncidentEvent, text: str, nodes: Iterable[str] = (), number: int | None = None, **fields: Any
    ) -> None:
        topic = f"{TOPIC}{number}" if number else ""
        self.drafts.append(Draft(kind=kind, text=text, cluster=self.cluster, nodes=(*nodes,), topic=topic, **fields))

    def create(self, origin: Origin, cause: str, began: datetime, **fields: Any) -> int:
        self.last_number += 1
        number, now = self.last_number, self.now
        self.incidents[number] = Incident(
            number=number, cluster=self.cluster, origin=origin, cause=cause, began=began, opened=now, grew=now, **fields
        )
        return number

    def change(self, number: int, **changes: Any) -> Incident:
        self.incidents[number] = replace(self.incidents[number], **changes)
        return self.incidents[number]

    def assign(self, number: int, nodes: Collection[str]) -> Incident:
        for node in nodes:
            self.absences[node] = replace(self.absences[node], incident=number)
            earlier = [other for other in self.past.get(node, ()) if other != number]
            self.past[node] = (*earlier, number)[-MOST_PAST:]
        incident = self.incidents[number]
        retired = tuple(node for node in incident.retired if node not in nodes)
        return self.change(number, nodes=tuple(sorted({*incident.nodes, *nodes})), retired=retired, grew=self.now)

    def members(self, number: int | None) -> dict[str, Absence]:
        """The nodes of an incident that are not yet proven to be back. None: those that have no incident."""
        return {node: absence for node, absence in self.absences.items() if absence.incident == number}

    def open(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if not incident.resolved]


def alike(by_node: Mapping[str, Key]) -> dict[Key, list[str]]:
    """The nodes that share each value."""
    groups = defaultdict(list)
    for node, value in by_node.items():
        groups[value].append(node)
    return groups


@dataclass(frozen=True, slots=True)
class Reading:
    """A board, and what it was read from."""

    board: Board
    before: Board
    records: dict[tuple[str, str], Record]


async def read_board(ledger: Ledger, cluster: str, out: Iterable[str]) -> Reading:
    watch, counter = await ledger.record(WATCHES, cluster), await ledger.record(*COUNTER)
    board = Board(cluster=cluster, now=ledger.now(), watch=typed(Watch, watch.value or {}))
    board.last_number, board.muted = counter.value or 0, await muted_until(ledger, cluster) is not None
    board.absences = await absences(ledger, cluster)
    board.past = await past_incidents(ledger, cluster, [*{*board.absences, *out}])
    wanted = {number for number, owner in (await ledger.table(OPEN)).items() if owner == cluster}
    wanted |= {str(number) for number in (board.watch.blind, *(past[-1] for past in board.past.values())) if number}
    incidents = await ledger.records(INCIDENTS, sorted(wanted, key=int))
    board.incidents = {int(record.key): typed(Incident, record.value) for record in incidents}
    before = replace(board, absences=dict(board.absences), incidents=dict(board.incidents), past=dict(board.past))
    return Reading(board, before, {(record.table, record.key): record for record in (watch, counter, *incidents)})


async def store_board(ledger: Ledger, reading: Reading) -> None:
    """Raises Conflict if a person or another watcher came between."""
    board, before, cluster = reading.board, reading.before, reading.board.cluster
    if not board.drafts:
        return
    nodes = _differing(before.absences, board.absences)
    writes = [Record(WATCHES, cluster, replace(board.watch, changed=board.now))]
    writes += [Record(absence_table(cluster), node, board.absences.get(node)) for node in nodes]
    writes += [Record(past_table(cluster), node, board.past[node]) for node in _differing(before.past, board.past)]
    for number in _differing(before.incidents, board.incidents):
        writes += board.incidents[number].writes()
    if board.last_number != before.last_number:
        writes.append(Record(*COUNTER, board.last_number))
    expects = [reading.records[key] for record in writes if (key := (record.table, record.key)) in reading.records]
    writes += await _reason_writes(ledger, board, nodes)
    await ledger.append(*board.drafts[:-1], replace(board.drafts[-1], writes=(*writes,), expects=(*expects,)))


async def muted_until(ledger: Ledger, cluster: str) -> datetime | None:
    value = (await ledger.record(MUTES, cluster)).value
    return until if value and (until := typed(datetime, value)) > ledger.now() else None


def _differing(old: Mapping[Any, object], new: Mapping[Any, object]) -> list[Any]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


async def _reason_writes(ledger: Ledger, board: Board, nodes: list[str]) -> list[Record]:
    known: defaultdict[str, list[PastReason]] = defaultdict(list)
    for reason in await remembered(ledger, board.cluster, nodes):
        known[reason.node].append(reason)
    reasons = {node: _reasons(node, known[node], board.absences.get(node), board.now) for node in nodes}
    return [remember(board.cluster, node, reasons[node]) for node in nodes if reasons[node] != known[node]]


def _reasons(node: str, known: list[PastReason], absence: Absence | None, now: datetime) -> list[PastReason]:
    if not absence or absence.back_at:
        return []
    if known and not known[-1].end and known[-1].reason == absence.reason:
        return known
    reasons = [replace(reason, end=reason.end or now) for reason in known]
    if absence.reason:
        start, by = absence.since or now, absence.reason_by
        reasons.append(PastReason(node=node, state=absence.state, reason=absence.reason, reason_by=by, start=start))
    return reasons[:1] + reasons[1:][1 - MOST_REASONS :]  # the first is the likeliest to be a person's
