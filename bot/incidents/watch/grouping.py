"""Gives each node that has dropped out its incident. Pure.

Nodes are grouped by what the probes found, because a scheduler shows most faults in the same words.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from bot.incidents.records import BY_A_PERSON, SEVERAL, Absence, Incident, IncidentEvent, Origin, nodes_by_value
from bot.incidents.watch.lifecycle import diagnose, is_symptom, reopen
from bot.incidents.watch.paging import call, call_again
from bot.incidents.watch.probes import MOST_PROBED, Probe
from bot.incidents.watch.state import ClusterState
from diagnostics.findings import Finding, Resume, Severity
from diagnostics.hostlist import brief

TOGETHER = timedelta(minutes=15)  # a node this soon after another, for the same cause, failed with it
RELAPSE = timedelta(hours=24)
MOST_AT_ONCE = 4  # new incidents of one origin; any more share one


@dataclass(frozen=True, slots=True)
class Label:
    origin: Origin
    cause: str
    words: str = ""


def waiting(state: ClusterState) -> dict[str, Absence]:
    """The nodes that need an incident. One short spell is no incident: a good resume causes one."""
    return {node: a for node, a in state.members(None).items() if not a.back_at or a.spells > 1}


def group(state: ClusterState, probe: Probe) -> None:
    wanted = waiting(state).keys() | (probe.faulty() & state.members(None).keys())
    labels = _labels({node: state.absences[node] for node in probe.nodes if node in wanted}, probe)
    relapses = {node: number for node, label in labels.items() if (number := _relapse(state, node, label))}
    for number, nodes in nodes_by_value(relapses).items():
        was_resolved = state.incidents[number].resolved
        _join(state, number, nodes, "went out again")
        if was_resolved and state.incidents[number].origin is Origin.FAULT:
            diagnose(state, number, probe.about(nodes))
    fresh = nodes_by_value({node: label for node, label in labels.items() if node not in relapses})
    rest: dict[str, Label] = {}
    for label, nodes in sorted(fresh.items(), key=lambda item: -len(item[1])):
        if not _recent(state, label) and _crowded(state, label.origin):
            rest |= dict.fromkeys(nodes, Label(label.origin, SEVERAL))
        else:
            _place(state, label, nodes, probe)
    for label, nodes in nodes_by_value(rest).items():
        _place(state, label, nodes, probe)


def _labels(absences: dict[str, Absence], probe: Probe) -> dict[str, Label]:
    """Where only some nodes of a symptom were probed, they all go with the majority: any split would be chance."""
    leading = probe.leading()
    labels = {node: _label(absence, leading.get(node)) for node, absence in absences.items()}
    for nodes in nodes_by_value({node: _label(absence, None) for node, absence in absences.items()}).values():
        votes = Counter(labels[node] for node in nodes if node in probe.sample)
        if 0 < votes.total() < len(nodes):
            [(commonest, _)] = votes.most_common(1)
            labels |= dict.fromkeys(nodes, commonest)
    return labels


def _label(absence: Absence, finding: Finding | None) -> Label:
    cause, severity = absence.cause, absence.severity
    if finding and finding.resume is not Resume.READY and finding.cause != "unknown" and not absence.deliberate:
        cause, severity = finding.cause, finding.severity
    origin = Origin.DELIBERATE if severity is Severity.NOTICE else Origin.FAULT
    return Label(origin, cause, absence.reason if cause in (BY_A_PERSON, "unknown") else "")


def _relapse(state: ClusterState, node: str, label: Label) -> int | None:
    """The node's last incident, if this is more of the same."""
    if not state.past.get(node):
        return None
    last = state.incidents[state.past[node][-1]]
    if last.origin is not label.origin or (last.resolved and state.now - last.resolved > RELAPSE):
        return None
    if label.origin is Origin.DELIBERATE:
        return last.number if (last.cause, last.words) == (label.cause, label.words) else None
    related = last.cause in (label.cause, SEVERAL) or is_symptom(last.cause, label.cause)
    # A probe catches a flapping node in many states, so what the scheduler shows is the better guide.
    flaps = last.reopenings and state.now - last.grew <= TOGETHER and is_symptom(state.absences[node].cause, last.cause)
    return last.number if related or flaps or is_symptom(label.cause, last.cause) else None


def _recent(state: ClusterState, label: Label) -> Incident | None:
    """The incident that these nodes failed with. A mass failure also takes in what may be its symptoms."""
    for incident in state.open():
        if incident.origin is label.origin and state.now - incident.grew <= TOGETHER:
            follows = len(incident.nodes) > MOST_PROBED and is_symptom(label.cause, incident.cause)
            if follows or (incident.cause, incident.words) == (label.cause, label.words):
                return incident
    return None


def _crowded(state: ClusterState, origin: Origin) -> bool:
    return sum(one.origin is origin and state.now - one.opened <= TOGETHER for one in state.open()) >= MOST_AT_ONCE


def _place(state: ClusterState, label: Label, nodes: list[str], probe: Probe) -> None:
    if incident := _recent(state, label):
        _join(state, incident.number, nodes, "went out too")
        return
    # A node that comes from another open incident has been out for longer than this one has lasted.
    began = min(state.absences[node].seen_at if _leaves(state, node) else state.absences[node].out_at for node in nodes)
    number = state.create(label.origin, label.cause, began, words=label.words)
    _assign(state, number, nodes)
    text = f"Opened incident {number}. {state.incidents[number].title}."
    state.record(IncidentEvent.OPENED, text, nodes, number, data={"paged": call(state, number)})
    if label.origin is Origin.FAULT:
        diagnose(state, number, probe.about(nodes))


def _join(state: ClusterState, number: int, nodes: list[str], how: str) -> None:
    _assign(state, number, nodes)
    if state.incidents[number].resolved:
        reopen(state, number, f"{brief(nodes)} {how}.", nodes)
        call_again(state, number)
    else:
        state.record(IncidentEvent.JOINED, f"{brief(nodes)} {how}.", nodes, number)


def _leaves(state: ClusterState, node: str) -> int | None:
    """The open incident that the node was last in."""
    past = state.past.get(node)
    return past[-1] if past and not state.incidents[past[-1]].resolved else None


def _assign(state: ClusterState, number: int, nodes: list[str]) -> None:
    """Also tells a deliberate incident where its nodes went, when they turned out to be broken."""
    for last, moved in nodes_by_value({node: _leaves(state, node) for node in nodes}).items():
        if last and last != number:
            state.record(IncidentEvent.MOVED, f"{brief(moved)}: now in incident {number}.", moved, last)
    state.assign(number, nodes)
