"""Compares a survey with the stored state, and records each difference. Pure."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from bot.incidents.records import (
    BY_A_PERSON,
    IN_SERVICE,
    SEVERAL,
    SILENT,
    Absence,
    Incident,
    IncidentEvent,
    Origin,
    Phase,
    nodes_by_value,
)
from bot.incidents.watch.attribution import BotAction
from bot.incidents.watch.lifecycle import is_symptom
from bot.incidents.watch.relapses import SILENCE_AFTER_RESUME, blame_returns, is_returning, note_return
from bot.incidents.watch.state import ClusterState
from diagnostics.findings import Resume, Severity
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
    # A fault that is resumed before it has an incident counts against the resume before, while that is the latest.
    unplaced = {name: a for name, a in state.members(None).items() if a.reason and not a.deliberate}
    blame_returns(state, [name for name in maybe_resumed(unplaced, survey) if unplaced[name].cause != SILENT])

    dropped = {name: _dropped(state, node, known.get(name)) for name, node in out.items() if name not in was_out}
    for absence, nodes in nodes_by_value(dropped).items():
        state.absences |= dict.fromkeys(nodes, absence)
        _doubt_recovery(state, absence, nodes)
        state.record(
            IncidentEvent.OUT, f"{brief(nodes)} went out of service: {absence}.", nodes, absence.incident, data=absence
        )

    changed = {
        name: (old, _changed(state, out[name], old), actions.get(name, BotAction()))
        for name, old in was_out.items()
        if name in out and _differs(old, out[name], state.now, name in actions and actions[name].resumed)
    }
    for (old, new, action), nodes in nodes_by_value(changed).items():
        _change(state, nodes, old, new, action)
    for name, absence in state.members(None).items():  # a silence that lasts no longer goes by the erased reason
        if name in out and absence.cause != out[name].cause and not is_returning(state, name):
            state.absences[name] = replace(absence, cause=out[name].cause)

    returned = {
        name: (_returned(state, old, returns.get(name)), actions.get(name, BotAction()))
        for name, old in was_out.items()
        if name not in out
    }
    for (absence, action), nodes in nodes_by_value(returned).items():
        _return(state, nodes, absence, action)

    if not state.watch.started:
        _start(state, survey)


def maybe_resumed(known: Mapping[str, Absence], survey: Survey) -> list[str]:
    """The nodes that were out, and are now back or have lost the reason that they had."""
    now = {node.name: (node.reason, node.since) for node in survey.out}
    return [
        name
        for name, absence in known.items()
        if not absence.back_at
        and (name not in now or (absence.reason and now[name] != (absence.reason, absence.since)))
    ]


def absence_of(node: NodeOut, out_at: datetime, now: datetime, spells: int, incident: int | None) -> Absence:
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
        return absence_of(node, out_at, state.now, 1, None)
    again = absence_of(node, max(out_at, old.back_at or out_at), state.now, old.spells + 1, None)
    if not old.incident:
        return replace(again, came_from=old.came_from)
    incident = state.incidents[old.incident]
    if not incident.resolved and _continues(incident, node, old):
        return replace(again, incident=old.incident, planned=old.planned)
    return replace(again, came_from=old.incident, spells=again.spells if incident.origin is Origin.FAULT else 1)


def _continues(incident: Incident, node: NodeOut, old: Absence) -> bool:
    """Whether a node that was not yet proven to be back is out for the same cause. In doubt, a probe decides."""
    if incident.origin is not Origin.FAULT:
        return incident.origin is Origin.DELIBERATE and node.severity is Severity.NOTICE and node.reason == old.reason
    known_bad = node.name in incident.faulty or old.state == IN_SERVICE
    if node.severity is Severity.NOTICE or old.state == IN_SERVICE:
        return known_bad  # somebody has drained it because of the incident
    looks_alike = node.cause == old.cause or is_symptom(node.cause, incident.cause)
    return looks_alike and (known_bad or node.name not in incident.diagnosed)


def _differs(old: Absence, node: NodeOut, now: datetime, resumed: bool) -> bool:
    set_again = bool(node.reason) and node.since != old.since and (resumed or now - old.seen_at >= BETWEEN_REPEATS)
    return set_again or (old.state, old.reason, old.severity) != (node.state, node.reason, node.severity)


def _changed(state: ClusterState, node: NodeOut, old: Absence) -> Absence:
    """A node that nobody means to be out any more needs an incident of its own, unless a person is still at it."""
    new = absence_of(node, old.out_at, state.now, old.spells, old.incident)
    new = replace(new, came_from=old.came_from, planned=old.planned, earlier=old.earlier)
    incident = state.incidents[old.incident] if old.incident else None
    if new.deliberate or (incident and incident.origin is Origin.FAULT and not incident.resolved):
        return new
    by_a_person = BY_A_PERSON in (old.cause, incident and incident.cause)
    if not (not new.reason if by_a_person else old.deliberate):
        # A resume erases the reason, but if the node has no incident yet, that reason must still choose it.
        erased = not new.reason and (old.reason or is_returning(state, node.name))
        return replace(new, cause=old.cause) if erased and not incident else new
    earlier = (*old.earlier, Phase(state.now, old.is_planned, old.incident))
    return replace(new, incident=None, came_from=old.incident or old.came_from, planned=None, earlier=earlier)


def _change(state: ClusterState, nodes: list[str], old: Absence, new: Absence, action: BotAction) -> None:
    state.absences |= dict.fromkeys(nodes, new)
    names, erased = brief(nodes), bool(old.reason and not new.reason)
    if new.reason and new.reason != old.reason:
        _doubt_recovery(state, new, nodes)
        state.credit(old.incident, nodes, "")
    if erased:
        state.credit(old.incident, nodes, action.fix(old.reason))
    if not new.deliberate and not action.is_test and (erased or (action.resumed and old.reason)):
        note_return(state, nodes, action.fix(old.reason))
    if erased and not action.resumed:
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
    _credit_return(state, nodes, absence, action)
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
    state.record(kind, text, nodes, absence.incident or absence.came_from, data=absence)


def _erased(names: str, old: Absence, now: str) -> str:
    """Nothing that the scheduler shows says who resumed a node, or whether it did so by itself."""
    return f"{names}: resumed outside drainbot (in a shell, or by the scheduler), and {now}. That erased: {old}."


def _doubt_recovery(state: ClusterState, absence: Absence, nodes: list[str]) -> None:
    """That the fault is gone no longer holds once a node goes out anew."""
    if not absence.incident:
        return
    incident, again = state.incidents[absence.incident], set(nodes)
    kept = tuple(f for f in incident.findings if f.resume is not Resume.READY or again.isdisjoint(f.subjects))
    state.change(absence.incident, findings=kept)
    if incident.advice and incident.advice.resume is Resume.READY:
        state.change(absence.incident, summary="", advice=None, diagnosed={})


def _credit_return(state: ClusterState, nodes: list[str], absence: Absence, action: BotAction) -> None:
    number, fix = absence.incident or absence.came_from, action.fix(absence.reason)
    just_resumed = state.now - absence.seen_at < SILENCE_AFTER_RESUME
    if fix and (absence.reason or not just_resumed or not action.resumed):
        state.credit(number, nodes, fix)
        note_return(state, nodes, fix)
    elif absence.deliberate and number:  # a test has ended, whose resume was credited when it began
        for earlier_fix, tested in state.incidents[number].nodes_by_fix().items():
            note_return(state, set(tested) & set(nodes), earlier_fix)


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
