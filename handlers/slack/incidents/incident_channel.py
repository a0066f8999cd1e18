"""The incident channel, into which nothing is said while another organisation can read it."""

from datetime import timedelta
from typing import Any
from xml.etree.ElementTree import Element

from bot.approvals.requests import Place
from bot.incidents.records import Incident
from diagnostics.errors import CannotAnswer
from handlers.slack.announcer import Announcer
from handlers.slack.workspace import SlackFailed, Workspace

CLOCKS_DIFFER = timedelta(minutes=1)
_UNTIL_MENDED = {
    "is_archived": "is archived; unarchive it, or set another",
    "not_in_channel": "does not have drainbot in it; add it with /invite",
    "channel_not_found": "does not exist, or is private and lacks drainbot; check the id, and add it with /invite",
    "shared": "is shared with another organisation, which must not see the cluster; set another",
}


class IncidentChannel:
    """A channel that cannot be used raises CannotAnswer, so that the announcement waits until somebody mends it."""

    def __init__(self, workspace: Workspace, announcer: Announcer, channel: str) -> None:
        self._workspace, self._announcer, self.channel = workspace, announcer, channel

    async def post(self, layout: Element, place: Place | None = None) -> Place:
        place = place or Place(self.channel)
        try:
            await self._require_private(place)
            return await self._announcer.post(place, layout)
        except SlackFailed as failure:
            raise self._explained(failure, place) from None

    async def update(self, place: Place, layout: Element) -> None:
        try:
            await self._require_private(place)
            await self._announcer.update(place, layout)
        except SlackFailed as failure:
            raise self._explained(failure, place) from None

    async def find(self, incident: Incident) -> Place | None:
        """Its message, if one was posted and the reply was lost, or the replica died before it could record it."""
        oldest = f"{(incident.opened - CLOCKS_DIFFER).timestamp():.0f}"
        try:
            history = await self._workspace.call(
                "conversations.history", channel=self.channel, oldest=oldest, limit=200
            )
        except SlackFailed as failure:
            if failure.error in ("unreachable", "ratelimited"):
                raise
            return None  # without the scope, twice is better than never
        for message in history["messages"]:
            if message.get("user") == self._workspace.identity["user_id"] and _is_about(message, incident):
                return Place(self.channel, None, message["ts"])
        return None

    async def _require_private(self, place: Place) -> None:
        if await self._workspace.has_outsiders(place.channel):
            raise SlackFailed("chat.postMessage", "shared")

    def _explained(self, failure: SlackFailed, place: Place) -> CannotAnswer:
        if place.channel == self.channel and failure.error in _UNTIL_MENDED:
            problem = _UNTIL_MENDED[failure.error]
            return CannotAnswer(f"Announcements wait ({failure.error}): incident_channel {self.channel} {problem}.")
        return failure


def _is_about(message: dict[str, Any], incident: Incident) -> bool:
    """By the small print that the layout ends with."""
    notes = (block["elements"][0] for block in message.get("blocks", ()) if block["type"] == "context")
    return any(note.get("text", "").startswith(f"Incident {incident.number} · {incident.cluster} ") for note in notes)
