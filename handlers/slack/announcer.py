"""Tells Slack what the ledger holds: from one replica at a time, at least once, and no faster than Slack allows."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element

import structlog

from bot.approvals.requests import Place
from bot.ledger.entries import Entry
from bot.ledger.sharing import Follower, Handler, lead
from bot.loops import ANNOUNCER
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed
from templates import slack

POST_SECONDS = 1.1  # in one channel
UPDATE_SECONDS = 1.3  # in the whole workspace
BURST = 4
GRACE_SECONDS = 2  # a post that is cut off before it is recorded would be made again
# No retry mends these. Anything else, such as an outage or a revoked token, is tried until it passes.
HOPELESS = frozenset(
    {
        "cant_update_message",
        "channel_not_found",
        "edit_window_closed",
        "invalid_blocks",
        "is_archived",
        "is_inactive",
        "message_not_found",
        "msg_blocks_too_long",
        "msg_too_long",
        "not_in_channel",
        "thread_not_found",
    }
)

log = structlog.get_logger()


class Announcer:
    def __init__(self, routes: Routes) -> None:
        self._ledger, self._workspace = routes.services.ledger, routes.workspace
        self._handlers: list[tuple[Collection[str], Handler]] = []
        self._booked_until: dict[str, float] = defaultdict(float)
        routes.loops[ANNOUNCER] = self._run

    def on(self, kinds: Collection[str], handle: Handler) -> None:
        """`handle` gets a topic's new entries of these kinds, maybe more than once. It should draw current state."""
        self._handlers.append((kinds, handle))

    async def post(self, place: Place, layout: Element, broadcast: bool = False) -> Place:
        """In the place's thread, if it has one; with `broadcast`, its channel shows it too. Returns where it is."""
        await self._wait_turn(place.channel, POST_SECONDS)
        message: slack.Message = slack.message(layout) | {"channel": place.channel, "thread_ts": place.thread}
        posted = await self._workspace.call("chat.postMessage", reply_broadcast=broadcast or None, **message)
        return Place(posted["channel"], place.thread, posted["ts"])

    async def update(self, place: Place, layout: Element) -> None:
        await self._wait_turn("chat.update", UPDATE_SECONDS)
        await self._workspace.call("chat.update", channel=place.channel, ts=place.message, **slack.message(layout))

    async def _run(self) -> None:
        kinds = {kind for kinds, _ in self._handlers for kind in kinds}
        ledger = self._ledger
        await lead(ledger, ANNOUNCER, lambda: Follower(ledger, ANNOUNCER, kinds, self._announce).run(GRACE_SECONDS))

    async def _announce(self, entries: list[Entry]) -> None:
        for kinds, handle in self._handlers:
            if wanted := [entry for entry in entries if entry.kind in kinds]:
                with dropped_if_hopeless(wanted[0].topic):
                    await handle(wanted)

    async def _wait_turn(self, queue: str, seconds: float) -> None:
        now = asyncio.get_running_loop().time()
        self._booked_until[queue] = max(self._booked_until[queue], now) + seconds
        await asyncio.sleep(self._booked_until[queue] - now - BURST * seconds)


def is_hopeless(failure: SlackFailed) -> bool:
    return failure.error in HOPELESS or failure.error.startswith("restricted_action")


@contextmanager
def dropped_if_hopeless(about: str) -> Iterator[None]:
    try:
        yield
    except SlackFailed as failure:
        if not is_hopeless(failure):
            raise
        log.error("announcement dropped", about=about, error=failure.error, why=str(failure))
