"""Slack's Web API, with its failures as sentences."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
from async_lru import alru_cache
from slack_sdk.errors import SlackApiError, SlackClientError, SlackRequestError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from bot.settings import Settings, secret
from diagnostics.errors import BadInput, CannotAnswer

MEMBERS_SECONDS = 5  # an approver who was just removed from the group must not be let in for long
RECENT_SECONDS = 60
SHARING_SECONDS = 60
UNAVAILABLE_PAUSES = (0.5, 1, 2, 4, 8)  # seconds
BLOCKS_REFUSED = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")

_INVITE = "I am not in this channel; add me with /invite, and try again."
_BAD_TOKEN = "Slack does not accept drainbot's token ({error}); check SLACK_BOT_TOKEN, or reinstall the app."
_SENTENCES = {
    "not_in_channel": _INVITE,
    "channel_not_found": _INVITE,
    "is_archived": "That channel is archived; unarchive it, or use another.",
    "missing_scope": "The Slack app lacks a scope for {method}; update it from drainbot manifest, and reinstall it.",
    "expired_trigger_id": "Slack would no longer open the form; try again.",
    "ratelimited": "Slack is rationing drainbot's calls; try again in a minute.",
    "upload_failed": "Slack did not take the file; try again, and check that files.slack.com can be reached.",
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
        # Look-ups are shared, because Slack allows few of them: 20 a minute for user groups.
        self.members = alru_cache(ttl=MEMBERS_SECONDS)(self._read_members)
        self.recent_members = alru_cache(ttl=RECENT_SECONDS)(self._read_members)  # for questions, never for approvals
        self.user = alru_cache(4096, ttl=RECENT_SECONDS)(self._read_user)
        self._channel = alru_cache(1024, ttl=SHARING_SECONDS)(self._read_channel)

    async def sign_in(self) -> None:
        response = await self.attempt("auth.test", self.client.auth_test)
        self.identity = response.data
        granted = {name.lower(): value for name, value in response.headers.items()}.get("x-oauth-scopes", "")
        self.scopes = frozenset(granted.replace(",", " ").split())

    async def call(self, method: str, *, wait: bool = True, **args: Any) -> dict[str, Any]:
        """A Web API method, such as `chat.update`. With `wait`, a 429 or 503 is waited out. Raises SlackFailed."""
        send = getattr(self.client if wait else self.hasty_client, method.replace(".", "_"))
        return dict((await self.attempt(method, lambda: send(**args), wait=wait)).data)

    @staticmethod
    async def attempt(method: str, send: Callable[[], Awaitable[Any]], *, wait: bool = True) -> Any:
        """A 503 says that nothing was done, so it is safe to try again."""
        pauses = list(UNAVAILABLE_PAUSES) if wait else []
        while True:
            try:
                return await send()
            except (SlackClientError, aiohttp.ClientError, TimeoutError) as error:
                if _status(error) != HTTPStatus.SERVICE_UNAVAILABLE or not pauses:
                    raise SlackFailed(method, _code(error)) from None
            await asyncio.sleep(pauses.pop(0))

    async def socket_address(self, app_token: str) -> str:
        try:
            return str((await self.call("apps.connections.open", app_token=app_token))["url"])
        except SlackFailed as failure:
            if failure.error in ("unreachable", "ratelimited"):
                raise
            raise CannotAnswer(f"Slack does not accept SLACK_APP_TOKEN ({failure.error}); make a new one.") from None

    async def has_outsiders(self, channel: str) -> bool:
        return is_shared(await self._channel(channel))

    async def confirmed_email(self, user_id: str) -> str | None:
        user = await self.user(user_id)
        return user["profile"].get("email") if user.get("is_email_confirmed") else None

    async def in_enterprise(self, user_id: str) -> bool:
        """Whether they belong to a workspace of our own Enterprise Grid. A click or a form does not say."""
        if not (ours := self.identity.get("enterprise_id")):
            return False
        return bool((await self.user(user_id)).get("enterprise_user", {}).get("enterprise_id") == ours)

    async def _read_members(self, group: str) -> Collection[str]:
        return list((await self.call("usergroups.users.list", wait=False, usergroup=group))["users"])

    async def _read_channel(self, channel: str) -> dict[str, Any]:
        return dict((await self.call("conversations.info", wait=False, channel=channel))["channel"])

    async def _read_user(self, user_id: str) -> dict[str, Any]:
        return dict((await self.call("users.info", wait=False, user=user_id))["user"])


def is_shared(channel: dict[str, Any]) -> bool:
    """Whether another organisation shares the channel, or has been invited to."""
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


def _status(error: Exception) -> int | None:
    """The SDK's errors carry its own response, or aiohttp's when the body was no JSON."""
    reply = error.response if isinstance(error, SlackApiError) else error
    return getattr(reply, "status_code", None) or getattr(reply, "status", None)


def _code(error: Exception) -> str:
    if isinstance(error, SlackRequestError):
        return "upload_failed"
    data = getattr(error.response, "data", None) if isinstance(error, SlackApiError) else None
    return str(data.get("error", "unreachable")) if isinstance(data, dict) else "unreachable"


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
