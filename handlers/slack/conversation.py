"""One person's command, click or mention, and the ways to answer it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import structlog
from pydantic import TypeAdapter

from bot.people.groups import Person
from diagnostics.errors import BadInput, Refusal
from handlers.slack.workspace import BLOCKS_REFUSED, SlackFailed, Workspace
from templates import slack
from templates.document import document
from templates.reports import Offer

PATIENCE_SECONDS = 2.0  # after this long, say that work is under way
_PROGRESS_UPDATES = 5
_NOT_FOR_RESPONSE_URL = ("parse",)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class FormState:
    """What a form carries from its opening to its submission, when Slack no longer says where it was opened."""

    channel: str
    thread: str | None
    among_replies: bool
    direct: bool = False
    value: str


FORM_STATE = TypeAdapter(FormState)


class Suggestion(BadInput):
    """A refusal with buttons for what to try instead."""

    def __init__(self, sentence: str, *offers: Offer) -> None:
        super().__init__(sentence)
        self.offers = offers


@dataclass(kw_only=True)
class Conversation:
    workspace: Workspace
    person: Person
    channel: str
    thread: str | None = None
    among_replies: bool = False  # so the thread is open on their screen, and the channel may not be
    aloud: bool = False  # asked in a thread for all to see, and so answered there
    direct: bool = False  # in their direct messages with the bot, where an ordinary message is private
    trigger_id: str | None = None
    response_url: str | None = field(default=None, repr=False)
    message: str | None = None  # the `ts` of what they wrote
    unasked: bool = False  # nobody waits for it, so it shows no progress: an edit would ring no phone
    files: tuple[dict[str, Any], ...] = ()
    _placeholder: str | None = None  # the `ts` of a message that says that work is under way

    async def reply(self, message: slack.Message | Element) -> None:
        """In the thread if it was asked there, and otherwise only to the asker."""
        message = slack.message(message) if isinstance(message, Element) else message
        try:
            await self._deliver(message)
        except SlackFailed as failure:
            if failure.error not in BLOCKS_REFUSED:
                raise
            log.error("blocks refused; sent as text", error=failure.error)
            await self._deliver(slack.without_blocks(message))
        self._placeholder = None

    async def say(self, sentence: str) -> None:
        await self.reply(document("sentence", text=sentence))

    async def refuse(self, refusal: Refusal) -> None:
        offers = refusal.offers if isinstance(refusal, Suggestion) else ()
        await self.reply(document("suggestion", text=refusal, offers=offers))

    async def whisper(self, message: slack.Message | Element) -> None:
        """Only to the asker."""
        message = slack.message(message) if isinstance(message, Element) else message
        if self.direct:
            await self.post(message)
            return
        post = partial(self.workspace.call, "chat.postEphemeral", channel=self.channel, user=self.person.id, **message)
        if self.among_replies:  # a response_url cannot whisper in a thread, and nothing can in one without replies
            with suppress(SlackFailed):
                await post(thread_ts=self.thread)
                return
        if not await self._respond(message, response_type="ephemeral", replace_original=False):
            await post()

    async def post(self, message: slack.Message) -> str:
        """To the channel or thread. Returns the message's `ts`."""
        posted = await self.workspace.call("chat.postMessage", channel=self.channel, thread_ts=self.thread, **message)
        return str(posted["ts"])

    async def share(self, message: slack.Message) -> None:
        """Makes public the private message that was clicked. A response_url needs no membership of the channel."""
        await self.require_shareable()
        where = {"thread_ts": self.thread} if self.thread else {}
        if await self._respond(message, response_type="in_channel", replace_original=False, **where):
            await self._respond({}, delete_original=True)
        else:
            await self.post(message)

    async def require_shareable(self) -> None:
        try:
            has_outsiders = await self.workspace.has_outsiders(self.channel)
        except SlackFailed as failure:
            if failure.error not in ("channel_not_found", "missing_scope"):
                raise
            raise BadInput(
                "Slack does not tell me who is in this conversation, so I share nothing here; use a channel I am in."
            ) from None
        if has_outsiders:
            raise BadInput("People of another organisation are in this channel, so I share no cluster details here.")

    def form(self, layout: Element, callback_id: str, value: str = "") -> dict[str, Any]:
        state = FormState(
            channel=self.channel, thread=self.thread, among_replies=self.among_replies, direct=self.direct, value=value
        )
        return slack.form(layout, callback_id, FORM_STATE.dump_json(state).decode())

    async def open_form(self, layout: Element, callback_id: str, value: str = "") -> str:
        """Must come within 3 s of the click, so before any probe. Returns the view's id."""
        view = self.form(layout, callback_id, value)
        opened = await self.workspace.call("views.open", wait=False, trigger_id=self.trigger_id, view=view)
        return str(opened["view"]["id"])

    async def update_form(self, view_id: str, layout: Element, callback_id: str, value: str = "") -> None:
        await self.workspace.call("views.update", view_id=view_id, view=self.form(layout, callback_id, value))

    @asynccontextmanager
    async def working(self, status: Callable[[], str]) -> AsyncIterator[None]:
        """If the work takes long, shows `status()` now and then. The reply takes its place where Slack allows.

        A message that only the asker sees cannot be replaced, so there is at most one of those.
        """
        done = asyncio.Event()

        async def show() -> None:
            shown = ""
            updates = _PROGRESS_UPDATES if self.aloud or self.direct else 1
            for update in range(0 if self.unasked else updates):
                with suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), PATIENCE_SECONDS * 2**update)
                    return
                if shown != (shown := status()):
                    with suppress(SlackFailed):
                        self._placeholder = await self._deliver(slack.message(document("sentence", text=shown)))

        shower = asyncio.create_task(show())
        try:
            yield
        finally:
            done.set()
            await shower  # not cancelled, or a late placeholder could land on top of the answer

    async def _deliver(self, message: slack.Message) -> str | None:
        """Over the placeholder, if there is one. Returns the message's `ts`, if it can be edited."""
        if not self.aloud and not self.direct:
            await self.whisper(message)
            if self._placeholder:  # it was posted before the answer turned out to be private
                note = slack.message(document("sentence", text="I am answering this privately."))
                await self.workspace.call("chat.update", channel=self.channel, ts=self._placeholder, **note)
            return None
        if not self._placeholder:
            return await self.post(message)
        await self.workspace.call("chat.update", channel=self.channel, ts=self._placeholder, **message)
        return self._placeholder

    async def _respond(self, message: slack.Message, **options: Any) -> bool:
        async def send() -> bool:
            body = {key: value for key, value in message.items() if key not in _NOT_FOR_RESPONSE_URL}
            proxy = self.workspace.client.proxy
            async with self.workspace.session.post(str(self.response_url), json=body | options, proxy=proxy) as reply:
                reply.raise_for_status()
                return True

        with suppress(SlackFailed):
            return bool(self.response_url and await self.workspace.attempt("the response_url", send))
        return False
