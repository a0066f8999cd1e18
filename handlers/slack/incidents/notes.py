"""`note`, `todo` and `done`."""

from bot.incidents.notes import TODO, add_note, open_todos, tick_off
from bot.incidents.records import Incident
from bot.incidents.threads import incident_at
from diagnostics.errors import BadInput
from diagnostics.words import listed
from handlers.slack.conversation import Conversation
from handlers.slack.incidents.names import named, with_names
from handlers.slack.incidents.responses import responder
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates.document import document


class Notes:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        routes.verbs["note"] = Verb(self._note, "<text>", "In an incident's thread: keep this for the handover and RCA")
        routes.verbs["todo"] = Verb(self._todo, "<text>", "Likewise, and keep it in every handover until it is done")
        routes.verbs["done"] = Verb(self._done, "[to-do]", "Tick off a to-do, such as 7.1")
        routes.buttons["done"] = self._done

    async def _note(self, conversation: Conversation, text: str) -> None:
        if not (incident := await self._here(conversation)):
            raise BadInput("A note belongs to an incident; mention me with it in that incident's thread.")
        words = await with_names(conversation.workspace, text)
        todo = await add_note(self._ledger, await named(conversation), incident.number, words)
        await conversation.reply(document("incidents/noted", todo=todo))

    async def _todo(self, conversation: Conversation, text: str) -> None:
        await self._note(conversation, text if TODO.match(text) else f"todo: {text}")

    async def _done(self, conversation: Conversation, text: str) -> None:
        """Without an id, in a thread, it means the incident's only open to-do."""
        todo_id = tidy(text).lower().removeprefix("to-do").removeprefix("todo").strip(" #")
        if not todo_id:
            here = await self._here(conversation)
            ids = [todo.id for todo in await open_todos(self._ledger) if not here or todo.incident == here.number]
            if not here or len(ids) != 1:
                raise BadInput(f"Say which to-do is done: {listed(ids, 10, 'or')}." if ids else "No to-do is open.")
            [todo_id] = ids
        person = await responder(self._routes, conversation, "tick off a to-do")
        await conversation.say(await tick_off(self._ledger, person, todo_id))

    async def _here(self, conversation: Conversation) -> Incident | None:
        return await incident_at(self._ledger, conversation.channel, conversation.thread)
