"""Whether nodes would stay in service, from a fresh probe: once for the request, and again before the command."""

import asyncio
from collections.abc import Sequence

import structlog

from bot.approvals.requests import NodeVerdict
from bot.clusters import Cluster
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from bot.people.privacy import channel_viewer, screen
from diagnostics.errors import Refusal
from diagnostics.findings import Finding, Report, Resume, Unread, rank
from diagnostics.hostlist import fold
from diagnostics.viewer import Shows

PROBE_SECONDS = 90
NO_VERDICT = "I could not tell whether this would hold."

log = structlog.get_logger()


async def probe(ledger: Ledger, cluster: Cluster, nodes: Sequence[str]) -> Report:
    """Fit for a card, which everybody reads. A probe that fails must not keep a mended node out of service."""
    reasons = await remembered(ledger, cluster.name, nodes)
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            report = await cluster.fresh.why_node(fold(nodes), reasons)
            return screen(report, await channel_viewer(cluster), Shows.NODES)
    except Refusal as error:
        why = str(error)
    except TimeoutError:
        why = f"no answer within {PROBE_SECONDS} s"
    except Exception:
        log.exception("the probe for a request failed", cluster=cluster.name)
        why = "an error in drainbot; see its log"
    return Report(unread=(Unread("the probe of the nodes", why),))


def verdicts(findings: Sequence[Finding], nodes: Sequence[str]) -> tuple[NodeVerdict, ...]:
    """Each node once, under the worst of its findings."""
    left, found = set(nodes), []
    judged = [(finding.resume, finding) for finding in findings if finding.resume]
    for resume, finding in sorted(judged, key=lambda pair: rank(pair[0])):
        if here := tuple(node for node in finding.subjects if node in left):
            found.append(NodeVerdict(here, resume, finding.summary, finding.cause, finding.evidence, finding.history))
            left -= set(here)
    if left:
        found.append(NodeVerdict(tuple(sorted(left)), Resume.UNKNOWN, NO_VERDICT))
    return tuple(sorted(found, key=lambda verdict: rank(verdict.resume)))


def worsened(shown: Sequence[NodeVerdict], report: Report, nodes: Sequence[str]) -> dict[str, str]:
    """Why to stop, for each node on which the report's verdict is worse than the one that the approver was shown."""
    before = {node: verdict.resume for verdict in shown for node in verdict.nodes}
    unread = f" Not read: {report.unread[0].source}: {report.unread[0].why}" if report.unread else ""
    return {
        node: f"a fresh probe says {now.resume}, where the approver was shown {before[node]}; ask again. {now.summary}"
        + (unread if now.resume is Resume.UNKNOWN else "")
        for now in verdicts(report.findings, nodes)
        for node in now.nodes
        if rank(now.resume) < rank(before[node])
    }
