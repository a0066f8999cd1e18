"""`/drainbot resume` and every other action: the form, and from it a request."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from xml.etree.ElementTree import Element

from pydantic import TypeAdapter

from bot.approvals.requests import Place, Proposal
from bot.approvals.service import written
from bot.clusters import Cluster
from bot.people.groups import Person
from diagnostics.errors import BadInput, Refusal
from diagnostics.words import clip
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Form, Routes, Submission, Verb, offer
from handlers.slack.workspace import SlackFailed
from handlers.typed import tidy
from templates import slack
from templates.document import document

FORM = "request"
HEAD_START_SECONDS = 0.7  # for a refusal to come before the form opens; Slack allows 3 s in all
LONGEST_TEXT = 1700  # it travels in a button and in the form
ROOM_IN_FORM = 2200


@dataclass(frozen=True, slots=True)
class RequestedAction:
    """What the form carries. Only the warning is believed: all else is checked again when it comes back."""

    cluster: str
    action: str
    text: str
    warned_of: tuple[str, ...] = ()

    def dump(self) -> str:
        value = _WISH.dump_json(self).decode()
        return replace(self, warned_of=()).dump() if self.warned_of and len(value) > ROOM_IN_FORM else value


_WISH = TypeAdapter(RequestedAction)


class Asking:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._clusters = routes, routes.services.clusters
        enabled = {name for cluster in self._clusters.values() for name in cluster.actions}
        for cluster in self._clusters.values():
            for action in cluster.site.offered_actions.values():
                about = f"{action.title}, once an approver agrees" if action.id in enabled else ""
                usage = "<nodes>" if action.returns_to_service else "[what]"
                routes.verbs[action.id] = Verb(partial(self._ask, action.id), usage, about)
        routes.forms[FORM] = Form(self._submit, note_errors)

    async def _ask(self, action_id: str, conversation: Conversation, words: str) -> None:
        cluster, named, assumed = await self._routes.target(conversation, tidy(words))
        wish = RequestedAction(cluster.name, action_id, named or assumed)
        if len(wish.text) > LONGEST_TEXT:
            raise BadInput("That list is too long for one request; write it like node[001-064], or ask in parts.")
        preview = asyncio.create_task(self._preview(conversation, cluster, wish))
        try:
            at_once = action_id in cluster.actions and conversation.trigger_id
            await asyncio.wait([preview], timeout=HEAD_START_SECONDS if at_once else None)
            if preview.done():
                preview.result()
            await self._show_form(conversation, cluster, wish, preview)
        finally:
            preview.cancel()

    async def _preview(self, conversation: Conversation, cluster: Cluster, wish: RequestedAction) -> Proposal:
        if wish.action in cluster.actions:
            await self._place_for_card(conversation)
        return await self._routes.approvals.preview(conversation.person, cluster, wish.action, wish.text)

    async def _show_form(
        self, conversation: Conversation, cluster: Cluster, wish: RequestedAction, preview: asyncio.Task[Proposal]
    ) -> None:
        action = cluster.actions[wish.action]
        layout = partial(document, "approvals/form", action=action, cluster=cluster.name, text=wish.text, refusal=None)
        view_id = None
        if conversation.trigger_id:
            with suppress(SlackFailed):
                view_id = await conversation.open_form(layout(proposal=None), FORM, wish.dump())
        if not view_id:  # only a command or a click can open a form, and only at once
            button = offer(f"{action.title}…", f"{action.id} {cluster.name} {wish.text}", conversation.thread)
            await conversation.reply(document("approvals/offer", proposal=await preview, button=button))
            return
        try:
            proposal = await preview
        except Refusal as refusal:
            with suppress(SlackFailed):  # the form may have been closed
                await conversation.update_form(view_id, layout(refusal=refusal), FORM)
            raise
        with suppress(SlackFailed):
            warned = replace(wish, warned_of=proposal.will_fail)
            await conversation.update_form(view_id, layout(proposal=proposal), FORM, warned.dump())

    async def _submit(self, conversation: Conversation, submission: Submission) -> None:
        wish, note = _WISH.validate_json(submission.value), submission.fields["note"]
        try:
            place = await self._place_for_card(conversation)
            async with conversation.working(lambda: f"Checking {clip(wish.text, 80)} before I ask the approvers…"):
                await self._request(conversation.person, wish, note, place, submission.form_id)
        except Refusal as refusal:
            await _tell(conversation, document("sentence", text=f'{refusal} Your note was: "{written(note)}"'))
            return
        if place.channel != conversation.channel:
            await _tell(conversation, document("approvals/moved", channel=place.channel))

    async def _request(self, person: Person, wish: RequestedAction, note: str, place: Place, form_id: str) -> None:
        if not (cluster := self._clusters.get(wish.cluster)):
            raise BadInput(f"{wish.cluster} is no longer one of my clusters; ask again.")
        await self._routes.approvals.request(
            person, cluster, wish.action, wish.text, note=note, place=place, form_id=form_id, warned_of=wish.warned_of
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
        if channel.startswith("D"):
            return "Approvers cannot see this conversation; ask in a channel."
        try:
            about = (await self._routes.workspace.call("conversations.info", channel=channel))["channel"]
        except SlackFailed as failure:
            if failure.error == "channel_not_found":
                return uninvited
            raise
        if about.get("is_ext_shared") or about.get("is_pending_ext_shared"):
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
