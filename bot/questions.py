"""The questions, answered by a cluster and completed from the ledger. They go on when the ledger does not answer."""

import asyncio
from dataclasses import replace

from bot.approvals.pins import with_pins
from bot.clusters import Cluster
from bot.incidents.history import with_history
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from diagnostics import hostlist
from diagnostics.findings import Report, Unread
from diagnostics.system import PastReason, Progress

LEDGER_SECONDS = 2
_NO_LEDGER = Unread("pins and history in the ledger", "Redis is not answering")


async def why_pending(cluster: Cluster, subject: str) -> Report:
    return await cluster.together(cluster.system.why_pending, subject)


async def drain_report(ledger: Ledger, cluster: Cluster, scope: str) -> Report:
    return await with_memory(ledger, cluster, await cluster.together(cluster.system.drain_report, scope))


async def why_node(ledger: Ledger, cluster: Cluster, nodes: str, progress: Progress | None = None) -> Report:
    names = hostlist.expand(nodes)
    reasons: list[PastReason] = []
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            reasons += await remembered(ledger, cluster.name, names)
    except (LedgerUnavailable, TimeoutError):
        return _without_memory(await cluster.system.why_node(nodes, (), progress))
    return await with_memory(ledger, cluster, await cluster.system.why_node(nodes, reasons, progress))


async def with_memory(ledger: Ledger, cluster: Cluster, report: Report) -> Report:
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            return await with_pins(ledger, cluster.name, await with_history(ledger, cluster.name, report))
    except (LedgerUnavailable, TimeoutError):
        return _without_memory(report)


def _without_memory(report: Report) -> Report:
    return replace(report, unread=(*report.unread, _NO_LEDGER))
