"""Gives a large incident a channel of its own."""

import re
from contextlib import suppress
from itertools import count

from bot.approvals.requests import Place
from bot.incidents.records import Incident, load, number_meant
from bot.incidents.responses import record_channel
from bot.ledger.store import Query
from bot.people.groups import Person, is_group
from diagnostics.errors import BadInput
from handlers.slack.announcer import permalink
from handlers.slack.conversation import Conversation
from handlers.slack.incidents.card import incident_layout
from handlers.slack.incidents.responses import privately, responder
from handlers.slack.routes import Routes
from handlers.slack.workspace import SlackFailed
from templates import slack
from templates.document import document

MAKING_SECONDS = 20  # for which a second click is taken for the same request
MOST_NAMES_TRIED = 5
MOST_INVITED = 100


class OwnChannels:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger, self._workspace = routes, routes.services.ledger, routes.workspace
        routes.buttons["own-channel"] = privately(self._open)

    async def _open(self, conversation: Conversation, value: str) -> None:
        person = await responder(self._routes, conversation, "open a channel")
        incident = await load(self._ledger, number_meant(value))
        if incident.own_channel:
            await self._invite(incident.own_channel.channel, {person.id})
            await conversation.whisper(document("incidents/channel", channel=incident.own_channel.channel))
            return
        if not await self._ledger.first_time(f"channel/{incident.number}", MAKING_SECONDS):
            raise BadInput("Its channel was asked for a moment ago; if none appears, try again in half a minute.")
        channel, name = await self._create(incident)
        layout = await incident_layout(
            self._routes, incident, thread_url=await permalink(self._workspace, incident.place)
        )
        posted = await self._workspace.call("chat.postMessage", channel=channel, **slack.message(layout))
        await record_channel(self._ledger, person, incident.number, Place(channel, None, posted["ts"]), name)
        await self._invite(channel, await self._responders(incident, person))
        if place := incident.place:
            link = slack.message(document("incidents/channel", channel=channel))
            await self._workspace.call("chat.postMessage", channel=place.channel, thread_ts=place.message, **link)

    async def _create(self, incident: Incident) -> tuple[str, str]:
        """As private as the channel that it comes from."""
        origin = (
            await self._workspace.call("conversations.info", channel=incident.place.channel) if incident.place else {}
        )
        private = bool(origin and origin["channel"].get("is_private"))
        stem = re.sub(r"[^a-z0-9_-]+", "-", f"incident-{incident.number}-{incident.cluster}".lower())
        for attempt in count(1):
            name = stem if attempt == 1 else f"{stem}-{attempt}"
            try:
                made = await self._workspace.call("conversations.create", name=name, is_private=private)
                break
            except SlackFailed as failure:
                if failure.error != "name_taken" or attempt == MOST_NAMES_TRIED:
                    raise
        return made["channel"]["id"], name

    async def _responders(self, incident: Incident, person: Person) -> set[str]:
        people = {person.id, *(entry.by for entry in await self._ledger.entries(Query(topic=incident.topic)))}
        for named in self._routes.services.settings.incidents.on_call:
            with suppress(SlackFailed):  # the others are invited all the same
                people.update(await self._workspace.members(named) if is_group(named) else [named])
        return people - {""}

    async def _invite(self, channel: str, people: set[str]) -> None:
        try:
            users = sorted(people)[:MOST_INVITED]
            await self._workspace.call("conversations.invite", channel=channel, users=users, force=True)
        except SlackFailed as failure:
            if failure.error != "already_in_channel":
                raise
