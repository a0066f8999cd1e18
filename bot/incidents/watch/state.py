"""One cluster's state for the length of one poll: read, changed by pure functions, and stored in one step."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from bot.incidents.records import (
    COUNTER,
    INCIDENTS,
    OPEN,
    TOPIC,
    WATCHES,
    Absence,
    Incident,
    IncidentEvent,
    Origin,
    Watch,
    absence_table,
    absences,
    muted_until,
    past_incidents,
    past_table,
)
from bot.ledger.entries import Draft, Record, typed
from bot.ledger.reasons import remember, remembered
from bot.ledger.store import Ledger
from diagnostics.system import PastReason

MOST_REASONS = 10
MOST_PAST = 30


@dataclass(kw_only=True)
class ClusterState:
    cluster: str
    now: datetime
    watch: Watch = field(default_factory=Watch)
    absences: dict[str, Absence] = field(default_factory=dict)
    incidents: dict[int, Incident] = field(default_factory=dict)  # the open ones, and any that may reopen
    past: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of the nodes that are out
    last_number: int = 0
    muted: bool = False
    drafts: list[Draft] = field(default_factory=list)

    def record(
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


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A state, and what it was read from."""

    state: ClusterState
    before: ClusterState
    records: dict[tuple[str, str], Record]


async def read_state(ledger: Ledger, cluster: str, out: Iterable[str]) -> Snapshot:
    watch, counter = await ledger.record(WATCHES, cluster), await ledger.record(*COUNTER)
    state = ClusterState(cluster=cluster, now=ledger.now(), watch=typed(Watch, watch.value or {}))
    state.last_number, state.muted = counter.value or 0, await muted_until(ledger, cluster) is not None
    state.absences = await absences(ledger, cluster)
    state.past = await past_incidents(ledger, cluster, [*{*state.absences, *out}])
    wanted = {number for number, owner in (await ledger.table(OPEN)).items() if owner == cluster}
    wanted |= {str(number) for number in (state.watch.blind, *(past[-1] for past in state.past.values())) if number}
    incidents = await ledger.records(INCIDENTS, sorted(wanted, key=int))
    state.incidents = {int(record.key): typed(Incident, record.value) for record in incidents}
    before = replace(state, absences=dict(state.absences), incidents=dict(state.incidents), past=dict(state.past))
    return Snapshot(state, before, {(record.table, record.key): record for record in (watch, counter, *incidents)})


async def store_state(ledger: Ledger, snapshot: Snapshot) -> None:
    """Raises Conflict if a person or another watcher came between."""
    state, before, cluster = snapshot.state, snapshot.before, snapshot.state.cluster
    if not state.drafts:
        return
    nodes = _differing(before.absences, state.absences)
    writes = [Record(WATCHES, cluster, replace(state.watch, changed=state.now))]
    writes += [Record(absence_table(cluster), node, state.absences.get(node)) for node in nodes]
    writes += [Record(past_table(cluster), node, state.past[node]) for node in _differing(before.past, state.past)]
    for number in _differing(before.incidents, state.incidents):
        writes += state.incidents[number].writes()
    if state.last_number != before.last_number:
        writes.append(Record(*COUNTER, state.last_number))
    expects = [snapshot.records[key] for record in writes if (key := (record.table, record.key)) in snapshot.records]
    writes += await _reason_writes(ledger, state, nodes)
    await ledger.append(*state.drafts[:-1], replace(state.drafts[-1], writes=(*writes,), expects=(*expects,)))


def _differing(old: Mapping[Any, object], new: Mapping[Any, object]) -> list[Any]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


async def _reason_writes(ledger: Ledger, state: ClusterState, nodes: list[str]) -> list[Record]:
    known: defaultdict[str, list[PastReason]] = defaultdict(list)
    for reason in await remembered(ledger, state.cluster, nodes):
        known[reason.node].append(reason)
    reasons = {node: _reasons(node, known[node], state.absences.get(node), state.now) for node in nodes}
    return [remember(state.cluster, node, reasons[node]) for node in nodes if reasons[node] != known[node]]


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
