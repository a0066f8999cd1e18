"""The buttons on a card. Each holds only a request's id, so it works on any replica and after any restart."""

from collections.abc import Awaitable, Callable
from functools import partial

from bot.approvals.requests import load
from bot.approvals.rules import NotApprover
from bot.approvals.service import NeedsReason
from bot.people.groups import Person
from diagnostics.errors import Refusal
from handlers.slack.approvals.cards import request_layout
from handlers.slack.approvals.requesting import note_errors
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Form, Routes, Submission
from handlers.slack.workspace import SlackFailed
from templates.document import document

Decision = Callable[[Person, str], Awaitable[None]]


class Deciding:
    def __init__(self, routes: Routes) -> None:
        self._approvals = approvals = routes.approvals
        routes.buttons["approve"] = partial(self._press, "approve", approvals.approve)
        routes.buttons["deny"] = partial(self._press, "deny", approvals.deny)
        routes.buttons["withdraw"] = partial(self._press, "withdraw", approvals.withdraw)
        routes.forms["approve"] = Form(partial(self._submit, approvals.approve), note_errors)
        routes.forms["deny"] = Form(partial(self._submit, approvals.deny), _optional_note_errors)

    async def _press(self, verb: str, decide: Decision, conversation: Conversation, request_id: str) -> None:
        conversation.aloud = False  # a refused click is nobody else's business
        try:
            await decide(conversation.person, request_id)
        except NeedsReason as needs:
            layout = request_layout("reason", await load(self._approvals.ledger, request_id), needs=needs, verb=verb)
            await conversation.open_form(layout, verb, request_id)
        except Refusal as refusal:
            await self._refuse(conversation, refusal)

    async def _refuse(self, conversation: Conversation, refusal: Refusal) -> None:
        """Over the card. A message would land at the bottom of the channel, and the button would look dead."""
        others = [each for each in self._approvals.settings.approvers if each != conversation.person.id]
        approvers = others if isinstance(refusal, NotApprover) else None
        layout = partial(document, "approvals/refused", refusal=refusal, approvers=approvers)
        try:
            await conversation.open_form(layout(in_form=True), "refused")
        except SlackFailed:
            await conversation.reply(layout(in_form=False))

    async def _submit(
        self, decide: Callable[[Person, str, str], Awaitable[None]], conversation: Conversation, submission: Submission
    ) -> None:
        await decide(conversation.person, submission.value, submission.fields["note"])


def _optional_note_errors(submission: Submission) -> dict[str, str]:
    return note_errors(submission) if submission.fields["note"].strip() else {}
