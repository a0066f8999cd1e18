"""The local Slack as a test or the demo holds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from aiohttp import web

from deploy.sandbox.slack.api import Api, LostReply, RateLimited
from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.delivery import Delivery, SignedRequest
from deploy.sandbox.slack.errors import NotPossible, Refusal
from deploy.sandbox.slack.manifest import Manifest
from deploy.sandbox.slack.page import Breakable, Page
from deploy.sandbox.slack.people import BOT, OUTSIDER, SIBLING, STAFF, Channel
from deploy.sandbox.slack.tickets import Tickets
from deploy.sandbox.slack.user import User
from deploy.sandbox.slack.waiting import DEADLINE_SECONDS, Found, wait_for
from deploy.sandbox.slack.workspace import Message, Workspace, new_id

MAX_UPLOAD_BYTES = 64 * 2**20


class LocalSlack:
    """A workspace with one app in it, served on loopback for the length of an `async with`.

    With a `manifest`, the app has only the scopes, commands, shortcuts and events named there.
    With a `cluster`, the web page has a panel to break and mend its nodes.
    With `grid`, the workspace is on Enterprise Grid, and `sibling` is a colleague from another of its workspaces.
    """

    def __init__(
        self,
        *,
        manifest: Json | None = None,
        cluster: Breakable | None = None,
        port: int = 0,
        ack_seconds: float = 3,
        grid: bool = False,
    ) -> None:
        self.workspace = workspace = Workspace(Manifest.parse(manifest), grid)
        tickets = Tickets(workspace, trigger_seconds=ack_seconds)
        self._api = Api(workspace, tickets)
        self._delivery = Delivery(workspace, ack_seconds)
        workspace.on_direct_post = self._delivery.echo
        self._port = port
        users = [User(person, workspace, tickets, self._delivery) for person in (*STAFF, OUTSIDER)]
        self.alice, self.bob, self.kim, self.lee, self.outsider = users
        self.sibling = User(SIBLING, workspace, tickets, self._delivery)
        self.ops, self.general, self.partners = workspace.channels.values()
        self.oncall = workspace.groups["S0ONCALL"]
        self.emails = workspace.emails  # by user id
        self.violations = workspace.violations
        self.calls = self._api.calls

        app = web.Application(client_max_size=MAX_UPLOAD_BYTES)
        app.add_routes([*self._api.routes(), web.get("/socket", self._delivery.serve_socket)])
        app.add_routes(Page(workspace, users, cluster).routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.workspace.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        if self.workspace.enterprise_id:
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
            self.workspace.grid_files_url = f"http://127.0.0.1:{self._runner.addresses[1][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._delivery.close()
        await self._runner.cleanup()

    # Connecting an app

    @property
    def url(self) -> str:
        """The web page."""
        return self.workspace.url

    @property
    def env(self) -> dict[str, str]:
        return {
            "SLACK_API_URL": f"{self.url}/api/",
            "SLACK_BOT_TOKEN": self.workspace.bot_token,
            "SLACK_APP_TOKEN": self.workspace.app_token,
            "SLACK_SIGNING_SECRET": self._delivery.signing_secret,
        }

    def install(self, manifest: Json) -> None:
        self.workspace.manifest = Manifest.parse(manifest)

    async def connected(self, sockets: int = 1, *, within: float = DEADLINE_SECONDS) -> None:
        """Wait until exactly this many sockets are open."""
        await wait_for(self.workspace, f"{sockets} sockets", lambda: len(self._delivery.sockets) == sockets, within)

    def deliver_to(self, *urls: str) -> None:
        """Send signed requests to these URLs in turn; with none, go back to Socket Mode."""
        self._delivery.urls = list(urls)

    @property
    def last_request(self) -> SignedRequest:
        if self._delivery.last_request is None:
            raise NotPossible("Nothing has been sent over HTTP.")
        return self._delivery.last_request

    def group_message(self, *users: User, with_app: bool = True) -> Channel:
        """A new group direct message."""
        members = {user.id for user in users} | ({BOT.id} if with_app else set())
        name = f"mpdm-{'--'.join(user.name for user in users)}-1"
        channel = Channel(new_id("C"), name, members, is_private=True, is_mpim=True)
        return self.workspace.channels.setdefault(channel.id, channel)

    # Reading what the app said

    def messages(
        self,
        containing: str = "",
        *,
        channel: Channel | None = None,
        thread: Message | None = None,
        top_level: bool = False,
        public: bool = False,
        only_for: User | None = None,
        direct_to: User | None = None,
        button: str | None = None,
        file: str | None = None,
        after: Message | None = None,
    ) -> list[Message]:
        """The app's messages that meet every condition given, oldest first. `file` is part of a file's name."""
        return [
            message
            for message in self.workspace.messages
            if message.author == BOT
            and (channel is None or message.channel is channel)
            and (thread is None or message.thread_ts == (thread.thread_ts or thread.ts))
            and not (top_level and message.thread_ts)
            and not (public and message.only_for)
            and (only_for is None or message.only_for == only_for.person)
            and (direct_to is None or (message.channel.is_im and direct_to.id in message.channel.members))
            and (after is None or message.ts > after.ts)
            and (file is None or any(file in each.name for each in message.files))
            and (button is None or button in message.buttons)
            and containing in message.text
        ]

    async def message(self, containing: str = "", *, within: float = DEADLINE_SECONDS, **conditions: Any) -> Message:
        """Wait for the newest message that `messages` finds."""
        what = f"a message containing {containing!r}" + (f" with {conditions}" if conditions else "")
        return (await wait_for(self.workspace, what, lambda: self.messages(containing, **conditions), within))[-1]

    async def until(self, condition: Callable[[], Found | None], *, within: float = DEADLINE_SECONDS) -> Found:
        return await wait_for(self.workspace, "a condition", condition, within)

    # Making trouble. `method` is a Web API method, "response_url" or "upload".

    def rate_limit(self, method: str, *, times: int = 1, retry_after: int = 1) -> None:
        self._api.mishaps[method].extend(RateLimited(retry_after) for _ in range(times))

    def refuse(self, method: str, error: str, *, times: int = 1) -> None:
        self._api.mishaps[method].extend(Refusal(error) for _ in range(times))

    def lose_reply(self, method: str) -> None:
        self._api.mishaps[method].append(LostReply())

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Answer every call from the app with HTTP 503. Open sockets stay open."""
        self._api.is_down = True
        try:
            yield
        finally:
            self._api.is_down = False

    async def drop_sockets(self) -> None:
        await self._delivery.drop_sockets()

    async def repeat_event(self) -> None:
        """Deliver the last event again, as Slack does when an acknowledgement is lost."""
        if self._delivery.last_event is None:
            raise NotPossible("No event has been sent.")
        await self._delivery.send("events_api", self._delivery.last_event, retry=1)

    def skip(self, seconds: float) -> None:
        """Move on the clock of triggers, response URLs, rate limits and event retries."""
        self.workspace.skipped_seconds += seconds
