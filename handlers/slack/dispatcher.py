"""Every request passes here after its ack: it is admitted or refused, done once, and never ends in silence."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import structlog
from cachetools import FIFOCache

from bot.ledger.connection import LedgerUnavailable
from bot.people.groups import NotAllowed, is_among
from diagnostics.errors import CannotAnswer, Refusal
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed

MOST_AT_ONCE = 200
QUEUE_SECONDS = 30  # how long one more waits for its turn
WORK_SECONDS = 300
REPEAT_SECONDS = 25 * 3600  # Slack retries an event for up to a day
_REMEMBERED_HERE = 10_000
_BUG = "That failed inside drainbot; its log has the details for a bug report."

log = structlog.get_logger()


class Dispatcher:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._tasks: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(MOST_AT_ONCE)
        self._seen: FIFOCache[str, None] = FIFOCache(_REMEMBERED_HERE)

    def accept(
        self, request_id: str, conversation: Conversation, summary: str, work: Callable[[], Awaitable[None]]
    ) -> None:
        """Returns at once. `summary` is a few words for the log."""
        if len(self._tasks) >= 5 * MOST_AT_ONCE:  # even the refusals are piling up
            log.warning("request dropped", wish=summary, user=conversation.person.id)
            return
        task = asyncio.create_task(self._serve(request_id, conversation, summary, work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def finish(self, seconds: float) -> None:
        """Waits for the work in hand, and cancels what is left after `seconds`."""
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=seconds)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _serve(
        self, request_id: str, conversation: Conversation, summary: str, work: Callable[[], Awaitable[None]]
    ) -> None:
        if not await self._first_time(request_id):
            log.info("repeated request ignored", wish=summary, user=conversation.person.id)
            return
        started, outcome = time.monotonic(), "answered"
        about = {"wish": summary, "user": conversation.person.id}
        try:
            await self._admit(conversation, summary)
            await self._work(work)
        except Refusal as refusal:
            outcome, about["why"] = "refused", str(refusal)
            await _apologise(conversation, refusal)
        except asyncio.CancelledError:
            await _apologise(conversation, CannotAnswer("drainbot is restarting; please ask again in a minute."))
            raise
        except Exception:
            outcome = "failed"
            log.exception("request failed", wish=summary)
            await _apologise(conversation, CannotAnswer(_BUG))
        log.info(outcome, **about, seconds=round(time.monotonic() - started, 3))

    async def _work(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            async with asyncio.timeout(QUEUE_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise CannotAnswer("I have too many questions in hand just now; please ask again in a minute.") from None
        deadline = asyncio.timeout(WORK_SECONDS)
        try:
            async with deadline:
                await work()
        except TimeoutError:
            if not deadline.expired():
                raise
            raise CannotAnswer(f"I gave up after {WORK_SECONDS // 60} minutes; ask about less, or try again.") from None
        finally:
            self._turns.release()

    async def _admit(self, conversation: Conversation, summary: str) -> None:
        routes = self._routes
        with suppress(SlackFailed):
            if conversation.person.outsider and await routes.workspace.in_enterprise(conversation.person.id):
                conversation.person = replace(conversation.person, outsider=False)
        person = conversation.person
        settings = routes.services.settings
        aloud, conversation.aloud = conversation.aloud, False  # a refusal here is nobody else's business
        async with routes.approvals.refusals(person, summary):
            if person.outsider:
                raise NotAllowed("drainbot answers only to people of the organisation that runs it.")
            askers = (*settings.slack.askers, *settings.approvals.approvers)
            if settings.slack.askers and not await is_among(person, askers, routes.workspace.recent_members):
                raise NotAllowed("You are not among those who may use drainbot; ask its administrator.")
        with suppress(SlackFailed):  # in doubt, answer privately
            conversation.aloud = aloud and not await routes.workspace.has_outsiders(conversation.channel)

    async def _first_time(self, request_id: str) -> bool:
        """Bolt keeps no memory of requests. Without Redis only this replica remembers, but then nothing can change."""
        if request_id in self._seen:
            return False
        self._seen[request_id] = None
        with suppress(LedgerUnavailable, TimeoutError):
            async with asyncio.timeout(1):  # a form must still open within 3 s
                return await self._routes.services.ledger.first_time(f"slack/{request_id}", REPEAT_SECONDS)
        return True


async def _apologise(conversation: Conversation, refusal: Refusal) -> None:
    try:
        await conversation.refuse(refusal)
    except SlackFailed as failure:
        log.error("reply not delivered", channel=conversation.channel, why=str(failure), reply=str(refusal))
