"""Acknowledge, Snooze and Resolve, `note` and `mute`, and what a command means in an incident's thread."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from bot.incidents import responses
from bot.incidents.records import Incident, number_meant
from bot.incidents.status import status_of
from bot.incidents.threads import incident_at
from bot.ledger.connection import LedgerUnavailable
from bot.people.groups import NotAllowed, Person, is_among
from diagnostics.errors import BadInput
from diagnostics.hostlist import fold
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Handler, Routes, Topic, Verb
from handlers.slack.workspace import SlackFailed
from handlers.typed import tidy

SNOOZE = timedelta(hours=1)
TOPIC_SECONDS = 1  # a form must still open within 3 s
_NUMBER = re.compile(r"(?:incident)?[ #]*[0-9]+", re.IGNORECASE)


class Responses:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        routes.topic = self._topic
        for name, handle in (("acknowledge", self._acknowledge), ("snooze", self._snooze), ("resolve", self._resolve)):
            routes.buttons[name] = privately(partial(self._click, name))
            routes.verbs[name] = Verb(handle, "", "")
        routes.verbs["ack"] = routes.verbs["acknowledge"]
        routes.verbs["note"] = Verb(self._note, "<text>", "In an incident's thread: keep this for the handover and RCA")
        routes.verbs["mute"] = Verb(self._mute, "<duration> [why]", "Mention nobody for so long; unmute ends it")
        routes.verbs["unmute"] = Verb(self._unmute, "", "")

    async def _topic(self, conversation: Conversation) -> Topic | None:
        with suppress(LedgerUnavailable, TimeoutError):  # questions are answered without the ledger too
            async with asyncio.timeout(TOPIC_SECONDS):
                if incident := await self._here(conversation):
                    now = await status_of(self._ledger, incident)
                    return Topic(incident.cluster, fold(now.nodes("out", "faulty", "unproven") or incident.nodes))
        return None

    async def _click(self, verb: str, conversation: Conversation, value: str) -> None:
        await self._respond(conversation, verb, number_meant(value))

    async def _acknowledge(self, conversation: Conversation, text: str) -> None:
        remark = await self._here(conversation) and not _NUMBER.fullmatch(tidy(text))  # "ack on my way"
        await self._tell(conversation, "acknowledge", "" if remark else text)

    async def _snooze(self, conversation: Conversation, text: str) -> None:
        """In a thread, a bare number is a duration that lacks its unit, and never another incident."""
        words, named = tidy(text), ""
        if not await self._here(conversation):
            named, _, words = words.partition(" ")
        await self._tell(conversation, "snooze", named, responses.span_meant(words)[0] if words else SNOOZE)

    async def _resolve(self, conversation: Conversation, text: str) -> None:
        await self._tell(conversation, "resolve", text)

    async def _tell(self, conversation: Conversation, verb: str, named: str, span: timedelta = SNOOZE) -> None:
        """Responds, and says so unless this is the thread that gets the news anyway."""
        number = await incident_meant(self._routes, conversation, named)
        done = await self._respond(conversation, verb, number, span)
        if not (here := await self._here(conversation)) or here.number != number:
            await conversation.say(f"Incident {number}: {done}")

    async def _respond(self, conversation: Conversation, verb: str, number: int, span: timedelta = SNOOZE) -> str:
        person = await responder(self._routes, conversation, verb)
        if verb == "snooze":
            return await responses.snooze(self._ledger, person, number, span)
        return await (responses.resolve if verb == "resolve" else responses.acknowledge)(self._ledger, person, number)

    async def _note(self, conversation: Conversation, text: str) -> None:
        if not (incident := await self._here(conversation)):
            raise BadInput("A note belongs to an incident; mention me with it in that incident's thread.")
        await responses.note(self._ledger, await _named(conversation), incident.number, text)
        await conversation.say("Noted, for the handover and the RCA.")

    async def _mute(self, conversation: Conversation, text: str) -> None:
        cluster, words, _ = await self._routes.target(conversation, tidy(text))
        if words.lower() in ("off", "0"):
            await self._unmute(conversation, cluster.name)
            return
        span, why = responses.span_meant(words)
        person = await responder(self._routes, conversation, "mute")
        if (incident := await self._here(conversation)) and words == tidy(text):
            await responses.snooze(self._ledger, person, incident.number, span)
        else:
            await conversation.say(await responses.mute(self._ledger, person, cluster.name, span, why))

    async def _unmute(self, conversation: Conversation, text: str) -> None:
        cluster, _, _ = await self._routes.target(conversation, tidy(text))
        person = await responder(self._routes, conversation, "unmute")
        await conversation.say(await responses.unmute(self._ledger, person, cluster.name))

    async def _here(self, conversation: Conversation) -> Incident | None:
        return await incident_at(self._ledger, conversation.channel, conversation.thread)


def privately(handle: Handler) -> Handler:
    """For a button: that a click came too late is no news for the thread."""

    async def click(conversation: Conversation, value: str) -> None:
        conversation.aloud = False
        await handle(conversation, value)

    return click


async def incident_meant(routes: Routes, conversation: Conversation, text: str) -> int:
    """The number given, or that of the incident in whose thread or channel this is."""
    if words := tidy(text):
        return number_meant(words)
    if incident := await incident_at(routes.services.ledger, conversation.channel, conversation.thread):
        return incident.number
    raise BadInput("Give the incident's number, from its message or a handover, or ask in its thread.")


async def responder(routes: Routes, conversation: Conversation, verb: str) -> Person:
    """The person, if they may silence an alarm: whoever may request a change, or is on call."""
    settings, person = routes.services.settings, conversation.person
    allowed = (*settings.approvals.requesters, *settings.approvals.approvers, *settings.incidents.on_call)
    async with routes.approvals.refusals(person, verb):
        if settings.approvals.requesters and not await is_among(person, allowed, routes.workspace.members):
            raise NotAllowed(f"Only those who are on call or may request changes can {verb}; ask one of them.")
    return await _named(conversation)


async def _named(conversation: Conversation) -> Person:
    """A mention carries only an id, which says nothing in a report."""
    person = conversation.person
    with suppress(SlackFailed):
        if not person.name:
            about = await conversation.workspace.call("users.info", wait=False, user=person.id)
            return replace(person, name=about["user"]["name"])
    return person
