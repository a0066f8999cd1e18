"""Compares a survey with the board, and tells each difference. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bot.incidents.board import Board, alike
from bot.incidents.records import BY_A_PERSON, SEVERAL, UNLISTED, Absence, IncidentEvent, Origin
from diagnostics.findings import Resume
from diagnostics.hostlist import brief
from diagnostics.system import NodeOut, Survey
from diagnostics.words import count, moment

BETWEEN_REPEATS = timedelta(minutes=5)  # a script may set the same reason every minute
OUTSIDE = "a resume outside drainbot"


@dataclass(frozen=True, slots=True)
class Deed:
    """What drainbot has just done to a node."""

    words: str = ""  # they complete "fixed by"
    resumed: bool = False

    def fix(self, erased: str) -> str:
        """Only a resume accounts for a reason that was erased."""
        return ", then ".join(filter(None, (self.words, OUTSIDE if erased and not self.resumed else "")))


@dataclass(frozen=True, slots=True)
class Hindsight:
    """What else is known of the nodes that have changed."""

    deeds: Mapping[str, Deed]
    returns: Mapping[str, datetime]  # when each came back, if the watcher was away


def observe(board: Board, survey: Survey, hindsight: Hindsight) -> None:
    out, known = {node.name: node for node in survey.out}, dict(board.absences)
    was_out = {name: absence for name, absence in known.items() if not absence.back_at}
    dropped = {name: _dropped(board, node, known.get(name)) for name, node in out.items() if name not in was_out}
    for absence, nodes in alike(dropped).items():
        board.absences |= dict.fromkeys(nodes, absence)
        _doubt_recovery(board, absence)
        board.tell(
            IncidentEvent.OUT, f"{brief(nodes)} went out of service: {absence}.", nodes, absence.incident, data=absence
        )

    changed = {
        name: (old, _changed(board, out[name], old), hindsight.deeds.get(name, Deed()))
        for name, old in was_out.items()
        if name in out and _differs(old, out[name], board.now)
    }
    for (old, new, deed), nodes in alike(changed).items():
        _change(board, nodes, old, new, deed)

    returned = {
        name: (_returned(board, old, hindsight.returns.get(name)), hindsight.deeds.get(name, Deed()))
        for name, old in was_out.items()
        if name not in out
    }
    for (absence, deed), nodes in alike(returned).items():
        _return(board, nodes, absence, deed)

    if not board.watch.started:
        _start(board, survey)


def leaving(known: Mapping[str, Absence], survey: Survey) -> list[str]:
    """The nodes that were out, and are now back or have lost their reason."""
    reasons = {node.name: node.reason for node in survey.out}
    return [
        name
        for name, absence in known.items()
        if not absence.back_at and (name not in reasons or (absence.reason and not reasons[name]))
    ]


def as_unlisted(name: str, last: Absence) -> NodeOut:
    """A node that has left the scheduler's list is not back, and nobody has erased its reason."""
    node = NodeOut(name=name, state=UNLISTED, cause=last.cause, severity=last.severity, cpus=last.cpus, gpus=last.gpus)
    return node if last.back_at else replace(node, reason=last.reason, reason_by=last.reason_by, since=last.since)


def _absence(node: NodeOut, out_at: datetime, now: datetime, spells: int, incident: int | None) -> Absence:
    return Absence(
        state=node.state,
        reason=node.reason,
        reason_by=node.reason_by,
        since=node.since,
        cause=node.cause,
        severity=node.severity,
        cpus=node.cpus,
        gpus=node.gpus,
        out_at=out_at,
        seen_at=now,
        spells=spells,
        incident=incident,
    )


def _dropped(board: Board, node: NodeOut, old: Absence | None) -> Absence:
    out_at = min(node.since or board.now, board.now)
    if not old:
        return _absence(node, out_at, board.now, 1, None)
    again = _absence(node, max(out_at, old.back_at or out_at), board.now, old.spells + 1, old.incident)
    still_open = old.incident and not board.incidents[old.incident].resolved
    return again if still_open and again.deliberate == old.deliberate else replace(again, incident=None)


def _differs(old: Absence, node: NodeOut, now: datetime) -> bool:
    set_again = bool(node.reason) and node.since != old.since and now - old.seen_at >= BETWEEN_REPEATS
    return set_again or (old.state, old.reason, old.severity) != (node.state, node.reason, node.severity)


