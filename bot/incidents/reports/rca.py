"""The facts of one incident, for its report. Each comes from the ledger."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby

from bot.approvals import pins, requests
from bot.incidents.history import MEMORY, faults_of
from bot.incidents.notes import PREVENTION, TODO, Note, as_note
from bot.incidents.records import BY_AN_ALERT, TOPIC, Diagnosis, Incident, IncidentEvent, absences, load, nodes_by_value
from bot.incidents.reports.downtime import Downtime, Losses, any_out, downtimes, losses, peaks
from bot.incidents.status import IncidentStatus, status_of
from bot.incidents.watch.sweep import warnings_for
from bot.ledger.entries import Entry, typed
from bot.ledger.store import Ledger, Query
from bot.people.privacy import screen
from diagnostics.findings import Evidence, Finding, Report, Resume, Unread
from diagnostics.hostlist import brief
from diagnostics.masking import mask
from diagnostics.viewer import Shows, Viewer
from diagnostics.words import duration

BLACK_HOLE = "node.black-hole"
MOST_ENTRIES = 2000  # of each node
FOREWARNING = timedelta(days=7)
_NOT_IN_TIMELINE = (
    *(IncidentEvent.SHOWN, IncidentEvent.CLEARED, IncidentEvent.WARNING, IncidentEvent.JOBS_LOST),
    IncidentEvent.ALERT_RECEIVED,
    *(
        requests.RequestEvent.SHOWN,
        requests.RequestEvent.ATTEMPTED,
        requests.RequestEvent.SENT,
        requests.RequestEvent.FINISHED,
        requests.RequestEvent.REFUSED,
    ),
)


_JOINING = (IncidentEvent.OPENED, IncidentEvent.JOINED, IncidentEvent.REOPENED)
_LEAVING = (IncidentEvent.CLEARED, IncidentEvent.RETIRED, IncidentEvent.MOVED)
_DROPPING_OUT = (IncidentEvent.OUT, IncidentEvent.SUSPECTED)


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeImpact:
    nodes: tuple[str, ...]
    out_seconds: int  # of each
    relapses: int
    fix: str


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
    out_seconds: int  # for which at least one node was out
    most_out: int
    impacts: tuple[NodeImpact, ...]
    jobs_lost: int | None  # None: accounting did not say
    failing_jobs: tuple[Finding, ...]  # the black holes among its nodes, with what they cost
    acknowledged: Note | None
    causes: tuple[Finding, ...]
    found_at: tuple[datetime, ...]  # of each cause
    unread: tuple[Unread, ...]
    probed: int
    timeline: tuple[Note, ...]
    recoveries: tuple[Recovery, ...]
    outside: tuple[Note, ...]  # resumes that did not go through drainbot
    notes: tuple[Note, ...]
    prevention: tuple[Note, ...]  # notes that start with "prevent:", and to-dos
    forewarnings: tuple[Note, ...]
    earlier: tuple[Incident, ...]

    @staticmethod
    def in_words(seconds: int) -> str:
        """Exact enough to agree with the node-hours."""
        return duration(timedelta(seconds=seconds if seconds < 3600 else round(seconds / 60) * 60))


async def rca(ledger: Ledger, number: int, viewer: Viewer) -> Rca:
    incident, now = await load(ledger, number), ledger.now()
    own = await ledger.entries(Query(topic=incident.topic))
    histories = await ledger.histories(incident.cluster, incident.nodes, incident.began - FOREWARNING, MOST_ENTRIES)
    about_nodes = {entry.seq: entry for entries in histories.values() for entry in entries}
    during = {entry.seq: entry for history in histories.values() for entry in _while_in(incident, history)}
    asked = [await requests.load(ledger, topic.removeprefix(requests.TOPIC)) for topic in _requests(during)]
    for request in asked:  # it may end after the incident does
        during |= {entry.seq: entry for entry in await ledger.entries(Query(topic=request.made.topic))}
    entries = sorted((during | {entry.seq: entry for entry in own}).values(), key=lambda entry: entry.seq)

    def of(kind: str) -> list[Entry]:
        return [entry for entry in entries if entry.kind == kind]

    found = await _downtimes(ledger, incident, about_nodes | {entry.seq: entry for entry in own}, during)
    diagnoses = [(entry.at, _screened(entry, viewer)) for entry in of(IncidentEvent.DIAGNOSED)]
    causes, notes = _causes(diagnoses), [as_note(entry) for entry in of(IncidentEvent.NOTED)]
    counts = of(IncidentEvent.JOBS_LOST)
    faults = await faults_of(ledger, incident.cluster, incident.nodes)
    others = {one.number: one for past in faults.values() for one in past}
    return Rca(
        standing=await status_of(ledger, incident),
        written=now,
        losses=losses(found),
        out_seconds=round(any_out(found).total_seconds()),
        most_out=max(peaks(found, incident.began, now, 1)),
        impacts=_impacts(incident, found),
        jobs_lost=len({job for entry in counts for job in entry.data["jobs"]}) if counts else None,
        failing_jobs=tuple(
            {f.subjects: f for _, one in diagnoses for f in one.report.findings if f.cause == BLACK_HOLE}.values()
        ),
        acknowledged=next(map(_told, of(IncidentEvent.ACKNOWLEDGED)), None),
        causes=tuple(finding for _, finding in causes),
        found_at=tuple(at for at, _ in causes),
        unread=tuple(dict.fromkeys(unread for _, one in diagnoses[:1] for unread in one.report.unread)),
        probed=max((one.probed for _, one in diagnoses if one.probed < one.of), default=0),
        timeline=tuple(_timeline(entries)),
        recoveries=tuple(_recovery(request, request.approval) for request in asked if request.approval),
        outside=tuple(map(_told, of(IncidentEvent.RESUMED))),
        notes=tuple(note for note in notes if not PREVENTION.match(note.text) and not TODO.match(note.text)),
        prevention=tuple(_prevention(of(IncidentEvent.NOTED), of(IncidentEvent.DONE))),
        forewarnings=tuple(
            Note(entry.at, mask(finding.summary), "")
            for entry in about_nodes.values()
            if entry.kind == IncidentEvent.WARNING and entry.at < incident.began
            for finding in warnings_for(viewer, typed(Report, entry.data))
            if not set(finding.subjects).isdisjoint(incident.nodes)
        ),
        earlier=tuple(
            one for _, one in sorted(others.items()) if incident.began - MEMORY <= one.opened < incident.opened
        ),
    )


def _while_in(incident: Incident, history: Sequence[Entry]) -> Iterator[Entry]:
    """The entries about a node from each time that it dropped out into this incident until it left it."""
    leading_up: list[Entry] = []
    inside = False
    for entry in history:
        if entry.topic == incident.topic and entry.kind in _JOINING:
            yield from leading_up
            leading_up, inside = [], True
        elif entry.topic == incident.topic and entry.kind in _LEAVING:
            leading_up, inside = [], False
        elif entry.kind == IncidentEvent.CLEARED or entry.topic.startswith(TOPIC):
            leading_up = [] if entry.kind != IncidentEvent.MOVED else leading_up
        elif entry.kind.startswith(("node.", "request.", "alert.")) or entry.kind in (pins.SET, pins.CLEARED):
            if inside:
                yield entry
            elif leading_up or entry.kind in _DROPPING_OUT:
                leading_up.append(entry)


async def _downtimes(
    ledger: Ledger, incident: Incident, entries: Mapping[int, Entry], during: Mapping[int, Entry]
) -> list[Downtime]:
    """Those of this incident. A short one that ended before the node was given its incident counts too."""
    now, current = ledger.now(), await absences(ledger, incident.cluster)
    found = [
        one for one in downtimes(entries.values(), current, incident.began, now) if one.incident == incident.number
    ]
    seen = [entry for entry in during.values() if entry.kind != IncidentEvent.MISSED]
    nodes = set(incident.nodes)
    return found + [one for one in downtimes(seen, {}, incident.began, now) if not one.incident and one.node in nodes]


def _impacts(incident: Incident, found: Sequence[Downtime]) -> tuple[NodeImpact, ...]:
    seconds: defaultdict[str, float] = defaultdict(float)
    for downtime in found:
        seconds[downtime.node] += (downtime.end - downtime.start).total_seconds()
    facts = {node: (round(seconds[node]), incident.relapses_of(node), incident.fix_of(node)) for node in incident.nodes}
    return tuple(
        NodeImpact(nodes=tuple(nodes), out_seconds=out, relapses=relapses, fix=fix)
        for (out, relapses, fix), nodes in sorted(nodes_by_value(facts).items(), reverse=True)
    )


def _requests(entries: dict[int, Entry]) -> list[str]:
    return list(dict.fromkeys(e.topic for _, e in sorted(entries.items()) if e.topic.startswith(requests.TOPIC)))


def _told(entry: Entry) -> Note:
    return Note(entry.at, mask(entry.text), entry.by_name or entry.by)


def _screened(entry: Entry, viewer: Viewer) -> Diagnosis:
    diagnosis = typed(Diagnosis, entry.data)
    return replace(diagnosis, report=screen(diagnosis.report, viewer, Shows.NODES))


def _prevention(noted: Sequence[Entry], ticked: Sequence[Entry]) -> Iterator[Note]:
    done = {entry.data["todo"] for entry in ticked}
    for entry in noted:
        note = as_note(entry)
        if start := PREVENTION.match(note.text):
            yield replace(note, text=note.text[start.end() :])
        elif start := TODO.match(note.text):
            state = "Done" if entry.data.get("todo") in done else "Not done yet"
            yield replace(note, text=f"{state}: {note.text[start.end() :]}")


def _timeline(entries: Sequence[Entry]) -> Iterator[Note]:
    """Of a long run of flaps, the first and the last."""
    told = (entry for entry in entries if entry.kind not in _NOT_IN_TIMELINE)
    for flaps, group in groupby(told, lambda entry: entry.kind in (IncidentEvent.OUT, IncidentEvent.BACK)):
        run = list(group)
        if flaps and len(run) > 5:
            nodes = brief(node for entry in run[2:-1] for node in entry.nodes)
            yield from map(_told, run[:2])
            yield Note(run[2].at, f"{nodes} left or re-entered service {len(run) - 3} more times.", "")
            run = run[-1:]
        yield from map(_told, run)


def _causes(diagnoses: Sequence[tuple[datetime, Diagnosis]]) -> list[tuple[datetime, Finding]]:
    """For each node and cause one finding, in the order found. Neither an alert nor a fault's end is a cause."""
    leading = []
    for at, diagnosis in diagnoses:
        seen: set[str] = set()
        for finding in diagnosis.report.findings:
            is_cause = finding.resume is not Resume.READY and finding.cause != BY_AN_ALERT
            if is_cause and not (finding.subjects and seen.issuperset(finding.subjects)):
                evidence = tuple(Evidence(one.source, mask(one.text)) for one in finding.evidence)
                leading.append((at, replace(finding, summary=mask(finding.summary), evidence=evidence)))
            seen.update(finding.subjects)
    told: set[tuple[str, str]] = set()
    causes = []
    for at, finding in sorted(leading, key=lambda pair: -len(pair[1].subjects)):
        if not told.issuperset(pairs := {(finding.cause, node) for node in finding.subjects or ("",)}):
            causes.append((at, finding))
            told |= pairs
    return sorted(causes, key=lambda pair: pair[0])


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
        before=tuple(f"{brief(nodes)}: {mask(was)}" for was, nodes in before.items()),
        outcomes=tuple(f"{brief(nodes)} {outcome}" for outcome, nodes in request.outcomes().items()),
    )
