"""What goes to the incident channel without being an incident: warnings, mutes, the handover and the standby's news."""

from contextlib import suppress
from datetime import datetime

from bot.approvals.annotations import slash_command
from bot.approvals.requests import Place
from bot.incidents.records import IncidentEvent
from bot.incidents.reports.handover import LONGEST, handovers, watched_clusters
from bot.incidents.watch.standby import Notice
from bot.incidents.watch.sweep import warnings_for
from bot.ledger.entries import Draft, Entry, typed
from bot.ledger.store import Query
from bot.people.privacy import channel_viewer
from diagnostics.findings import Report
from handlers.slack.announcer import Announcer
from handlers.slack.answers import finding_offers
from handlers.slack.incidents.incident_channel import ChannelUnusable, IncidentChannel
from handlers.slack.incidents.reports import handover_layout, handover_page
from handlers.slack.routes import Routes
from templates import slack
from templates.document import document
from templates.reports import leading


class Bulletins:
    def __init__(self, routes: Routes, announcer: Announcer, channel: IncidentChannel) -> None:
        self._routes, self._ledger, self._channel = routes, routes.services.ledger, channel
        self._last_said: Place | None = None
        announcer.on((IncidentEvent.STARTED, IncidentEvent.MUTED, IncidentEvent.UNMUTED), self._sentences)
        announcer.on((IncidentEvent.WARNING,), self._warnings)
        announcer.on((IncidentEvent.HANDOVER,), self._handover)

    async def say_unrecorded(self, notice: Notice) -> None:
        """Every replica wants to say this, and only the channel itself can tell whether another has."""
        findings = [finding for finding, leads in leading(notice.findings) if leads]
        on_call = self._channel.on_call if notice.calls else ()
        layout = document("incidents/unrecorded", notice=notice, findings=findings, on_call=on_call)
        notification, own = slack.message(layout)["text"], self._last_said.message if self._last_said else None
        found = await self._channel.find(notice.since, lambda message: message.get("text") == notification)
        if found and float(found.message or 0) > float(own or 0):
            self._last_said = found
            return
        direct, key = document("incidents/unrecorded", notice=notice, findings=findings, on_call=()), repr(notice)
        with suppress(ChannelUnusable):  # the people on call have been told directly
            if place := await self._channel.post(layout, direct=direct, key=key):
                if notice.calls:
                    await self._channel.call(place, direct, key)
                self._last_said = place

    async def _sentences(self, entries: list[Entry]) -> None:
        for entry in entries:
            await self._channel.post(document("sentence", text=entry.text))

    async def _warnings(self, entries: list[Entry]) -> None:
        """A day's first warning of a kind starts a thread for the rest, which a rolling sweep finds one by one."""
        for entry in entries:
            cluster = self._routes.services.clusters.get(entry.cluster)
            if not cluster or not (findings := warnings_for(await channel_viewer(cluster), typed(Report, entry.data))):
                continue
            offers = [finding_offers(cluster, finding) for finding in findings]
            layout = document("incidents/warning", cluster=entry.cluster, findings=findings, offers=offers)
            shown = await self._ledger.entries(Query(topic=entry.topic, kinds=(IncidentEvent.WARNED,)), last=1)
            if shown:
                await self._channel.post(layout, typed(Place, shown[0].data).replies)
            elif place := await self._channel.post(layout):
                text = "Announced an early warning."
                draft = Draft(
                    kind=IncidentEvent.WARNED, text=text, cluster=entry.cluster, topic=entry.topic, data=place
                )
                await self._ledger.append(draft)

    async def _handover(self, entries: list[Entry]) -> None:
        since, clusters = typed(datetime, entries[-1].data["since"]), self._routes.services.clusters
        if self._ledger.now() - since >= LONGEST:
            return
        for name in await watched_clusters(self._ledger):
            if name in clusters:  # the ledger also remembers retired ones
                viewer, command = await channel_viewer(clusters[name]), slash_command(self._routes.services.settings)
                [handover] = await handovers(self._ledger, since, name, clusters, viewer=viewer, command=command)
                layout, render = await handover_layout(self._routes, handover), handover_page(handover)
                await self._channel.post(layout, direct=layout, key=f"{entries[-1].id}/{name}", render=render)
