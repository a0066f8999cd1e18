"""Keeps an Alertmanager's alerts and silences in step with the incidents. It needs nothing from Slack."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta

import structlog
from prometheus_client import Counter

from bot.clusters import Cluster
from bot.incidents.alertmanager.client import Alert, Alertmanager, Silence, open_alertmanager
from bot.incidents.records import Incident, Origin, muted_until, open_incidents
from bot.incidents.silences import is_snoozed
from bot.incidents.status import IncidentStatus, current_findings, status_of
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.store import Ledger
from diagnostics.causes import catalogue
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Severity, Step
from diagnostics.hostlist import fold
from diagnostics.masking import mask
from diagnostics.words import clip

ALERT_NAME = "DrainbotIncident"
LOOK_SECONDS = 1
REFRESH_SECONDS = 30  # an Alertmanager that restarts has lost its alerts
WAIT_FOR_THREAD = timedelta(seconds=5)  # so that the first page can hold the link

UPDATES = Counter("drainbot_alertmanager_updates", "Updates sent to Alertmanager.", ["outcome"])

log = structlog.get_logger()


async def keep_in_step(ledger: Ledger, url: str, clusters: Mapping[str, Cluster], command: str | None = None) -> None:
    """Until cancelled."""
    clock, sent, due = asyncio.get_running_loop().time, None, 0.0
    UPDATES.labels("failed")  # it starts at zero, or Prometheus would not see its first rise
    async with open_alertmanager(url) as alertmanager:
        while True:
            try:
                if (head := await ledger.head()) != sent or clock() >= due:
                    sent, due = head, clock() + 5 * LOOK_SECONDS
                    if await update(ledger, alertmanager, clusters, command):
                        due = clock() + REFRESH_SECONDS
                    UPDATES.labels("ok").inc()
            except LedgerUnavailable:  # the alerts stay as they are, and the standby watcher speaks
                pass
            except CannotAnswer as error:
                UPDATES.labels("failed").inc()
                log.error("cannot update Alertmanager", why=str(error))
            await asyncio.sleep(LOOK_SECONDS)


async def update(
    ledger: Ledger, alertmanager: Alertmanager, clusters: Mapping[str, Cluster], command: str | None = None
) -> bool:
    """Returns whether no alert still waits for the link to its thread."""
    now = ledger.now()
    incidents = [one for one in await open_incidents(ledger) if one.cluster in clusters and one.is_alarm]
    silences = [
        Silence(labels=_labels(one.cluster, one), until=until, comment=f"Incident {one.number} is snoozed in Slack.")
        for one in incidents
        if is_snoozed(one, now) and (until := one.paging.snoozed_until)
    ]
    silences += [
        Silence(labels=_labels(name), until=until, comment=f"{name} is muted in Slack.")
        for name in clusters
        if (until := await muted_until(ledger, name))
    ]
    ready = [one for one in incidents if one.url or now - one.opened >= WAIT_FOR_THREAD]
    alerts = [_alert(await status_of(ledger, incident, clusters[incident.cluster], command)) for incident in ready]
    try:
        await alertmanager.set_silences(ALERT_NAME, clusters, silences, now)
    finally:  # a silence that is refused must not hold back a page
        await alertmanager.set_alerts(ALERT_NAME, clusters, alerts, now)
    return len(ready) == len(incidents)


def _labels(cluster: str, incident: Incident | None = None) -> dict[str, str]:
    return {"alertname": ALERT_NAME, "cluster": cluster} | ({"incident": str(incident.number)} if incident else {})


def _alert(status: IncidentStatus) -> Alert:
    incident = status.incident
    cause = incident.first_cause or incident.cause
    is_mild = cause in catalogue() and catalogue()[cause].severity is Severity.WARNING
    findings = current_findings(status)
    steps = [step for finding in findings for step in finding.next_steps]
    annotations = {
        "summary": status.title,
        "description": " ".join(dict.fromkeys(finding.summary for finding in findings)) or incident.summary,
        "cause": incident.why if incident.origin is Origin.FAULT else "",
        "nodes": fold(status.nodes("out", "faulty", "unproven")),
        "fix": "\n".join(map(step_in_words, steps[:6])),
        "thread": incident.url,
    }
    return Alert(
        labels=_labels(incident.cluster, incident) | {"cause": cause, "severity": "warning" if is_mild else "critical"},
        annotations={key: mask(text)[:2000] for key, text in annotations.items() if text},
        starts=incident.reopened or incident.began,
        url=incident.url,
    )


def step_in_words(step: Step) -> str:
    where = (f" as {step.run_as}" if step.run_as else "") + (f" on {clip(step.host, 200)}" if step.host else "")
    return f"{step.text} Run{where}: {step.command}" if step.command else step.text
