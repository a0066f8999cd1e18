"""What can be looked up: the audit log, and all of a request. Both may run to several pages."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

from bot.approvals.requests import RequestEvent, load
from bot.ledger.lookup import SPAN, latest, time_meant
from bot.ledger.store import Query
from handlers.slack.approvals.cards import request_layout
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates import slack
from templates.document import document

MOST_ENTRIES = 60
_PERSON = re.compile(r"<@(\w+)(?:\|[^>]*)?>|@(\S+)")


class Records:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        routes.verbs["audit"] = Verb(self._audit, "[nodes] [@person] [7d]", "Who did what, and the erased reason")
        routes.buttons["request-details"] = lambda conversation, value: self._details(conversation, f"0 {value}")
        routes.buttons["more-details"] = self._details
        routes.buttons["more-audit"] = self._more_audit

    async def _audit(self, conversation: Conversation, text: str) -> None:
        text = tidy(text)
        if not text and (topic := await self._routes.topic(conversation)):
            text = f"{topic.cluster} {topic.nodes}"
        await conversation.reply(_page(await self._entries(text), "more-audit", text, 0))

    async def _more_audit(self, conversation: Conversation, value: str) -> None:
        conversation.aloud = False
        start, _, text = value.partition(" ")
        await conversation.reply(_page(await self._entries(text), "more-audit", text, int(start)))

    async def _details(self, conversation: Conversation, value: str) -> None:
        conversation.aloud = False
        start, _, request_id = value.partition(" ")
        layout = request_layout("details", await load(self._ledger, request_id))
        await conversation.reply(_page(layout, "more-details", request_id, int(start)))

    async def _entries(self, text: str) -> Element:
        query, nodes = Query(), []
        for word in text.split():
            if person := _PERSON.fullmatch(word):
                query = replace(query, person=person[1] or person[2])
            elif SPAN.fullmatch(word):
                query = replace(query, since=time_meant(word, self._ledger.now()))
            elif word in self._routes.services.clusters:
                query = replace(query, cluster=word)
            else:
                nodes.append(word)
        found = await latest(self._ledger, query, " ".join(nodes), MOST_ENTRIES)
        telling = [entry for entry in found.entries if entry.kind not in (RequestEvent.SHOWN, RequestEvent.REMINDED)]
        return document("audit/entries", found=replace(found, entries=telling), in_slack=True)


def _page(layout: Element, action: str, subject: str, start: int) -> slack.Message:
    return slack.message(layout, start, lambda start: f"{start} {subject}", action)
