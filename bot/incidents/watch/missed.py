"""Outages that began and ended between two polls, from the scheduler's own records."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import sha256

from bot.incidents.records import Absence, IncidentEvent
from bot.incidents.watch.state import ClusterState
from bot.ledger.entries import Entry, typed
from bot.ledger.store import Ledger
from diagnostics.findings import Severity
from diagnostics.hostlist import brief
from diagnostics.system import PastReason
from diagnostics.words import moment

SAME_MOMENT = timedelta(seconds=3)


def returns(past: Sequence[PastReason]) -> dict[str, datetime]:
    return {event.node: event.end for event in sorted(past, key=lambda event: event.start) if event.end}


async def record_missed(ledger: Ledger, state: ClusterState, past: Sequence[PastReason], since: datetime) -> None:
    """The scheduler's records of reasons that came and went unseen."""
    ended = [event for event in past if event.end and event.end >= since and event.start >= since]
    if not ended:
        return
    histories = await ledger.histories(state.cluster, sorted({event.node for event in ended}), since - SAME_MOMENT)
    groups: dict[Absence, list[str]] = {}
    for event in ended:
        if not any(_shows(entry, event) for entry in histories[event.node]):
            groups.setdefault(_as_absence(event), []).append(event.node)
    for absence, nodes in groups.items():
        when = f"from {moment(absence.out_at)} to {moment(absence.back_at or state.now)}"
        text = f"{brief(nodes)} was out {when}, unseen by drainbot; the scheduler recorded: {absence}."
        key = sha256(f"{state.cluster} {sorted(nodes)} {text}".encode()).hexdigest()
        state.record(IncidentEvent.MISSED, text, nodes, data=absence, id=f"missed/{key}")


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
