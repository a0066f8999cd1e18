"""The buttons on a card. Each holds only a request's id, so it works on any replica and after any restart."""

from collections.abc import Awaitable, Callable
from functools import partial

from bot.approvals.requests import load
from bot.approvals.service import NeedsReason
from bot.people.groups import Person
from handlers.slack.approvals.asking import note_errors
from handlers.slack.approvals.cards import request_layout
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Form, Routes, Submission

FORM = "approve"


class Deciding:
    def __init__(self, routes: Routes) -> None:
        self._approvals = routes.approvals
        routes.buttons["approve"] = self._approve
        routes.buttons["deny"] = partial(self._close, routes.approvals.deny)
        routes.buttons["withdraw"] = partial(self._close, routes.approvals.withdraw)
        routes.forms[FORM] = Form(self._approve_with_reason, note_errors)

    async def _approve(self, conversation: Conversation, request_id: str) -> None:
        conversation.aloud = False  # a refused click is nobody else's business
        try:
            await self._approvals.approve(conversation.person, request_id)
        except NeedsReason as needs:
            layout = request_layout("reason", await load(self._approvals.ledger, request_id), needs=needs)
            await conversation.open_form(layout, FORM, request_id)

    async def _approve_with_reason(self, conversation: Conversation, submission: Submission) -> None:
        await self._approvals.approve(conversation.person, submission.value, submission.fields["note"])

    async def _close(
        self, close: Callable[[Person, str], Awaitable[None]], conversation: Conversation, request_id: str
    ) -> None:
        conversation.aloud = False
        await close(conversation.person, request_id)
