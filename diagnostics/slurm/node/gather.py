"""Collects the evidence on nodes: one round trip for each if all is well, and a closer look if not."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.errors import Refusal
from diagnostics.slurm.client.fleet import Fleet, NodeKind
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.checks.munge import decode_probes
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.peers import choose_peers
from diagnostics.slurm.node.readings.connections import REACH, parse_reach
from diagnostics.slurm.node.readings.credentials import ENCODE, Munged
from diagnostics.slurm.node.visits import enter_node, visit
from diagnostics.system import Progress
from diagnostics.transport.commands import Call, Transport

MOST_PROBED = 64  # nodes whose evidence is held at one time


async def examine(
    transport: Transport,
    cases: Sequence[Case],
    checks: Sequence[NodeCheck],
    fleet: Fleet,
    *,
    sampled: bool = False,
    progress: Progress | None = None,
) -> list[Case]:
    """The cases with what the checks read on their nodes and on those nodes' peers."""
    peers = choose_peers(fleet, [case.node for case in cases], sampled=sampled)
    others = {name for each in peers.values() for name in each.names} - {case.node.name for case in cases}
    done = 0

    async def counted(case: Case) -> Case:
        nonlocal done
        case = await examine_node(transport, case, checks)
        done += 1
        if progress:
            await progress(done, len(cases))
        return case

    examined, visited = await asyncio.gather(
        asyncio.gather(*map(counted, cases)), _visit_peers(transport, others, cases, checks)
    )
    hosts = {case.node.name: case.host for case in (*examined, *visited) if case.entered or case.host.barrier}

    def with_peers(case: Case) -> Case:
        its = peers[NodeKind.of(case.node)]
        found = tuple(hosts[name] for name in its.names if name in hosts and name != case.node.name)
        return replace(case, peers=found if its.alike else (), neighbours=found)

    return list(map(with_peers, examined))


async def examine_node(transport: Transport, case: Case, checks: Sequence[NodeCheck]) -> Case:
    host, via = await enter_node(transport, case.node, _calls(case, checks, lambda check: check.probes(case)))
    case = replace(case, host=host)
    if not host.outputs:
        return case
    calls = [call for call in _calls(case, checks, lambda check: check.follow_up(case)) if call not in host.outputs]
    return replace(case, host=await look_closer(transport, host, via, case.control, calls))


async def look_closer(
    transport: Transport, host: Host, via: str | None, control: Control, calls: Sequence[Call]
) -> Host:
    """Runs the calls. If the host makes a credential, the controller opens it."""
    host = await visit(transport, host, via, calls)
    if ENCODE() not in calls:
        return host
    back = await visit(transport, Host(control.host.name), control.via, decode_probes(host, control))
    named = back.opened and replace(back.opened.output, source=f"unmunge on {back.name} of {host.name}'s credential")
    return replace(host, returned=Munged.parse(named) if named else None)


async def try_ports(transport: Transport, control: Control, nodes: Sequence[Node]) -> Host:
    """The controller's host, with how its connection to each node's slurmd ended."""
    calls = [REACH(nodes=hostlist.fold(node.name for node in nodes))] if nodes else []
    return await visit(transport, Host(control.host.name), control.via, calls)


def with_reach(cases: Sequence[Case], controller: Host) -> list[Case]:
    reach = controller.read(REACH, parse_reach) or {}
    return [replace(case, reach=reach.get(case.node.name)) for case in cases]


async def _visit_peers(
    transport: Transport, names: Iterable[str], cases: Sequence[Case], checks: Sequence[NodeCheck]
) -> list[Case]:
    async def one(node: Node) -> Case:
        peer = Case(node=node, host=Host(node.name), control=cases[0].control, users=cases[0].users)
        calls = _calls(peer, [check for check in checks if check.asks_peers], lambda check: check.probes(peer))
        return replace(peer, host=(await enter_node(transport, node, calls))[0])

    nodes: list[Node] = []
    with suppress(Refusal):  # the checks that compare are then left untested
        nodes = await read_nodes(transport, hostlist.fold(names)) if names else []
    return await asyncio.gather(*map(one, nodes))


def _calls(case: Case, checks: Sequence[NodeCheck], wanted: Callable[[NodeCheck], Iterable[Call]]) -> list[Call]:
    return list(dict.fromkeys(call for check in checks if check.applies(case) for call in wanted(check)))
