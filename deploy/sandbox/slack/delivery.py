"""How payloads reach the app: each to one of its sockets, or as a signed HTTP request."""

import asyncio
import hashlib
import hmac
import itertools
import json
import secrets
import time
import uuid
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.errors import NotAcknowledged
from deploy.sandbox.slack.events import direct_message_event
from deploy.sandbox.slack.people import APP_ID
from deploy.sandbox.slack.workspace import Message, Workspace

Kind = Literal["slash_commands", "interactive", "events_api"]

MAX_SOCKETS = 10
RETRY_AFTER_SECONDS = (0, 60, 300)


@dataclass(frozen=True)
class SignedRequest:
    """A request as Slack sends it. Send it again to replay it; spoil it with `dataclasses.replace`."""

    url: str
    body: str
    content_type: str
    timestamp: int
    signature: str = ""
    retry: int = 0

    def signed(self, secret: str) -> "SignedRequest":
        digest = hmac.new(secret.encode(), f"v0:{self.timestamp}:{self.body}".encode(), hashlib.sha256).hexdigest()
        return SignedRequest(self.url, self.body, self.content_type, self.timestamp, f"v0={digest}", self.retry)

    async def send(self) -> tuple[int, str]:
        """Return the status and the body of the app's reply."""
        headers = {
            "Content-Type": self.content_type,
            "X-Slack-Request-Timestamp": str(self.timestamp),
            "X-Slack-Signature": self.signature,
        }
        if self.retry:
            headers |= {"X-Slack-Retry-Num": str(self.retry), "X-Slack-Retry-Reason": "http_timeout"}
        async with aiohttp.request("POST", self.url, data=self.body, headers=headers, allow_redirects=False) as reply:
            return reply.status, await reply.text()


class Delivery:
    def __init__(self, workspace: Workspace, ack_seconds: float) -> None:
        self.signing_secret = secrets.token_hex(16)
        self.urls: list[str] = []  # none: Socket Mode
        self.sockets: dict[web.WebSocketResponse, dict[str, asyncio.Future[Json]]] = {}  # with the acks each owes
        self.last_request: SignedRequest | None = None
        self.last_event: Json | None = None
        self._workspace = workspace
        self._ack_seconds = ack_seconds
        self._turn = itertools.count()
        self._background: set[asyncio.Task[object]] = set()

    async def serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        if len(self.sockets) == MAX_SOCKETS:
            self._workspace.violations.append(f"Socket Mode: more than {MAX_SOCKETS} sockets")
            await socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            return socket
        owed = self.sockets[socket] = {}
        try:
            hello = {"type": "hello", "num_connections": len(self.sockets), "connection_info": {"app_id": APP_ID}}
            await socket.send_json(hello)
            async for frame in socket:
                ack = frame.json() if frame.type is web.WSMsgType.TEXT else {}
                waiter = owed.pop(ack.get("envelope_id", ""), None)
                if waiter and not waiter.done():
                    waiter.set_result(ack.get("payload") or {})
        finally:
            del self.sockets[socket]
            for waiter in owed.values():
                if not waiter.done():
                    waiter.set_exception(NotAcknowledged("The app's socket closed before it answered."))
        return socket

    async def send(self, kind: Kind, payload: Json, retry: int = 0) -> Json:
        """Deliver once, and return what came with the acknowledgement."""
        try:
            async with asyncio.timeout(self._ack_seconds):
                return await (self._by_http if self.urls else self._by_socket)(kind, payload, retry)
        except TimeoutError:
            what = payload.get("command") or payload["type"]
            self._workspace.violations.append(f"{what}: no ack within {self._ack_seconds:g} s")
            raise NotAcknowledged(f"The app did not answer {what} within {self._ack_seconds:g} s.") from None
        except (aiohttp.ClientError, ConnectionError) as error:
            raise NotAcknowledged(f"The app could not be reached: {error}") from None

    async def send_event(self, event: Json) -> None:
        """Unlike commands and clicks, an event that is not acknowledged comes again."""
        self.last_event = event
        if not await self._try_event(event, 0):
            self._in_background(self._retry(event, self._workspace.now()))

    def echo(self, message: Message) -> None:
        """An app that hears direct messages also hears its own, and must not answer them."""
        if self._workspace.manifest.is_given and self._workspace.manifest.hears("message.im"):
            self._in_background(self._try_event(direct_message_event(message), 0))

    def _in_background(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def drop_sockets(self) -> None:
        await asyncio.gather(*(socket.close() for socket in self.sockets))

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, self.drop_sockets(), return_exceptions=True)

    async def _retry(self, event: Json, failed_at: float) -> None:
        for retry, seconds in enumerate(RETRY_AFTER_SECONDS, 1):
            while self._workspace.now() < failed_at + seconds:  # noqa: ASYNC110 (a test may move this clock)
                await asyncio.sleep(0.05)
            if await self._try_event(event, retry):
                return

    async def _try_event(self, event: Json, retry: int) -> bool:
        try:
            await self.send("events_api", event, retry)
        except NotAcknowledged:
            return False
        return True

    async def _by_socket(self, kind: Kind, payload: Json, retry: int) -> Json:
        if not self.sockets:
            raise NotAcknowledged("The app is not connected.")
        socket = list(self.sockets)[next(self._turn) % len(self.sockets)]
        id_, is_event = str(uuid.uuid4()), kind == "events_api"
        envelope = {"envelope_id": id_, "type": kind, "payload": payload, "accepts_response_payload": not is_event}
        if is_event:
            envelope |= {"retry_attempt": retry, "retry_reason": "timeout" if retry else ""}
        ack = self.sockets[socket][id_] = asyncio.Future[Json]()
        await socket.send_json(envelope)
        return await ack

    async def _by_http(self, kind: Kind, payload: Json, retry: int) -> Json:
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        url = self.urls[next(self._turn) % len(self.urls)]
        request = SignedRequest(url, body, content_type, int(time.time()), retry=retry).signed(self.signing_secret)
        self.last_request = request
        status, reply = await request.send()
        if status != 200:
            self._workspace.violations.append(f"{kind}: answered with HTTP {status}")
            raise NotAcknowledged(f"The app answered with HTTP {status}.")
        if reply.startswith("{"):
            return dict(json.loads(reply))
        return {"text": reply} if reply else {}
