"""Tells Slack what the ledger holds: from one replica at a time, at least once, and no faster than Slack allows."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from xml.etree.ElementTree import Element

import structlog
from cachetools import LRUCache

from bot.approvals.requests import Place
from bot.ledger.entries import Entry
from bot.ledger.sharing import Follower, Handler, lead
from bot.loops import ANNOUNCER
from bot.people.groups import is_group
from handlers.slack.routes import Routes
from handlers.slack.workspace import BLOCKS_REFUSED, SlackFailed, Workspace
from templates import slack
from templates.document import document

POST_SECONDS = 1.1  # in one channel
UPDATE_SECONDS = 1.3  # in the whole workspace
BURST = 4
GRACE_SECONDS = 2  # a post that is cut off before it is recorded would be made again
MOST_REMEMBERED = 10_000
# An outage passes, and so does a token that somebody replaces. Any other refusal would come again at each retry.
TEMPORARY = frozenset(
    {
        *("unreachable", "ratelimited", "rate_limited", "message_limit_exceeded", "request_timeout"),
        *("internal_error", "fatal_error", "service_unavailable", "team_added_to_org", "org_login_required"),
        *("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope"),
    }
)

Render = Callable[[Element], slack.Message]

log = structlog.get_logger()


class Announcer:
    def __init__(self, routes: Routes) -> None:
        self._ledger, self._workspace = routes.services.ledger, routes.workspace
        self._handlers: list[tuple[Collection[str], Handler]] = []
        self._booked_until: dict[str, float] = defaultdict(float)
        self._called: LRUCache[tuple[str, str], bool] = LRUCache(MOST_REMEMBERED)
        routes.loops[ANNOUNCER] = self._run

    def on(self, kinds: Collection[str], handle: Handler) -> None:
        """`handle` gets a topic's new entries of these kinds, maybe more than once. It should draw current state."""
        self._handlers.append((kinds, handle))

    async def post(
        self, place: Place, layout: Element, broadcast: bool = False, render: Render = slack.message
    ) -> Place:
        """In the place's thread, if it has one; with `broadcast`, its channel shows it too. Returns where it is."""
        await self._wait_turn(place.channel, POST_SECONDS)
        where = {"channel": place.channel, "thread_ts": place.thread, "reply_broadcast": broadcast or None}
        posted = await self._send("chat.postMessage", layout, where, render)
        return Place(posted["channel"], place.thread, posted["ts"])

    async def update(self, place: Place, layout: Element) -> None:
        await self._wait_turn("chat.update", UPDATE_SECONDS)
        await self._send("chat.update", layout, {"channel": place.channel, "ts": place.message}, slack.message)

    async def call(self, people: Collection[str], place: Place | None, layout: Element, key: str = "") -> None:
        """Sends a direct message to those of `people` whom a mention at `place` does not reach.

        Slack notifies only a channel's members. Without a place, nothing could be posted, and all of them get one.
        Calls with the same `key` write to each person once, so that a retry wakes nobody twice.
        """
        users = await users_among(self._workspace, people)
        if place and users:
            users -= await channel_members(self._workspace, place.channel)
        if not (users := {user for user in users if not key or (key, user) not in self._called}):
            return
        if not place:
            log.error("announcement refused", outcome="direct-message")
        message = Element("document")
        message.extend(layout)
        if place:
            url = await permalink(self._workspace, place)
            message.extend(document("incidents/not-a-member", channel=place.channel, url=url))
        for user in sorted(users):
            with dropped_if_hopeless(user):
                await self.post(Place(user), message)
            self._called[key, user] = True

    async def _send(self, method: str, layout: Element, where: dict[str, Any], render: Render) -> dict[str, Any]:
        message = render(layout)
        try:
            return await self._workspace.call(method, **where, **message)
        except SlackFailed as failure:
            if failure.error not in BLOCKS_REFUSED:
                raise
            log.error("announcement refused", outcome="plain-text", error=failure.error)
        plain = slack.without_blocks(message)
        if people := [user.attrib["id"] for user in layout.iter("user")]:
            mentions = " ".join(f"<!subteam^{one}>" if is_group(one) else f"<@{one}>" for one in people)
            plain |= {"text": f"{plain['text']}\n{mentions}", "mrkdwn": True}
        return await self._workspace.call(method, **where, **plain, blocks=[])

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


async def users_among(workspace: Workspace, people: Collection[str]) -> set[str]:
    """With each user group's members. A group that cannot be read must not keep the others from being told."""
    users = {person for person in people if not is_group(person)}
    for group in filter(is_group, people):
        with dropped_if_hopeless(group):
            users.update(await workspace.recent_members(group))
    return users - {workspace.identity["user_id"]}


async def channel_members(workspace: Workspace, channel: str) -> set[str]:
    """Nobody, if Slack will not say: a message too many is better than none."""
    members: set[str] = set()
    cursor = None
    with suppress(SlackFailed):
        while cursor != "":
            page = await workspace.call("conversations.members", channel=channel, limit=1000, cursor=cursor)
            members.update(page["members"])
            cursor = page.get("response_metadata", {}).get("next_cursor", "")
    return members


async def permalink(workspace: Workspace, place: Place | None) -> str:
    """Empty if there is none to be had."""
    with suppress(SlackFailed):
        if place and (ts := place.message or place.thread):
            return str((await workspace.call("chat.getPermalink", channel=place.channel, message_ts=ts))["permalink"])
    return ""


def is_hopeless(failure: SlackFailed) -> bool:
    return failure.error not in TEMPORARY


@contextmanager
def dropped_if_hopeless(about: str) -> Iterator[None]:
    try:
        yield
    except SlackFailed as failure:
        if not is_hopeless(failure):
            raise
        log.error("announcement refused", outcome="dropped", about=about, error=failure.error, why=str(failure))
