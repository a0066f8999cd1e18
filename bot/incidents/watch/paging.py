"""When the people on call are mentioned. Pure."""

from dataclasses import replace
from datetime import timedelta

from bot.incidents.records import Incident, IncidentEvent, Origin
from bot.incidents.watch.state import ClusterState
from diagnostics.words import age, count

BETWEEN_CALLS = timedelta(minutes=5)
QUIET_HOUR = timedelta(hours=1)  # after a call for a relapse, so that a flapping node does not call at each flap
LEAST_GROWTH = 3


def call(state: ClusterState, number: int) -> bool:
    """Notes a call, unless it is not one to make."""
    incident = state.incidents[number]
    if not _may_call(state, incident):
        return False
    paging, size = incident.paging, len(state.members(number))
    if paging.relapsed:
        paging = replace(paging, relapsed=None, repeats=True, reminded=False)
    state.change(number, paging=replace(paging, at=state.now, size=size, snoozed_until=None))
    return True


def note_relapse(state: ClusterState, number: int) -> None:
    paging = state.incidents[number].paging
    repeats = paging.repeats and bool(paging.at and state.now - paging.at < QUIET_HOUR)
    state.change(number, paging=replace(paging, relapsed=paging.relapsed or state.now, repeats=repeats))


def page(state: ClusterState, remind_after: timedelta) -> None:
    for incident in state.open():
        if not _may_call(state, incident):
            continue
        number, paging = incident.number, incident.paging
        waited = state.now - (paging.at or state.now)
        if not (why := _why_call(state, incident, remind_after)):
            if paging.owner or paging.reminded or paging.relapsed or waited < remind_after:
                continue
            why = f"Nobody has acknowledged this in {age(waited)}"
            state.change(number, paging=replace(paging, reminded=True))
        call(state, number)
        state.record(IncidentEvent.PAGED, f"{why}. {incident.title_for(_unwell(state, incident))}.", (), number)


def _why_call(state: ClusterState, incident: Incident, remind_after: timedelta) -> str:
    paging, size = incident.paging, len(state.members(incident.number))
    waited = state.now - paging.at if paging.at else timedelta.max
    if paging.relapsed and (not paging.repeats or waited >= QUIET_HOUR or state.now - paging.relapsed >= remind_after):
        return "This is happening again"
    if paging.snoozed_until:
        return "Still open, now that the snooze is over"
    if (state.mute_until and (paging.at or incident.opened) < state.mute_until) or not (paging.at or paging.owner):
        return "Still open, now that the mute is over"
    if size >= max(2 * paging.size, paging.size + LEAST_GROWTH) and waited >= BETWEEN_CALLS:
        return f"Worse, with {count(size, 'node')} out"
    return ""


def _may_call(state: ClusterState, incident: Incident) -> bool:
    """Nobody is woken for nodes that are back and only wait for proof."""
    snoozed = incident.paging.snoozed_until and state.now < incident.paging.snoozed_until
    is_due = bool(_unwell(state, incident)) or incident.origin is Origin.BLIND or incident.opened == state.now
    return incident.is_alarm and is_due and not state.muted and not snoozed


def _unwell(state: ClusterState, incident: Incident) -> list[str]:
    faulty = {*incident.faulty, *state.flags}
    return [node for node, absence in state.members(incident.number).items() if not absence.back_at or node in faulty]
