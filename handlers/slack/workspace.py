"""Slack's Web API, with its failures as sentences."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from bot.settings import Settings, secret
from diagnostics.errors import BadInput, CannotAnswer

MEMBERS_SECONDS = 5  # an approver who was just removed from the group must not be let in for long
SHARING_SECONDS = 60

_INVITE = "I am not in this channel; add me with /invite, and try again."
_BAD_TOKEN = "Slack does not accept drainbot's token ({error}); check SLACK_BOT_TOKEN, or reinstall the app."
_SENTENCES = {
    "not_in_channel": _INVITE,
    "channel_not_found": _INVITE,
    "is_archived": "That channel is archived; unarchive it, or use another.",
    "missing_scope": "The Slack app lacks a scope for {method}; update it from drainbot manifest, and reinstall it.",
    "expired_trigger_id": "Slack would no longer open the form; try again.",
    "ratelimited": "Slack is rationing drainbot's calls; try again in a minute.",
    "unreachable": "Slack cannot be reached; check the bot's network, and any proxy.",
    **dict.fromkeys(("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"), _BAD_TOKEN),
}


class SlackFailed(CannotAnswer):
    def __init__(self, method: str, error: str) -> None:
        sentence = _SENTENCES.get(error, "Slack refused {method} ({error}); try again, or see drainbot's log.")
        super().__init__(sentence.format(method=method, error=error))
        self.error = error


class Workspace:
    """Who the bot is in Slack, and its calls. No call is repeated after a lost reply, which would post twice."""

    def __init__(self, token: str, session: aiohttp.ClientSession) -> None:
        base_url = (os.environ.get("SLACK_API_URL") or AsyncWebClient.BASE_URL).rstrip("/") + "/"
        patient = [AsyncRateLimitErrorRetryHandler(max_retry_count=3)]
        self.client = AsyncWebClient(token, base_url, session=session, retry_handlers=[*patient])
        self.hasty_client = AsyncWebClient(token, base_url, session=session, retry_handlers=[])
        self.session = session
        self.identity: dict[str, Any] = {}
        self.scopes: frozenset[str] = frozenset()
        self._recent: dict[tuple[str, str], tuple[float, asyncio.Task[dict[str, Any]]]] = {}

    async def sign_in(self) -> None:
        response = await self.attempt("auth.test", self.client.auth_test)
        self.identity = response.data
        granted = {name.lower(): value for name, value in response.headers.items()}.get("x-oauth-scopes", "")
        self.scopes = frozenset(granted.replace(",", " ").split())

    async def call(self, method: str, *, wait: bool = True, **args: Any) -> dict[str, Any]:
        """A Web API method, such as `chat.update`. With `wait`, a 429 is waited out. Raises SlackFailed."""
        send = getattr(self.client if wait else self.hasty_client, method.replace(".", "_"))
        return dict((await self.attempt(method, lambda: send(**args))).data)

    @staticmethod
    async def attempt(method: str, send: Callable[[], Awaitable[Any]]) -> Any:
        try:
            return await send()
        except SlackApiError as error:
            data = getattr(error.response, "data", None)  # a proxy's error page has none
            raise SlackFailed(
                method, data.get("error", "unreachable") if isinstance(data, dict) else "unreachable"
            ) from None
        except (aiohttp.ClientError, TimeoutError):
            raise SlackFailed(method, "unreachable") from None

    async def socket_address(self, app_token: str) -> str:
        try:
            return str((await self.call("apps.connections.open", app_token=app_token))["url"])
        except SlackFailed as failure:
            if failure.error in ("unreachable", "ratelimited"):
                raise
            raise CannotAnswer(f"Slack does not accept SLACK_APP_TOKEN ({failure.error}); make a new one.") from None

    async def members(self, group: str) -> Collection[str]:
        return list((await self._lately("usergroups.users.list", MEMBERS_SECONDS, usergroup=group))["users"])

    async def has_outsiders(self, channel: str) -> bool:
        """Whether another organisation shares the channel."""
        about = (await self._lately("conversations.info", SHARING_SECONDS, channel=channel))["channel"]
        return bool(about.get("is_ext_shared") or about.get("is_pending_ext_shared"))

    async def download(self, url: str, most_bytes: int) -> bytes:
        """A file that somebody attached. The token goes only to Slack."""
        address, api = urlsplit(url), urlsplit(self.client.base_url)
        at_slack = address.scheme == "https" and f".{address.hostname}".endswith(f".{api.hostname}")
        if not at_slack and address[:2] != api[:2]:
            raise BadInput("That file is not stored in Slack; paste its text, or attach the file itself.")

        async def fetch() -> bytes:
            data = bytearray()
            headers = {"Authorization": f"Bearer {self.client.token}"}
            async with self.session.get(url, headers=headers, allow_redirects=False, proxy=self.client.proxy) as reply:
                if reply.status != 200:
                    raise SlackFailed("the download", "missing_scope" if reply.status < 404 else f"HTTP {reply.status}")
                async for chunk in reply.content.iter_any():
                    data += chunk
                    if len(data) > most_bytes:
                        raise BadInput(
                            f"That file is over {most_bytes // 10**6} MB; run drainbot explain on it instead."
                        )
            return bytes(data)

        return bytes(await self.attempt("the download", fetch))

    async def _lately(self, method: str, seconds: float, **args: str) -> dict[str, Any]:
        """Shares a look-up, because these methods allow few calls a minute. A failure is not kept."""
        key, now = (method, str(args)), time.monotonic()
        self._recent = {known: entry for known, entry in self._recent.items() if entry[0] > now}
        if key not in self._recent:
            self._recent[key] = now + seconds, asyncio.create_task(self.call(method, wait=False, **args))
        try:
            return await asyncio.shield(self._recent[key][1])
        except SlackFailed:
            self._recent.pop(key, None)
            raise


def inbound_secret(settings: Settings) -> str:
    """What lets Slack in: the app-level token in socket mode, the signing secret in HTTP mode."""
    if settings.slack.mode == "socket":
        return _required("SLACK_APP_TOKEN", "Basic Information page (an xapp- token with connections:write)")
    return _required("SLACK_SIGNING_SECRET", "Basic Information page")


def _required(name: str, where: str) -> str:
    if value := secret(name):
        return value.get_secret_value()
    raise BadInput(f"{name} is not set; copy it from the Slack app's {where}.")


@asynccontextmanager
async def open_workspace() -> AsyncIterator[Workspace]:
    token = _required("SLACK_BOT_TOKEN", "OAuth & Permissions page (it starts with xoxb-)")
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30)) as session:
        workspace = Workspace(token, session)
        await workspace.sign_in()
        yield workspace
