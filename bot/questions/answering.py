"""Answers a question: asks the cluster, adds what the ledger knows, and leaves out what the asker may not see.

It goes on when the ledger does not answer.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace

from bot.approvals.pins import with_pins
from bot.clusters import Cluster
from bot.incidents.history import with_history
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from bot.people.directory import Asker
from bot.people.privacy import admit, screen
from bot.questions.table import Asked, Question, Subject
from diagnostics import hostlist
from diagnostics.findings import Report, Unread
from diagnostics.system import PastReason, Progress

LEDGER_SECONDS = 2
_NO_LEDGER = Unread("pins and history in the ledger", "Redis is not answering")


async def answer(
    question: Question,
    cluster: Cluster,
    subject: str,
    *,
    asker: Asker,
    ledger: Ledger | None,
    progress: Progress | None = None,
) -> Report:
    """A terminal on a host without the bot has no ledger."""
    viewer = await admit(cluster, asker, question.shows)
    reasons = await _past_reasons(ledger, cluster, subject) if ledger and question.subject is Subject.NODES else ()
    if question.probes:  # each asker is told of their own probe's progress
        report = await question.ask(cluster.system, Asked(subject, viewer, reasons, progress))
    else:
        report = await cluster.together(question.ask, cluster.system, Asked(subject, viewer, reasons))
    if ledger and question.subject is not Subject.JOB:
        report = await with_memory(ledger, cluster, report)
    return screen(report, viewer, question.shows)


async def with_memory(ledger: Ledger, cluster: Cluster, report: Report) -> Report:
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            return await with_pins(ledger, cluster.name, await with_history(ledger, cluster.name, report))
    except (LedgerUnavailable, TimeoutError):
        return replace(report, unread=(*report.unread, _NO_LEDGER))


async def _past_reasons(ledger: Ledger, cluster: Cluster, nodes: str) -> tuple[PastReason, ...]:
    with suppress(LedgerUnavailable, TimeoutError):  # `with_memory` then says that the ledger was not read
        async with asyncio.timeout(LEDGER_SECONDS):
            return tuple(await remembered(ledger, cluster.name, hostlist.expand(nodes)))
    return ()
