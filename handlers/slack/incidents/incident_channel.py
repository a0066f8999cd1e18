"""The incident channel, and what is sent instead when Slack will not take a post there."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from xml.etree.ElementTree import Element

import structlog

from bot.approvals.requests import Place
from diagnostics.errors import CannotAnswer
from handlers.slack.announcer import Announcer, Render, is_hopeless
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed
from templates import slack
from templates.document import document

CLOCKS_DIFFER = timedelta(minutes=1)
_UNTIL_MENDED = {
    "is_archived": "is archived; unarchive it, or set another",
    "not_in_channel": "does not have drainbot in it; add it with /invite",
    "channel_not_found": "does not exist, or is private and lacks drainbot; check the id, and add it with /invite",
    "shared": "is shared with another organisation, which must not see the cluster; set another",
}

log = structlog.get_logger()


class ChannelUnusable(CannotAnswer):
    """Somebody has to mend the channel. Announcements wait for that."""


class IncidentChannel:
    def __init__(self, routes: Routes, announcer: Announcer, channel: str) -> None:
        self._workspace, self._announcer, self.channel = routes.workspace, announcer, channel
        self.on_call = routes.services.settings.incidents.on_call
        self._last_resort = self.on_call or routes.services.settings.approvals.approvers

    async def post(
        self,
        layout: Element,
        place: Place | None = None,
        *,
        direct: Element | None = None,
        key: str = "",
        render: Render = slack.message,
    ) -> Place | None:
        """Returns where it is, or None if Slack refuses it for good. Raises CannotAnswer if it should be tried again.

        If it cannot be posted, the people on call get `direct` as a direct message, once for each `key`.
        """
        place = place or Place(self.channel)
        try:
            await self._require_private(place)
            return await self._announcer.post(place, layout, render=render)
        except SlackFailed as failure:
            if not is_hopeless(failure):
                raise
            unusable = self._unusable(failure, place)
            if place.thread and not unusable:
                log.error("announcement refused", outcome="new-message", error=failure.error)
                return await self.post(layout, direct=direct, key=key, render=render)
            if direct is not None and self._last_resort:
                message = Element("document")
                message.extend([*direct, *document("incidents/refused", channel=self.channel, error=failure.error)])
                await self._announcer.call(self._last_resort, None, message, key)
            elif not unusable:
                log.error("announcement refused", outcome="dropped", error=failure.error)
            if unusable:
                raise unusable from None
            return None

    async def call(self, place: Place, direct: Element, key: str) -> None:
        """After a post that mentions the people on call, reaches those who are not in the channel."""
        await self._announcer.call(self.on_call, place, direct, key)

    async def update(self, place: Place, layout: Element) -> None:
        try:
            await self._require_private(place)
            await self._announcer.update(place, layout)
        except SlackFailed as failure:
            raise self._unusable(failure, place) or failure from None

    async def find(self, since: datetime, is_it: Callable[[dict[str, Any]], bool]) -> Place | None:
        """A message of the bot's whose reply was lost, or that another replica posted."""
        oldest = f"{(since - CLOCKS_DIFFER).timestamp():.0f}"
        try:
            history = await self._workspace.call(
                "conversations.history", channel=self.channel, oldest=oldest, limit=200
            )
        except SlackFailed as failure:
            if failure.error in ("unreachable", "ratelimited"):
                raise
            return None  # without the scope, twice is better than never
        for message in history["messages"]:
            if message.get("user") == self._workspace.identity["user_id"] and is_it(message):
                return Place(self.channel, None, message["ts"])
        return None

    async def _require_private(self, place: Place) -> None:
        if await self._workspace.has_outsiders(place.channel):
            raise SlackFailed("chat.postMessage", "shared")

    def _unusable(self, failure: SlackFailed, place: Place) -> ChannelUnusable | None:
        if place.channel == self.channel and (problem := _UNTIL_MENDED.get(failure.error)):
            return ChannelUnusable(f"Announcements wait ({failure.error}): incident_channel {self.channel} {problem}.")
        return None
