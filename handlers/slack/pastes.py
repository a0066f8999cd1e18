"""Explains a paste: by the message shortcut, or a mention with text or attached files."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from bot.clusters import Cluster
from bot.people.directory import Asker
from bot.people.privacy import admit
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput, CannotAnswer, Refusal
from diagnostics.findings import Finding, Report
from diagnostics.paste.answer import explain
from diagnostics.signatures import site
from diagnostics.threads import compute
from diagnostics.viewer import Hidden, Shows
from handlers.slack.answers import Answer, Answers
from handlers.slack.conversation import Conversation
from handlers.slack.files import described, download
from handlers.slack.manifest import EXPLAIN_SHORTCUT
from handlers.slack.payloads import Payload, whole_text
from handlers.slack.routes import Routes, Verb
from handlers.slack.workspace import SlackFailed

PLACE_SECONDS = 3
MOST_FILES = 10
MOST_BYTES = 20_000_000  # of all the files together, which are held in memory
MOST_ABOVE = 5
_POINTS_UP = re.compile(r"(?i)(\b(this|that|it|the|above|one|error|log|message|please|pls|to me|for me)\b|\W){0,20}")


class Pastes:
    def __init__(self, routes: Routes, answers: Answers) -> None:
        self._routes, self._answers = routes, answers
        path = routes.services.settings.signatures
        self._signatures = site.load(path) if path else None
        self._turn = asyncio.Semaphore(2)
        routes.verbs["explain"] = Verb(self.explain, "<pasted output>", "The cause in log lines or terminal output")
        routes.shortcuts[EXPLAIN_SHORTCUT] = self.explain

    async def explain(self, conversation: Conversation, text: str) -> None:
        if not conversation.files and conversation.message and points_up(text):
            above = await _messages_above(conversation)
            text = "\n".join(map(whole_text, above))
            conversation.files = tuple(file for message in above for file in message.get("files", ()))
        await self.show(conversation, await self.read(conversation, text))

    async def read(self, conversation: Conversation, text: str) -> Report:
        workspace = conversation.workspace
        files = [await described(workspace, file) for file in conversation.files[:MOST_FILES]]
        files = [file for file in files if not file.get("mimetype", "").startswith(("image/", "video/"))]
        if len(conversation.files) > MOST_FILES or sum(file.get("size", 0) for file in files) > MOST_BYTES:
            limit = f"{MOST_FILES} files and {MOST_BYTES // 10**6} MB"
            raise BadInput(f"I read at most {limit} in Slack; run drainbot explain in a terminal for more.")
        if not text.strip() and not files:
            raise BadInput("I found no text there; paste the output, or attach it as a text file.")
        async with conversation.working(lambda: "Reading…"), self._turn:
            parts = [("the paste", BytesIO(text.encode(errors="replace")))] if text.strip() else []
            for file in files:
                data = await download(workspace, file, MOST_BYTES)
                parts.append((file.get("name", "the file"), BytesIO(data)))
            return await compute(explain, parts, self._signatures)

    async def show(self, conversation: Conversation, report: Report) -> None:
        cluster, report = await self._place(conversation, report)
        await self._answers.show(conversation, Answer(report=report, cluster=cluster))

    async def _place(self, conversation: Conversation, report: Report) -> tuple[Cluster | None, Report]:
        """The first cluster that knows something that the paste names, and the report with only that to diagnose."""
        asker = await self._routes.identify(conversation)
        for cluster in await self._routes.clusters_in_order(conversation):
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(PLACE_SECONDS):
                    findings = [await _known_to(cluster, finding, asker) for finding in report.findings]
                if any(finding.subjects for finding in findings):
                    return cluster, replace(report, findings=tuple(findings))
        return None, report


def points_up(text: str) -> bool:
    """Whether the words after `explain` only point at another message, as "this, please" does."""
    return _POINTS_UP.fullmatch(text.strip()) is not None


async def _messages_above(conversation: Conversation) -> list[Payload]:
    """In a thread, its first message and the last few replies. Elsewhere, the one message before."""
    workspace = conversation.workspace
    where: Payload = {"channel": conversation.channel, "latest": conversation.message}
    try:
        if conversation.thread in (None, conversation.message):
            found = (await workspace.call("conversations.history", limit=1, **where))["messages"]
        else:
            thread = (await workspace.call("conversations.replies", ts=conversation.thread, **where))["messages"]
            found = thread[:1] + thread[1:][-MOST_ABOVE:]
    except SlackFailed as failure:
        raise CannotAnswer(f"{failure} Or choose Explain this in that message's own menu.") from None
    me = workspace.identity["user_id"]
    return [message for message in found if message.get("user") != me and message["ts"] != conversation.message]


async def _known_to(cluster: Cluster, finding: Finding, asker: Asker) -> Finding:
    """A paste may be old, so it leads to a fresh look and never straight to an action."""
    known: tuple[str, ...] = ()
    if finding.diagnose:
        await admit(cluster, asker, Shows.NODES)
        known = tuple(sorted(await cluster.system.listed(finding.diagnose)))
    elif finding.subjects:
        with suppress(BadInput, Hidden):
            await answer(QUESTIONS["why-pending"], cluster, finding.subjects[0], asker=asker, ledger=None)
            known = finding.subjects[:1]
    return replace(finding, subjects=known, diagnose=known if finding.diagnose else (), actions=())
