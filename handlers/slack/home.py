"""The Home tab. People open it all day, so everybody who may see the same shares one reading of each cluster."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from cachetools import TTLCache

from bot.approvals.requests import Request
from bot.clusters import Cluster
from bot.ledger.follows import Follow, all_follows
from bot.people.directory import Asker
from bot.people.groups import is_among
from bot.people.privacy import admit
from bot.questions.answering import answer
from bot.questions.open_work import undecided
from bot.questions.table import QUESTIONS
from diagnostics.errors import Refusal
from diagnostics.findings import Report
from diagnostics.status import Status
from handlers.slack.announcer import permalink
from handlers.slack.answers import status_offers
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, offer
from templates import slack
from templates.document import document
from templates.reports import Offer

FRESH_SECONDS = 30
READ_SECONDS = 30
MOST_REQUESTS = 10


class HomeTab(Conversation):
    """A reply, or a refusal, fills the tab."""

    async def reply(self, message: slack.Message | Element) -> None:
        assert isinstance(message, Element)
        await self.workspace.call("views.publish", user_id=self.person.id, view=slack.home(message, self.channel))


@dataclass
class Section:
    cluster: str
    status: Status | None = None
    offers: Sequence[Offer] = field(default_factory=list)
    jobs: Report | None = None  # the reader's own
    job_offers: Sequence[Offer] = field(default_factory=list)
    trouble: str = ""


class Home:
    def __init__(self, routes: Routes) -> None:
        self._routes, self._ledger = routes, routes.services.ledger
        self._recent: TTLCache[object, Report] = TTLCache(256, FRESH_SECONDS)
        routes.buttons["refresh-home"] = self._show

    async def _show(self, conversation: Conversation, value: str) -> None:
        asker = await self._routes.identify(conversation)
        sections = await asyncio.gather(
            *(self._section(each, asker) for each in self._routes.services.clusters.values())
        )
        requests: list[tuple[Request, str]] = []
        follows: list[Follow] = []
        with suppress(Refusal):  # each cluster's status says so if the ledger is away
            follows = [follow for follow in await all_follows(self._ledger) if follow.user == asker.id]
            requests = await self._to_approve(conversation)
        tab = HomeTab(workspace=conversation.workspace, person=conversation.person, channel=conversation.channel)
        await tab.reply(document("home", asker=asker, sections=sections, requests=requests, follows=follows))

    async def _section(self, cluster: Cluster, asker: Asker) -> Section:
        section = Section(cluster.name)
        try:
            async with asyncio.timeout(READ_SECONDS):
                status = await self._answer("status", cluster, "", asker)
                assert isinstance(status, Status)
                section.status, section.offers = status, status_offers(cluster, status)
                if any(load.user == asker.account for load in status.users or ()):
                    section.jobs = await self._answer("jobs", cluster, f"user:{asker.account}", asker)
                    firsts = [each.subjects[0] for each in section.jobs.findings[:5] if each.outlook]
                    section.job_offers = [offer(f"Job {job}", f"job {cluster.name} {job}") for job in firsts]
        except Refusal as refusal:
            section.trouble = str(refusal)
        except TimeoutError:
            section.trouble = f"{cluster.name} did not answer within {READ_SECONDS} s; press Refresh to try again."
        return section

    async def _answer(self, name: str, cluster: Cluster, subject: str, asker: Asker) -> Report:
        question = QUESTIONS[name]
        key = (name, cluster.name, subject, await admit(cluster, asker, question.shows))
        if not (report := self._recent.get(key)):
            report = self._recent[key] = await answer(question, cluster, subject, asker=asker, ledger=self._ledger)
        return report

    async def _to_approve(self, conversation: Conversation) -> list[tuple[Request, str]]:
        """Each with a link to its card."""
        workspace, person = conversation.workspace, conversation.person
        if not await is_among(person, self._routes.services.settings.approvals.approvers, workspace.recent_members):
            return []
        requests = [request for request in await undecided(self._ledger) if request.made.by != person.id]
        return [(request, await permalink(workspace, request.card)) for request in requests[:MOST_REQUESTS]]
