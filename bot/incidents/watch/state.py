"""One cluster's state for the length of one poll: read, changed by pure functions, and stored in one step."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from bot.incidents.alertmanager.inbound import NodeAlert, alerts_table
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
    mute_end,
    past_incidents,
    past_table,
)
from bot.incidents.resumes import Return, returns_of, returns_table
from bot.ledger.entries import Draft, Record, typed
from bot.ledger.reasons import remember, remembered
from bot.ledger.store import Ledger
from diagnostics.findings import Finding
from diagnostics.system import PastReason
from diagnostics.viewer import UNRESTRICTED, Viewer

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
    mute_until: datetime | None = None  # it may be over
    returns: dict[str, tuple[Return, ...]] = field(default_factory=dict)  # of the nodes that are out
    alerts: dict[str, NodeAlert] = field(default_factory=dict)
    flags: dict[str, Finding] = field(default_factory=dict)  # what is wrong with nodes that are in service
    viewer: Viewer = UNRESTRICTED  # what the channel may be shown
    drafts: list[Draft] = field(default_factory=list)

    @property
    def muted(self) -> bool:
        return bool(self.mute_until and self.now < self.mute_until)

    def record(
        self, kind: IncidentEvent, text: str, nodes: Iterable[str] = (), number: int | None = None, **fields: Any
    ) -> None:
        topic = f"{TOPIC}{number}" if number else ""
        self.drafts.append(Draft(kind=kind, text=text, cluster=self.cluster, nodes=(*nodes,), topic=topic, **fields))

    def create(self, origin: Origin, cause: str, began: datetime, **fields: Any) -> int:
        self.last_number += 1
        number, now = self.last_number, self.now
        self.incidents[number] = Incident(
            number=number,
            cluster=self.cluster,
            origin=origin,
            cause=cause,
            first_cause=cause,
            began=began,
            opened=now,
            grew=now,
            **fields,
        )
        return number

    def change(self, number: int, **changes: Any) -> Incident:
        self.incidents[number] = replace(self.incidents[number], **changes)
        return self.incidents[number]

    def assign(self, number: int, nodes: Collection[str]) -> Incident:
        incident = self.incidents[number]
        for node in nodes:
            absence = self.absences[node]
            planned = (
                absence.deliberate if incident.origin is Origin.INHERITED else incident.origin is Origin.DELIBERATE
            )
            self.absences[node] = replace(absence, incident=number, came_from=None, planned=planned)
            earlier = [other for other in self.past.get(node, ()) if other != number]
            self.past[node] = (*earlier, number)[-MOST_PAST:]
        here = set(nodes)
        retired = tuple(node for node in incident.retired if node not in here)
        moved = {node: other for node, other in incident.moved.items() if node not in here}
        return self.change(
            number, nodes=tuple(sorted({*incident.nodes, *here})), retired=retired, moved=moved, grew=self.now
        )

    def credit(self, number: int | None, nodes: Iterable[str], fix: str) -> None:
        if number:
            self.incidents[number] = self.incidents[number].with_fix(nodes, fix)

    def members(self, number: int | None) -> dict[str, Absence]:
        """The nodes of an incident that are not yet proven to be back. None: those that have no incident."""
        return {node: absence for node, absence in self.absences.items() if absence.incident == number}

    def followed(self) -> list[Incident]:
        """Those that still have nodes, though somebody may have closed them."""
        numbers = {absence.incident for absence in self.absences.values()}
        return [incident for number, incident in self.incidents.items() if number in numbers]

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
    state.last_number, state.mute_until = counter.value or 0, await mute_end(ledger, cluster)
    state.absences = await absences(ledger, cluster)
    alerts = [Record(alerts_table(cluster), *row) for row in (await ledger.table(alerts_table(cluster))).items()]
    state.alerts = {record.key: typed(NodeAlert, record.value) for record in alerts}
    nodes = [*{*state.absences, *out, *(alert.node for alert in state.alerts.values())}]
    state.past, state.returns = await past_incidents(ledger, cluster, nodes), await returns_of(ledger, cluster, nodes)
    wanted = {number for number, owner in (await ledger.table(OPEN)).items() if owner == cluster}
    wanted |= {str(number) for number in (state.watch.blind, *(past[-1] for past in state.past.values())) if number}
    incidents = await ledger.records(INCIDENTS, sorted(wanted, key=int))
    state.incidents = {int(record.key): typed(Incident, record.value) for record in incidents}
    return Snapshot(state, _copied(state), {(one.table, one.key): one for one in (watch, counter, *incidents, *alerts)})


def _copied(state: ClusterState) -> ClusterState:
    tables = {name: dict(getattr(state, name)) for name in ("absences", "incidents", "past", "returns", "alerts")}
    return replace(state, **tables)  # type: ignore[arg-type]


async def store_state(ledger: Ledger, snapshot: Snapshot) -> None:
    """Raises Conflict if a person or another watcher came between."""
    state, before, cluster = snapshot.state, snapshot.before, snapshot.state.cluster
    if not state.drafts:
        return
    nodes = _differing(before.absences, state.absences)
    writes = [Record(WATCHES, cluster, replace(state.watch, changed=state.now))]
    for table, old, new in (
        (absence_table(cluster), before.absences, state.absences),
        (past_table(cluster), before.past, state.past),
        (returns_table(cluster), before.returns, state.returns),
        (alerts_table(cluster), before.alerts, state.alerts),
    ):
        writes += [Record(table, key, new.get(key)) for key in _differing(old, new)]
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
