"""From runs to failures: reads a sample of their logs, groups them by cause, and looks into each group."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, zip_longest

from diagnostics.findings import Blame, Confidence, Unread
from diagnostics.slurm.client.runs import Run
from diagnostics.slurm.failed.case import Case, Context, Failure, Verdict
from diagnostics.slurm.failed.context import read_context
from diagnostics.slurm.failed.logs import read_cases, unread_in
from diagnostics.slurm.failed.record import judge, went_wrong
from diagnostics.slurm.failed.same_work import work_of
from diagnostics.slurm.failed.witnesses import weigh
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport
from diagnostics.viewer import Viewer

MOST_LOGS = 32
_MOST_LOOKED_INTO = 6

_Group = tuple[Verdict, list[Case]]


async def find_failures(
    transport: Transport, runs: Sequence[Run], now: datetime, siblings: Sequence[Run] = ()
) -> list[Failure]:
    """The largest first. The runs that passed, and the siblings, serve only for comparison."""
    failed = sorted(filter(went_wrong, runs), key=lambda run: run.end or now, reverse=True)
    sampled = await read_cases(transport, await compute(_sample, failed))
    groups = await compute(_grouped, failed, sampled)
    found = await asyncio.gather(
        *(look_into(transport, cases, verdict, siblings or runs, now) for verdict, cases in groups[:_MOST_LOOKED_INTO])
    )
    rest = [Failure(cases, _unwitnessed(verdict), Context()) for verdict, cases in groups[_MOST_LOOKED_INTO:]]
    # Tasks are often cancelled in bulk once the real failures have been seen.
    return sorted(
        [*chain.from_iterable(map(_split_by_node, found, (verdict for verdict, _ in groups))), *rest],
        key=lambda failure: (failure.verdict.cause == "failure.cancelled", -len(failure.cases)),
    )


async def look_into(
    transport: Transport, cases: Sequence[Case], verdict: Verdict, siblings: Sequence[Run], now: datetime
) -> Failure:
    context = await read_context(transport, cases[0], verdict, siblings, now)
    return Failure(cases, await compute(weigh, cases, verdict, context), context)


def unread_of(failures: Sequence[Failure], viewer: Viewer) -> Iterator[Unread]:
    for failure in failures:
        if failure.verdict.cause not in ("failure.output-file", "failure.cancelled", "failure.preempted"):
            yield from unread_in(failure.cases[0], viewer)
        # A node's own report would only distract from an answer that does not rest on it.
        if failure.verdict.blame is Blame.UNKNOWN or (
            failure.verdict.blame is Blame.NODE and not failure.verdict.nodes
        ):
            yield from failure.context.unread
    if unread := sum(case.log is None and bool(case.run.start) for each in failures for case in each.cases[1:]):
        why = f"only {MOST_LOGS} are read at a time, and runs of one script that ended alike are taken to be alike"
        yield Unread(f"the logs of {unread:,} more jobs", why)


def _unwitnessed(verdict: Verdict) -> Verdict:
    doubted = verdict.doubts_nodes and verdict.confidence is Confidence.CONFIRMED and verdict.blame is Blame.JOB
    return replace(verdict, confidence=Confidence.LIKELY) if doubted else verdict


def _kind(run: Run) -> Hashable:
    return work_of(run), run.state, run.exit, run.step_exit, run.cancelled_by


def _sample(failed: Sequence[Run]) -> list[Run]:
    """Some of each kind of ending, in turn, and within a kind some of each node."""
    kinds: defaultdict[Hashable, defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in failed:
        kinds[_kind(run)][run.node_list].append(run)
    return _in_turn([_in_turn(list(by_node.values())) for by_node in kinds.values()])[:MOST_LOGS]


def _in_turn(groups: Sequence[Sequence[Run]]) -> list[Run]:
    return [run for turn in zip_longest(*groups) for run in turn if run]


def _grouped(failed: Sequence[Run], sampled: Sequence[Case]) -> list[_Group]:
    """A run whose log was not read joins the runs of its kind, if they agree. Else its record alone is judged."""
    judged = [(case, judge(case)) for case in sampled]
    verdicts: defaultdict[Hashable, list[Verdict | None]] = defaultdict(list)
    for case, verdict in judged:
        verdicts[_kind(case.run)].append(verdict)
        verdicts[_kind(case.run), case.run.node_list].append(verdict)
    read = {case.run.id for case in sampled}
    for run in failed:
        if run.id not in read:
            alike = verdicts[_kind(run), run.node_list] or verdicts[_kind(run)]
            agreed = len({each and (each.cause, each.nodes) for each in alike}) == 1
            unplaced = agreed and not (alike[0] and set(alike[0].nodes) - set(run.nodes))
            judged.append((Case(run), alike[0] if unplaced else _from_record(run)))
    groups: dict[Hashable, _Group] = {}
    for case, verdict in judged:
        if verdict:
            key = work_of(case.run), verdict.cause, verdict.wording, verdict.nodes, case.run.cancelled_by
            groups.setdefault(key, (verdict, []))[1].append(case)
    for _, cases in groups.values():
        _lead_with_the_commonest_node(cases)
    return sorted(groups.values(), key=lambda group: -len(group[1]))


def _from_record(run: Run) -> Verdict | None:
    verdict = judge(Case(run))
    return replace(verdict, wording="unread") if verdict and verdict.cause == "failure.unknown" else verdict


def _lead_with_the_commonest_node(cases: list[Case]) -> None:
    """Only the first case's nodes are looked into."""
    by_node = Counter(case.run.node_list for case in cases)
    cases.sort(key=lambda case: (case.log is None, case.error is None, -by_node[case.run.node_list]))


def _split_by_node(failure: Failure, unweighed: Verdict) -> Iterator[Failure]:
    """A node is to blame only for the runs that it took part in. With --no-kill, one that fails leaves the run."""
    blamed = set(failure.verdict.nodes)
    there: list[Case] = []
    elsewhere: list[Case] = []
    for case in failure.cases:
        (there if not blamed or blamed & {*case.run.nodes, case.run.failed_node} else elsewhere).append(case)
    yield Failure(there, failure.verdict, failure.context)
    if elsewhere:
        yield Failure(elsewhere, judge(elsewhere[0]) or unweighed, Context())
