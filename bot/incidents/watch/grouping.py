"""Gives each node that has dropped out its incident. Pure.

Nodes are grouped by what the probes found, because a scheduler shows most faults in the same words.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bot.incidents.records import (
    BY_A_PERSON,
    BY_AN_ALERT,
    SEVERAL,
    SILENT,
    Absence,
    Incident,
    IncidentEvent,
    Origin,
    nodes_by_value,
)
from bot.incidents.watch.lifecycle import diagnose, is_symptom, reopen
from bot.incidents.watch.paging import call, note_relapse
from bot.incidents.watch.probes import MOST_PROBED, Probe
from bot.incidents.watch.relapses import blame_returns, is_returning, was_resumed
from bot.incidents.watch.state import ClusterState
from diagnostics.findings import Finding, Resume, Severity
from diagnostics.hostlist import brief
from diagnostics.system import RELAPSE

TOGETHER = timedelta(minutes=15)  # a node this soon after another, for the same cause, failed with it
MOST_AT_ONCE = 4  # new incidents of one origin; any more share one


@dataclass(frozen=True, slots=True)
class Label:
    origin: Origin
    cause: str
    words: str = ""


def waiting(state: ClusterState) -> dict[str, Absence]:
    """The nodes that need an incident. One short spell is no incident: a good resume causes one."""
    unplaced = state.members(None).items()
    return {n: a for n, a in unplaced if not a.back_at or a.spells > 1 or n in state.flags or _relapsed(state, n)}


def _relapsed(state: ClusterState, node: str) -> bool:
    """Whether a resume erased the very fault of the node's last incident."""
    label = _label(state.absences[node], None)
    is_named = label.origin is Origin.FAULT and label.cause != SILENT
    return is_named and was_resumed(state, node) and bool(_same_as_last(state, node, label))


def group(state: ClusterState, probe: Probe) -> None:
    faulty = probe.faulty()
    wanted = waiting(state).keys() | (faulty & state.members(None).keys())
    labels = _labels({node: state.absences[node] for node in probe.nodes if node in wanted}, probe)
    returning = {n for n in labels if is_returning(state, n) and labels[n].cause == state.absences[n].cause}
    probed = returning.intersection(probe.sample)
    most_failed = 2 * len(probed & faulty) > len(probed)  # those that were not probed go with the majority
    for node in (probed if most_failed else returning) - faulty:
        del labels[node]
    rest: dict[str, Label] = {}
    for label, nodes in sorted(nodes_by_value(labels).items(), key=lambda item: -len(item[1])):
        for number, some in _destinations(state, label, nodes).items():
            if number:
                _join(state, number, some, probe)
            elif _crowded(state, label.origin):
                rest |= dict.fromkeys(some, Label(label.origin, SEVERAL))
            else:
                _open(state, label, some, probe)
    for label, nodes in nodes_by_value(rest).items():
        if incident := _recent(state, label):
            _join(state, incident.number, nodes, probe)
        else:
            _open(state, label, nodes, probe)


def _destinations(state: ClusterState, label: Label, nodes: list[str]) -> dict[int | None, list[str]]:
    """Nodes that fail together for one cause share one incident. None stands for a new one."""
    lapsed = {node: number for node in nodes if (number := _lapsed_in(state, node, label))}
    destinations: dict[int | None, list[str]] = {**nodes_by_value(lapsed)}
    if others := [node for node in nodes if node not in lapsed]:
        recent = _recent(state, label)
        earlier = [number for node in others if (number := _same_as_last(state, node, label))]
        destinations.setdefault(recent.number if recent else max(earlier, default=None), []).extend(others)
    return destinations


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
    if finding and _names_a_fault(finding) and not absence.deliberate:
        cause, severity = finding.cause, finding.severity
    origin = Origin.DELIBERATE if severity is Severity.NOTICE else Origin.FAULT
    return Label(origin, cause, absence.reason if cause in (BY_A_PERSON, BY_AN_ALERT, "unknown") else "")


def _names_a_fault(finding: Finding) -> bool:
    """Of a silent node that cannot be entered, a probe only repeats what the scheduler shows."""
    repeats = finding.cause == SILENT and finding.resume is Resume.UNKNOWN
    return finding.resume is not Resume.READY and finding.cause != "unknown" and not repeats


def _lapsed_in(state: ClusterState, node: str, label: Label) -> int | None:
    """The open incident in which the node was still recovering, unless it now has another fault."""
    number = state.absences[node].came_from
    if number and not (last := state.incidents[number]).resolved and last.origin is label.origin is Origin.FAULT:
        return number if _is_named(last, label) or _may_follow(state, node, label, last) else None
    return None


