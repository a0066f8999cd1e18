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
from bot.questions.table import Asked, Question, Subject
from diagnostics import hostlist
from diagnostics.findings import Report, Unread
from diagnostics.system import PastReason, Progress

LEDGER_SECONDS = 2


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
    viewer = await admit(cluster, asker, question.shows)
    reasons = await _past_reasons(ledger, cluster, subject) if ledger and question.subject is Subject.NODES else ()
    if question.probes:  # each asker is told of their own probe's progress
        report = await question.ask(cluster.system, Asked(subject, viewer, reasons, progress))
    else:
        report = await cluster.together(question.ask, cluster.system, Asked(subject, viewer, reasons))
    if ledger and question.subject is not Subject.JOB:
        report = await _with_memory(ledger, cluster, report, command, question.survey)
    return screen(report, viewer, question.shows)


async def _with_memory(ledger: Ledger, cluster: Cluster, report: Report, command: str | None, survey: bool) -> Report:
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            with_past = await with_history(ledger, cluster.name, report)
            return await with_approvals(ledger, cluster, with_past, command, survey)
    except (LedgerUnavailable, TimeoutError) as error:
        why = error.trouble if isinstance(error, LedgerUnavailable) else "Redis is not answering"
        return replace(report, unread=(*report.unread, Unread("pins and history in the ledger", why)))


async def _past_reasons(ledger: Ledger, cluster: Cluster, nodes: str) -> tuple[PastReason, ...]:
    with suppress(LedgerUnavailable, TimeoutError):  # `_with_memory` then says that the ledger was not read
        async with asyncio.timeout(LEDGER_SECONDS):
            return tuple(await remembered(ledger, cluster.name, hostlist.expand(nodes)))
    return ()
