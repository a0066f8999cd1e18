"""Trouble on nodes that are still in service, found a few nodes at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.findings import Report, Severity
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.configuration import check_copy, check_promises
from diagnostics.slurm.node.explain import together, unread_on
from diagnostics.slurm.node.gather import basic_calls, enter_node, look_closer, read_control
from diagnostics.slurm.node.gpu import check_gpus
from diagnostics.slurm.node.host import Case, Control
from diagnostics.slurm.node.munge import check_munge
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.verdict import deepest_first
from diagnostics.transport.commands import Command, Transport

NODES_A_SWEEP = 16

IN_SERVICE = Command(
    "node.in-service",
    "sinfo -a -h -r -t idle,mixed,allocated -o '%t %N'",
    label="sinfo",
)


async def nodes_in_service(transport: Transport) -> list[str]:
    """Those that run jobs or could at once. sinfo marks the others with a word or a suffix of their own."""
    [output] = await transport.run([IN_SERVICE()])
    rows = (line.partition(" ") for line in require(output).stdout.splitlines())
    states = ("idle", "mix", "mix-", "alloc", "alloc+", "plnd", "resv")
    return sorted({name for state, _, names in rows if state in states for name in hostlist.expand(names)})


async def early_warnings(transport: Transport, sweep: int) -> Report:
    (control, _, answer), names = await asyncio.gather(read_control(transport), nodes_in_service(transport))
    require(answer)
    slices = -(-len(names) // NODES_A_SWEEP)
    chosen = names[sweep % slices :: slices] if names else []
    nodes = await read_nodes(transport, hostlist.fold(chosen)) if chosen else []
    cases = await asyncio.gather(*(_look(transport, node, control) for node in nodes))
    promises = list(check_promises(cases, ()))
    groups: dict[Hashable, dict[str, Observation]] = defaultdict(dict)
    for case in cases:
        found = [*check_munge(case.host, control), *check_copy(case.host, control), *check_gpus(case)]
        for seen in deepest_first(found + [seen for name, seen in promises if name == case.node.name]):
            groups[seen.key][case.node.name] = seen
    findings = tuple(
        replace(finding, actions=("drain",) if finding.severity is Severity.FAULT else (), diagnose=finding.subjects)
        for finding in map(together, groups.values())
    )
    return Report(findings=findings, unread=tuple(unread_on(case.host for case in cases)), read_at=answer.at)


async def _look(transport: Transport, node: Node, control: Control) -> Case:
    calls = [*basic_calls(control), probes.ROUTE(), *([probes.GPUS()] if node.gpus else [])]
    host, via = await enter_node(transport, node, calls)
    if host.outputs:
        host = await look_closer(transport, host, via, control)
    return Case(node=node, host=host, control=control)
