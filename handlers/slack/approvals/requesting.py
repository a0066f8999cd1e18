"""`/drainbot resume` and every other action: the form, and from it a request."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from xml.etree.ElementTree import Element

from pydantic import TypeAdapter

from bot.approvals.requests import Place, Proposal
from bot.approvals.rules import LONGEST_NOTE, written
from bot.clusters import Cluster
from bot.incidents.threads import thread_for
from bot.people.groups import Person
from diagnostics.actions import Action
from diagnostics.errors import BadInput, Refusal
from diagnostics.hostlist import expand
from diagnostics.masking import mask
from diagnostics.words import clip
from handlers.slack.approvals.arguments import parse
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Form, Routes, Submission, Verb, offer
from handlers.slack.workspace import SlackFailed, is_shared
from templates import slack
from templates.document import document

FORM = "request"
HEAD_START_SECONDS = 0.7  # for a refusal to come before the form opens; Slack allows 3 s in all
LONGEST_TEXT = 1700  # it travels in a button and in the form
ROOM_IN_FORM = 2200
ROOM_IN_BUTTON = 1800
_USAGE = {"node": "<nodes> [note]", "job": "<jobs> [note]", "controller": "[note]"}


@dataclass(frozen=True, slots=True)
class RequestedAction:
    """What the form carries. Only the warning is believed: all else is checked again when it comes back."""

    cluster: str
    action: str
    text: str
    warned_of: tuple[str, ...] = ()

    def dump(self) -> str:
        value = _REQUESTED.dump_json(self).decode()
        return replace(self, warned_of=()).dump() if self.warned_of and len(value) > ROOM_IN_FORM else value


_REQUESTED = TypeAdapter(RequestedAction)


class Requesting:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._clusters = routes, routes.services.clusters
        for cluster in self._clusters.values():
            for action in cluster.site.offered_actions.values():
                enabled = any(action.id in each.actions for each in self._clusters.values())
                about = f"{action.title}, once an approver agrees" if enabled else f"{action.title} (not enabled here)"
                routes.verbs[action.id] = Verb(partial(self._ask, action), _USAGE[action.subject], about)
        routes.forms[FORM] = Form(self._submit, note_errors)

    async def _ask(self, action: Action, conversation: Conversation, words: str) -> None:
        typed = await parse(self._routes, conversation, words, action.subject)
        cluster, asked = typed.cluster, RequestedAction(typed.cluster.name, action.id, typed.targets)
        if len(asked.text) > LONGEST_TEXT:
            raise BadInput("That list is too long for one request; write it like node[001-064], or ask in parts.")
        preview = asyncio.create_task(self._preview(conversation, cluster, asked))
        try:
            at_once = action.id in cluster.actions and conversation.trigger_id
            await asyncio.wait([preview], timeout=HEAD_START_SECONDS if at_once else None)
            if preview.done():
                preview.result()
            await self._show_form(conversation, asked, clip(mask(typed.note), LONGEST_NOTE), preview)
        finally:
            preview.cancel()

    async def _preview(self, conversation: Conversation, cluster: Cluster, asked: RequestedAction) -> Proposal:
        if asked.action in cluster.actions:
            await self._place_for_card(conversation)
        return await self._routes.approvals.preview(conversation.person, cluster, asked.action, asked.text)

    async def _show_form(
        self, conversation: Conversation, asked: RequestedAction, note: str, preview: asyncio.Task[Proposal]
    ) -> None:
        action = self._clusters[asked.cluster].actions[asked.action]
        layout = partial(document, "approvals/form", action=action, asked=asked, note=note, refusal=None)
        view_id = None
        if conversation.trigger_id:
            with suppress(SlackFailed):
                view_id = await conversation.open_form(layout(proposal=None), FORM, asked.dump())
        if not view_id:  # only a command or a click can open a form, and only at once
            words = f"{action.id} {asked.cluster} {asked.text} {note}".strip()[:ROOM_IN_BUTTON]
            button = offer(f"{action.title}…", words, conversation.thread)
            await conversation.reply(document("approvals/offer", proposal=await preview, button=button))
            return
        try:
            proposal = await preview
        except Refusal as refusal:
            with suppress(SlackFailed):  # the form may have been closed
                await conversation.update_form(view_id, layout(refusal=refusal), FORM)
            raise
        with suppress(SlackFailed):
            warned = replace(asked, warned_of=proposal.will_fail)
            await conversation.update_form(view_id, layout(proposal=proposal), FORM, warned.dump())

    async def _submit(self, conversation: Conversation, submission: Submission) -> None:
        asked, note = _REQUESTED.validate_json(submission.value), submission.fields["note"]
        try:
            place = await self._place_for_card(conversation)
            async with conversation.working(lambda: f"Checking {clip(asked.text, 80)} before I ask the approvers…"):
                await self._request(conversation.person, asked, note, place, submission.form_id)
        except Refusal as refusal:
            await _tell(conversation, document("sentence", text=f'{refusal} Your note was: "{written(note)}"'))
            return
        if place.channel != conversation.channel:
            await _tell(conversation, document("approvals/moved", channel=place.channel))

    async def _request(self, person: Person, asked: RequestedAction, note: str, place: Place, form_id: str) -> None:
        if not (cluster := self._clusters.get(asked.cluster)):
            raise BadInput(f"{asked.cluster} is no longer one of my clusters; ask again.")
        incident = None
        with suppress(BadInput):  # jobs have none, and a wrong list is refused below
            incident = await thread_for(self._routes.services.ledger, cluster.name, expand(asked.text))
        await self._routes.approvals.request(
            person,
            cluster,
            asked.action,
            asked.text,
            note=note,
            place=place,
            form_id=form_id,
            warned_of=asked.warned_of,
            incident=incident,
        )

    async def _place_for_card(self, conversation: Conversation) -> Place:
        """Where it was asked or, if approvers could not see it there or outsiders could, the incident channel."""
        obstacle = await self._obstacle(conversation.channel)
        if not obstacle:
            return Place(conversation.channel, conversation.thread)
        if (channel := self._routes.services.settings.slack.incident_channel) and not await self._obstacle(channel):
            return Place(channel)
        raise BadInput(obstacle)

    async def _obstacle(self, channel: str) -> str:
        uninvited = "I am not in this channel, so I cannot post the card; add me with /invite, and ask again."
        unseen = "Approvers cannot see this conversation; ask in a channel."
        if channel.startswith("D"):
            return unseen
        try:
            about = (await self._routes.workspace.call("conversations.info", channel=channel))["channel"]
        except SlackFailed as failure:
            if failure.error == "channel_not_found":
                return uninvited
            raise
        if about.get("is_mpim") or about.get("is_im"):
            return unseen
        if is_shared(about):
            return "People of another organisation are in this channel; ask in one of your own."
        return uninvited if about.get("is_member") is False or about.get("is_archived") else ""


def note_errors(submission: Submission) -> dict[str, str]:
    try:
        written(submission.fields["note"])
    except BadInput as error:
        return {"note": str(error)}
    return {}


async def _tell(conversation: Conversation, layout: Element) -> None:
    """A form comes back without a response_url, so where the bot is no member only a direct message arrives."""
    try:
        await conversation.whisper(layout)
    except SlackFailed:
        await conversation.workspace.call("chat.postMessage", channel=conversation.person.id, **slack.message(layout))
