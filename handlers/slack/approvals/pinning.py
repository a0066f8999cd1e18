"""`/drainbot pin` and `unpin`."""

import re

from bot.approvals.pins import all_pins, sentences
from diagnostics.errors import BadInput
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates.document import document

_WORD = re.compile(r"(?:\[[^\[\]]*\]|\S)+")  # brackets may hold spaces
_NUMBERS = re.compile(r"\[[^\[\]]*\]|[0-9]+")


class Pinning:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        routes.verbs["pin"] = Verb(self._pin, "<nodes> <why>", 'Mark nodes "do not resume"; by itself, list the pins')
        routes.verbs["unpin"] = Verb(self._unpin, "<nodes>", "Lift that mark (approvers only)")

    async def _pin(self, conversation: Conversation, text: str) -> None:
        words = _WORD.findall(text)
        # Only the first word can name a cluster: the last belongs to the reason.
        named = tidy(words.pop(0)) if words and tidy(words[0]) in self._routes.services.clusters else ""
        cluster, _, assumed = await self._routes.target(conversation, named)
        if not words:
            pins = sentences(await all_pins(self._routes.services.ledger, cluster.name))
            await conversation.reply(document("approvals/pins", sentences=pins, cluster=cluster.name))
            return
        count = 0 if assumed and not _NUMBERS.search(words[0]) else _count_nodes(words)
        nodes, why = tidy(" ".join(words[:count])) if count else assumed, " ".join(words[count:])
        await conversation.say(await self._routes.approvals.pin(conversation.person, cluster, nodes, why))

    async def _unpin(self, conversation: Conversation, text: str) -> None:
        cluster, named, assumed = await self._routes.target(conversation, tidy(text))
        if not (nodes := named or assumed):
            raise BadInput(f"Name the nodes, like {self._routes.command('drainbot')} unpin node07.")
        await conversation.say(await self._routes.approvals.unpin(conversation.person, cluster, nodes))


def _count_nodes(words: list[str]) -> int:
    """The first word, and those after it that follow a comma or differ from it only in their numbers."""
    shape = _NUMBERS.sub("0", tidy(words[0]))
    for count, word in enumerate(words[1:], 1):
        after_comma = words[count - 1].endswith(",") and _NUMBERS.search(word)
        if not after_comma and _NUMBERS.sub("0", tidy(word)) != shape:
            return count
    return len(words)
