"""/why-node: the state, the reasons, the controller's log, and then the nodes themselves."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Report, Resume, Unread
from diagnostics.slurm.client.fleet import read_fleet
from diagnostics.slurm.client.nodes import MOST_NAMED, Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.draining import with_occupants
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import run_checks
from diagnostics.slurm.node.checks.table import CHECKS
from diagnostics.slurm.node.controller import check_accounting, why_no_answer
from diagnostics.slurm.node.gather import MOST_PROBED, examine, try_ports, with_reach
from diagnostics.slurm.node.history import read_history, unread_events
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.outcomes.history import JobOutcomes
from diagnostics.slurm.node.readings.logs import LOG
from diagnostics.slurm.node.slurmctld import explain_controller
from diagnostics.slurm.node.summary import coverage, headline, passed_nodes
from diagnostics.slurm.node.unread import gaps_in, gaps_on, unread_lines
from diagnostics.slurm.node.visits import read_control, visit
from diagnostics.slurm.node.witnesses import ask_witnesses, working_siblings
from diagnostics.slurm.node.wording import explain
from diagnostics.slurm.node_reasons import recognise
from diagnostics.system import PastReason, Progress
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport

OUTCOMES_SECONDS = 10
_NO_SLURM = re.compile(r"not found|Access/permission|configuration source")


async def why_node(
    transport: Transport,
    nodes: str,
    remembered: Sequence[PastReason] = (),
    progress: Progress | None = None,
    outcomes: JobOutcomes | None = None,
) -> Report:
    if not (names := hostlist.expand(nodes, MOST_NAMED)):
        raise BadInput("Name a node, like node07 or node[01-04].")
    (control, login, answer), fleet = await asyncio.gather(read_control(transport), read_fleet(transport))
    if not answer.ok:
        if _NO_SLURM.search(answer.stderr) or (not control.conf and "Unable to contact" not in answer.stderr):
            require(answer)
        findings, hosts = await why_no_answer(transport, control, login, answer, names)
        unread = (Unread(f"the state of {hostlist.brief(names)}", answer.why), *unread_lines(gaps_on(hosts)))
        return Report(findings=tuple(findings), unread=unread, read_at=answer.at)
    asked = await _read_asked(transport, names, {control.name, login.name, control.setting("AccountingStorageHost")})
    chosen = _sample(asked)
    blank = {node.name: Case(node=node, host=Host(node.name), control=control, users=fleet.users) for node in asked}
    (history, events), ports, controller, jobs, probed = await asyncio.gather(
        read_history(transport, asked, names, remembered),
        try_ports(transport, control, chosen),
        _read_controller_log(transport, control, chosen, asked=control.name in names),
        _judge_jobs(outcomes if asked else None),
        examine(transport, [blank[node.name] for node in chosen], CHECKS, fleet, progress=progress),
    )
    hosts = [case.host for case in probed]
    control, dissenters = await ask_witnesses(transport, control, hosts, about_controller=control.name in names)
    working = await working_siblings(transport, probed)
    cases = [
        replace(case, control=control, history=history[name], working_siblings=working)
        for name, case in (blank | {case.node.name: case for case in with_reach(probed, ports)}).items()
    ]
    results = await compute(run_checks, CHECKS, cases)
    findings = await compute(explain, cases, results, jobs.findings, controller.log("slurmctld"))
    central = explain_controller(control, dissenters, asked=control.name in names)
    central += await check_accounting(transport, control, events)
    good_news = next((place for place, each in enumerate(findings) if each.resume is Resume.READY), len(findings))
    findings[good_news:good_news] = central
    passed = passed_nodes(cases, results, findings)
    told = {name for finding in findings for name in finding.subjects}
    quiet = [results[case.node.name] for case in cases if case.entered and case.node.name not in told]
    report = Report(
        findings=tuple(findings),
        unread=(
            *unread_lines([*gaps_in(cases, results), *gaps_on([ports, controller])]),
            *unread_events(events),
            *(jobs.unread if events.ok and not jobs.read_at else ()),
            *_unsampled(asked, chosen),
        ),
        headline=headline(cases, findings, passed, control),
        detail=coverage(quiet) if quiet and not findings else "",
        passed=passed,
        read_at=answer.at,
    )
    return await with_occupants(transport, report, asked)


async def _read_asked(transport: Transport, names: Sequence[str], hubs: set[str]) -> list[Node]:
    """The controller and its like may be asked about, though they are seldom nodes."""
    try:
        return await read_nodes(transport, hostlist.fold(names))
    except BadInput:
        if not hubs & set(names):
            raise
    rest = [name for name in names if name not in hubs]
    return await read_nodes(transport, hostlist.fold(rest)) if rest else []


def _sample(nodes: Sequence[Node]) -> list[Node]:
    """Some of each kind of trouble, in turn."""
    kinds: dict[tuple[bool, str], list[Node]] = defaultdict(list)
    for node in nodes:
        if node.awake:
            kinds[not node.out, recognise(node)[0].id].append(node)
    out = filter(None, chain(*zip_longest(*(group for (healthy, _), group in kinds.items() if not healthy))))
    return [*out, *chain(*(group for (healthy, _), group in kinds.items() if healthy))][:MOST_PROBED]


def _unsampled(asked: Sequence[Node], chosen: Sequence[Node]) -> list[Unread]:
    left = {node.name for node in asked if node.awake} - {node.name for node in chosen}
    why = f"only a sample of {MOST_PROBED} nodes is probed at a time; ask about these separately"
    return [Unread(hostlist.brief(left), why, tuple(sorted(left)))] if left else []


async def _read_controller_log(transport: Transport, control: Control, nodes: Sequence[Node], *, asked: bool) -> Host:
    """It is wanted only where a node is out. A failed login is a gap then, and when the controller is asked about."""
    calls = [LOG(unit="slurmctld")] if any(node.out for node in nodes) else []
    if control.barrier and (calls or asked):
        return Host(control.name, barrier=control.barrier)
    return await visit(transport, Host(control.name), control.via, calls)


async def _judge_jobs(outcomes: JobOutcomes | None) -> Report:
    """A slow slurmdbd does not hold up the diagnosis."""
    try:
        async with asyncio.timeout(OUTCOMES_SECONDS):
            return await outcomes.judge() if outcomes else Report()
    except TimeoutError:
        return Report(unread=(Unread("how jobs ended", f"accounting took over {OUTCOMES_SECONDS} s"),))
