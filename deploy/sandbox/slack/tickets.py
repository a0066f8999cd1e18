"""The short-lived rights that come with an interaction: a trigger_id and a response_url."""

import secrets
from dataclasses import dataclass

from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.errors import Refusal, Violation
from deploy.sandbox.slack.people import Channel, Person
from deploy.sandbox.slack.workspace import Message, Workspace

RESPONSE_SECONDS = 30 * 60
RESPONSE_USES = 5


@dataclass
class Trigger:
    person: Person
    expires: float
    is_used: bool = False


@dataclass
class Responder:
    person: Person
    channel: Channel
    expires: float
    clicked: Message | None = None
    uses: int = 0


class Tickets:
    def __init__(self, workspace: Workspace, trigger_seconds: float) -> None:
        self._workspace = workspace
        self._trigger_seconds = trigger_seconds
        self._triggers: dict[str, Trigger] = {}
        self._responders: dict[str, Responder] = {}

    def trigger_id(self, person: Person) -> str:
        key = secrets.token_hex(12)
        self._triggers[key] = Trigger(person, self._workspace.now() + self._trigger_seconds)
        return key

    def exchange(self, trigger_id: str) -> Person:
        trigger = self._triggers.get(trigger_id)
        if trigger is None:
            raise Violation("invalid_trigger_id")
        if trigger.is_used:
            raise Violation("exchanged_trigger_id")
        if self._workspace.now() > trigger.expires:
            raise Violation("expired_trigger_id")
        trigger.is_used = True
        return trigger.person

    def response_url(self, person: Person, channel: Channel, clicked: Message | None = None) -> str:
        key = secrets.token_hex(12)
        self._responders[key] = Responder(person, channel, self._workspace.now() + RESPONSE_SECONDS, clicked)
        return f"{self._workspace.url}/respond/{key}"

    def respond(self, key: str, body: Json) -> None:
        responder = self._spend(key)
        # A slash command's URL cannot replace or delete what it posted: Slack ignores the flags, and posts again.
        original = responder.clicked
        replaces = body.get("replace_original", responder.clicked is not None)
        if original and body.get("delete_original"):
            if not original.deleted:
                original.delete()
            if body.get("text") or body.get("blocks"):
                self._post(responder, body)
        elif original and replaces:
            if original.deleted:
                raise Refusal("message_not_found")
            original.edit(self._workspace.content_from(body))
        else:
            self._post(responder, body)

    def _spend(self, key: str) -> Responder:
        responder = self._responders.get(key)
        if responder is None:
            raise Violation("invalid_url")
        if self._workspace.now() > responder.expires:
            raise Violation("expired_url")
        if responder.uses == RESPONSE_USES:
            raise Violation("used_url")
        responder.uses += 1
        return responder

    def _post(self, responder: Responder, body: Json) -> None:
        if responder.channel.is_archived:
            raise Refusal("is_archived")
        only_for = None if body.get("response_type") == "in_channel" else responder.person
        self._workspace.post(
            responder.channel,
            self._workspace.content_from(body),
            thread_ts=None if only_for else body.get("thread_ts"),  # a private one never reaches a thread
            only_for=only_for,
        )
