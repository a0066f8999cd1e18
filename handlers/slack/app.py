"""The Bolt app: acknowledges each of Slack's payloads, and turns it into a conversation for the dispatcher."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from pydantic import ValidationError
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from bot.people.groups import Person
from diagnostics.errors import BadInput
from diagnostics.words import clip
from handlers.slack.conversation import FORM_STATE, Conversation
from handlers.slack.dispatcher import Dispatcher
from handlers.slack.routes import WORDS, Routes, Submission
from handlers.typed import from_slack, tidy
from templates.blockkit import text_in

Payload = dict[str, Any]
_ANY = re.compile("")


class Listeners:
    def __init__(self, routes: Routes, dispatcher: Dispatcher) -> None:
        self._routes, self._accept = routes, dispatcher.accept

    def app(self, signing_secret: str | None) -> AsyncApp:
        workspace = self._routes.workspace

        async def authorize() -> AuthorizeResult:  # known since start-up, so no call stands before an ack
            identity = workspace.identity
            return AuthorizeResult(
                enterprise_id=identity.get("enterprise_id"),
                team_id=identity.get("team_id"),
                bot_id=identity.get("bot_id"),
                bot_user_id=identity.get("user_id"),
                bot_token=workspace.client.token,
            )

        quiet = logging.getLogger("slack_bolt")
        quiet.setLevel(logging.ERROR)  # below that it logs whole payloads, response_url and all
        app = AsyncApp(logger=quiet, client=workspace.hasty_client, authorize=authorize, signing_secret=signing_secret)
        app.command(_ANY)(self.command)
        app.action(_ANY)(self.click)
        app.view(_ANY)(self.submission)
        app.shortcut(_ANY)(self.shortcut)
        app.event("app_mention")(self.mention)
        app.event("message")(self.direct_message)
        return app

    async def command(self, ack: AsyncAck, body: Payload) -> None:
        await ack()
        conversation = Conversation(
            workspace=self._routes.workspace,
            person=self._person(body["user_id"], body.get("user_name"), body.get("team_id"), body.get("enterprise_id")),
            channel=body["channel_id"],
            trigger_id=body["trigger_id"],
            response_url=body["response_url"],
        )
        name = body["command"].removeprefix(self._routes.command("")).removeprefix("/")
        words = f"{name if name in self._routes.verbs else ''} {from_slack(body.get('text', ''))}"
        self._accept(body["trigger_id"], conversation, _summary(words), partial(self._say, conversation, words))

    async def mention(self, body: Payload, event: Payload) -> None:
        thread = event.get("thread_ts") or event["ts"]
        self._hear(body, event, thread=thread, aloud=True)

    async def direct_message(self, body: Payload, event: Payload) -> None:
        if event.get("channel_type") == "im" and event.get("subtype") in (None, "file_share", "thread_broadcast"):
            self._hear(body, event, thread=event.get("thread_ts"), aloud=False)

    def _hear(self, body: Payload, event: Payload, thread: str | None, aloud: bool) -> None:
        if event.get("bot_id") or "edited" in event or "user" not in event:
            return
        host_team = None if body.get("is_ext_shared_channel") else body.get("team_id")  # an upload may name no team
        conversation = Conversation(
            workspace=self._routes.workspace,
            person=self._person(event["user"], None, event.get("user_team") or event.get("team") or host_team),
            channel=event["channel"],
            thread=thread,
            among_replies=_is_reply(event),
            aloud=aloud,
            direct=not aloud,
            files=tuple(event.get("files", ())),
        )
        me = rf"<@{self._routes.workspace.identity['user_id']}(\|[^>]*)?>[:,]?"
        words = from_slack(re.sub(me, "", event.get("text", "")))
        verb = _split(words)[0]
        if verb == "explain" or verb not in self._routes.verbs:  # a forwarded message arrives as an attachment
            words = "\n".join([words, *_attached(event)])
        pasted = conversation.files or event.get("attachments") or "\n" in words.strip()
        if verb not in self._routes.verbs and (pasted or (verb and not self._guess(verb))):
            words = f"explain {words}"
        self._accept(body["event_id"], conversation, _summary(words), partial(self._say, conversation, words))

    async def click(self, ack: AsyncAck, body: Payload, action: Payload) -> None:
        await ack()
        name, value = action["action_id"].partition(":")[0], action.get("value", "")
        conversation, summary = self._interaction(body), f"press {name}"
        is_posted = not body.get("container", {}).get("is_ephemeral")
        conversation.direct = is_posted and conversation.channel.startswith("D")  # the bot posts in no other
        conversation.aloud = is_posted and conversation.thread is not None and not conversation.direct
        with suppress(ValidationError):
            said = WORDS.validate_json(value)
            conversation.thread, summary = conversation.thread or said.thread, _summary(said.words)
            value = said.words if name == "say" else value
        handle = self._say if name == "say" else self._routes.buttons.get(name, _outdated)
        self._accept(body["trigger_id"], conversation, summary, partial(handle, conversation, value))

    async def shortcut(self, ack: AsyncAck, body: Payload) -> None:
        await ack()
        message, conversation = body.get("message", {}), self._interaction(body)
        conversation.thread = conversation.thread or message.get("ts")
        conversation.files = tuple(message.get("files", ()))
        handle = self._routes.shortcuts.get(body["callback_id"], _outdated)
        text = "\n".join([_said(message), *_attached(message)])
        self._accept(body["trigger_id"], conversation, body["callback_id"], partial(handle, conversation, text))

    async def submission(self, ack: AsyncAck, body: Payload, view: Payload) -> None:
        state, form = FORM_STATE.validate_json(view["private_metadata"]), self._routes.forms[view["callback_id"]]
        fields = {name: inputs["text"].get("value") or "" for name, inputs in view["state"]["values"].items()}
        submission = Submission(form_id=view["id"], value=state.value, fields=fields)
        if errors := form.errors(submission):
            await ack(response_action="errors", errors=errors)
            return
        await ack()
        conversation = replace(
            self._interaction(body),
            channel=state.channel,
            thread=state.thread,
            among_replies=state.among_replies,
            direct=state.direct,
        )
        summary = f"send the form {view['callback_id']}"
        self._accept(view["id"], conversation, summary, partial(form.submit, conversation, submission))

    async def _say(self, conversation: Conversation, words: str) -> None:
        name, rest = _split(words)
        if verb := self._routes.verbs.get(name or "help"):
            await verb.handle(conversation, rest)
            return
        advice = (
            f"did you mean {guess}?"
            if (guess := self._guess(name))
            else f"see {self._routes.command('drainbot')} help."
        )
        raise BadInput(f'I do not know "{clip(name, 40)}"; {advice}')

    def _guess(self, name: str) -> str:
        return "".join(get_close_matches(name, self._routes.verbs, 1, 0.8))

    def _interaction(self, body: Payload) -> Conversation:
        user = body["user"]
        return Conversation(
            workspace=self._routes.workspace,
            person=self._person(user["id"], user.get("username"), user.get("team_id")),
            channel=(body.get("channel") or {}).get("id") or _home_channel(body),
            thread=body.get("message", {}).get("thread_ts") or body.get("container", {}).get("thread_ts"),
            among_replies=_is_reply(body.get("message", {})),
            trigger_id=body.get("trigger_id"),
            response_url=body.get("response_url"),
        )

    def _person(self, user_id: str, name: str | None, *teams: str | None) -> Person:
        """Anybody whose workspace is not known to be ours is an outsider."""
        identity = self._routes.workspace.identity
        ours = {identity["team_id"], identity.get("enterprise_id"), *self._routes.services.settings.slack.teams}
        return Person(user_id, name or "", outsider=not any(team in ours for team in teams if team))


def _home_channel(body: Payload) -> str:
    """A click in the Home tab names no channel, so the tab carries that of the person's direct messages."""
    view = body.get("view", {})
    return str(view["private_metadata"]) if view.get("type") == "home" else ""


