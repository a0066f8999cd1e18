"""Keeps each request's card true, and tells people what they would not notice from an edit."""

from contextlib import suppress
from xml.etree.ElementTree import Element

from bot.approvals import pins
from bot.approvals.requests import APPROVALS, CLOSINGS, TOPIC, Place, Request, RequestEvent, by_ending, load
from bot.ledger.entries import Entry
from bot.ledger.store import Conflict
from handlers.slack.announcer import Announcer, dropped_if_hopeless, is_hopeless
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed
from templates.document import document

_KINDS = (
    RequestEvent.MADE,
    RequestEvent.REMINDED,
    RequestEvent.PINS_CHANGED,
    RequestEvent.CONTINUED,
    *APPROVALS,
    RequestEvent.SENT,
    RequestEvent.SKIPPED,
    RequestEvent.VERIFIED,
    *CLOSINGS,
)


class Cards:
    def __init__(self, routes: Routes, announcer: Announcer) -> None:
        self._ledger, self._settings, self._announcer = routes.services.ledger, routes.services.settings, announcer
        announcer.on(_KINDS, self._show)

    async def _show(self, entries: list[Entry]) -> None:
        kinds = {entry.kind for entry in entries}
        request = await load(self._ledger, entries[0].topic.removeprefix(TOPIC))
        if kinds == {RequestEvent.SENT} and not request.in_doubt():
            return  # the card would look the same
        if not request.card and not request.decision:
            await self._post(request)
        elif request.card and kinds - {RequestEvent.MADE, RequestEvent.REMINDED}:
            await self._redraw(request, request.card)

        thread = [request.card.replies] if request.card else []
        incident = request.terms.incident
        elsewhere = [incident] if incident and incident not in thread else []
        if RequestEvent.MADE in kinds and request.card and not request.decision:
            await self._notify(request, "pointer", elsewhere)
            await self._call_approvers(request, "call")
        if RequestEvent.REMINDED in kinds and not request.decision:
            await self._notify(request, "reminder", thread)
            await self._call_approvers(request, "reminder")
        if RequestEvent.OVERRIDDEN in kinds:  # not in a thread, where it could go unseen
            channels = (self._settings.slack.incident_channel, request.terms.place.channel)
            await self._notify(request, "override", [Place(channel) for channel in channels if channel])
        if kinds & set(CLOSINGS) - {RequestEvent.WITHDRAWN}:
            await self._notify(request, "outcome", [*thread, Place(request.made.by)])
        if kinds & set(CLOSINGS):
            await self._notify(request, "outcome for the incident", elsewhere)

    async def _post(self, request: Request) -> None:
        place, incident = request.terms.place, request.terms.incident
        broadcast = False
        if incident and place == Place(incident.channel):  # one card can then stand in both
            place, broadcast = incident, True
        try:
            card = await self._announcer.post(place, await self._card(request), broadcast)
        except SlackFailed as failure:
            if not is_hopeless(failure):
                raise
            text = f"The request to {request.proposal} was withdrawn, as its card could not be posted: {failure}"
            with suppress(Conflict):
                await self._ledger.append(request.step(RequestEvent.WITHDRAWN, text))
            await self._announcer.post(Place(request.made.by), document("sentence", text=text))
        else:
            await self._record(request, card)

    async def _redraw(self, request: Request, card: Place) -> None:
        layout = await self._card(request)
        with dropped_if_hopeless(card.channel):
            try:
                await self._announcer.update(card, layout)
            except SlackFailed as failure:
                if failure.error not in ("message_not_found", "edit_window_closed"):
                    raise
                await self._record(request, await self._announcer.post(Place(card.channel, card.thread), layout))

    async def _notify(self, request: Request, about: str, places: list[Place]) -> None:
        """In the first of the places that can be posted to."""
        for place in places:
            with dropped_if_hopeless(place.channel):
                await self._announcer.post(place, self._layout("notice", request, about=about))
                return

    async def _record(self, request: Request, card: Place) -> None:
        text = f"Posted the card of the request to {request.proposal}."
        await self._ledger.append(request.remark(RequestEvent.SHOWN, text, nodes=(), data=card))
        request.card = card

    async def _call_approvers(self, request: Request, about: str) -> None:
        """Slack tells only a channel's members of a mention."""
        layout = self._layout("notice", request, about=about)
        await self._announcer.call(self._approvers(request), request.card, layout, f"{request.id} {about}")

    async def _card(self, request: Request) -> Element:
        proposal = request.proposal
        waiting = proposal.names if proposal.returns_to_service and not request.decision else ()
        pinned = await pins.pinned(self._ledger, proposal.cluster, waiting)
        return self._layout("card", request, pins=pins.sentences(pinned))

    def _layout(self, name: str, request: Request, **values: object) -> Element:
        return request_layout(name, request, approvers=self._approvers(request), **values)

    def _approvers(self, request: Request) -> list[str]:
        return [person for person in self._settings.approvals.approvers if person != request.made.by]


def request_layout(name: str, request: Request, **values: object) -> Element:
    values.setdefault("pins", ())
    return document(f"approvals/{name}", request=request, endings=by_ending(request.endings), **values)
