"""`/drainbot pin` and `unpin`."""

from bot.approvals.pins import all_pins, sentences
from bot.people.privacy import admit
from diagnostics.errors import BadInput
from diagnostics.viewer import Shows
from handlers.slack.approvals.arguments import parse
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from templates.document import document


class Pinning:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._pins = routes, routes.approvals.pins
        routes.verbs["pin"] = Verb(self._pin, "<nodes> <why>", 'Mark nodes "do not resume"; by itself, list the pins')
        routes.verbs["unpin"] = Verb(self._unpin, "<nodes>", "Lift your own pin or, as an approver, any")

    async def _pin(self, conversation: Conversation, text: str) -> None:
        typed = await parse(self._routes, conversation, text)
        if text.strip().lower() in ("", typed.cluster.name.lower()):
            await admit(typed.cluster, await self._routes.identify(conversation), Shows.NODES)
            pins = sentences(await all_pins(self._routes.services.ledger, typed.cluster.name))
            await conversation.reply(document("approvals/pins", sentences=pins, cluster=typed.cluster.name))
        else:
            await conversation.say(await self._pins.pin(conversation.person, typed.cluster, typed.targets, typed.note))

    async def _unpin(self, conversation: Conversation, text: str) -> None:
        typed = await parse(self._routes, conversation, text)
        if not typed.targets:
            raise BadInput(f"Name the nodes, like {self._routes.command('drainbot')} unpin node07.")
        await conversation.say(await self._pins.unpin(conversation.person, typed.cluster, typed.targets))
