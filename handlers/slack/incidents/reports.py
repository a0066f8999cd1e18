"""`/drainbot handover` and `/drainbot rca`."""

from datetime import datetime
from functools import partial
from xml.etree.ElementTree import Element

from bot.approvals.annotations import slash_command
from bot.approvals.requests import Place
from bot.incidents.records import COUNTER, load, load_many
from bot.incidents.reports.handover import Handover, handovers, shift_start, watched_clusters
from bot.incidents.reports.rca import Rca, rca
from bot.ledger.lookup import time_meant
from bot.ledger.store import Query
from bot.people.directory import CHANNEL
from bot.people.privacy import admit, channel_viewer
from diagnostics.errors import BadInput
from diagnostics.threads import compute
from diagnostics.viewer import Hidden, Shows, Viewer
from diagnostics.words import moment
from handlers.slack.announcer import Render, permalink
from handlers.slack.conversation import Conversation
from handlers.slack.incidents.names import name_all
from handlers.slack.incidents.responses import incident_meant, privately
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates import slack
from templates.document import document
from templates.markdown import markdown

DOUBLE_TAP_SECONDS = 30
MOST_IN_A_LIST = 12
MOST_OFFERED = 8


class Reports:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger, self._workspace = routes, routes.services.ledger, routes.workspace
        routes.verbs["handover"] = Verb(self._handover, "[24h]", "What is new, fixed and still out, for the next shift")
        routes.verbs["rca"] = Verb(self._rca, "[incident]", "Write an incident's report, into its thread")
        routes.buttons["rca"] = privately(self._rca)
        routes.buttons["share-handover"] = privately(self._share)
        routes.buttons["more-handover"] = privately(self._more)

    async def _handover(self, conversation: Conversation, text: str) -> None:
        words, now = tidy(text).split(), self._ledger.now()
        cluster = next((named.name for word in words if (named := self._routes.services.clusters.named(word))), "")
        period = " ".join(word for word in words if word.lower() not in (cluster.lower(), "since", "last"))
        since = time_meant(period, now) if period else shift_start(self._routes.services.settings.incidents, now)
        for name in await watched_clusters(self._ledger, cluster):
            if name in self._routes.services.clusters:  # the ledger also remembers retired ones
                async with conversation.working(lambda: "Checking the shift's warnings and changes again…"):
                    page = await self._page(conversation, name, since, public=conversation.aloud)
                await conversation.reply(page)

    async def _share(self, conversation: Conversation, value: str) -> None:
        name, _, since = value.partition(" ")
        await conversation.share(await self._page(conversation, name, datetime.fromisoformat(since), public=True))

    async def _more(self, conversation: Conversation, value: str) -> None:
        """Whoever can read the first page may read the rest, in the words that the channel gets."""
        name, since, start = value.split()
        try:
            page = await self._page(conversation, name, datetime.fromisoformat(since), False, int(start))
        except Hidden:
            viewer = await admit(self._routes.services.clusters[name], CHANNEL, Shows.NODES)
            page = await self._render(name, datetime.fromisoformat(since), viewer, False, int(start))
        await conversation.whisper(page)

    async def _page(
        self, conversation: Conversation, name: str, since: datetime, public: bool, start: int = 0
    ) -> slack.Message:
        viewer = await self._viewer(conversation, name, conversation.channel if public else None)
        return await self._render(name, since, viewer, not (public or conversation.direct or start), start)

    async def _render(self, name: str, since: datetime, viewer: Viewer, shareable: bool, start: int) -> slack.Message:
        [handover] = await handovers(
            self._ledger,
            since,
            name,
            self._routes.services.clusters,
            viewer=viewer,
            command=slash_command(self._routes.services.settings),
        )
        return handover_page(handover, start)(await handover_layout(self._routes, handover, shareable))

    async def _viewer(self, conversation: Conversation, name: str, channel: str | None) -> Viewer:
        """Where a cluster hides anything, only operators may ask, and a channel gets only what anybody may see."""
        if not (cluster := self._routes.services.clusters.get(name)):
            raise BadInput(f"{name} is no longer in the settings; ask in a terminal.")
        viewer = await admit(cluster, await self._routes.identify(conversation), Shows.ANYTHING)
        if channel and channel == self._routes.services.settings.slack.incident_channel:
            return await channel_viewer(cluster)  # it is told of nodes in any case
        return await admit(cluster, CHANNEL, Shows.NODES) if channel else viewer

    async def _rca(self, conversation: Conversation, text: str) -> None:
        try:
            incident = await load(self._ledger, await incident_meant(self._routes, conversation, text))
        except BadInput:
            if tidy(text):
                raise
            await self._offer_latest(conversation)
            return
        thread = incident.place.replies if incident.place else Place(conversation.channel, conversation.thread)
        viewer = await self._viewer(conversation, incident.cluster, thread.channel)
        if await self._workspace.has_outsiders(thread.channel):
            raise BadInput("People of another organisation are in that channel; run drainbot rca in a terminal.")
        [latest] = await self._ledger.entries(Query(topic=incident.topic), last=1)
        if not await self._ledger.first_time(f"rca/{latest.seq}", DOUBLE_TAP_SECONDS):
            raise BadInput("This RCA was asked for a moment ago; if it is not in the thread, ask again in a minute.")
        await self._upload(await rca(self._ledger, incident.number, viewer), thread)
        if Place(conversation.channel, conversation.thread) != thread:
            url = incident.url or await permalink(self._workspace, incident.place)
            await conversation.whisper(document("incidents/uploaded", number=incident.number, url=url))

    async def _upload(self, facts: Rca, thread: Place) -> None:
        number = facts.standing.incident.number
        layout = await name_all(self._workspace, await compute(lambda: document("incidents/rca", rca=facts)))
        hint = (
            "" if facts.prevention else ' To add a preventive step, mention me with "note prevent: …", and ask again.'
        )
        upload = partial(
            self._workspace.client.files_upload_v2,
            channel=thread.channel,
            thread_ts=thread.thread,
            filename=f"incident-{number}-rca.md",
            content=await compute(markdown, layout),
            initial_comment=f"The RCA of incident {number}.{hint}",
        )
        await self._workspace.attempt("files.upload", upload)

    async def _offer_latest(self, conversation: Conversation) -> None:
        latest = (await self._ledger.record(*COUNTER)).value or 0
        incidents = await load_many(self._ledger, range(latest, max(0, latest - MOST_OFFERED), -1))
        if not incidents:
            raise BadInput("There has been no incident yet, so there is nothing to report on.")
        for name in {incident.cluster for incident in incidents.values()} & self._routes.services.clusters.keys():
            await self._viewer(conversation, name, conversation.channel if conversation.aloud else None)
        await conversation.reply(document("incidents/choose", incidents=list(incidents.values())[::-1]))


async def handover_layout(routes: Routes, handover: Handover, shareable: bool = False) -> Element:
    layout = document("incidents/handover", handover=handover, most=MOST_IN_A_LIST, private=shareable)
    return await name_all(routes.workspace, layout)


def handover_page(handover: Handover, start: int = 0) -> Render:
    """A handover that does not fit one message ends in a button for the rest."""
    return partial(
        slack.message,
        start=start,
        more=lambda following: f"{handover.cluster} {moment(handover.since)} {following}",
        action="more-handover",
    )
