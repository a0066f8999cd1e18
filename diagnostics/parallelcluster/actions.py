"""Slurm's actions, refused where ParallelCluster makes them useless or destructive."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.actions import Action, Target
from diagnostics.errors import CannotAnswer
from diagnostics.parallelcluster.head import Head, read_head, read_version
from diagnostics.parallelcluster.troubles import doom, group, has_managed_name
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Transport

Objection = Callable[[Sequence[Node], Head], dict[str, str]]  # gives a refusal for some of the nodes, by name


def against_resume(nodes: Sequence[Node], head: Head) -> dict[str, str]:
    troubles = {node.name: trouble for trouble, members in group(nodes, head).items() for node in members}
    refusals = {}
    for node in nodes:
        trouble = troubles.get(node.name) or doom(node, head)
        if trouble and (finding := trouble.finding(head, [node.name])).resume:
            steps = " ".join(
                f"{step.text} ({step.command})" if step.command else step.text for step in finding.next_steps
            )
            refusals[node.name] = f"a resume is the wrong tool here. {finding.summary} {steps}".removesuffix(".")
    return refusals


def against_drain(nodes: Sequence[Node], head: Head) -> dict[str, str]:
    return {
        node.name: "ParallelCluster would terminate its instance, and all that is on it, once its jobs end. To keep "
        "jobs off it, reserve it instead: scontrol create reservation StartTime=now Duration=infinite Users=root "
        f"Flags=maint,ignore_jobs Nodes={node.name}"
        for node in nodes
        if head.terminates_drained and has_managed_name(node.name)
    }


def against_test(nodes: Sequence[Node], head: Head) -> dict[str, str]:
    """A test that fails ends in a drain."""
    terminated = "ParallelCluster would terminate its instance if the test failed and it were drained again"
    return dict.fromkeys(against_drain(nodes, head), terminated) | against_resume(nodes, head)


def guarded(action: Action, objection: Objection) -> Action:
    async def precheck(transport: Transport, nodes: str) -> list[Target]:
        targets, head = await asyncio.gather(action.precheck(transport, nodes), _read_head(transport))
        if isinstance(head, Head):
            refusals = objection(await read_nodes(transport, hostlist.fold(each.name for each in targets)), head)
        else:
            refusals = {each.name: head for each in targets if has_managed_name(each.name)}
        return [replace(target, refusal=refusals.get(target.name) or target.refusal) for target in targets]

    return replace(action, precheck=precheck)


async def _read_head(transport: Transport) -> Head | str:
    """Without a head node: why not to touch a node that is named like ParallelCluster's, if there is a reason."""
    try:
        version = await read_version(transport)
        return await read_head(transport, version) if version else ""
    except CannotAnswer as error:
        return f"it may be ParallelCluster's, where this can do harm, and {str(error).removesuffix('.')}"


_OBJECTIONS: dict[str, Objection] = {"resume": against_resume, "drain": against_drain, "test": against_test}
ACTIONS = {
    name: guarded(action, _OBJECTIONS[name]) if name in _OBJECTIONS else action
    for name, action in SlurmSite.offered_actions.items()
}
