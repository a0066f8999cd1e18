"""The diagnosis that runs by itself, on a sample when there are many nodes."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, zip_longest

import structlog

from bot.clusters import Cluster
from bot.incidents.records import Absence, nodes_by_value
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from diagnostics.errors import Refusal
from diagnostics.findings import Confidence, Finding, Report, Resume, Severity, Unread
from diagnostics.hostlist import brief, fold

MOST_PROBED = 32

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe:
    started: datetime
    nodes: tuple[str, ...]  # all that it stands for
    sample: tuple[str, ...] = ()
    report: Report = field(default_factory=Report)
    failed: bool = False

    def leading(self) -> dict[str, Finding]:
        """The finding that matters, for each node that has one."""
        findings = reversed(self.report.findings)
        return {node: finding for finding in findings for node in finding.subjects if node in self.sample}

    def faulty(self) -> set[str]:
        return {node for node, finding in self.leading().items() if _is_measured_fault(finding)}

    def about(self, nodes: Collection[str]) -> "Probe":
        wanted = set(nodes)
        findings = (f for f in self.report.findings if not f.subjects or not wanted.isdisjoint(f.subjects))
        report = replace(self.report, findings=tuple(findings), headline="")
        sample = tuple(node for node in self.sample if node in wanted)
        return replace(self, nodes=tuple(nodes), sample=sample, report=report)


def _is_measured_fault(finding: Finding) -> bool:
    serious = finding.severity in (Severity.CRITICAL, Severity.FAULT)
    return serious and (finding.resume is Resume.WILL_FAIL or finding.confidence is Confidence.CONFIRMED)


def sample(absences: Mapping[str, Absence]) -> tuple[str, ...]:
    """Some nodes of each symptom, spread over their names. Nobody needs telling why they drained a node."""
    suspects = {node: absences[node] for node in sorted(absences) if not absences[node].unlisted}
    symptoms = {node: (a.cause, bool(a.back_at)) for node, a in suspects.items() if a.back_at or not a.deliberate}
    spread = [nodes[:: max(1, len(nodes) // MOST_PROBED)] for nodes in nodes_by_value(symptoms).values()]
    return tuple(filter(None, chain.from_iterable(zip_longest(*spread))))[:MOST_PROBED]


async def probe(ledger: Ledger, cluster: Cluster, absences: Mapping[str, Absence], seconds: float) -> Probe:
    """Never raises: a probe that fails is a result too."""
    plan = Probe(started=ledger.now(), nodes=tuple(absences), sample=sample(absences))
    if not plan.sample:
        return plan
    try:
        async with asyncio.timeout(seconds):
            reasons = await remembered(ledger, cluster.name, plan.sample)
            return replace(plan, report=await cluster.fresh.why_node(fold(plan.sample), reasons))
    except TimeoutError:
        why = f"the probes took more than {seconds:.0f} s"
    except Refusal as refusal:
        why = str(refusal)
    except Exception:  # the nodes must be announced all the same
        log.exception("diagnosis failed", cluster=cluster.name)
        why = "the diagnosis failed inside drainbot; its log has the details"
    return replace(plan, failed=True, report=Report(unread=(Unread(brief(plan.sample), why),)))
