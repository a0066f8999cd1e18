"""What goes to the incident channel without being an incident: early warnings, mutes and the scheduled handover."""

from datetime import datetime

from bot.approvals.requests import Place
from bot.incidents.records import IncidentEvent
from bot.incidents.reports.handover import LONGEST, handovers
from bot.ledger.entries import Draft, Entry, typed
from bot.ledger.store import Query
from diagnostics.findings import Report
from handlers.slack.announcer import Announcer
from handlers.slack.answers import finding_offers
from handlers.slack.incidents.incident_channel import IncidentChannel
from handlers.slack.incidents.reports import handover_layout
from handlers.slack.routes import Routes
from templates.document import document


class Bulletins:
    def __init__(self, routes: Routes, announcer: Announcer, channel: str) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        self._incident_channel = IncidentChannel(routes.workspace, announcer, channel)
        announcer.on((IncidentEvent.STARTED, IncidentEvent.MUTED, IncidentEvent.UNMUTED), self._sentences)
        announcer.on((IncidentEvent.WARNING,), self._warnings)
        announcer.on((IncidentEvent.HANDOVER,), self._handover)

    async def _sentences(self, entries: list[Entry]) -> None:
        for entry in entries:
            await self._incident_channel.post(document("sentence", text=entry.text))

    async def _warnings(self, entries: list[Entry]) -> None:
        """A day's first warning of a kind starts a thread for the rest, which a rolling sweep finds one by one."""
        for entry in entries:
            cluster = self._routes.services.clusters.get(entry.cluster)
            findings = typed(Report, entry.data).findings
            offers = [finding_offers(cluster, finding) if cluster else () for finding in findings]
            layout = document("incidents/warning", cluster=entry.cluster, findings=findings, offers=offers)
            shown = await self._ledger.entries(Query(topic=entry.topic, kinds=(IncidentEvent.WARNED,)), last=1)
            if first := next((typed(Place, one.data) for one in shown), None):
                await self._incident_channel.post(layout, Place(first.channel, first.message))
            else:
                place, text = await self._incident_channel.post(layout), "Announced an early warning."
                draft = Draft(
                    kind=IncidentEvent.WARNED, text=text, cluster=entry.cluster, topic=entry.topic, data=place
                )
                await self._ledger.append(draft)

    async def _handover(self, entries: list[Entry]) -> None:
        since = typed(datetime, entries[-1].data["since"])
        if self._ledger.now() - since < LONGEST:
            for handover in await handovers(self._ledger, since):
                if handover.cluster in self._routes.services.clusters:  # the ledger also remembers retired ones
                    await self._incident_channel.post(await handover_layout(self._routes, handover))
