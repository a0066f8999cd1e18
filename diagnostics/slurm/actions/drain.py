"""Keeps new jobs off a node. The request's note becomes the node's reason."""

import shlex
from functools import partial

from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.slurm.actions.nodes import described, node_command, read_back, target
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.transport.commands import Output, Transport
from diagnostics.words import clip

# scontrol strips one double quote from each end of a reason, so it is given a pair to strip.
_DRAIN = node_command(
    "slurm.drain",
    r'scontrol update NodeName="$node" State=DRAIN Reason="\"$reason\""',
    "scontrol update",
    reason=".+",
)
_TRIAL = trial_of(_DRAIN)

# Who set a reason does not tell a person from a daemon, so only these exact texts may be replaced.
_SLURMS_OWN = ("", "Not responding", "Node unexpectedly rebooted")


def _refusal(node: Node) -> str:
    if "DRAIN" not in node.flags and node.reason in _SLURMS_OWN:
        return ""
    by = f" by {node.reason_by}" if node.reason_by else ""
    return f'it is already {node.state}, and a drain would overwrite its reason, "{clip(node.reason, 200)}"{by}'


async def _precheck(transport: Transport, nodes: str) -> list[Target]:
    return [target(node, _refusal(node)) for node in await read_nodes(transport, nodes)]


def _describe(node: Target, note: str) -> str:
    reason = f'"{note}"' if '"' in note[:1] + note[-1:] else note
    return f"scontrol update NodeName={shlex.quote(node.name)} State=DRAIN Reason={shlex.quote(reason)}"


async def _send(transport: Transport, node: Target, note: str) -> Output:
    return (await transport.run([_DRAIN(node=node.name, reason=note)]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    return {node.name: _verified(node) for node in await read_back(transport, targets)}


def _verified(node: Node) -> Verified:
    if "DRAIN" in node.flags:
        return Verified(Result.DONE, described(node), reason=node.reason)
    return Verified(Result.FAILED, described(node))


DRAIN = Action(
    id="drain",
    title="Drain",
    question="Why? Slurm will show this as the reason.",
    precheck=_precheck,
    describe=_describe,
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "drain", _TRIAL),
    commands=(_DRAIN, _TRIAL),
)
