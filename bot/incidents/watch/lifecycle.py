"""How an incident goes on: its diagnosis, the proof that its nodes are back, and its end. Pure."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from bot.incidents.records import SEVERAL, UNLISTED, IncidentEvent, Origin, nodes_by_value
from bot.incidents.watch.paging import call, call_again
from bot.incidents.watch.probes import MOST_PROBED, Probe
from bot.incidents.watch.state import ClusterState
from diagnostics.causes import catalogue
from diagnostics.findings import Finding, Report, Resume, Severity
from diagnostics.hostlist import brief
from diagnostics.words import age

BLIND_AGAIN = timedelta(hours=1)
FLAPPING = 2  # reopenings, after which a probe that passes is no longer proof
QUIET_AFTER_FLAPS = timedelta(minutes=5)  # where the scheduler names no such time
RETIRED_AFTER = timedelta(days=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    report: Report
    probed: int
    of: int
    news: bool  # it says more than that some nodes have recovered


def is_symptom(cause: str, of: str) -> bool:
    return cause == "unknown" or (of in catalogue() and cause in catalogue()[of].symptoms)


def diagnose(state: ClusterState, number: int, probe: Probe) -> None:
    """Records a probe's findings, if they differ from the last."""
    incident, leading = state.incidents[number], probe.leading()
    causes = {node: finding.cause for node, finding in leading.items()}
    faulty = tuple(sorted(probe.faulty()))
    is_first = incident.opened == state.now and bool(probe.sample)
    if not is_first and (not causes or (causes, faulty) == (incident.diagnosed, incident.faulty)):
        return
    cause = _best_name(incident.cause, leading.values())
    findings = [finding for finding in probe.report.findings if finding in leading.values()]
    findings += [finding for finding in probe.report.findings if not finding.subjects]  # about the whole cluster
    summaries = list(dict.fromkeys(finding.summary for finding in findings))
    summary = "".join(summaries[:1]) + (" There is more in the thread." if summaries[1:] else "")
    words = incident.words if cause == incident.cause else ""
    advice = replace(findings[0], evidence=(), next_steps=findings[0].next_steps[:1]) if findings else None
    state.change(number, cause=cause, words=words, summary=summary, advice=advice, diagnosed=causes, faulty=faulty)
    if len(probe.nodes) > MOST_PROBED:  # another sample is no news
        news = is_first or not set(causes.values()) <= set(incident.diagnosed.values())
    else:
        news = is_first or not causes.items() <= incident.diagnosed.items()
    data = Diagnosis(report=probe.report, probed=len(probe.sample), of=len(probe.nodes), news=news)
    state.record(
        IncidentEvent.DIAGNOSED, f"Diagnosis: {' '.join(summaries) or 'no cause found.'}", causes, number, data=data
    )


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
        faulty = incident.faulty if incident and not incident.resolved else ()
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
    if number and not state.incidents[number].resolved:
        incident = state.incidents[number]
        all_of = f"All {len(incident.nodes):,} nodes are back{' or retired' if incident.retired else ''}"
        others = f"{all_of}. The last, " if len(nodes) < len(incident.nodes) else ""
        faulty = tuple(node for node in incident.faulty if node not in nodes)
        state.change(number, faulty=faulty, resolution=f"{others}{brief(nodes)}: {proof}.")
    state.record(kind, f"{brief(nodes)}: {proof}.", nodes, number, **fields)


def resolve_finished(state: ClusterState) -> None:
    undecided = {state.past[node][-1] for node in state.members(None) if state.past.get(node)}
    for incident in state.open():
        number = incident.number
        if incident.origin is Origin.BLIND or state.members(number) or number in undecided:
            continue
        if moved := [node for node in incident.nodes if node in state.absences]:
            _resolve(state, number, f"{brief(moved)}: now in another incident.")
        else:
            _resolve(state, number, incident.resolution)


def _resolve(state: ClusterState, number: int, resolution: str) -> None:
    incident = state.change(number, resolved=state.now, resolution=resolution)
    state.record(
        IncidentEvent.RESOLVED,
        f"Resolved after {age(state.now - incident.began)}. {resolution}",
        incident.nodes,
        number,
    )


def reopen(state: ClusterState, number: int, why: str, nodes: Collection[str] = ()) -> None:
    again = state.incidents[number].reopenings + 1
    state.change(number, resolved=None, resolution="", reopenings=again, fix="")
    state.change(number, summary="", advice=None, diagnosed={}, faulty=())
    state.record(IncidentEvent.REOPENED, f"Reopened: {why}", nodes, number)


def open_blind(state: ClusterState, why: str, since: datetime) -> None:
    last = state.incidents[state.watch.blind] if state.watch.blind else None
    if last and state.watch.blind_now:
        return
    if last and last.resolved and state.now - last.resolved <= BLIND_AGAIN:
        number = last.number
        reopen(state, number, f"I cannot see {state.cluster} again. {why}")
        call_again(state, number)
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
