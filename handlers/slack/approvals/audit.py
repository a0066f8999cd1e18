"""What can be looked up: the audit log, and all of a request. Both may run to several pages."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element

from bot.approvals.requests import RequestEvent, load
from bot.ledger.lookup import SPAN, Found, latest, nodes_or_person, time_meant
from bot.ledger.store import Query
from bot.people.directory import Asker
from bot.people.privacy import admit, same_for_channel
from bot.together import Together
from diagnostics.viewer import Shows
from handlers.slack.approvals.cards import request_layout
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates import slack
from templates.document import document

MOST_ENTRIES = 60
_BOOKKEEPING = (RequestEvent.SHOWN, RequestEvent.REMINDED, RequestEvent.PINS_CHANGED)
_PERSON = re.compile(r"<@(\w+)(?:\|[^>]*)?>|@(\S+)")


class Audit:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        self._together = Together[Found]()
        routes.verbs["audit"] = Verb(self._audit, "[nodes] [person] [7d]", "Who did what, and the erased reason")
        routes.buttons["request-details"] = lambda conversation, value: self._details(conversation, f"0 {value}")
        routes.buttons["more-details"] = self._details
        routes.buttons["more-audit"] = self._more_audit

    async def _audit(self, conversation: Conversation, text: str) -> None:
        text = tidy(text)
        if not text and (topic := await self._routes.topic(conversation)):
            text = f"{topic.cluster} {topic.nodes}"
        await conversation.reply(_page(await self._entries(conversation, text), "more-audit", text, 0))

    async def _more_audit(self, conversation: Conversation, value: str) -> None:
        conversation.aloud = False
        start, _, text = value.partition(" ")
        await conversation.reply(_page(await self._entries(conversation, text), "more-audit", text, int(start)))

    async def _details(self, conversation: Conversation, value: str) -> None:
        conversation.aloud = False
        start, _, request_id = value.partition(" ")
        layout = request_layout("details", await load(self._ledger, request_id))
        await conversation.reply(_page(layout, "more-details", request_id, int(start)))

    async def _entries(self, conversation: Conversation, text: str) -> Element:
        clusters = self._routes.services.clusters
        query, names = Query(), []
        for word in text.split():
            if person := _PERSON.fullmatch(word):
                query = replace(query, person=person[1] or person[2])
            elif word.lower() == "me":
                query = replace(query, person=conversation.person.id)
            elif SPAN.fullmatch(word.lower()):
                query = replace(query, since=time_meant(word, self._ledger.now()))
            elif cluster := clusters.named(word):
                query = replace(query, cluster=cluster.name)
            else:
                names.append(word)
        asker = await self._routes.identify(conversation)
        await self._admit(conversation, asker, query.cluster)
        query, nodes = await nodes_or_person(self._ledger, query, names)
        found = await self._together(latest, self._ledger, query, nodes, MOST_ENTRIES)
        shown = [entry for entry in found.entries if entry.kind not in _BOOKKEEPING]
        if not asker.operator or conversation.aloud:  # nothing says what a cluster that is gone kept private
            shown = [entry for entry in shown if entry.cluster in ("", *clusters)]
        return document("audit/entries", found=replace(found, entries=shown), in_slack=True)

    async def _admit(self, conversation: Conversation, asker: Asker, only: str) -> None:
        """Entries name jobs, users and past reasons, so wherever a cluster hides anything they are for operators."""
        for name, cluster in self._routes.services.clusters.items():
            if only in ("", name):
                aloud, conversation.aloud = conversation.aloud, False  # a refusal is private too
                viewer = await admit(cluster, asker, Shows.ANYTHING)
                conversation.aloud = aloud and await same_for_channel(cluster, viewer, Shows.ANYTHING)


def _page(layout: Element, action: str, subject: str, start: int) -> slack.Message:
    return slack.message(layout, start, lambda start: f"{start} {subject}", action)
