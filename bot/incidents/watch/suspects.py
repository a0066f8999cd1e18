"""Nodes that their scheduler shows as healthy, though they fail every job or an alert names them. Pure."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from bot.incidents.alertmanager.inbound import NodeAlert
from bot.incidents.records import BY_AN_ALERT, IN_SERVICE, Absence, IncidentEvent, nodes_by_value
from bot.incidents.watch.state import ClusterState
from diagnostics.findings import Finding, Severity, Step
from diagnostics.hostlist import brief

FORGET_ALERT = timedelta(hours=30)  # Alertmanager repeats one that still fires, by default every 4 hours


def flag(state: ClusterState, black_holes: Mapping[str, Finding]) -> None:
    """Fills `state.flags`, which keep a node from being taken for healthy, and starts to follow new suspects."""
    for key, alert in list(state.alerts.items()):
        if state.now - alert.received > FORGET_ALERT:
            del state.alerts[key]
            text = f'The alert "{alert.name}" for {alert.node} has not been repeated, so I take it to have ended.'
            state.record(IncidentEvent.ALERT_ENDED, text, [alert.node])
    alerts = {alert.node: alert for alert in state.alerts.values() if _stands_alone(state, alert)}
    flags = {node: _as_finding(alert) for node, alert in alerts.items()} | dict(black_holes)
    state.flags = {node: one for node, one in flags.items() if not (a := state.absences.get(node)) or a.back_at}
    new = {
        node: (finding.cause, alerts[node].name if finding.cause == BY_AN_ALERT else "")
        for node, finding in state.flags.items()
        if node not in state.absences
    }
    for (cause, name), nodes in nodes_by_value(new).items():
        now = state.now
        absence = Absence(
            state=IN_SERVICE, reason=name, cause=cause, severity=Severity.FAULT, out_at=now, seen_at=now, back_at=now
        )
        state.absences |= dict.fromkeys(nodes, absence)
        why = f'with the alert "{name}"' if name else "and failing the jobs that land there"
        state.record(IncidentEvent.SUSPECTED, f"{brief(nodes)}: in service, {why}.", nodes)


def place_alerts(state: ClusterState) -> set[str]:
    """Tells each new alert to its node's incident. Returns the nodes that were in one already, and need a probe."""
    groups: dict[tuple[int, str], list[NodeAlert]] = {}
    for key, alert in list(state.alerts.items()):
        if not alert.incident and (absence := state.absences.get(alert.node)) and absence.incident:
            state.alerts[key] = replace(alert, incident=absence.incident)
            groups.setdefault((absence.incident, alert.name), []).append(alert)
    unprobed = set()
    for (number, name), alerts in groups.items():
        nodes = sorted({alert.node for alert in alerts})
        said = f": {alerts[0].summary}" if alerts[0].summary and len(nodes) == 1 else "."
        state.record(IncidentEvent.ALERTED, f'Alertmanager reports "{name}" on {brief(nodes)}{said}', nodes, number)
        if state.incidents[number].grew < state.now:
            unprobed.update(nodes)
    return unprobed


def _stands_alone(state: ClusterState, alert: NodeAlert) -> bool:
    """An alert that joined an outage ends with it for our purpose, even if Alertmanager is slow to say so."""
    if not (absence := state.absences.get(alert.node)):
        return not alert.incident
    return absence.state == IN_SERVICE or not (absence.incident or alert.incident)


def _as_finding(alert: NodeAlert) -> Finding:
    return Finding(
        cause=BY_AN_ALERT,
        subjects=(alert.node,),
        summary=f'{alert.node} is in service, and the alert "{alert.name}" is firing for it.',
        next_steps=(Step("Follow the alert's runbook, and drain the node if it is unfit for jobs."),),
    )
