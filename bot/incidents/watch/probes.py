"""The diagnosis that runs by itself, on a sample when there are many nodes."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, zip_longest

import structlog

from bot.clusters import Cluster
from bot.incidents.records import Absence, nodes_by_value
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from diagnostics.errors import Refusal
from diagnostics.findings import Confidence, Finding, Report, Resume, Severity, Unread
from diagnostics.hostlist import brief, fold
from diagnostics.system import PastReason

MOST_PROBED = 32

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Probe:
    started: datetime
    nodes: tuple[str, ...]  # all that it stands for
    sample: tuple[str, ...] = ()
    report: Report = field(default_factory=Report)
    failed: bool = False
    flagged: frozenset[str] = frozenset()  # faulty, whatever the probe itself found

    def leading(self) -> dict[str, Finding]:
        """The finding that matters, for each node that has one."""
        findings = reversed(self.report.findings)
        return {node: finding for finding in findings for node in finding.subjects if node in self.sample}

    def faulty(self) -> set[str]:
        measured = {node for node, finding in self.leading().items() if _is_measured_fault(finding)}
        return measured | self.flagged.intersection(self.sample)

    def with_flags(self, flags: Mapping[str, Finding]) -> "Probe":
        """A fault that the probe measured explains a black hole or an alert, and leads. Anything else comes after."""
        findings = self.report.findings
        told = {(finding.cause, node) for finding in findings for node in finding.subjects}
        flagged = [node for node in self.sample if node in flags]
        if not (added := [flags[node] for node in flagged if (flags[node].cause, node) not in told]):
            return replace(self, flagged=frozenset(flagged))
        first = [one for one in findings if _is_measured_fault(one) or set(flagged).isdisjoint(one.subjects)]
        ordered = (*first, *added, *(one for one in findings if one not in first))
        return replace(self, report=replace(self.report, findings=ordered), flagged=frozenset(flagged))

    def about(self, nodes: Collection[str]) -> "Probe":
        wanted = set(nodes)
        findings = (f for f in self.report.findings if not f.subjects or not wanted.isdisjoint(f.subjects))
        unread = (one for one in self.report.unread if not one.subjects or not wanted.isdisjoint(one.subjects))
        report = replace(self.report, findings=tuple(findings), unread=tuple(unread), headline="")
        sample = tuple(node for node in self.sample if node in wanted)
        return replace(self, nodes=tuple(nodes), sample=sample, report=report)


def _is_measured_fault(finding: Finding) -> bool:
    serious = finding.severity in (Severity.CRITICAL, Severity.FAULT)
    return serious and (finding.resume is Resume.WILL_FAIL or finding.confidence is Confidence.CONFIRMED)


def sample(absences: Mapping[str, Absence], first: Collection[str] = ()) -> tuple[str, ...]:
    """Some nodes of each symptom, spread over their names. Nobody needs telling why they drained a node."""
    suspects = {node: absences[node] for node in sorted(absences) if not absences[node].unlisted}
    symptoms = {node: (a.cause, bool(a.back_at)) for node, a in suspects.items() if a.back_at or not a.deliberate}
    spread = [nodes[:: max(1, len(nodes) // MOST_PROBED)] for nodes in nodes_by_value(symptoms).values()]
    chosen = chain((node for node in suspects if node in first), filter(None, chain(*zip_longest(*spread))))
    return tuple(dict.fromkeys(chosen))[:MOST_PROBED]


async def probe(
    ledger: Ledger, cluster: Cluster, absences: Mapping[str, Absence], seconds: float, first: Collection[str] = ()
) -> Probe:
    """Never raises: a probe that fails is a result too."""
    plan = Probe(started=ledger.now(), nodes=tuple(absences), sample=sample(absences, first))
    if not plan.sample:
        return plan
    reasons = []
    with suppress(LedgerUnavailable):
        reasons = await remembered(ledger, cluster.name, plan.sample)
    return await _run(plan, cluster, reasons, seconds)


async def probe_controller(cluster: Cluster, now: datetime, seconds: float) -> Probe:
    """Whatever name it is asked about, a cluster whose controller does not answer diagnoses that."""
    return await _run(Probe(started=now, nodes=(), sample=(cluster.name,)), cluster, (), seconds)


async def _run(plan: Probe, cluster: Cluster, reasons: Sequence[PastReason], seconds: float) -> Probe:
    try:
        async with asyncio.timeout(seconds):
            return replace(plan, report=await cluster.fresh.why_node(fold(plan.sample), reasons))
    except TimeoutError:
        why = f"the probes took more than {seconds:.0f} s"
    except Refusal as refusal:
        why = str(refusal)
    except Exception:  # the nodes must be announced all the same
        log.exception("diagnosis failed", cluster=cluster.name)
        why = "the diagnosis failed inside drainbot; its log has the details"
    return replace(plan, failed=True, report=Report(unread=(Unread(brief(plan.sample), why),)))