def _same_as_last(state: ClusterState, node: str, label: Label) -> int | None:
    """The node's last incident, if this is the same trouble within a day. Another cause gets another thread."""
    if not state.past.get(node):
        return None
    last = state.incidents[state.past[node][-1]]
    ago = state.now - (last.resolved or state.now)
    if last.origin is not label.origin or ago > RELAPSE:
        return None
    # A probe may catch a flapping node while it is well, and so find no more than the scheduler shows.
    flaps = last.resolved and ago <= TOGETHER and _may_follow(state, node, label, last)
    return last.number if _is_named(last, label) or flaps else None


def _is_named(incident: Incident, label: Label) -> bool:
    return (incident.cause, incident.words) == (label.cause, label.words)


def _may_follow(state: ClusterState, node: str, label: Label, last: Incident) -> bool:
    """Whether no cause was found, and what the scheduler shows fits that of the last incident."""
    unexplained = label.cause == state.absences[node].cause and not label.words
    return unexplained and is_symptom(label.cause, last.cause)


def _recent(state: ClusterState, label: Label) -> Incident | None:
    """The incident that these nodes failed with. A mass failure also takes in what may be its symptoms."""
    for incident in state.open():
        if incident.origin is label.origin and state.now - incident.grew <= TOGETHER:
            follows = len(incident.nodes) > MOST_PROBED and is_symptom(label.cause, incident.cause)
            if follows or _is_named(incident, label):
                return incident
    return None


def _crowded(state: ClusterState, origin: Origin) -> bool:
    return sum(one.origin is origin and state.now - one.opened <= TOGETHER for one in state.open()) >= MOST_AT_ONCE


def _open(state: ClusterState, label: Label, nodes: list[str], probe: Probe) -> None:
    number = state.create(label.origin, label.cause, _began(state, nodes), words=label.words)
    _assign(state, number, nodes)
    text = f"Opened incident {number}. {state.incidents[number].title}."
    state.record(IncidentEvent.OPENED, text, nodes, number, data={"paged": call(state, number)})
    if label.origin is Origin.FAULT:
        diagnose(state, number, probe.about(nodes))
        _blame_returns(state, nodes, probe)


def _join(state: ClusterState, number: int, nodes: list[str], probe: Probe) -> None:
    before = state.incidents[number]
    known = set(before.nodes)
    new = [node for node in nodes if node not in known]
    again = [node for node in nodes if node in known and (before.resolved or state.absences[node].came_from != number)]
    _assign(state, number, nodes)
    state.credit(number, nodes, "")
    state.change(number, relapses=before.relapses | {node: before.relapses_of(node) + 1 for node in again})
    told = [f"{brief(some)} {how}." for some, how in ((again, "failed again"), (new, "failed too")) if some]
    text = " ".join(told) if before.is_alarm else f"{brief(nodes)} went out {'too' if new else 'again'}."
    if before.resolved:
        reopen(state, number, text, _began(state, nodes), nodes)
    else:
        state.record(IncidentEvent.JOINED, text or f"{brief(nodes)} dropped out again.", nodes, number)
    if before.origin is not Origin.FAULT:
        return
    if before.resolved:
        diagnose(state, number, probe.about(nodes))
    elif again:
        note_relapse(state, number)
    _blame_returns(state, [*again, *new], probe)


def _began(state: ClusterState, nodes: list[str]) -> datetime:
    """A node that comes from another incident has been out for longer than this one has lasted."""
    return min(a.earlier[-1].until if (a := state.absences[node]).earlier else a.out_at for node in nodes)


def _blame_returns(state: ClusterState, nodes: list[str], probe: Probe) -> None:
    """An alert alone does not show that a node has failed, nor does a fault that was seen before the resume."""
    for_a_fault = [node for node in nodes if state.absences[node].cause != BY_AN_ALERT]
    blame_returns(state, [node for node in for_a_fault if not _resumed_since(state, node, probe)])


def _resumed_since(state: ClusterState, node: str, probe: Probe) -> bool:
    if state.absences[node].back_at:
        return was_resumed(state, node) and node not in state.flags
    return is_returning(state, node) and was_resumed(state, node, after=probe.started)


def _assign(state: ClusterState, number: int, nodes: list[str]) -> None:
    """Also tells the incidents that the nodes leave where they went."""
    for last, moved in nodes_by_value({node: state.absences[node].came_from for node in nodes}).items():
        if last and last != number:
            left = state.incidents[last].with_fix(moved, "")
            faulty = tuple(node for node in left.faulty if node not in moved)
            state.incidents[last] = replace(left, moved=left.moved | dict.fromkeys(moved, number), faulty=faulty)
            state.record(IncidentEvent.MOVED, f"{brief(moved)}: followed up in incident {number}.", moved, last)
    state.assign(number, nodes)
