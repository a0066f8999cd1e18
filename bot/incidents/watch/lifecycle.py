"""How an incident goes on: its diagnosis, the proof that its nodes are back, and its end. Pure."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from bot.incidents.records import SEVERAL, SILENT, UNLISTED, Diagnosis, Incident, IncidentEvent, Origin, nodes_by_value
from bot.incidents.watch.paging import call, note_relapse
from bot.incidents.watch.probes import MOST_PROBED, Probe
from bot.incidents.watch.relapses import is_returning
from bot.incidents.watch.state import ClusterState
from bot.people.privacy import screen
from diagnostics.causes import catalogue
from diagnostics.findings import Finding, Report, Resume, Severity
from diagnostics.hostlist import brief
from diagnostics.viewer import Shows
from diagnostics.words import age

BLIND_AGAIN = timedelta(hours=1)
FLAPPING = 2  # reopenings, after which a probe that passes is no longer proof
QUIET_AFTER_FLAPS = timedelta(minutes=5)  # where the scheduler names no such time
RETIRED_AFTER = timedelta(days=1)


def is_symptom(cause: str, of: str) -> bool:
    return cause == "unknown" or (of in catalogue() and cause in catalogue()[of].symptoms)


def diagnose(state: ClusterState, number: int, probe: Probe) -> None:
    """Records a probe's findings, if they differ from the last."""
    incident, faulty = state.incidents[number], tuple(sorted(probe.faulty()))
    leading = {
        node: finding
        for node, finding in probe.leading().items()
        if finding.cause != SILENT or node in faulty or _silence_lasts(state, node, probe)
    }
    causes = {node: finding.cause for node, finding in leading.items()}
    flags = {state.flags[node].cause for node in probe.sample if node in state.flags}
    found = [f for f in probe.report.findings if f in leading.values() or f.cause in flags]
    found += [finding for finding in probe.report.findings if not finding.subjects]  # about the whole cluster
    is_first = incident.opened == state.now and bool(probe.sample)
    is_same = (causes, faulty, _verdicts(found)) == (incident.diagnosed, incident.faulty, _verdicts(incident.findings))
    if not is_first and (not causes or is_same):
        return
    if incident.origin is Origin.FAULT:
        cause = _best_name(incident.cause, [finding for finding in leading.values() if finding.cause not in flags])
        state.change(number, cause=cause, words=incident.words if cause == incident.cause else "")
    state.change(number, diagnosed=causes, faulty=faulty)
    if len(probe.nodes) > MOST_PROBED:  # another sample is no news
        news = is_first or not set(causes.values()) <= set(incident.diagnosed.values())
    else:
        news = is_first or not causes.items() <= incident.diagnosed.items()
    data = Diagnosis(report=probe.report, probed=len(probe.sample), of=len(probe.nodes), news=news)
    _record_findings(state, number, found, causes, data)


def _silence_lasts(state: ClusterState, node: str, probe: Probe) -> bool:
    """A probe may catch the moment of silence that follows a resume, which says nothing about the fault."""
    absence = state.absences[node]
    is_over = absence.back_at or (absence.cause != SILENT and absence.seen_at > probe.started)
    return not (is_over or is_returning(state, node))


def diagnose_blind(state: ClusterState, number: int, probe: Probe) -> None:
    found = probe.report.findings[:1]
    if found and _verdicts(found) != _verdicts(state.incidents[number].findings):
        _record_findings(state, number, found, (), Diagnosis(report=probe.report, probed=0, of=0, news=True))


def _verdicts(findings: Iterable[Finding]) -> set[tuple[str, Resume | None]]:
    return {(finding.cause, finding.resume) for finding in findings}


def _record_findings(
    state: ClusterState, number: int, found: Sequence[Finding], nodes: Iterable[str], data: Diagnosis
) -> None:
    """The incident and the entry's text hold only what the channel may see. `data` is screened when it is shown."""
    public = screen(Report(findings=tuple(found)), state.viewer, Shows.NODES).findings
    findings = tuple(replace(finding, evidence=()) for finding in public)
    summaries = list(dict.fromkeys(finding.summary for finding in findings))
    summary = "".join(summaries[:1]) + (" There is more in the thread." if summaries[1:] else "")
    state.change(number, summary=summary, advice=findings[0] if findings else None, findings=findings)
    text = f"Diagnosis: {' '.join(summaries) or 'no cause found.'}"
    state.record(IncidentEvent.DIAGNOSED, text, nodes, number, data=data)


def _best_name(cause: str, findings: Iterable[Finding]) -> str:
    """An incident takes the name of a deeper cause, or of another once its own is gone."""
    faults = Counter(f.cause for f in findings if f.resume is not Resume.READY and f.severity is not Severity.NOTICE)
    if cause == SEVERAL or not faults:
        return cause
    [(commonest, _)] = faults.most_common(1)
    replaced = cause not in faults and not is_symptom(commonest, cause)
    return commonest if replaced or is_symptom(cause, commonest) else cause


def clear_by_probe(state: ClusterState, number: int, probe: Probe) -> None:
    members, faulty = state.members(number), probe.faulty()
    back = [node for node in probe.sample if node in members and (at := members[node].back_at) and at <= probe.started]
    passed = [node for node in back if node in probe.report.passed and node not in faulty]
    if passed and state.incidents[number].reopenings < FLAPPING:
        _clear(state, number, passed, "back in service, and passed a probe")
    incident = state.incidents[number]
    if mended := [node for node in back if node in incident.faulty and node not in faulty and not probe.failed]:
        state.change(number, faulty=tuple(node for node in incident.faulty if node not in mended))
        state.record(IncidentEvent.PASSED, f"The probes no longer find the fault on {brief(mended)}.", mended, number)


