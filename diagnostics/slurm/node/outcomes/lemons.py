"""Lemons: nodes that work most of the time, and over weeks fail more often than their like."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from math import log

from diagnostics.findings import Severity
from diagnostics.slurm.client.outcomes import Outcome
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.system import PastReason

LEAST_OUTAGES = 3
RELAPSE = timedelta(days=1)
AT_ONCE = timedelta(minutes=5)
MANY_AT_ONCE = 3  # so many nodes going out together share a cause that is not in any of them
FALSE_ALARMS = 0.01  # the most chance that any node of a sound cluster stands out


@dataclass(slots=True)
class Tally:
    """How nodes fared with work that passed at some times and failed at others."""

    runs: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    expected: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # failures, were it like any
    node_failures: list[Outcome] = field(default_factory=list)  # jobs that ended as NODE_FAIL
    jobs: int = 0

    def add(self, other: "Tally") -> None:
        self.runs.update(other.runs)
        self.failures.update(other.failures)
        for node, failures in other.expected.items():
            self.expected[node] += failures
        self.node_failures += other.node_failures
        self.jobs += other.jobs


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


def tally(jobs: Iterable[Outcome]) -> Tally:
    """For one day. Work that fails in one unbroken burst tries each node once, as one bad edit is one event."""
    counted = Tally()
    of_work: defaultdict[int, list[Outcome]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.start, job.job, job.task or 0)):
        counted.jobs += 1
        if job.state == "NODE_FAIL":
            counted.node_failures.append(job)
        elif job.state in ("COMPLETED", "FAILED") and len(job.nodes) == 1:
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
            counted.runs.update(passed + failed)
            counted.failures.update(failed)
            for node in passed + failed:
                counted.expected[node] += len(failed) / (len(passed) + len(failed))
    return counted


def find_lemons(total: Tally, events: Iterable[PastReason]) -> list[Lemon]:
    """The worst first."""
    outages = _own_outages(events)
    threshold = log(max(1, len(total.runs)) / FALSE_ALARMS)
    failing = {node for node in total.failures if _surprise(total, node) > threshold}
    lemons = [
        Lemon(
            node=node,
            outages=tuple(outages[node]),
            relapses=sum(1 for a, b in pairwise(outages[node]) if a.end and b.start - a.end <= RELAPSE),
            jobs_lost=sum(_lost_to(job, node, outages[node]) for job in total.node_failures),
            runs=total.runs[node],
            failures=total.failures[node],
            expected=total.expected[node],
            fails_work=node in failing,
        )
        for node in failing | {node for node, own in outages.items() if len(own) >= LEAST_OUTAGES}
    ]
    return sorted(lemons, key=lambda lemon: (not lemon.fails_work, -len(lemon.outages) - lemon.relapses, lemon.node))


def _surprise(total: Tally, node: str) -> float:
    """By Chernoff's bound, a node like any other fails this often with a chance below e to the minus this."""
    runs, failures, expected = total.runs[node], total.failures[node], total.expected[node]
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
