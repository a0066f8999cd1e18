"""The Bolt app: acknowledges each of Slack's payloads, and turns it into a conversation for the dispatcher."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import ValidationError
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from bot.people.groups import Person
from diagnostics.errors import BadInput
from diagnostics.words import clip
from handlers.slack.commands import run_command, split_verb
from handlers.slack.conversation import FORM_STATE, Conversation
from handlers.slack.dispatcher import Dispatcher
from handlers.slack.home import HomeTab
from handlers.slack.payloads import Payload, attached_text, is_reply, whole_text
from handlers.slack.routes import WORDS, Routes, Submission
from handlers.typed import from_slack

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
        app.event("app_home_opened")(self.home_opened)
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
        self._accept(
            body["trigger_id"], conversation, self._summary(words), partial(self._routes.hear, conversation, words)
        )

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
            among_replies=is_reply(event),
            aloud=aloud,
            direct=not aloud,
            message=event["ts"],
            files=tuple(event.get("files", ())),
        )
        me = rf"<@{self._routes.workspace.identity['user_id']}(\|[^>]*)?>[:,]?"
        words = from_slack(re.sub(me, "", event.get("text", "")))
        verb, _ = split_verb(words, self._routes.verbs)
        if verb == "explain" or verb not in self._routes.verbs:
            words = "\n".join([words, *attached_text(event)])
        self._accept(
            body["event_id"], conversation, self._summary(words), partial(self._routes.hear, conversation, words)
        )

    async def home_opened(self, body: Payload, event: Payload) -> None:
        """Only the organisation's own people have the app, and so its Home tab."""
        if event.get("tab") == "home":
            tab = HomeTab(workspace=self._routes.workspace, person=Person(event["user"]), channel=event["channel"])
            self._accept(body["event_id"], tab, "open Home", partial(self._routes.buttons["refresh-home"], tab, ""))

    async def click(self, ack: AsyncAck, body: Payload, action: Payload) -> None:
        await ack()
        name, value = action["action_id"].partition(":")[0], action.get("value", "")
        conversation, summary = self._interaction(body), f"press {name}"
        is_posted = not body.get("container", {}).get("is_ephemeral")
        conversation.direct = is_posted and conversation.channel.startswith("D")  # the bot posts in no other
        conversation.aloud = is_posted and conversation.thread is not None and not conversation.direct
        with suppress(ValidationError):
            said = WORDS.validate_json(value)
            conversation.thread, summary = conversation.thread or said.thread, self._summary(said.words)
            value = said.words if name == "say" else value
        handle = partial(run_command, self._routes) if name == "say" else self._routes.buttons.get(name, _outdated)
        self._accept(body["trigger_id"], conversation, summary, partial(handle, conversation, value))

    async def shortcut(self, ack: AsyncAck, body: Payload) -> None:
        await ack()
        message, conversation = body.get("message", {}), self._interaction(body)
        conversation.thread = conversation.thread or message.get("ts")
        conversation.files = tuple(message.get("files", ()))
        handle = self._routes.shortcuts.get(body["callback_id"], _outdated)
        text = whole_text(message)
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

    def _summary(self, words: str) -> str:
        """For the log and the ledger, which pastes and people's sentences stay out of."""
        name, rest = split_verb(words, self._routes.verbs)
        if name not in self._routes.verbs:
            return "ask in plain words"
        return name if name == "explain" or "\n" in rest else clip(f"{name} {rest}", 100)

    def _interaction(self, body: Payload) -> Conversation:
        user = body["user"]
        return Conversation(
            workspace=self._routes.workspace,
            person=self._person(user["id"], user.get("username"), user.get("team_id")),
            channel=(body.get("channel") or {}).get("id") or _home_channel(body),
            thread=body.get("message", {}).get("thread_ts") or body.get("container", {}).get("thread_ts"),
            among_replies=is_reply(body.get("message", {})),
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


async def _outdated(conversation: Conversation, value: str) -> None:
    raise BadInput("That button is from another version of drainbot; ask again.")
