"""Answers a question: asks the cluster, adds what the ledger knows, and leaves out what the asker may not see.

It goes on when the ledger does not answer.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from bot.approvals.annotations import with_approvals
from bot.clusters import Cluster
from bot.incidents.history import with_history
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from bot.people.directory import Asker
from bot.people.privacy import admit, screen
from bot.questions.names import names_of, respelt, with_suggestion
from bot.questions.open_work import with_open_work
from bot.questions.table import Asked, Question, Subject
from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Report, Unread
from diagnostics.status import Status
from diagnostics.system import PastReason, Progress
from diagnostics.viewer import UNRESTRICTED, Private, Viewer

LEDGER_SECONDS = 2
_BY_NAME = (Subject.NODES, Subject.SCOPE, Subject.PARTITION)


async def answer(
    question: Question,
    cluster: Cluster,
    subject: str,
    *,
    asker: Asker,
    ledger: Ledger | None,
    progress: Progress | None = None,
    command: str | None = None,
) -> Report:
    """A terminal on a host without the bot has no ledger. `command` is how to request a change, if one can be."""
    asked = Asked(subject, await admit(cluster, asker, question.shows))
    if question.probes:  # each asker is told of their own probe's progress
        return await _answer(question, cluster, replace(asked, progress=progress), ledger, command)
    return await cluster.together(_answer, question, cluster, asked, ledger, command)


def read_ahead(question: Question, cluster: Cluster, subject: str) -> None:
    """A survey is the same for everybody, so it can be read while we find out what the asker may see of it."""
    if question.survey:
        cluster.together.start(question.ask, cluster.system, Asked(subject, UNRESTRICTED))


async def _answer(
    question: Question, cluster: Cluster, asked: Asked, ledger: Ledger | None, command: str | None
) -> Report:
    subject, viewer = asked.subject, asked.viewer
    try:
        report = await _ask(question, cluster, asked, ledger)
    except BadInput as error:
        if question.subject not in _BY_NAME or not viewer.sees(Private.PARTITIONS):
            raise
        names = await names_of(cluster)
        if (spelt := respelt(subject, names)) == subject:
            raise with_suggestion(error, subject.replace(",", " ").split()[:20], names) from None
        report = await _ask(question, cluster, replace(asked, subject=spelt), ledger)
    if ledger and question.subject not in (Subject.JOB, Subject.USER):
        report = await _with_memory(ledger, cluster, report, viewer, command, question.survey)
    return screen(report, viewer, question.shows)


async def _ask(question: Question, cluster: Cluster, asked: Asked, ledger: Ledger | None) -> Report:
    if question.survey:
        return await cluster.together(question.ask, cluster.system, Asked(asked.subject, UNRESTRICTED))
    if ledger and question.subject is Subject.NODES:
        asked = replace(asked, remembered=await _past_reasons(ledger, cluster, asked.subject))
    return await question.ask(cluster.system, asked)


async def _with_memory(
    ledger: Ledger, cluster: Cluster, report: Report, viewer: Viewer, command: str | None, survey: bool
) -> Report:
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            if isinstance(report, Status):
                return await with_open_work(ledger, cluster.name, report, viewer)
            with_past = await with_history(ledger, cluster.name, report)
            return await with_approvals(ledger, cluster, with_past, command, survey)
    except (LedgerUnavailable, TimeoutError) as error:
        why = error.trouble if isinstance(error, LedgerUnavailable) else "Redis is not answering"
        what = "incidents and requests" if isinstance(report, Status) else "pins and history"
        return replace(report, unread=(*report.unread, Unread(f"{what} in the ledger", why)))


async def _past_reasons(ledger: Ledger, cluster: Cluster, nodes: str) -> tuple[PastReason, ...]:
    with suppress(LedgerUnavailable, TimeoutError):  # `_with_memory` then says that the ledger was not read
        async with asyncio.timeout(LEDGER_SECONDS):
            return tuple(await remembered(ledger, cluster.name, hostlist.expand(nodes)))
    return ()
