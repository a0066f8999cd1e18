"""`/drainbot handover` and `/drainbot rca`."""

import asyncio
from functools import partial
from xml.etree.ElementTree import Element

from bot.incidents.records import COUNTER, load_many
from bot.incidents.reports.handover import Handover, handovers, shift_start
from bot.incidents.reports.rca import rca
from bot.ledger.lookup import time_meant
from diagnostics.errors import BadInput
from diagnostics.threads import compute
from handlers.slack.conversation import Conversation
from handlers.slack.incidents.card import permalink
from handlers.slack.incidents.responses import incident_meant, privately
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates import slack
from templates.document import document
from templates.markdown import markdown

MOST_LINKS = 8
MOST_OFFERED = 8


class Reports:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger, self._workspace = routes, routes.services.ledger, routes.workspace
        routes.verbs["handover"] = Verb(self._handover, "[24h]", "What is new, fixed and still out, for the next shift")
        routes.verbs["rca"] = Verb(self._rca, "[incident]", "Write an incident's report, into its thread")
        routes.buttons["rca"] = privately(self._rca)
        routes.buttons["share-handover"] = privately(self._share)

    async def _handover(self, conversation: Conversation, text: str) -> None:
        words, now = tidy(text).split(), self._ledger.now()
        cluster = next((word for word in words if word in self._routes.services.clusters), "")
        period = " ".join(word for word in words if word not in (cluster, "since", "last"))
        since = time_meant(period, now) if period else shift_start(self._routes.services.settings.incidents, now)
        for handover in await handovers(self._ledger, since, cluster):
            await conversation.reply(await handover_layout(self._routes, handover, private=not conversation.aloud))

    async def _share(self, conversation: Conversation, value: str) -> None:
        if await self._workspace.has_outsiders(conversation.channel):
            raise BadInput("People of another organisation are in this channel, so I share no cluster details here.")
        cluster, _, since = value.partition(" ")
        [handover] = await handovers(self._ledger, time_meant(since, self._ledger.now()), cluster)
        await conversation.share(slack.message(await handover_layout(self._routes, handover)))

    async def _rca(self, conversation: Conversation, text: str) -> None:
        try:
            number = await incident_meant(self._routes, conversation, text)
        except BadInput:
            if tidy(text):
                raise
            await self._offer_latest(conversation)
            return
        facts = await rca(self._ledger, number)
        incident = facts.standing.incident
        channel, thread = conversation.channel, conversation.thread
        if incident.place:
            channel, thread = incident.place.channel, incident.place.message
        if await self._workspace.has_outsiders(channel):
            raise BadInput("People of another organisation are in that channel; run drainbot rca in a terminal.")
        report = await compute(lambda: markdown(document("incidents/rca", rca=facts)))
        upload = partial(
            self._workspace.client.files_upload_v2,
            channel=channel,
            thread_ts=thread,
            filename=f"incident-{number}-rca.md",
            content=report,
            initial_comment=f"The RCA of incident {number}.",
        )
        await self._workspace.attempt("files.upload", upload)
        if (conversation.channel, conversation.thread) != (channel, thread):
            url = await permalink(self._workspace, incident)
            await conversation.whisper(document("incidents/uploaded", number=number, url=url))

    async def _offer_latest(self, conversation: Conversation) -> None:
        latest = (await self._ledger.record(*COUNTER)).value or 0
        incidents = await load_many(self._ledger, range(latest, max(0, latest - MOST_OFFERED), -1))
        if not incidents:
            raise BadInput("There has been no incident yet, so there is nothing to report on.")
        await conversation.reply(document("incidents/choose", incidents=list(incidents.values())[::-1]))


async def handover_layout(routes: Routes, handover: Handover, private: bool = False) -> Element:
    linked = [one.incident for one in handover.unfinished[:MOST_LINKS]]
    urls = await asyncio.gather(*(permalink(routes.workspace, incident) for incident in linked))
    links = {incident.number: url for incident, url in zip(linked, urls, strict=True)}
    return document("incidents/handover", handover=handover, links=links, most=5, private=private)
