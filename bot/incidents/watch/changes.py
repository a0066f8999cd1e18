"""Compares a survey with the stored state, and records each difference. Pure."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from bot.incidents.records import BY_A_PERSON, SEVERAL, UNLISTED, Absence, IncidentEvent, Origin, nodes_by_value
from bot.incidents.watch.attribution import BotAction
from bot.incidents.watch.state import ClusterState
from diagnostics.findings import Resume
from diagnostics.hostlist import brief
from diagnostics.system import NodeOut, Survey
from diagnostics.words import count, moment

BETWEEN_REPEATS = timedelta(minutes=5)  # a script may set the same reason every minute


def observe(
    state: ClusterState, survey: Survey, actions: Mapping[str, BotAction], returns: Mapping[str, datetime]
) -> None:
    """`returns` says when each node came back, if the watcher was away."""
    out, known = {node.name: node for node in survey.out}, dict(state.absences)
    was_out = {name: absence for name, absence in known.items() if not absence.back_at}
    dropped = {name: _dropped(state, node, known.get(name)) for name, node in out.items() if name not in was_out}
    for absence, nodes in nodes_by_value(dropped).items():
        state.absences |= dict.fromkeys(nodes, absence)
        _doubt_recovery(state, absence)
        state.record(
            IncidentEvent.OUT, f"{brief(nodes)} went out of service: {absence}.", nodes, absence.incident, data=absence
        )

    changed = {
        name: (old, _changed(state, out[name], old), actions.get(name, BotAction()))
        for name, old in was_out.items()
        if name in out and _differs(old, out[name], state.now)
    }
    for (old, new, action), nodes in nodes_by_value(changed).items():
        _change(state, nodes, old, new, action)

    returned = {
        name: (_returned(state, old, returns.get(name)), actions.get(name, BotAction()))
        for name, old in was_out.items()
        if name not in out
    }
    for (absence, action), nodes in nodes_by_value(returned).items():
        _return(state, nodes, absence, action)

    if not state.watch.started:
        _start(state, survey)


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


def _dropped(state: ClusterState, node: NodeOut, old: Absence | None) -> Absence:
    out_at = min(node.since or state.now, state.now)
    if not old:
        return _absence(node, out_at, state.now, 1, None)
    again = _absence(node, max(out_at, old.back_at or out_at), state.now, old.spells + 1, old.incident)
    still_open = old.incident and not state.incidents[old.incident].resolved
    return again if still_open and again.deliberate == old.deliberate else replace(again, incident=None)


def _differs(old: Absence, node: NodeOut, now: datetime) -> bool:
    set_again = bool(node.reason) and node.since != old.since and now - old.seen_at >= BETWEEN_REPEATS
    return set_again or (old.state, old.reason, old.severity) != (node.state, node.reason, node.severity)


def _changed(state: ClusterState, node: NodeOut, old: Absence) -> Absence:
    """A node that nobody means to be out any more needs an incident of its own, unless a person is still at it."""
    new = _absence(node, old.out_at, state.now, old.spells, old.incident)
    incident = state.incidents[old.incident] if old.incident else None
    if not incident or new.deliberate:
        return new
    unmeant = not new.reason if BY_A_PERSON in (incident.cause, old.cause) else old.deliberate
    return (
        replace(new, incident=None) if unmeant and (incident.origin is not Origin.FAULT or incident.resolved) else new
    )


def _change(state: ClusterState, nodes: list[str], old: Absence, new: Absence, action: BotAction) -> None:
    state.absences |= dict.fromkeys(nodes, new)
    names = brief(nodes)
    if new.reason and new.reason != old.reason:
        _doubt_recovery(state, new)
    if old.reason and not new.reason:
        _credit(state, old, action)
        if not action.resumed:
            state.record(IncidentEvent.RESUMED, _erased(names, old, f"now {new.state}"), nodes, old.incident, data=old)
            return
    if new.reason and old.reason not in new.reason:
        text = f"The reason of {names} was overwritten. It was {old}; now it is {new}."
        state.record(IncidentEvent.OVERWRITTEN, text, nodes, old.incident, data=new)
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
    state.record(IncidentEvent.CHANGED, text, nodes, old.incident, data=new)


def _returned(state: ClusterState, old: Absence, recorded: datetime | None) -> Absence:
    return replace(old, back_at=recorded if recorded and old.seen_at <= recorded <= state.now else state.now)


def _return(state: ClusterState, nodes: list[str], absence: Absence, action: BotAction) -> None:
    state.absences |= dict.fromkeys(nodes, absence)
    _credit(state, absence, action)
    if absence.reason and not action.resumed:
        kind, text = IncidentEvent.RESUMED, _erased(brief(nodes), absence, "back in service")
    elif not action.words and absence.incident and set(nodes) <= set(state.incidents[absence.incident].faulty):
        kind, text = (
            IncidentEvent.BACK,
            f"{brief(nodes)} showed as in service again, though the last probe found the fault.",
        )
    else:
        kind, text = (
            IncidentEvent.BACK,
            f"{brief(nodes)} came back into service{f', after {action.words}' if action.words else ''}.",
        )
    state.record(kind, text, nodes, absence.incident, data=absence)


def _erased(names: str, old: Absence, now: str) -> str:
    """Nothing that the scheduler shows says who resumed a node, or whether it did so by itself."""
    return f"{names}: resumed outside drainbot (in a shell, or by the scheduler), and {now}. That erased: {old}."


def _doubt_recovery(state: ClusterState, absence: Absence) -> None:
    """That the fault is gone no longer holds once a node goes out anew."""
    advice = state.incidents[absence.incident].advice if absence.incident else None
    if absence.incident and advice and advice.resume is Resume.READY:
        state.change(absence.incident, summary="", advice=None, diagnosed={})


def _credit(state: ClusterState, absence: Absence, action: BotAction) -> None:
    if absence.incident and (fix := action.fix(absence.reason)):
        state.change(absence.incident, fix=fix)


def _start(state: ClusterState, survey: Survey) -> None:
    state.watch = replace(state.watch, started=state.now)
    nodes = sorted(state.absences)
    text = f"Began to watch {state.cluster}: {len(nodes):,} of {count(survey.total, 'node')} out."
    if not nodes:
        state.record(IncidentEvent.STARTED, f"Began to watch {state.cluster}: no node is out, of {survey.total:,}.")
        return
    number = state.create(Origin.INHERITED, SEVERAL, min(absence.out_at for absence in state.absences.values()))
    state.assign(number, nodes)
    state.record(IncidentEvent.OPENED, text, nodes, number)
