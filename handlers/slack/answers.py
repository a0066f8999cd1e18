"""Shows a report in Slack, with its buttons: more pages, the evidence, sharing, and what each finding calls for."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from cachetools import FIFOCache
from pydantic import TypeAdapter

from bot.approvals.annotations import slash_command
from bot.clusters import Cluster
from bot.people.directory import CHANNEL, Asker
from bot.people.privacy import admit, same_for_channel
from bot.questions.answering import answer, read_ahead
from bot.questions.table import QUESTIONS, Question, Subject
from diagnostics import hostlist
from diagnostics.errors import BadInput, Refusal
from diagnostics.findings import Finding, Report, Resume
from diagnostics.status import Status
from diagnostics.system import JobPhase
from diagnostics.threads import compute
from diagnostics.viewer import Hidden, Viewer
from diagnostics.words import clip
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, offer
from handlers.typed import job_id
from templates import slack
from templates.reports import Depth, Offer, report_document

MOST_KEPT = 64
_ROOM_FOR_WORDS = 1700  # of a button's 2,000 characters


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    report: Report
    cluster: Cluster | None
    question: Question | None = None  # none for a paste
    subject: str = ""
    viewer: Viewer | None = None  # for whom it was worded
    live_job: str = ""  # the job that it is about, if that has not ended
    followed: bool = False

    @property
    def words(self) -> str:
        """What to type to ask it afresh."""
        return f"{self.question.name} {self.cluster.name} {self.subject}" if self.question and self.cluster else ""

    async def is_for(self, reader: Asker) -> bool:
        if not self.question or not self.cluster:
            return True  # a paste's explanation holds nothing from a cluster
        return self.viewer == await admit(self.cluster, reader, self.question.shows)


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """The value of a button that shows an answer again. `words` serve a replica that does not hold the answer."""

    answer: str
    words: str
    thread: str | None = None
    start: int = 0
    evidence: bool = False
    share: bool = False


_VIEW = TypeAdapter(View)


class Answers:
    """Asks the table's questions for somebody in Slack, and shows the answers."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._kept: FIFOCache[str, Answer] = FIFOCache(MOST_KEPT)
        routes.buttons["view"] = self._view

    async def ask(
        self, conversation: Conversation, asker: Asker, question: Question, cluster: Cluster, subject: str
    ) -> Answer:
        """Makes the conversation private, unless everybody in the channel could have had the same answer."""
        status, ledger = f"Reading {cluster.name}…", self._routes.services.ledger

        async def progress(done: int, total: int) -> None:
            nonlocal status
            status = f"Probing: {done} of {total} done…"

        read_ahead(question, cluster, subject)
        async with conversation.working(lambda: status):
            try:
                viewer = await admit(cluster, asker, question.shows)
            except Hidden:
                conversation.aloud = False
                raise
            conversation.aloud = conversation.aloud and await same_for_channel(cluster, viewer, question.shows)
            command = slash_command(self._routes.services.settings)
            report = await answer(
                question, cluster, subject, asker=asker, ledger=ledger, progress=progress, command=command
            )
            live_job = await _live_job(cluster, subject, report) if question.subject is Subject.JOB else ""
        return Answer(
            report=report, cluster=cluster, question=question, subject=subject, viewer=viewer, live_job=live_job
        )

    async def show(self, conversation: Conversation, answer: Answer) -> None:
        words = answer.words if len(answer.words) <= _ROOM_FOR_WORDS else ""
        view = View(answer=self._keep(answer), words=words, thread=conversation.thread)
        shareable = not conversation.aloud and not conversation.direct
        await conversation.reply(await compute(_render, answer, view, shareable))

    def _keep(self, answer: Answer) -> str:
        self._kept[key := secrets.token_hex(8)] = answer
        return key

    async def _view(self, conversation: Conversation, value: str) -> None:
        view = _VIEW.validate_json(value)
        conversation.aloud = False  # one reader's next page is not the thread's business
        if view.share:
            await conversation.require_shareable()
        reader = CHANNEL if view.share else await self._routes.identify(conversation)
        answer = self._kept.get(view.answer)
        if not answer or not await answer.is_for(reader):
            answer = await self._ask_again(conversation, reader, view.words)
            view = replace(view, answer=self._keep(answer))
        if view.share:
            message = await compute(_render, answer, replace(view, share=False), False, conversation.person.id)
            await conversation.share(message)
        else:
            await conversation.reply(await compute(_render, answer, view, not conversation.direct))

    async def _ask_again(self, conversation: Conversation, reader: Asker, words: str) -> Answer:
        name, cluster_name, subject = [*words.split(" ", 2), "", ""][:3]
        if name not in QUESTIONS or not (cluster := self._routes.services.clusters.get(cluster_name)):
            raise BadInput("I no longer hold that answer; ask again.")
        return await self.ask(conversation, reader, QUESTIONS[name], cluster, subject)


