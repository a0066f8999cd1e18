"""When the people on call are mentioned: for a new incident, a worsening one, and once more if nobody answers. Pure."""

from dataclasses import replace
from datetime import timedelta

from bot.incidents.records import Incident, IncidentEvent, Origin, Paging
from bot.incidents.watch.state import ClusterState
from diagnostics.words import age, count

BETWEEN_CALLS = timedelta(minutes=5)
SAME_TROUBLE = timedelta(hours=1)  # a relapse this soon after a call makes no other
LEAST_GROWTH = 3


def call(state: ClusterState, number: int) -> bool:
    """Notes a call, unless it is not one to make."""
    incident = state.incidents[number]
    if not _may_call(state, incident):
        return False
    state.change(number, paging=replace(incident.paging, at=state.now, size=_size(state, number), snoozed_until=None))
    return True


def call_again(state: ClusterState, number: int) -> None:
    """For an incident that has reopened."""
    paging = state.incidents[number].paging
    if paging.at and state.now - paging.at >= SAME_TROUBLE:
        state.change(number, paging=Paging(snoozed_until=paging.snoozed_until))


def page(state: ClusterState, remind_after: timedelta) -> None:
    for incident in state.open():
        if not _may_call(state, incident):
            continue
        number, paging, size = incident.number, incident.paging, _size(state, incident.number)
        waited = state.now - (paging.at or state.now)
        if not paging.at and not paging.owner:
            why = "Out again" if incident.reopenings else "Still open, now that the silence is over"
        elif paging.snoozed_until:
            why = "Still open, now that the snooze is over"
        elif size >= max(2 * paging.size, paging.size + LEAST_GROWTH) and (not paging.at or waited >= BETWEEN_CALLS):
            why = f"Worse, with {count(size, 'node')} out"
        elif not paging.owner and not paging.reminded and waited >= remind_after:
            why = f"Nobody has acknowledged this in {age(waited)}"
            state.change(number, paging=replace(paging, reminded=True))
        else:
            continue
        call(state, number)
        state.record(IncidentEvent.PAGED, f"{why}. {incident.title}.", (), number)


def _may_call(state: ClusterState, incident: Incident) -> bool:
    snoozed = incident.paging.snoozed_until and state.now < incident.paging.snoozed_until
    return (
        incident.origin in (Origin.FAULT, Origin.BLIND)
        and not state.muted
        and not snoozed
        and _is_unwell(state, incident)
    )


def _is_unwell(state: ClusterState, incident: Incident) -> bool:
    """Nobody is woken for nodes that are back and only wait for proof."""
    members = state.members(incident.number)
    unwell = any(not absence.back_at or node in incident.faulty for node, absence in members.items())
    return unwell or incident.origin is Origin.BLIND or incident.opened == state.now


def _size(state: ClusterState, number: int) -> int:
    return len(state.members(number))
