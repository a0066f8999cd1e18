"""/node-health: the nodes that Slurm has in service and that are unfit."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.findings import Finding, Report, Severity, Unread, rank
from diagnostics.slurm.client.census import read_scope
from diagnostics.slurm.client.fleet import read_fleet
from diagnostics.slurm.node.batches import Tally, check_in_batches
from diagnostics.slurm.node.gather import MOST_PROBED
from diagnostics.slurm.node.outcomes.history import JobOutcomes
from diagnostics.slurm.node.peers import spread
from diagnostics.slurm.node.summary import coverage
from diagnostics.system import Progress
from diagnostics.transport.commands import Transport
from diagnostics.words import count

MOST_FOR_A_QUESTION = 512


async def probe_nodes(transport: Transport, names: Sequence[str]) -> Report:
    """What is wrong now on a few nodes, in service or not."""
    fleet = await read_fleet(transport)
    tally = await check_in_batches(transport, fleet, names, thorough=True)
    return replace(tally.report(), read_at=fleet.listing.at)


async def node_health(
    transport: Transport, outcomes: JobOutcomes, scope: str = "", progress: Progress | None = None
) -> Report:
    fleet, jobs, scoped = await asyncio.gather(read_fleet(transport), outcomes.judge(), _names_in(transport, scope))
    names = [name for name in fleet.names if scoped is None or name in scoped]
    serving = set(names)
    of_jobs = [each for each in jobs.findings if serving.intersection(each.subjects or each.diagnose)]
    suspects = [name for finding in of_jobs for name in finding.diagnose if name in serving]
    chosen = list(dict.fromkeys([*suspects, *spread(names, MOST_FOR_A_QUESTION)]))[:MOST_FOR_A_QUESTION]
    tally = await check_in_batches(transport, fleet, chosen, thorough=len(chosen) <= MOST_PROBED, progress=progress)
    probed = tally.report()
    measured = (_with_cost(finding, outcomes) for finding in probed.findings)
    findings = sorted([*measured, *of_jobs], key=lambda finding: rank(finding.severity))
    accused = {name for finding in findings for name in finding.subjects}
    unprobed = serving.difference(chosen)
    why = f"one question probes at most {MOST_FOR_A_QUESTION} nodes; name a partition, or leave these to the sweep"
    return Report(
        findings=tuple(findings),
        unread=(*probed.unread, *jobs.unread, *([Unread(hostlist.brief(unprobed), why)] if unprobed else [])),
        headline=_headline(findings, len(names), len(tally.passed)),
        detail=_looked_at(tally, jobs, sorted((scoped or set()) - serving)),
        passed=tuple(name for name in probed.passed if name not in accused),
        read_at=fleet.listing.at,
    )


async def _names_in(transport: Transport, scope: str) -> set[str] | None:
    return {node.name for node in await read_scope(transport, scope)} if scope else None


def _with_cost(finding: Finding, outcomes: JobOutcomes) -> Finding:
    if len(finding.subjects) <= MOST_PROBED and (failed := sum(map(outcomes.failed_on, finding.subjects))):
        return replace(finding, detail=f"{finding.detail} In the last day {count(failed, 'job')} failed there.".strip())
    return finding


def _headline(findings: Sequence[Finding], serving: int, passed: int) -> str:
    unfit = {name for finding in findings if finding.severity is Severity.FAULT for name in finding.subjects}
    doubtful = {name for finding in findings for name in finding.subjects} - unfit
    nodes = f"{count(serving, 'node')} in service"
    if not serving:
        return "No node is in service here, so none was checked."
    if unfit:
        rest = f", and {len(doubtful):,} more worth a look" if doubtful else ""
        return f"{len(unfit):,} of {nodes} {'is' if len(unfit) == 1 else 'are'} unfit{rest}."
    if any(not finding.subjects for finding in findings):
        return ""  # the cluster's own fault says it all
    if doubtful:
        return f"{len(doubtful):,} of {nodes} {'is' if len(doubtful) == 1 else 'are'} worth a look."
    if passed == serving:
        return f"No fault found on the {nodes}."
    if passed:
        return f"No fault found on {passed:,} of {nodes}; {serving - passed:,} could not be checked in full."
    return f"Nothing was found, but of {nodes} none could be checked in full."


def _looked_at(tally: Tally, jobs: Report, left_out: Sequence[str]) -> str:
    sentences = []
    if tally.observed:
        sentences.append(
            f"Logged in to {count(len(tally.entered), 'node')}"
            + (f", and read {jobs.headline}." if jobs.headline else ".")
        )
    if tally.entered and not any(tally.observed.values()):
        sentences.append(coverage([list(tally.endings.values())]))
    if left_out:
        sentences.append(f"Not in service, and so not checked: {hostlist.brief(left_out)}; ask why-node.")
    return " ".join(sentences)
