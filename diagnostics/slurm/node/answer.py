"""/why-node: the state, the reasons, the controller's log, and then the nodes themselves."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Report, Resume, Unread
from diagnostics.slurm.client.nodes import MOST_NAMED, Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.controller import check_accounting, why_no_answer
from diagnostics.slurm.node.evidence import parse_reach
from diagnostics.slurm.node.explain import explain, unread_on
from diagnostics.slurm.node.gather import examine_node, is_awake, read_control, visit
from diagnostics.slurm.node.history import read_history
from diagnostics.slurm.node.host import Case, Control, Host
from diagnostics.slurm.node.peers import ask_witnesses, working_siblings
from diagnostics.slurm.node.reasons import MEASURABLE
from diagnostics.slurm.node.slurmctld import explain_controller
from diagnostics.slurm.node.summary import headline, passed
from diagnostics.slurm.node_reasons import recognise
from diagnostics.system import PastReason, Progress
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport

MOST_PROBED = 64
_NO_SLURM = re.compile(r"not found|Access/permission|configuration source")


async def why_node(
    transport: Transport, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
) -> Report:
    if not (names := hostlist.expand(nodes, MOST_NAMED)):
        raise BadInput("Name a node, like node07 or node[01-04].")
    control, login, answer = await read_control(transport)
    if not answer.ok:
        if _NO_SLURM.search(answer.stderr) or (not control.conf and "Unable to contact" not in answer.stderr):
            require(answer)
        findings, hosts = await why_no_answer(transport, control, login, answer, names)
        unread = (Unread(f"the state of {hostlist.brief(names)}", answer.why), *unread_on(hosts))
        return Report(findings=tuple(findings), unread=unread, read_at=answer.at)
    asked = await _read_asked(transport, names, {control.name, login.name, control.setting("AccountingStorageHost")})
    chosen = _sample(asked)
    history, controller, hosts = await asyncio.gather(
        read_history(transport, asked, names, remembered),
        _read_controller(transport, control, chosen),
        _probe(transport, control, chosen, progress),
    )
    control, dissenters = await ask_witnesses(transport, control, hosts, about_controller=control.name in names)
    reach, probed = controller.read(probes.REACH, parse_reach) or {}, {host.name: host for host in hosts}
    cases = [
        Case(
            node=node,
            host=probed.get(node.name) or Host(node.name),
            control=control,
            reach=reach.get(node.name),
            reasons=history.reasons[node.name],
            history_unread=bool(history.unread),
            slow_to_complete=node.name in history.slow_to_complete,
            reservation=history.reservations.get(node.name, ""),
        )
        for node in asked
    ]
    working = await working_siblings(transport, cases)
    findings = await compute(explain, cases, working, controller.log("slurmctld"))
    central = explain_controller(control, dissenters, asked=control.name in names)
    central += await check_accounting(transport, control, history.events)
    good_news = next((place for place, each in enumerate(findings) if each.resume is Resume.READY), len(findings))
    findings[good_news:good_news] = central
    return Report(
        findings=tuple(findings),
        unread=(
            *unread_on([*hosts, controller, *_closed_controller(control, asked)]),
            *history.unread,
            *_unsampled(asked, chosen),
        ),
        headline=headline(cases, findings, control),
        passed=passed(cases, findings),
        read_at=answer.at,
    )


async def _read_asked(transport: Transport, names: Sequence[str], hubs: set[str]) -> list[Node]:
    """The controller and its like may be asked about, though they are seldom nodes."""
    try:
        return await read_nodes(transport, hostlist.fold(names))
    except BadInput:
        if not hubs & set(names):
            raise
    rest = [name for name in names if name not in hubs]
    return await read_nodes(transport, hostlist.fold(rest)) if rest else []


def _closed_controller(control: Control, nodes: Sequence[Node]) -> list[Host]:
    """Its log is missed only where a node is out."""
    return [Host(control.name, barrier=control.barrier)] if any(node.out for node in nodes) else []


def _sample(nodes: Sequence[Node]) -> list[Node]:
    """Some of each kind of trouble, in turn."""
    kinds: dict[tuple[bool, str], list[Node]] = defaultdict(list)
    for node in filter(is_awake, nodes):
        kinds[not node.out, recognise(node)[0].id].append(node)
    out = filter(None, chain(*zip_longest(*(group for (healthy, _), group in kinds.items() if not healthy))))
    return [*out, *chain(*(group for (healthy, _), group in kinds.items() if healthy))][:MOST_PROBED]


def _unsampled(asked: Sequence[Node], chosen: Sequence[Node]) -> list[Unread]:
    left = {node.name for node in asked if is_awake(node)} - {node.name for node in chosen}
    why = f"only a sample of {MOST_PROBED} nodes is probed at a time; ask about these separately"
    return [Unread(hostlist.brief(left), why)] if left else []


async def _probe(
    transport: Transport, control: Control, nodes: Sequence[Node], progress: Progress | None
) -> list[Host]:
    done = 0

    async def one(node: Node) -> Host:
        nonlocal done
        in_its_log = bool(node.reason) and recognise(node)[0].id not in {*MEASURABLE, "node.admin-drain"}
        host = await examine_node(transport, node, control, log=in_its_log)
        done += 1
        if progress:
            await progress(done, len(nodes))
        return host

    return await asyncio.gather(*map(one, nodes))


async def _read_controller(transport: Transport, control: Control, nodes: Sequence[Node]) -> Host:
    calls = [probes.REACH(nodes=hostlist.fold(node.name for node in nodes))] if nodes else []
    if any(node.out for node in nodes) and not control.barrier:
        calls.append(probes.LOG(unit="slurmctld"))
    return await visit(transport, Host(control.host.name), control.via, calls)
