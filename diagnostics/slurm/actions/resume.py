"""Puts a node back in service."""

import asyncio
import shlex
from functools import partial

from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.slurm.actions.erased import with_erased_reasons
from diagnostics.slurm.actions.nodes import ask_node, described, node_command, read_back, target
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.daemons import PING, no_controller_answers
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.transport.commands import Output, Transport, Unreachable

_RESUME = node_command("slurm.resume", 'scontrol update NodeName="$node" State=RESUME', "scontrol update")
_TRIAL = trial_of(_RESUME)


def refusal(node: Node) -> str:
    if "INVALID_REG" in node.flags:
        return "Slurm refuses a resume until it has registered again; mend the cause, then restart slurmd on it"
    if node.taken_out or "REBOOT_REQUESTED" in node.flags:
        return ""
    return f"it is {node.state}, neither drained nor down, so there is nothing to resume"


async def _precheck(transport: Transport, nodes: str) -> list[Target]:
    return [target(node, refusal(node)) for node in await read_nodes(transport, nodes)]


async def _send(transport: Transport, node: Target, note: str) -> Output:
    return (await transport.run([_RESUME(node=node.name)]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    nodes = await read_back(transport, targets)
    seen = await asyncio.gather(*(_verified(transport, node) for node in nodes))
    resumed = [before for before, node in zip(targets, nodes, strict=True) if not node.taken_out]
    return await with_erased_reasons(
        transport, resumed, {node.name: each for node, each in zip(nodes, seen, strict=True)}
    )


async def _verified(transport: Transport, node: Node) -> Verified:
    if node.taken_out:
        return Verified(Result.FAILED, described(node))
    if "REBOOT_REQUESTED" in node.flags:
        return Verified(Result.FAILED, f"{node.state}, and still to be rebooted")
    if node.silent:  # for a second or two after a good resume, and for good after a futile one
        return Verified(Result.PENDING, f"resumed, but not responding ({node.state}), so it can run no jobs")
    if not node.state.endswith("~") and await _is_shut_out(transport, node):
        text = f"resumed and shown as {node.state}, but its requests do not get through to slurmctld, so jobs will fail"
        return Verified(Result.PENDING, text)
    return Verified(Result.DONE, f"back in service ({node.state})")


async def _is_shut_out(transport: Transport, node: Node) -> bool:
    """On 26.05 a node with a MUNGE fault looks healthy at times. A node that cannot be asked is taken to be well."""
    try:
        _, ping = await ask_node(transport, node, PING())
    except Unreachable:
        return False
    return no_controller_answers(ping)


RESUME = Action(
    id="resume",
    title="Resume",
    question="What was fixed?",
    precheck=_precheck,
    describe=lambda node, _: f"scontrol update NodeName={shlex.quote(node.name)} State=RESUME",
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "resume", _TRIAL),
    commands=(_RESUME, _TRIAL),
    returns_to_service=True,
)
