"""Checks many nodes in bounded memory: a batch at a time, keeping only what was observed."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from diagnostics import hostlist
from diagnostics.errors import Refusal
from diagnostics.findings import Finding, Report, Severity, Unread, rank
from diagnostics.slurm.client.fleet import Fleet
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, Result, run_checks
from diagnostics.slurm.node.checks.table import CHECKS
from diagnostics.slurm.node.gather import MOST_PROBED, examine, try_ports, with_reach
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.unread import Gap, gaps_in, unread_lines
from diagnostics.slurm.node.verdict import deepest_first, order
from diagnostics.slurm.node.visits import read_control
from diagnostics.slurm.node.wording import drain_reason, together
from diagnostics.system import Progress
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport

BATCHES_AT_ONCE = 3  # so that a node that hangs holds up only its own batch
MANY_NODES = 8


@dataclass
class Tally:
    """What is left of each batch once its evidence is dropped."""

    observed: dict[str, list[Observation]] = field(default_factory=dict)  # for each node that was tried
    entered: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)
    endings: dict[tuple[NodeCheck, bool, bool], Result] = field(default_factory=dict)  # one of each sort

    def add(self, cases: Sequence[Case], results: Mapping[str, Sequence[Result]]) -> None:
        self.gaps += gaps_in(cases, results)
        for case in cases:
            name = case.node.name
            faults = (seen for result in results[name] for seen in result.faults)
            self.observed[name] = deepest_first(seen for seen in faults if seen.role is not Role.MOMENTARY)
            if case.entered:
                self.entered.add(name)
                self.endings |= {(each.check, each.tested, each.passed): each for each in results[name]}
                if not self.observed[name] and not any(result.leaves_doubt for result in results[name]):
                    self.passed.add(name)

    def report(self) -> Report:
        groups: dict[Hashable, dict[str, Observation]] = defaultdict(dict)
        for name, observations in sorted(self.observed.items()):
            for seen in observations:
                groups[seen.key][name] = seen
        ordered = sorted(groups.values(), key=lambda group: (order(next(iter(group.values()))), -len(group)))
        findings = [_unfit(together(group), len(self.observed)) for group in ordered]
        return Report(
            findings=tuple(sorted(findings, key=lambda finding: rank(finding.severity))),
            unread=unread_lines(self.gaps),
            passed=tuple(sorted(self.passed)),
        )


async def check_in_batches(
    transport: Transport,
    fleet: Fleet,
    names: Sequence[str],
    *,
    thorough: bool,
    kept: dict[str, Host] | None = None,
    progress: Progress | None = None,
) -> Tally:
    """`thorough` is for a few nodes, and adds the checks that a sweep leaves out. `kept` is read, and updated."""
    checks = [check for check in CHECKS if thorough or check.in_sweep]
    tally, turns, done = Tally(), asyncio.Semaphore(BATCHES_AT_ONCE), 0

    async def count_one(*_: int) -> None:
        nonlocal done
        done += 1
        if progress:
            await progress(done, len(names))

    async def check_batch(batch: list[str]) -> None:
        async with turns:
            try:
                control, nodes = await _read_batch(transport, batch)
            except Refusal as error:  # a cloud may have deleted a node meanwhile; the other batches still count
                if thorough:
                    raise
                tally.gaps += [(name, Unread("every check", str(error))) for name in batch]
                return
            last = kept or {}
            cases = [
                Case(
                    node=node, host=Host(node.name), control=control, users=fleet.users, last_sweep=last.get(node.name)
                )
                for node in nodes
            ]
            cases, ports = await asyncio.gather(
                examine(transport, cases, checks, fleet, sampled=not thorough, progress=count_one),
                try_ports(transport, control, nodes if thorough else ()),
            )
            cases = with_reach(cases, ports)
            tally.add(cases, await compute(run_checks, checks, cases))
            if kept is not None:
                kept.update({case.node.name: _remembered(case.host, checks) for case in cases if case.entered})

    await asyncio.gather(*map(check_batch, _batches(fleet, names)))
    return tally


async def _read_batch(transport: Transport, names: Sequence[str]) -> tuple[Control, list[Node]]:
    """Each batch gets a new credential from the controller, as its age is how the clocks are compared."""
    (control, _, answer), nodes = await asyncio.gather(
        read_control(transport), read_nodes(transport, hostlist.fold(names))
    )
    require(answer)
    return control, [node for node in nodes if node.awake]


def _remembered(host: Host, checks: Sequence[NodeCheck]) -> Host:
    wanted = {check.remembers for check in checks}
    return Host(host.name, {call: output for call, output in host.outputs.items() if call.command in wanted})


def _batches(fleet: Fleet, names: Sequence[str]) -> list[list[str]]:
    """Like nodes go together, and each batch is drawn from all over their range, so that no one rack fills it."""
    hardware = {name: kind.hardware for kind, of_kind in fleet.kinds.items() for name in of_kind}
    alike = defaultdict(list)
    for name in sorted(names):
        alike[hardware.get(name)].append(name)
    ordered = []
    for group in alike.values():
        step = -(-len(group) // MOST_PROBED)
        ordered += [name for start in range(step) for name in group[start::step]]
    return [ordered[start : start + MOST_PROBED] for start in range(0, len(ordered), MOST_PROBED)]


def _unfit(finding: Finding, examined: int) -> Finding:
    if len(finding.subjects) > max(MANY_NODES - 1, examined // 2):
        shared = "Most of the nodes that were checked have this, so look for what they share before you drain any."
        return replace(finding, detail=f"{finding.detail} {shared}".strip(), actions=(), diagnose=finding.subjects[:3])
    if finding.severity is Severity.FAULT:
        return replace(finding, actions=("drain",), drain_reason=drain_reason(finding), diagnose=finding.subjects)
    return replace(finding, actions=(), diagnose=finding.subjects)