def clear_by_time(
    state: ClusterState, quiet: timedelta, watched_since: datetime, probing: Collection[int | None]
) -> None:
    """Without a probe's word, only a long enough look is proof: some faults come and go in the scheduler's eyes."""
    for number in {absence.incident for absence in state.absences.values()} - set(probing):
        incident = state.incidents[number] if number else None
        faulty = set(incident.faulty if incident else ())
        if not incident or incident.is_alarm:  # any other lets a suspect go, to get an incident of its own
            faulty.update(state.flags)
        members = state.members(number).items()
        back = {node: max(a.back_at, watched_since) for node, a in members if a.back_at and node not in faulty}
        span = QUIET_AFTER_FLAPS if not quiet and incident and incident.reopenings >= FLAPPING else quiet
        if steady := [node for node, since in back.items() if state.now - since >= span]:
            _clear(state, number, steady, f"in service for {age(span)} without a lapse" if span else "back in service")


def retire(state: ClusterState) -> None:
    """A node that the scheduler has dropped may be broken, so it is given up only if that was meant, or in time."""
    unlisted = {node: a for node, a in state.absences.items() if a.unlisted}
    for absence, nodes in nodes_by_value(unlisted).items():
        if absence.deliberate or state.now - absence.out_at >= RETIRED_AFTER:
            if number := absence.incident:
                state.change(number, retired=(*state.incidents[number].retired, *nodes))
            ended = replace(absence, back_at=state.now)
            _clear(state, number, nodes, f"{UNLISTED}, so taken to be retired", IncidentEvent.RETIRED, data=ended)


def _clear(
    state: ClusterState,
    number: int | None,
    nodes: list[str],
    proof: str,
    kind: IncidentEvent = IncidentEvent.CLEARED,
    **fields: Any,
) -> None:
    for node in nodes:
        del state.absences[node]
    if number:
        incident, cleared = state.incidents[number], set(nodes)
        state.change(number, faulty=tuple(node for node in incident.faulty if node not in cleared))
        if not incident.resolved:  # one proof stands for the incident only if it covers all its nodes
            state.change(number, resolution=f"{brief(nodes)}: {proof}." if cleared == set(incident.nodes) else "")
    state.record(kind, f"{brief(nodes)}: {proof}.", nodes, number, **fields)


def resolve_finished(state: ClusterState) -> None:
    waited_for = {number for a in state.absences.values() for number in (a.incident, a.came_from)}
    for incident in state.open():
        if incident.origin is not Origin.BLIND and incident.number not in waited_for:
            _resolve(state, incident.number, incident.resolution or _where_nodes_went(incident))


def _where_nodes_went(incident: Incident) -> str:
    fates = dict.fromkeys(incident.nodes, "back in service")
    fates |= dict.fromkeys(incident.retired, f"{UNLISTED}, so taken to be retired")
    fates |= {node: f"not back, and followed up in incident {other}" for node, other in incident.moved.items()}
    return " ".join(f"{brief(nodes)}: {fate}." for fate, nodes in nodes_by_value(fates).items())


def _resolve(state: ClusterState, number: int, resolution: str) -> None:
    incident = state.incidents[number] = state.incidents[number].closed(state.now, resolution)
    text = f"{'Closed' if incident.moved else 'Resolved'} after {age(incident.lasted(state.now))}. {resolution}"
    state.record(IncidentEvent.RESOLVED, text, incident.nodes, number)


def reopen(state: ClusterState, number: int, why: str, since: datetime, nodes: Collection[str] = ()) -> None:
    incident = state.incidents[number]
    closed = max((since - (incident.resolved or since)).total_seconds(), 0)
    paging = incident.closed(state.now, "").paging  # a record of the first release still has its owner
    state.change(number, resolved=None, resolution="", reopenings=incident.reopenings + 1, paging=paging)
    state.change(number, reopened=since, closed_seconds=incident.closed_seconds + closed)
    state.change(number, summary="", advice=None, findings=(), diagnosed={}, faulty=())
    note_relapse(state, number)
    state.record(IncidentEvent.REOPENED, f"Reopened: {why}", nodes, number)


def open_blind(state: ClusterState, why: str, since: datetime) -> None:
    last = state.incidents[state.watch.blind] if state.watch.blind else None
    if last and state.watch.blind_now:
        return
    if last and last.resolved and state.now - last.resolved <= BLIND_AGAIN:
        number = last.number
        reopen(state, number, f"I cannot see {state.cluster} again. {why}", since)
        state.change(number, summary=why)
    else:
        number = state.create(Origin.BLIND, "watch.blind", since, summary=why)
        text = f"Opened incident {number}. I cannot see {state.cluster}. {why}"
        state.record(IncidentEvent.OPENED, text, (), number, data={"paged": call(state, number)})
    state.watch = replace(state.watch, blind=number, blind_now=True)


def resolve_blind(state: ClusterState) -> None:
    if (number := state.watch.blind) and state.watch.blind_now:
        state.watch = replace(state.watch, blind_now=False)
        _resolve(state, number, f"I can see {state.cluster} again.")