def _split(words: str) -> tuple[str, str]:
    """The verb and what follows it. `@drainbot /drainbot help` is `help`."""
    name, rest = _first_word(words)
    return _first_word(rest) if name == "drainbot" else (name, rest)


def _first_word(words: str) -> tuple[str, str]:
    word, rest = [*words.split(maxsplit=1), "", ""][:2]
    return tidy(word[:100]).lower().removeprefix("/").replace("_", "-"), rest


def _is_reply(message: Payload) -> bool:
    """One that was also sent to the channel is most likely read there."""
    return message.get("thread_ts") not in (None, message.get("ts")) and message.get("subtype") != "thread_broadcast"


def _said(message: Payload) -> str:
    """A person's blocks repeat the `text`. An app's hold the message, and its `text` is only the notification."""
    text, in_blocks = message.get("text") or "", text_in(message.get("blocks"))
    return from_slack((in_blocks or text) if message.get("bot_id") else (text or in_blocks))


def _attached(message: Payload) -> Iterator[str]:
    """Where monitoring tools put their alerts."""
    for attachment in message.get("attachments") or ():
        parts = [attachment.get(key) for key in ("pretext", "title", "text")]
        parts += [f"{field.get('title', '')} {field.get('value', '')}" for field in attachment.get("fields") or ()]
        parts.append(text_in(attachment.get("blocks")))
        yield from_slack("\n".join(filter(None, parts)) or attachment.get("fallback") or "")


def _summary(words: str) -> str:
    """For the log and the ledger, which a paste stays out of."""
    name, rest = _split(words)
    return clip(name if name == "explain" else f"{name} {rest}", 100)


async def _outdated(conversation: Conversation, value: str) -> None:
    raise BadInput("That button is from another version of drainbot; ask again.")
