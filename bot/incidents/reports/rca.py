"""The facts of one incident, for its report. Each comes from the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from bot.approvals import pins, requests
from bot.incidents.history import MEMORY, faults_of
from bot.incidents.records import PREVENTION, TOPIC, Incident, IncidentEvent, absences, load
from bot.incidents.reports.downtime import Losses, downtimes, losses, peaks
from bot.incidents.status import IncidentStatus, status_of
from bot.incidents.watch.lifecycle import Diagnosis
from bot.ledger.entries import Entry, typed
from bot.ledger.store import Ledger, Query
from diagnostics.findings import Finding, Resume, Unread
from diagnostics.hostlist import brief

MOST_ENTRIES = 2000  # of each node
FOREWARNING = timedelta(days=7)
_NOT_IN_TIMELINE = (
    *(IncidentEvent.SHOWN, IncidentEvent.CLEARED, IncidentEvent.WARNING),
    *(
        requests.RequestEvent.SHOWN,
        requests.RequestEvent.ATTEMPTED,
        requests.RequestEvent.SENT,
        requests.RequestEvent.FINISHED,
        requests.RequestEvent.REFUSED,
    ),
)


@dataclass(frozen=True, slots=True)
class Moment:
    at: datetime
    text: str
    by: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    """A request that was approved."""

    what: str
    at: datetime
    asked_by: str
    approved_by: str
    override: bool
    note: str
    commands: tuple[str, ...]  # those that were attempted
    before: tuple[str, ...]
    outcomes: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rca:
    standing: IncidentStatus
    written: datetime
    losses: Losses
    most_out: int
    acknowledged: Moment | None
    causes: tuple[Finding, ...]
    unread: tuple[Unread, ...]
    probed: int
    timeline: tuple[Moment, ...]
    recoveries: tuple[Recovery, ...]
    outside: tuple[Moment, ...]  # resumes that did not go through drainbot
    notes: tuple[Moment, ...]
    prevention: tuple[Moment, ...]  # notes that start with "prevent:"
    forewarnings: tuple[Moment, ...]
    earlier: tuple[Incident, ...]


async def rca(ledger: Ledger, number: int) -> Rca:
    incident, now = await load(ledger, number), ledger.now()
    current = {node: a for node, a in (await absences(ledger, incident.cluster)).items() if a.incident == number}
    own = await ledger.entries(Query(topic=incident.topic))
    histories = await ledger.histories(incident.cluster, incident.nodes, incident.began - FOREWARNING, MOST_ENTRIES)
    about_nodes = {entry.seq: entry for entries in histories.values() for entry in entries}
    end = now if current else incident.resolved or now
    during = {seq: entry for seq, entry in about_nodes.items() if _belongs(entry, incident.began, end)}
    asked = [await requests.load(ledger, topic.removeprefix(requests.TOPIC)) for topic in _requests(during)]
    for request in asked:  # it may end after the incident does
        during |= {entry.seq: entry for entry in await ledger.entries(Query(topic=request.made.topic))}
    entries = sorted((during | {entry.seq: entry for entry in own}).values(), key=lambda entry: entry.seq)

    nodes = set(incident.nodes)
    found = [downtime for downtime in downtimes(entries, current, incident.began, now) if downtime.node in nodes]
    diagnoses = [typed(Diagnosis, entry.data) for entry in own if entry.kind == IncidentEvent.DIAGNOSED]
    notes = [Moment(e.at, e.data["note"], e.by_name or e.by) for e in own if e.kind == IncidentEvent.NOTED]
    faults = await faults_of(ledger, incident.cluster, incident.nodes)
    others = {one.number: one for past in faults.values() for one in past}
    return Rca(
        standing=await status_of(ledger, incident),
        written=now,
        losses=losses(found),
        most_out=max(peaks(found, incident.began, now, 1)),
        acknowledged=next((_moment(entry) for entry in own if entry.kind == IncidentEvent.ACKNOWLEDGED), None),
        causes=_causes(diagnoses),
        unread=tuple(dict.fromkeys(unread for one in diagnoses[:1] for unread in one.report.unread)),
        probed=max((one.probed for one in diagnoses), default=0),
        timeline=tuple(_timeline(entries)),
        recoveries=tuple(_recovery(request, request.approval) for request in asked if request.approval),
        outside=tuple(_moment(entry) for entry in entries if entry.kind == IncidentEvent.RESUMED),
        notes=tuple(note for note in notes if not PREVENTION.match(note.text)),
        prevention=tuple(Moment(n.at, n.text[m.end() :], n.by) for n in notes if (m := PREVENTION.match(n.text))),
        forewarnings=tuple(
            _moment(entry)
            for entry in about_nodes.values()
            if entry.kind == IncidentEvent.WARNING and entry.at < incident.began
        ),
        earlier=tuple(
            one for _, one in sorted(others.items()) if incident.began - MEMORY <= one.opened < incident.opened
        ),
    )


def _belongs(entry: Entry, start: datetime, end: datetime) -> bool:
    """Of the entries about an incident's nodes: those of its time, unless they are another incident's."""
    wanted = entry.kind.startswith(("node.", "request.")) or entry.kind in (pins.SET, pins.CLEARED)
    return wanted and start <= entry.at <= end and not entry.topic.startswith(TOPIC)


def _requests(entries: dict[int, Entry]) -> list[str]:
    return list(dict.fromkeys(e.topic for _, e in sorted(entries.items()) if e.topic.startswith(requests.TOPIC)))


def _moment(entry: Entry) -> Moment:
    return Moment(entry.at, entry.text, entry.by_name or entry.by)


def _timeline(entries: Sequence[Entry]) -> Iterator[Moment]:
    """Of a long run of flaps, the first and the last."""
    told = (entry for entry in entries if entry.kind not in _NOT_IN_TIMELINE)
    for flaps, group in groupby(told, lambda entry: entry.kind in (IncidentEvent.OUT, IncidentEvent.BACK)):
        run = list(group)
        if flaps and len(run) > 5:
            nodes = brief(node for entry in run[2:-1] for node in entry.nodes)
            yield from map(_moment, run[:2])
            yield Moment(run[2].at, f"{nodes} left or re-entered service {len(run) - 3} more times.")
            run = run[-1:]
        yield from map(_moment, run)


def _causes(diagnoses: Sequence[Diagnosis]) -> tuple[Finding, ...]:
    """For each node and cause one finding, the widest first. That a fault is gone is no cause."""
    leading = []
    for diagnosis in diagnoses:
        seen: set[str] = set()
        for finding in diagnosis.report.findings:
            if not (finding.subjects and seen.issuperset(finding.subjects)) and finding.resume is not Resume.READY:
                leading.append(finding)
            seen.update(finding.subjects)
    told: set[tuple[str, str]] = set()
    causes = []
    for finding in sorted(leading, key=lambda finding: -len(finding.subjects)):
        if not told.issuperset(pairs := {(finding.cause, node) for node in finding.subjects or ("",)}):
            causes.append(finding)
            told |= pairs
    return tuple(causes)


def _recovery(request: requests.Request, approval: Entry) -> Recovery:
    before: dict[str, list[str]] = {}
    for node in request.attempts:
        before.setdefault(requests.as_it_was(request.before(node)), []).append(node)
    return Recovery(
        what=str(request.proposal),
        at=approval.at,
        asked_by=request.made.by_name or request.made.by,
        approved_by=approval.by_name or approval.by,
        override=approval.kind == requests.RequestEvent.OVERRIDDEN,
        note=request.terms.note,
        commands=tuple(entry.data["command"] for entry in request.attempts.values()),
        before=tuple(f"{brief(nodes)}: {was}" for was, nodes in before.items()),
        outcomes=tuple(f"{brief(nodes)} {outcome}" for outcome, nodes in request.outcomes().items()),
    )
