"""What one survey cannot show: who put a node back, and what happened between two looks."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import sha256

from bot.approvals import requests
from bot.incidents.board import Board, alike
from bot.incidents.records import Absence, IncidentEvent
from bot.incidents.sightings import Deed
from bot.ledger.entries import Entry, typed
from bot.ledger.store import Ledger
from diagnostics.findings import Severity
from diagnostics.hostlist import brief
from diagnostics.system import PastReason
from diagnostics.words import clip, moment

SAME_MOMENT = timedelta(seconds=3)
TAKES_EFFECT = timedelta(minutes=1)


async def deeds_on(ledger: Ledger, board: Board, nodes: Sequence[str], last_look: datetime) -> dict[str, Deed]:
    if not nodes:
        return {}
    histories = await ledger.histories(board.cluster, nodes, last_look - TAKES_EFFECT, last=30)
    topics = {}
    for node, entries in histories.items():
        for entry in entries:
            if entry.kind == requests.RequestEvent.ATTEMPTED and entry.at >= board.absences[node].seen_at - SAME_MOMENT:
                topics[node] = entry.topic
    deeds: dict[str, Deed] = {}
    for topic, names in alike(topics).items():
        request = await requests.load(ledger, topic.removeprefix(requests.TOPIC))
        deed = Deed(_in_words(request), request.proposal.returns_to_service)
        deeds |= {name: deed for name in names if _was_sent(request, name)}
    return deeds


def _was_sent(request: requests.Request, node: str) -> bool:
    reply, ending = request.replies.get(node), request.endings.get(node)
    return not (reply and reply.status) and not (ending and ending.outcome is requests.Outcome.SKIPPED)


def _in_words(request: requests.Request) -> str:
    asker, note = request.made.by_name or request.made.by, request.terms.note
    return f"{asker}'s {request.proposal.title.lower()}" + (f' ("{clip(note, 120)}")' if note else "")


def returns(past: Sequence[PastReason]) -> dict[str, datetime]:
    return {event.node: event.end for event in sorted(past, key=lambda event: event.start) if event.end}


async def tell_missed(ledger: Ledger, board: Board, past: Sequence[PastReason], since: datetime) -> None:
    """The scheduler's records of reasons that came and went unseen."""
    ended = [event for event in past if event.end and event.end >= since and event.start >= since]
    if not ended:
        return
    histories = await ledger.histories(board.cluster, sorted({event.node for event in ended}), since - SAME_MOMENT)
    groups: dict[Absence, list[str]] = {}
    for event in ended:
        if not any(_shows(entry, event) for entry in histories[event.node]):
            groups.setdefault(_as_absence(event), []).append(event.node)
    for absence, nodes in groups.items():
        when = f"from {moment(absence.out_at)} to {moment(absence.back_at or board.now)}"
        text = f"{brief(nodes)} was out {when}, unseen by drainbot; the scheduler recorded: {absence}."
        key = sha256(f"{board.cluster} {sorted(nodes)} {text}".encode()).hexdigest()
        board.tell(IncidentEvent.MISSED, text, nodes, data=absence, id=f"missed/{key}")


def _shows(entry: Entry, event: PastReason) -> bool:
    if entry.kind not in (
        IncidentEvent.OUT,
        IncidentEvent.CHANGED,
        IncidentEvent.OVERWRITTEN,
        IncidentEvent.MISSED,
        IncidentEvent.RESUMED,
        IncidentEvent.BACK,
    ):
        return False
    seen = typed(Absence, entry.data)
    if seen.reason.split()[:3] != event.reason.split()[:3]:  # accounting may cut or reflow the rest
        return False
    set_then = seen.since is not None and abs(seen.since - event.start) <= SAME_MOMENT
    return set_then or (
        entry.kind != IncidentEvent.MISSED and event.start <= entry.at and seen.seen_at <= (event.end or entry.at)
    )


def _as_absence(event: PastReason) -> Absence:
    return Absence(
        state=event.state,
        reason=event.reason,
        reason_by=event.reason_by,
        since=event.start,
        cause="unknown",
        severity=Severity.WARNING,
        out_at=event.start,
        seen_at=event.start,
        back_at=event.end,
    )
