"""Keeps each incident's one message true, and puts its news in the thread."""

import asyncio
from collections import deque
from functools import partial
from itertools import groupby
from typing import Any
from weakref import WeakValueDictionary
from xml.etree.ElementTree import Element

from bot.approvals import pins
from bot.approvals.annotations import slash_command, with_approvals
from bot.approvals.requests import Place
from bot.incidents.records import TOPIC, Diagnosis, Incident, IncidentEvent, load, open_incidents
from bot.incidents.responses import record_message
from bot.ledger.entries import Entry, typed
from bot.people.privacy import channel_viewer, screen
from diagnostics.findings import Report
from diagnostics.viewer import Shows
from handlers.slack.announcer import Announcer, dropped_if_hopeless, is_hopeless, permalink
from handlers.slack.answers import finding_offers
from handlers.slack.incidents.card import incident_layout, page_layout
from handlers.slack.incidents.incident_channel import ChannelUnusable, IncidentChannel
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
    IncidentEvent.UNSNOOZED,
    IncidentEvent.RELAPSED,
    IncidentEvent.ALERTED,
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
    def __init__(self, routes: Routes, announcer: Announcer, channel: IncidentChannel) -> None:
        self._routes, self._ledger, self._announcer, self._channel = routes, routes.services.ledger, announcer, channel
        self._told: deque[int] = deque(maxlen=MOST_REMEMBERED)  # so that a batch that failed halfway repeats nothing
        self._drawing: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        announcer.on((*_NEWS, *_EDITS, IncidentEvent.DIAGNOSED, IncidentEvent.PAGED), self._show)
        announcer.on((IncidentEvent.MUTED, IncidentEvent.UNMUTED, pins.SET, pins.CLEARED), self._redraw_all)

    async def _show(self, entries: list[Entry]) -> None:
        if not entries[0].topic.startswith(TOPIC):
            return
        number = int(entries[0].topic.removeprefix(TOPIC))
        untold = [entry for entry in entries if entry.seq not in self._told]
        calls = [entry for entry in untold if entry.kind == IncidentEvent.PAGED or entry.data.get("paged")]
        try:
            incident = await self._draw(number, calls, all(entry.kind == IncidentEvent.OPENED for entry in entries))
        except ChannelUnusable:
            incident = await load(self._ledger, number)
            if calls and incident.place and not incident.resolved:  # posting fails too, and falls back
                await self._page(incident, calls[-1])
            raise
        if not incident.place:
            return
        for told, layout in await self._replies(incident, untold, incident.place.replies):
            if layout is None:
                await self._page(incident, told[0])
            else:
                await self._channel.post(layout, incident.place.replies)
            self._told.extend(entry.seq for entry in told)

    async def _redraw_all(self, entries: list[Entry]) -> None:
        """A card says whether its cluster is muted, and whether its nodes are pinned."""
        for incident in await open_incidents(self._ledger):
            if incident.is_alarm and incident.place and any(_bears_on(entry, incident) for entry in entries):
                await self._draw(incident.number, [], only_opened=False)

    async def _draw(self, number: int, calls: list[Entry], only_opened: bool) -> Incident:
        """Returns the incident with the place of its card, unless Slack refuses that."""
        async with self._drawing.setdefault(number, asyncio.Lock()):
            incident = await load(self._ledger, number)
            if not incident.place or not (only_opened or await self._update(incident, incident.place)):
                await self._post(incident, calls)
                incident = await load(self._ledger, number)
            if incident.place and calls and calls[0].kind == IncidentEvent.OPENED and _wants_people(incident):
                await self._channel.call(incident.place, await page_layout(self._routes, incident), calls[0].id)
            if incident.own_channel:
                with dropped_if_hopeless(incident.own_channel.channel):
                    url = incident.url or await permalink(self._routes.workspace, incident.place)
                    layout = await incident_layout(self._routes, incident, thread_url=url)
                    await self._announcer.update(incident.own_channel, layout)
            return incident

    async def _update(self, incident: Incident, place: Place) -> bool:
        """False if the card has to be posted anew. An edit that is refused must not hold back a page."""
        with dropped_if_hopeless(incident.topic):
            try:
                await self._channel.update(place, await incident_layout(self._routes, incident, calls=True))
            except SlackFailed as failure:
                moved = place.channel != self._channel.channel and is_hopeless(failure)
                if failure.error in ("message_not_found", "edit_window_closed") or moved:
                    return False
                raise
        return True

    async def _post(self, incident: Incident, calls: list[Entry]) -> None:
        wanted = bool(calls) and _wants_people(incident)
        tried_before = not await self._ledger.first_time(f"announce/{incident.number}", DOUBT_SECONDS)
        place = None
        if tried_before and not incident.place:
            place = await self._channel.find(incident.opened, partial(_is_card_of, incident))
        if place:
            await self._update(incident, place)
        else:
            layout = await incident_layout(
                self._routes, incident, calls=wanted and calls[0].kind == IncidentEvent.OPENED
            )
            direct = await page_layout(self._routes, incident) if wanted else None
            place = await self._channel.post(layout, direct=direct, key=calls[-1].id if calls else "")
        if place:
            await record_message(self._ledger, incident.number, place, await permalink(self._routes.workspace, place))

    async def _page(self, incident: Incident, entry: Entry) -> None:
        layout = document("incidents/news", entries=[entry], on_call=self._channel.on_call, mended=False)
        direct = await page_layout(self._routes, incident, entry.text)
        thread = incident.place.replies if incident.place else None
        if place := await self._channel.post(layout, thread, direct=direct, key=entry.id):
            await self._channel.call(place, direct, entry.id)

    async def _replies(
        self, incident: Incident, entries: list[Entry], thread: Place
    ) -> list[tuple[list[Entry], Element | None]]:
        """Each with the entries that it tells. Plain news that has piled up is one reply, and a page has no layout."""
        replies: list[tuple[list[Entry], Element | None]] = []
        wanted = [entry for entry in entries if _is_news(entry, incident)]
        for plain, group in groupby(wanted, lambda entry: entry.kind in _NEWS):
            batch = list(group)
            if plain:
                replies.append(
                    (batch, document("incidents/news", entries=batch, on_call=(), mended=not incident.moved))
                )
                continue
            for entry in batch:
                is_page = entry.kind == IncidentEvent.PAGED
                replies.append(([entry], None if is_page else await self._diagnosis(entry, thread)))
        return replies

    async def _diagnosis(self, entry: Entry, thread: Place) -> Element:
        cluster, diagnosis = self._routes.services.clusters.get(entry.cluster), typed(Diagnosis, entry.data)
        report = Report()
        if cluster:
            command = slash_command(self._routes.services.settings)
            report = await with_approvals(self._ledger, cluster, diagnosis.report, command)
            report = screen(report, await channel_viewer(cluster), Shows.NODES)
        return document(
            "incidents/diagnosis",
            diagnosis=diagnosis,
            findings=list(leading(report.findings)),
            offers=lambda finding: finding_offers(cluster, finding, thread.thread) if cluster and entry.nodes else (),
        )


def _bears_on(entry: Entry, incident: Incident) -> bool:
    return entry.cluster == incident.cluster and not (entry.nodes and set(entry.nodes).isdisjoint(incident.nodes))


def _wants_people(incident: Incident) -> bool:
    """After an outage of Slack, it may be over or taken."""
    return not (incident.resolved or incident.paging.owner)


def _is_card_of(incident: Incident, message: dict[str, Any]) -> bool:
    buttons = (one for block in message.get("blocks", ()) if block["type"] == "actions" for one in block["elements"])
    return any(
        button["action_id"].partition(":")[0] in ("resolve", "rca")
        and button["value"].partition(" ")[0] == str(incident.number)
        for button in buttons
    )


def _is_news(entry: Entry, incident: Incident) -> bool:
    match entry.kind:
        case IncidentEvent.DIAGNOSED:
            return bool(entry.data["news"])
        case IncidentEvent.PAGED:
            return not incident.resolved  # after an outage of Slack, it may be over
        case IncidentEvent.RESOLVED:
            return incident.is_alarm or bool(entry.by)
    return entry.kind in _NEWS
