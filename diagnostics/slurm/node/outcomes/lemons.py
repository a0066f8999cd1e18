"""Lemons: nodes that work most of the time, and over weeks fail more often than their like."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from math import log

from diagnostics.findings import Severity
from diagnostics.slurm.client.outcomes import Outcome
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.system import RELAPSE, PastReason

LEAST_OUTAGES = 3
AT_ONCE = timedelta(minutes=5)
MANY_AT_ONCE = 3  # so many nodes going out together share a cause that is not in any of them
FALSE_ALARMS = 0.01  # the most chance that any node of a sound cluster stands out


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """How nodes fared on one day with work that passed at some times and failed at others.

    The counts are in the order of `nodes`: dictionaries of 10,000 nodes for four weeks would take 20 MB.
    """

    nodes: Sequence[str] = ()
    runs: Sequence[int] = ()
    failures: Sequence[int] = ()
    expected: Sequence[float] = ()  # failures, were it like any
    node_failures: Sequence[Outcome] = ()  # jobs that ended as NODE_FAIL
    jobs: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Lemon:
    node: str
    outages: tuple[PastReason, ...]
    relapses: int
    jobs_lost: int
    runs: int
    failures: int
    expected: float
    fails_work: bool  # more often than chance allows


def tally(jobs: Collection[Outcome]) -> Tally:
    """For one day. Work that fails in one unbroken burst tries each node once, as one bad edit is one event."""
    runs, failures, expected = Counter[str](), Counter[str](), defaultdict[str, float](float)
    of_work: defaultdict[int, list[Outcome]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.start, job.job, job.task or 0)):
        if job.state in ("COMPLETED", "FAILED") and len(job.nodes) == 1:
            of_work[job.work].append(job)
    for work in of_work.values():
        passed, failed = [], []
        burst: set[str] = set()
        for job in work:
            if job.state == "COMPLETED":
                passed.append(job.nodes[0])
                burst.clear()
            elif job.nodes[0] not in burst:
                failed.append(job.nodes[0])
                burst.add(job.nodes[0])
        if passed and failed:
            runs.update(passed + failed)
            failures.update(failed)
            for node in passed + failed:
                expected[node] += len(failed) / (len(passed) + len(failed))
    return Tally(
        nodes=tuple(runs),
        runs=array("I", runs.values()),
        failures=array("I", (failures[node] for node in runs)),
        expected=array("d", (expected[node] for node in runs)),
        node_failures=[job for job in jobs if job.state == "NODE_FAIL"],
        jobs=len(jobs),
    )


def find_lemons(days: Collection[Tally], events: Iterable[PastReason]) -> list[Lemon]:
    """The worst first."""
    runs, failures, expected = Counter[str](), Counter[str](), defaultdict[str, float](float)
    for day in days:
        for place, node in enumerate(day.nodes):
            runs[node] += day.runs[place]
            failures[node] += day.failures[place]
            expected[node] += day.expected[place]
    outages = _own_outages(events)
    threshold = log(max(1, len(runs)) / FALSE_ALARMS)
    failing = {node for node in runs if _surprise(runs[node], failures[node], expected[node]) > threshold}
    lemons = [
        Lemon(
            node=node,
            outages=tuple(outages[node]),
            relapses=sum(1 for a, b in pairwise(outages[node]) if a.end and b.start - a.end <= RELAPSE),
            jobs_lost=sum(_lost_to(job, node, outages[node]) for day in days for job in day.node_failures),
            runs=runs[node],
            failures=failures[node],
            expected=expected[node],
            fails_work=node in failing,
        )
        for node in failing | {node for node, own in outages.items() if len(own) >= LEAST_OUTAGES}
    ]
    return sorted(lemons, key=lambda lemon: (not lemon.fails_work, -len(lemon.outages) - lemon.relapses, lemon.node))


def _surprise(runs: int, failures: int, expected: float) -> float:
    """By Chernoff's bound, a node like any other fails this often with a chance below e to the minus this."""
    if failures <= expected:
        return 0
    passes = runs - failures
    return failures * log(failures / expected) + (passes * log(passes / (runs - expected)) if passes else 0)


def _own_outages(events: Iterable[PastReason]) -> Mapping[str, list[PastReason]]:
    """Each node's unplanned outages, apart from those that it shared with many others."""
    outages: list[tuple[str, PastReason]] = []
    out_until: dict[str, PastReason] = {}
    for event in sorted(events, key=lambda event: event.start):
        before = out_until.get(event.node)
        out_until[event.node] = event
        known = recognise_reason(event.reason)
        goes_on = before and (not before.end or before.end >= event.start)  # accounting starts an event at each change
        if known and not goes_on and known[0].severity != Severity.NOTICE and known[0].id.startswith("node."):
            outages.append((known[0].id, event))
    starts = defaultdict(list)
    for cause_id, event in outages:
        starts[cause_id].append(event)
    own = defaultdict(list)
    for cause_id, event in outages:
        alike = starts[cause_id]
        first = bisect_left(alike, event.start - AT_ONCE, key=lambda other: other.start)
        last = bisect_right(alike, event.start + AT_ONCE, key=lambda other: other.start)
        if len({other.node for other in alike[first : min(last, first + 100)]}) < MANY_AT_ONCE:
            own[event.node].append(event)
    return own


def _lost_to(job: Outcome, node: str, outages: Sequence[PastReason]) -> bool:
    """Before 23.02 Slurm does not record which of a job's nodes failed, so it is the one that went out just then."""
    return node in job.nodes and any(abs(out.start.timestamp() - job.end) <= AT_ONCE.seconds for out in outages)