async def _live_job(cluster: Cluster, subject: str, report: Report) -> str:
    """Only a pending job has an outlook, so for those the controller is not asked again."""
    job, pending = job_id(subject), any(finding.outlook for finding in report.findings)
    with suppress(Refusal):
        if job and (pending or (await cluster.system.job_phases([job]))[job] is not JobPhase.ENDED):
            return job
    return ""


def finding_offers(cluster: Cluster, finding: Finding, thread: str | None = None) -> list[Offer]:
    """Diagnose, and the actions that the finding calls for and the site has enabled."""
    offers = []
    if finding.diagnose:
        offers.append(_for_nodes("Diagnose", f"why-node {cluster.name}", finding.diagnose, thread))
    wanted = dict.fromkeys(finding.actions, finding.subjects)
    if finding.blamed_nodes:  # its subjects are jobs
        wanted["drain"] = finding.blamed_nodes
    for action in (cluster.actions[name] for name in wanted if name in cluster.actions):
        anyway = " anyway" if action.returns_to_service and finding.resume == Resume.WILL_FAIL else ""
        label, words = f"{action.title}{anyway}…", f"{action.id} {cluster.name}"
        reason = clip(finding.drain_reason, 150) if action.id == "drain" else ""
        offers.append(_for_nodes(label, words, wanted[action.id], thread, reason))
    return offers


def status_offers(cluster: Cluster, status: Status, thread: str | None = None) -> list[Offer]:
    offers = []
    if status.failing_jobs:
        offers.append(_for_nodes("Diagnose", f"why-node {cluster.name}", status.failing_jobs, thread))
    if status.out:
        offers.append(offer("What is out", f"drain-report {cluster.name} {status.partition}", thread))
    if status.findings or status.users is None:
        offers.append(offer("What is stuck", f"why-pending {cluster.name} all", thread))
    return offers


def _for_nodes(label: str, words: str, names: Sequence[str], thread: str | None, reason: str = "") -> Offer:
    """A button has room for only so long a list, and its label says when that is not all of them."""
    some = names
    while len(folded := hostlist.fold(some)) > _ROOM_FOR_WORDS and len(some) > 1:
        some = some[: len(some) // 2]
    return offer(
        label if some is names else f"{label} (first {len(some)})", f"{words} {folded} {reason}".strip(), thread
    )


def _render(answer: Answer, view: View, shareable: bool, sharer: str | None = None) -> slack.Message:
    def value(**changes: int | bool) -> str:
        return _VIEW.dump_json(replace(view, **changes), exclude_defaults=True).decode()  # type: ignore[arg-type]

    def offers(finding: Finding) -> list[Offer]:
        """A subject's first finding decides which buttons it gets, and none is shown twice."""
        if not cluster:
            return []
        if not question and finding.subjects and not finding.diagnose:
            return [offer("Diagnose", f"job {cluster.name} {finding.subjects[0]}", view.thread)]
        if decided.issuperset(finding.subjects) and finding.subjects:
            returning = [name for name, action in cluster.actions.items() if action.returns_to_service]
            finding = replace(finding, actions=tuple(name for name in finding.actions if name not in returning))
        new = [each for each in finding_offers(cluster, finding, view.thread) if each.value not in shown]
        decided.update(finding.subjects)
        shown.update(each.value for each in new)
        return new

    cluster, report, question = answer.cluster, answer.report, answer.question
    decided, shown, controls = set[str](), set[str](), []
    if cluster and isinstance(report, Status):
        controls += status_offers(cluster, report, view.thread)
        if report.users:
            controls.append(offer("My jobs", f"jobs {cluster.name}", view.thread))
    elif not view.evidence and (report.unread or any(finding.evidence for finding in report.findings)):
        controls.append(Offer("Evidence", "view", value(evidence=True, start=0)))
    if cluster and answer.live_job:
        label, verb = ("Stop following", "unfollow") if answer.followed else ("Tell me when", "follow")
        controls.insert(0, offer(label, f"{verb} {cluster.name} {answer.live_job}", view.thread))
    if question and question.probes and view.words:
        controls.append(offer("Check again", view.words, view.thread))
    if shareable:
        controls.append(Offer("Share to channel", "view", value(share=True)))
    depth: Depth = "full" if view.evidence else "brief" if question else "quoted"
    layout = report_document(
        report,
        cluster.name if cluster else "",
        depth=depth,
        survey=bool(question and question.survey),
        offers=offers,
        controls=controls,
        shared_by=sharer,
    )
    return slack.message(layout, view.start, lambda start: value(start=start))
