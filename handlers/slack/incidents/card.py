"""An incident's message as it should look now."""

from collections.abc import Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from bot.approvals.annotations import slash_command
from bot.incidents.history import history
from bot.incidents.records import Incident, Origin, muted_until
from bot.incidents.silences import is_snoozed
from bot.incidents.status import IncidentStatus, current_findings, status_of
from diagnostics.findings import Finding, Resume
from diagnostics.hostlist import fold
from handlers.slack.answers import finding_offers
from handlers.slack.routes import Routes, offer
from templates.document import document
from templates.reports import Offer

LARGE = 3  # nodes, from which an incident is offered a channel
MOST_IN_WORDS = 1500


async def incident_layout(routes: Routes, incident: Incident, *, calls: bool = False, thread_url: str = "") -> Element:
    """`calls`: it mentions those who were called. `thread_url`: it stands in the incident's own channel."""
    ledger = routes.services.ledger
    status = await _status(routes, incident)
    unwell = status.nodes("out", "faulty")
    named = fold(unwell)
    return document(
        "incidents/incident",
        status=status,
        findings=(findings := current_findings(status)),
        offers=_offers(routes, status, findings),
        history=[] if incident.resolved else await history(ledger, incident.cluster, unwell),
        on_call=routes.services.settings.incidents.on_call if calls and incident.paging.at else (),
        muted_until=await muted_until(ledger, incident.cluster),
        snoozed=is_snoozed(incident, ledger.now()),
        large=len(incident.nodes) >= LARGE,
        thread_url=thread_url,
        check=offer("Diagnose", f"why-node {incident.cluster} {named}") if 0 < len(named) < MOST_IN_WORDS else None,
    )


async def page_layout(routes: Routes, incident: Incident, why: str = "") -> Element:
    """For a direct message, which is never edited."""
    status = await _status(routes, incident)
    return document("incidents/page", status=status, findings=current_findings(status), why=why)


async def _status(routes: Routes, incident: Incident) -> IncidentStatus:
    services = routes.services
    cluster = services.clusters.get(incident.cluster)
    return await status_of(services.ledger, incident, cluster, slash_command(services.settings))


def _offers(routes: Routes, status: IncidentStatus, findings: Sequence[Finding]) -> list[Offer]:
    """A resume once no fault is left, and a drain for a node that fails in service. The thread offers the rest."""
    cluster = routes.services.clusters.get(status.incident.cluster)
    if not cluster or status.incident.origin is not Origin.FAULT:
        return []
    out, in_service = set(status.nodes("out")), set(status.nodes("faulty"))
    for finding in findings:
        if finding.resume is Resume.READY:
            return finding_offers(cluster, _only(finding, out))
        if "drain" in finding.actions and in_service.intersection(finding.subjects):
            return finding_offers(cluster, replace(_only(finding, in_service), actions=("drain",)))
    return []


def _only(finding: Finding, nodes: set[str]) -> Finding:
    return replace(finding, subjects=tuple(node for node in finding.subjects if node in nodes), diagnose=())
