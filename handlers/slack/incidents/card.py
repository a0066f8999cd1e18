"""An incident's message as it should look now, and where it may be shown."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from bot.incidents.history import history
from bot.incidents.records import Incident, muted_until
from bot.incidents.status import status_of
from diagnostics.findings import Finding, Resume
from diagnostics.hostlist import fold
from handlers.slack.answers import finding_offers
from handlers.slack.routes import Routes, offer
from handlers.slack.workspace import SlackFailed, Workspace
from templates.document import document
from templates.reports import Offer

LARGE = 3  # nodes, from which an incident is offered a channel
MOST_IN_WORDS = 1500


async def incident_layout(routes: Routes, incident: Incident, *, calls: bool = False, thread_url: str = "") -> Element:
    """`calls`: it mentions the people on call. `thread_url`: it stands in the incident's own channel."""
    ledger, now = routes.services.ledger, await status_of(routes.services.ledger, incident)
    unwell = now.nodes("out", "faulty")
    named = fold(unwell)
    advice = incident.advice
    if advice and set(unwell).isdisjoint(advice.subjects or unwell):
        advice = None
    return document(
        "incidents/incident",
        standing=now,
        advice=advice,
        offers=_resume_offers(routes, incident, advice),
        history=[] if incident.resolved else await history(ledger, incident.cluster, unwell),
        on_call=routes.services.settings.incidents.on_call if calls else (),
        muted_until=await muted_until(ledger, incident.cluster),
        now=ledger.now(),
        large=len(incident.nodes) >= LARGE,
        thread_url=thread_url,
        check=offer("Diagnose", f"why-node {incident.cluster} {named}") if 0 < len(named) < MOST_IN_WORDS else None,
    )


def _resume_offers(routes: Routes, incident: Incident, advice: Finding | None) -> list[Offer]:
    """Only once a resume would hold. The other actions are offered in the thread, beside their evidence."""
    cluster = routes.services.clusters.get(incident.cluster)
    if not cluster or not advice or advice.resume is not Resume.READY:
        return []
    return finding_offers(cluster, replace(advice, diagnose=()))


async def permalink(workspace: Workspace, incident: Incident) -> str:
    """Empty if there is none to be had."""
    if not incident.place:
        return ""
    try:
        found = await workspace.call(
            "chat.getPermalink", channel=incident.place.channel, message_ts=incident.place.message
        )
    except SlackFailed:
        return ""
    return str(found["permalink"])