def _changed(board: Board, node: NodeOut, old: Absence) -> Absence:
    """A node that nobody means to be out any more needs an incident of its own, unless a person is still at it."""
    new = _absence(node, old.out_at, board.now, old.spells, old.incident)
    incident = board.incidents[old.incident] if old.incident else None
    if not incident or new.deliberate:
        return new
    unmeant = not new.reason if BY_A_PERSON in (incident.cause, old.cause) else old.deliberate
    return (
        replace(new, incident=None) if unmeant and (incident.origin is not Origin.FAULT or incident.resolved) else new
    )


def _change(board: Board, nodes: list[str], old: Absence, new: Absence, deed: Deed) -> None:
    board.absences |= dict.fromkeys(nodes, new)
    names = brief(nodes)
    if new.reason and new.reason != old.reason:
        _doubt_recovery(board, new)
    if old.reason and not new.reason:
        _credit(board, old, deed)
        if not deed.resumed:
            board.tell(IncidentEvent.RESUMED, _erased(names, old, f"now {new.state}"), nodes, old.incident, data=old)
            return
    if new.reason and old.reason not in new.reason:
        text = f"The reason of {names} was overwritten. It was {old}; now it is {new}."
        board.tell(IncidentEvent.OVERWRITTEN, text, nodes, old.incident, data=new)
        return
    if (new.state, new.reason, new.severity) == (old.state, old.reason, old.severity):
        when = f" at {moment(new.since)}" if new.since else ""
        text = f"The reason of {names} was set again{when}, perhaps after a resume that did not hold: {new}."
    elif (new.state, new.reason) == (old.state, old.reason):
        text = f"{names}: still {new}, and {'now' if new.deliberate else 'no longer'} on purpose."
    elif new.reason == old.reason:
        text = f"{names} went from {old.state} to {new.state}."
    else:
        text = f"{names} went from {old} to {new}."
    board.tell(IncidentEvent.CHANGED, text, nodes, old.incident, data=new)


def _returned(board: Board, old: Absence, recorded: datetime | None) -> Absence:
    return replace(old, back_at=recorded if recorded and old.seen_at <= recorded <= board.now else board.now)


def _return(board: Board, nodes: list[str], absence: Absence, deed: Deed) -> None:
    board.absences |= dict.fromkeys(nodes, absence)
    _credit(board, absence, deed)
    if absence.reason and not deed.resumed:
        kind, text = IncidentEvent.RESUMED, _erased(brief(nodes), absence, "back in service")
    elif not deed.words and absence.incident and set(nodes) <= set(board.incidents[absence.incident].faulty):
        kind, text = (
            IncidentEvent.BACK,
            f"{brief(nodes)} showed as in service again, though the last probe found the fault.",
        )
    else:
        kind, text = (
            IncidentEvent.BACK,
            f"{brief(nodes)} came back into service{f', after {deed.words}' if deed.words else ''}.",
        )
    board.tell(kind, text, nodes, absence.incident, data=absence)


def _erased(names: str, old: Absence, now: str) -> str:
    """Nothing that the scheduler shows says who resumed a node, or whether it did so by itself."""
    return f"{names}: resumed outside drainbot (in a shell, or by the scheduler), and {now}. That erased: {old}."


def _doubt_recovery(board: Board, absence: Absence) -> None:
    """That the fault is gone no longer holds once a node goes out anew."""
    advice = board.incidents[absence.incident].advice if absence.incident else None
    if absence.incident and advice and advice.resume is Resume.READY:
        board.change(absence.incident, summary="", advice=None, diagnosed={})


def _credit(board: Board, absence: Absence, deed: Deed) -> None:
    if absence.incident and (fix := deed.fix(absence.reason)):
        board.change(absence.incident, fix=fix)


def _start(board: Board, survey: Survey) -> None:
    board.watch = replace(board.watch, started=board.now)
    nodes = sorted(board.absences)
    text = f"Began to watch {board.cluster}: {len(nodes):,} of {count(survey.total, 'node')} out."
    if not nodes:
        board.tell(IncidentEvent.STARTED, f"Began to watch {board.cluster}: no node is out, of {survey.total:,}.")
        return
    number = board.create(Origin.INHERITED, SEVERAL, min(absence.out_at for absence in board.absences.values()))
    board.assign(number, nodes)
    board.tell(IncidentEvent.OPENED, text, nodes, number)
