"""Keeps each incident's one message true, and puts its news in the thread."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from bot.approvals.requests import Place
from bot.incidents.records import TOPIC, Incident, IncidentEvent, Origin, load
from bot.incidents.responses import record_message
from bot.incidents.watch.lifecycle import Diagnosis
from bot.ledger.entries import Entry, typed
from bot.ledger.store import Query
from handlers.slack.announcer import Announcer, dropped_if_hopeless
from handlers.slack.answers import finding_offers
from handlers.slack.incidents.card import incident_layout, permalink
from handlers.slack.incidents.incident_channel import IncidentChannel
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed
from templates.document import document
from templates.reports import leading

MOST_REMEMBERED = 2000
DOUBT_SECONDS = 24 * 3600
_NEWS = (
    IncidentEvent.JOINED,
    IncidentEvent.MOVED,
    IncidentEvent.REOPENED,
    IncidentEvent.RESUMED,
    IncidentEvent.OVERWRITTEN,
    IncidentEvent.RETIRED,
    IncidentEvent.ACKNOWLEDGED,
    IncidentEvent.SNOOZED,
    IncidentEvent.RESOLVED,
)
_EDITS = (
    IncidentEvent.OPENED,
    IncidentEvent.OUT,
    IncidentEvent.CHANGED,
    IncidentEvent.BACK,
    IncidentEvent.PASSED,
    IncidentEvent.CLEARED,
    IncidentEvent.CHANNEL,
)


class Threads:
    def __init__(self, routes: Routes, announcer: Announcer, channel: str) -> None:
        self._routes, self._ledger, self._announcer = routes, routes.services.ledger, announcer
        self._incident_channel = IncidentChannel(routes.workspace, announcer, channel)
        self._told: deque[int] = deque(maxlen=MOST_REMEMBERED)  # so that a batch that failed halfway repeats nothing
        announcer.on((*_NEWS, *_EDITS, IncidentEvent.DIAGNOSED, IncidentEvent.PAGED), self._show)

    async def _show(self, entries: list[Entry]) -> None:
        topic = entries[0].topic
        if not topic.startswith(TOPIC):
            return
        incident = await load(self._ledger, int(topic.removeprefix(TOPIC)))
        place = await self._draw(incident, only_opened=all(entry.kind == IncidentEvent.OPENED for entry in entries))
        thread = Place(place.channel, place.message)
        untold = [entry for entry in entries if entry.seq not in self._told]
        for told, layout in self._replies(incident, untold, thread):
            await self._incident_channel.post(layout, thread)
            self._told.extend(entry.seq for entry in told)
        if incident.own_channel:
            with dropped_if_hopeless(incident.own_channel.channel):
                url = await permalink(self._routes.workspace, incident)
                layout = await incident_layout(self._routes, incident, thread_url=url)
                await self._announcer.update(incident.own_channel, layout)

    async def _draw(self, incident: Incident, only_opened: bool) -> Place:
        if incident.place:
            try:
                if not only_opened:
                    await self._incident_channel.update(incident.place, await incident_layout(self._routes, incident))
                return incident.place
            except SlackFailed as failure:
                moved = incident.place.channel != self._incident_channel.channel and failure.error == "is_archived"
                if failure.error not in ("message_not_found", "edit_window_closed") and not moved:
                    raise
        [opened] = await self._ledger.entries(Query(topic=incident.topic, kinds=(IncidentEvent.OPENED,)))
        calls = bool(opened.data.get("paged")) and not (incident.resolved or incident.paging.owner or incident.place)
        tried_before = not await self._ledger.first_time(f"announce/{incident.number}", DOUBT_SECONDS)
        if tried_before and not incident.place and (place := await self._incident_channel.find(incident)):
            await self._incident_channel.update(place, await incident_layout(self._routes, incident))
        else:
            place = await self._incident_channel.post(await incident_layout(self._routes, incident, calls=calls))
        await record_message(self._ledger, incident.number, place)
        return place

    def _replies(
        self, incident: Incident, entries: list[Entry], thread: Place
    ) -> Iterator[tuple[list[Entry], Element]]:
        """Each with the entries that it tells. Plain news that has piled up is one reply."""
        wanted = [entry for entry in entries if _is_news(entry, incident)]
        for plain, group in groupby(
            wanted, lambda entry: entry.kind not in (IncidentEvent.DIAGNOSED, IncidentEvent.PAGED)
        ):
            batch = list(group)
            if plain:
                yield batch, document("incidents/news", entries=batch, on_call=(), incident=incident)
                continue
            for entry in batch:
                if entry.kind == IncidentEvent.DIAGNOSED:
                    yield [entry], self._diagnosis(incident, typed(Diagnosis, entry.data), thread)
                else:
                    on_call = self._routes.services.settings.incidents.on_call
                    yield [entry], document("incidents/news", entries=[entry], on_call=on_call, incident=incident)

    def _diagnosis(self, incident: Incident, diagnosis: Diagnosis, thread: Place) -> Element:
        cluster = self._routes.services.clusters.get(incident.cluster)
        return document(
            "incidents/diagnosis",
            diagnosis=diagnosis,
            findings=list(leading(diagnosis.report.findings)),
            offers=lambda finding: finding_offers(cluster, finding, thread.thread) if cluster else (),
        )


def _is_news(entry: Entry, incident: Incident) -> bool:
    match entry.kind:
        case IncidentEvent.DIAGNOSED:
            return bool(entry.data["news"])
        case IncidentEvent.PAGED:
            return not incident.resolved  # after an outage of Slack, it may be over
        case IncidentEvent.RESOLVED:
            return incident.origin in (Origin.FAULT, Origin.BLIND)
    return entry.kind in _NEWS
