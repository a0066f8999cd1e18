"""Explains a paste: by the message shortcut, or a mention with text or attached files."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from bot.clusters import Cluster
from bot.people.directory import Asker
from bot.people.privacy import admit
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput, Refusal
from diagnostics.findings import Finding, Report
from diagnostics.paste.answer import explain
from diagnostics.signatures import site
from diagnostics.threads import compute
from diagnostics.viewer import Hidden, Shows
from handlers.slack.answers import Answer, Answers
from handlers.slack.conversation import Conversation
from handlers.slack.files import described, download
from handlers.slack.manifest import EXPLAIN_SHORTCUT
from handlers.slack.routes import Routes, Verb

PLACE_SECONDS = 3
MOST_FILES = 10
MOST_BYTES = 20_000_000  # of all the files together, which are held in memory


class Pastes:
    def __init__(self, routes: Routes, answers: Answers) -> None:
        self._routes, self._answers = routes, answers
        path = routes.services.settings.signatures
        self._signatures = site.load(path) if path else None
        self._turn = asyncio.Semaphore(2)
        routes.verbs["explain"] = Verb(self.explain, "<pasted output>", "The cause in log lines or terminal output")
        routes.shortcuts[EXPLAIN_SHORTCUT] = self.explain

    async def explain(self, conversation: Conversation, text: str) -> None:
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
            report = await compute(explain, parts, self._signatures)
        cluster, report = await self._place(conversation, report)
        await self._answers.show(conversation, Answer(report=report, cluster=cluster))

    async def _place(self, conversation: Conversation, report: Report) -> tuple[Cluster | None, Report]:
        """The first cluster that knows something that the paste names, and the report with only that to diagnose."""
        clusters = list(self._routes.services.clusters.values())
        with suppress(BadInput):
            clusters.insert(0, (await self._routes.target(conversation, ""))[0])
        asker = await self._routes.identify(conversation)
        for cluster in dict.fromkeys(clusters):
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(PLACE_SECONDS):
                    findings = [await _known_to(cluster, finding, asker) for finding in report.findings]
                if any(finding.subjects for finding in findings):
                    return cluster, replace(report, findings=tuple(findings))
        return None, report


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
