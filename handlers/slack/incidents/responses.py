"""Acknowledge, Snooze, Resolve and `mute`, and what a command means in an incident's thread."""

import asyncio
import re
from contextlib import suppress
from datetime import timedelta
from functools import partial

from bot.incidents import responses, silences
from bot.incidents.records import Incident, load, muted_until, number_meant
from bot.incidents.status import status_of
from bot.incidents.threads import incident_at
from bot.ledger.connection import LedgerUnavailable
from bot.people.groups import NotAllowed, Person, is_among
from diagnostics.errors import BadInput
from diagnostics.hostlist import fold
from diagnostics.masking import mask
from diagnostics.words import clip
from handlers.slack.conversation import Conversation
from handlers.slack.incidents.names import named, with_names
from handlers.slack.routes import Handler, Routes, Topic, Verb
from handlers.typed import tidy
from templates.document import document

CONFIRMED = "anyway"
SNOOZE = timedelta(hours=1)
TOPIC_SECONDS = 1  # a form must still open within 3 s
_NUMBER = re.compile(r"(?:incident)?[ #]*[0-9]+\b", re.IGNORECASE)
_OFF = ("off", "0", "end", "stop", "cancel")


class Responses:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        routes.topic = self._topic
        for name, handle, usage, about in (
            ("acknowledge", self._acknowledge, "[incident]", "Say that you are on it, which stops the reminder"),
            ("snooze", self._snooze, "[incident] [4h]", "Mention nobody for one incident; unsnooze ends that"),
            ("unsnooze", self._unsnooze, "[incident]", "End a snooze"),
            ("resolve", self._resolve, "[incident] [why]", "Close an incident by hand"),
            ("mute", self._mute, "<duration> [why]", "Mention nobody for a whole cluster; unmute ends that"),
            ("unmute", self._unmute, "", "End a mute or, in an incident's thread, a snooze"),
        ):
            routes.verbs[name] = Verb(handle, usage, about)
        routes.verbs["ack"] = Verb(self._acknowledge, "", "")
        for name in ("acknowledge", "snooze", "unsnooze", "resolve"):
            routes.buttons[name] = privately(partial(self._click, name))

    async def _topic(self, conversation: Conversation) -> Topic | None:
        with suppress(LedgerUnavailable, TimeoutError):  # questions are answered without the ledger too
            async with asyncio.timeout(TOPIC_SECONDS):
                if incident := await self._here(conversation):
                    now = await status_of(self._ledger, incident)
                    return Topic(incident.cluster, fold(now.nodes("out", "faulty", "unproven") or incident.nodes))
        return None

    async def _click(self, verb: str, conversation: Conversation, value: str) -> None:
        """The value of Resolve is the number and, once the person has confirmed, CONFIRMED and their reason."""
        digits, _, rest = value.partition(" ")
        number, person = number_meant(digits), await responder(self._routes, conversation, verb)
        if verb == "resolve":
            await self._close(conversation, number, rest.removeprefix(CONFIRMED).strip(), rest.startswith(CONFIRMED))
        elif verb == "snooze":
            await self._confirm(conversation, number, await silences.snooze(self._ledger, person, number, SNOOZE))
        else:
            step = silences.unsnooze if verb == "unsnooze" else responses.acknowledge
            await self._confirm(conversation, number, await step(self._ledger, person, number))

    async def _acknowledge(self, conversation: Conversation, text: str) -> None:
        number, _ = await self._meant(conversation, text)  # "ack on my way"
        person = await responder(self._routes, conversation, "acknowledge")
        await self._confirm(conversation, number, await responses.acknowledge(self._ledger, person, number))

    async def _snooze(self, conversation: Conversation, text: str) -> None:
        """In a thread, a bare number is a duration that lacks its unit, and never another incident."""
        here = await self._here(conversation)
        number, words = (here.number, tidy(text)) if here else await self._meant(conversation, text)
        if words.lower() in _OFF:
            await self._unsnooze(conversation, str(number))
            return
        span, why = silences.span_meant(words) if words else (SNOOZE, "")
        person = await responder(self._routes, conversation, "snooze")
        await self._confirm(conversation, number, await silences.snooze(self._ledger, person, number, span, why))

    async def _unsnooze(self, conversation: Conversation, text: str) -> None:
        number, _ = await self._meant(conversation, text)
        person = await responder(self._routes, conversation, "unsnooze")
        incident = await load(self._ledger, number)
        if not silences.is_snoozed(incident, self._ledger.now()) and await muted_until(self._ledger, incident.cluster):
            raise BadInput(
                f"Incident {number} is not snoozed, but all of {incident.cluster} is muted; unmute ends that."
            )
        await self._confirm(conversation, number, await silences.unsnooze(self._ledger, person, number))

    async def _resolve(self, conversation: Conversation, text: str) -> None:
        await self._close(conversation, *await self._meant(conversation, text), confirmed=False)

    async def _close(self, conversation: Conversation, number: int, why: str, confirmed: bool) -> None:
        person = await responder(self._routes, conversation, "resolve")
        why = clip(mask(await with_names(conversation.workspace, why)), 300)
        try:
            done = await responses.resolve(self._ledger, person, number, why, confirmed)
        except responses.StillBroken as broken:
            value = f"{number} {CONFIRMED} {why}"
            await conversation.reply(document("incidents/still-broken", number=number, broken=broken, value=value))
        else:
            await self._confirm(conversation, number, done)

    async def _mute(self, conversation: Conversation, text: str) -> None:
        """In an incident's thread it means that incident, unless it names a cluster."""
        cluster, words, _ = await self._routes.target(conversation, tidy(text))
        if words.lower() in _OFF:
            await self._unmute(conversation, "" if words == tidy(text) else cluster.name)
        elif words and words == tidy(text) and await self._here(conversation):
            await self._snooze(conversation, words)
        else:
            span, why = silences.span_meant(words)
            person = await responder(self._routes, conversation, "mute")
            await conversation.say(await silences.mute(self._ledger, person, cluster.name, span, why))

    async def _unmute(self, conversation: Conversation, text: str) -> None:
        """It ends whatever `mute` would have begun here, and says what is still silent."""
        if _NUMBER.fullmatch(tidy(text)):
            await self._unsnooze(conversation, text)
            return
        cluster, _, _ = await self._routes.target(conversation, tidy(text))
        here, is_muted = await self._here(conversation), await muted_until(self._ledger, cluster.name)
        if here and not tidy(text) and silences.is_snoozed(here, self._ledger.now()):
            await self._unsnooze(conversation, "")
            if is_muted:
                await conversation.say(f"All of {cluster.name} is still muted; another unmute ends that.")
            return
        person = await responder(self._routes, conversation, "unmute")
        done = (
            await silences.unmute(self._ledger, person, cluster.name) if is_muted else f"{cluster.name} is not muted."
        )
        await conversation.reply(
            document("incidents/unmuted", done=done, snoozed=await silences.snoozed(self._ledger, cluster.name))
        )

    async def _meant(self, conversation: Conversation, text: str) -> tuple[int, str]:
        """The incident, and the words that follow. In a thread, "2 nodes are left" is not about incident 2."""
        words, here = tidy(text), await self._here(conversation)
        match = _NUMBER.match(words)
        if here and not (match and (match.end() == len(words) or not words[0].isdigit())):
            return here.number, words
        if not match:
            raise BadInput("Give the incident's number first, from its message or a handover, or ask in its thread.")
        return number_meant(match[0]), words[match.end() :].strip(" ,:")

    async def _confirm(self, conversation: Conversation, number: int, done: str) -> None:
        """Where it was asked, unless that is the incident's thread, which gets the news anyway."""
        place = (await load(self._ledger, number)).place
        if not place or (place.channel, place.message) != (conversation.channel, conversation.thread):
            await conversation.say(f"Incident {number}: {done}")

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
        if settings.approvals.requesters and not await is_among(person, allowed, routes.workspace.recent_members):
            raise NotAllowed(f"Only those who are on call or may request changes can {verb}; ask one of them.")
    return await named(conversation)
