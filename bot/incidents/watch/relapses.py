"""Links a fault to the return to service that came shortly before it. Pure."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from bot.incidents.records import IncidentEvent, Origin, nodes_by_value
from bot.incidents.resumes import Return
from bot.incidents.watch.paging import note_relapse
from bot.incidents.watch.state import ClusterState
from diagnostics.hostlist import brief
from diagnostics.system import RELAPSE
from diagnostics.words import age

SILENCE_AFTER_RESUME = timedelta(minutes=2)  # a good resume is followed by a moment of it
MOST_KEPT = 20


def note_return(state: ClusterState, nodes: Iterable[str], words: str) -> None:
    for node in nodes:
        state.returns[node] = (*state.returns.get(node, ()), Return(state.now, words))[-MOST_KEPT:]


def was_resumed(state: ClusterState, node: str, after: datetime | None = None) -> bool:
    """Whether the node's latest return to service came in its latest outage, or else after the given time."""
    returns = state.returns.get(node, ())[-1:]
    return any(one.at > after if after else one.at >= state.absences[node].out_at for one in returns)


def is_returning(state: ClusterState, node: str) -> bool:
    """Whether the node shows no more than the silence that follows a good resume."""
    absence = state.absences[node]
    if absence.reason or absence.back_at:
        return False
    return was_resumed(state, node) and was_resumed(state, node, after=state.now - SILENCE_AFTER_RESUME)


def blame_returns(state: ClusterState, nodes: Iterable[str]) -> None:
    """These nodes have failed. If one was returned to service within a day, that return did not hold."""
    latest = {node: state.returns[node][-1] for node in nodes if state.returns.get(node)}
    failed = {node: (last, state.absences[node]) for node, last in latest.items() if last.held}
    for (last, absence), names in nodes_by_value(failed).items():
        if (after := absence.seen_at - last.at) > RELAPSE:
            continue
        for node in names:
            state.returns[node] = (*state.returns[node][:-1], replace(last, held=False))
        state.credit(absence.incident, names, "")
        when = f"failed again {age(after)} after" if after else "stayed out after"
        text = f"{brief(names)} {when} {last.words}, which therefore did not hold."
        state.record(IncidentEvent.RELAPSED, text, names, absence.incident or absence.came_from)


def blame_futile_returns(state: ClusterState) -> None:
    """For nodes that never left their incident: they have a new reason, or are silent for too long."""
    failed, relapsed = [], {}
    for node, absence in state.absences.items():
        number, last = absence.incident, state.returns.get(node, ())[-1:]
        if not (number and last and last[0].held) or absence.back_at or absence.deliberate:
            continue
        silent = state.now - max(last[0].at, absence.out_at) >= SILENCE_AFTER_RESUME
        is_fault = state.incidents[number].origin is Origin.FAULT
        if is_fault and last[0].at <= absence.seen_at <= last[0].at + RELAPSE and (absence.reason or silent):
            failed.append(node)
            if absence.spells > 1 and absence.out_at >= last[0].at:  # it was in service in between
                relapsed[node] = number
    for number, nodes in nodes_by_value(relapsed).items():
        incident = state.incidents[number]
        state.change(number, relapses=incident.relapses | {node: incident.relapses_of(node) + 1 for node in nodes})
        if not incident.paging.owner:
            note_relapse(state, number)
    blame_returns(state, failed)
