"""When the people on call are mentioned: for a new incident, a worsening one, and once more if nobody answers. Pure."""

from dataclasses import replace
from datetime import timedelta

from bot.incidents.board import Board
from bot.incidents.records import Incident, IncidentEvent, Origin, Paging
from diagnostics.words import age, count

BETWEEN_CALLS = timedelta(minutes=5)
SAME_TROUBLE = timedelta(hours=1)  # a relapse this soon after a call makes no other
LEAST_GROWTH = 3


def call(board: Board, number: int) -> bool:
    """Notes a call, unless it is not one to make."""
    incident = board.incidents[number]
    if not _may_call(board, incident):
        return False
    board.change(number, paging=replace(incident.paging, at=board.now, size=_size(board, number), snoozed_until=None))
    return True


def call_again(board: Board, number: int) -> None:
    """For an incident that has reopened."""
    paging = board.incidents[number].paging
    if paging.at and board.now - paging.at >= SAME_TROUBLE:
        board.change(number, paging=Paging(snoozed_until=paging.snoozed_until))


def page(board: Board, remind_after: timedelta) -> None:
    for incident in board.open():
        if not _may_call(board, incident):
            continue
        number, paging, size = incident.number, incident.paging, _size(board, incident.number)
        waited = board.now - (paging.at or board.now)
        if not paging.at and not paging.owner:
            why = "Out again" if incident.reopenings else "Still open, now that the silence is over"
        elif paging.snoozed_until:
            why = "Still open, now that the snooze is over"
        elif size >= max(2 * paging.size, paging.size + LEAST_GROWTH) and (not paging.at or waited >= BETWEEN_CALLS):
            why = f"Worse, with {count(size, 'node')} out"
        elif not paging.owner and not paging.reminded and waited >= remind_after:
            why = f"Nobody has acknowledged this in {age(waited)}"
            board.change(number, paging=replace(paging, reminded=True))
        else:
            continue
        call(board, number)
        board.tell(IncidentEvent.PAGED, f"{why}. {incident.title}.", (), number)


def _may_call(board: Board, incident: Incident) -> bool:
    snoozed = incident.paging.snoozed_until and board.now < incident.paging.snoozed_until
    return (
        incident.origin in (Origin.FAULT, Origin.BLIND) and not board.muted and not snoozed and _ails(board, incident)
    )


def _ails(board: Board, incident: Incident) -> bool:
    """Nobody is woken for nodes that are back and only wait for proof."""
    members = board.members(incident.number)
    unwell = any(not absence.back_at or node in incident.faulty for node, absence in members.items())
    return unwell or incident.origin is Origin.BLIND or incident.opened == board.now


def _size(board: Board, number: int) -> int:
    return len(board.members(number))
