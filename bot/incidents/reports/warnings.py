"""The shift's early warnings, checked again, so that the handover lists none that is over."""

import asyncio
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress

from bot.clusters import Cluster
from bot.incidents.watch.sweep import stuck_jobs, warnings_for
from bot.ledger.entries import Entry, typed
from diagnostics.errors import Refusal
from diagnostics.findings import Report
from diagnostics.hostlist import fold
from diagnostics.masking import mask
from diagnostics.viewer import Viewer
from diagnostics.words import moment

CHECK_SECONDS = 30
MOST_NODES = 64


async def current_warnings(
    entries: Sequence[Entry], cluster: Cluster | None, viewer: Viewer, out: Collection[str]
) -> list[str]:
    """A warning that cannot be checked again is kept, and says so."""
    warned = [(entry.at, one) for entry in entries for one in warnings_for(viewer, typed(Report, entry.data))]
    jobs = {job for _, finding in warned if finding.outlook for job in finding.subjects}
    nodes = {node for _, finding in warned if not finding.outlook for node in finding.subjects if node not in out}
    stuck, health = await asyncio.gather(
        _read(stuck_jobs(cluster, viewer) if cluster and jobs else None),
        _read(cluster.system.node_health(fold(sorted(nodes)[:MOST_NODES])) if cluster and nodes else None),
    )
    sentences = [one.summary for one in stuck.findings if jobs.intersection(one.subjects)] if stuck else []
    settled = set(out)
    if health:
        sentences += [finding.summary for finding in warnings_for(viewer, health)]
        settled |= {*health.passed, *(node for finding in health.findings for node in finding.subjects)}
    for at, finding in warned:
        is_checked = bool(stuck) if finding.outlook else bool(finding.subjects) and settled.issuperset(finding.subjects)
        if not is_checked:
            sentences.append(f"As of {moment(at)}, and not checked since: {mask(finding.summary)}")
    return sentences


async def _read(question: Awaitable[Report] | None) -> Report | None:
    with suppress(Refusal, TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            return await question if question else None
    return None
