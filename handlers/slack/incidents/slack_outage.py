"""Keeps incidents going to Alertmanager when the bot starts while Slack is down."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from bot.loops import Loops
from bot.services import open_services
from bot.settings import Settings
from handlers.slack.workspace import SlackFailed, open_workspace

RETRY_SECONDS = 10

log = structlog.get_logger()


async def watch_until_slack_answers(settings: Settings, stop: asyncio.Event, on_start: Callable[[], None]) -> None:
    """Returns at once where there is no Alertmanager, or Slack answers. What it records is announced later."""
    if not settings.alertmanager.url or await _slack_answers():
        return
    log.warning("Slack cannot be reached; watching, and sending alerts, until it can")
    async with open_services(settings) as services:
        loops = Loops(services, {})
        loops.start()
        on_start()
        try:
            while not stop.is_set() and not await _slack_answers():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), RETRY_SECONDS)
        finally:
            await loops.stop()


async def _slack_answers() -> bool:
    """A refusal is an answer, and the start that follows reports it."""
    try:
        async with open_workspace():
            return True
    except SlackFailed as failure:
        return failure.error != "unreachable"
