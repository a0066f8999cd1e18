"""Has Slurm reboot a node as soon as its jobs have ended."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.findings import Check
from diagnostics.slurm.actions.nodes import described, node_command, read_back, target
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.daemons import read_settings
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.transport.commands import Output, Transport

_STAY_OUT = "nextstate=DOWN"
_REBOOT = node_command("slurm.reboot", 'scontrol reboot ASAP $then "$node"', "scontrol reboot", then=f"({_STAY_OUT})?")
_TRIAL = trial_of(_REBOOT)

_NO_PROGRAM = "slurm.conf sets no RebootProgram, so Slurm cannot reboot a node"
_BOOT_JITTER_SECONDS = 5  # BootTime is worked out from the uptime each time that the node registers


def _refusal(node: Node, settings: Mapping[str, str]) -> str:
    if "RebootProgram" not in settings:
        return _NO_PROGRAM
    if node.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"}:
        return "a reboot has already been asked for"
    if not node.awake:
        return "it is not powered up"
    if node.silent and "reboot_from_controller" not in settings.get("SlurmctldParameters", "").lower():
        return "it does not answer Slurm, so it would never hear of the reboot; power-cycle it instead"
    return ""


async def _precheck(transport: Transport, text: str) -> list[Target]:
    nodes, settings = await read_nodes(transport, text), await read_settings(transport)
    return [target(node, _refusal(node, settings), str(_booted(node))) for node in nodes]


def _booted(node: Node) -> int:
    return int(node.booted.timestamp()) if node.booted else 0


def _then(node: Target) -> str:
    """Left to itself, ASAP returns a drained or down node to service, past its pin and without its reason."""
    return _STAY_OUT if node.reason else ""


def _describe(node: Target, note: str) -> str:
    return shlex.join(filter(None, ("scontrol", "reboot", "ASAP", _then(node), node.name)))


async def _send(transport: Transport, node: Target, note: str) -> Output:
    return (await transport.run([_REBOOT(node=node.name, then=_then(node))]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    nodes = await read_back(transport, targets)
    return {node.name: _verified(before, node) for before, node in zip(targets, nodes, strict=True)}


def _verified(before: Target, node: Node) -> Verified:
    """A reboot can wait days for jobs, so it is done once Slurm has taken it on."""
    then = "it stays out until it is resumed" if _then(before) else "it returns to service by itself"
    if "REBOOT_ISSUED" in node.flags:
        return Verified(Result.DONE, f"Slurm has told it to reboot; once back, {then}")
    if "REBOOT_REQUESTED" in node.flags:
        return Verified(Result.DONE, f"it will reboot as soon as it has no jobs; once back, {then}")
    if _booted(node) > int(before.handle) + _BOOT_JITTER_SECONDS:
        return Verified(Result.DONE, f"rebooted ({described(node)})")
    return Verified(Result.FAILED, f"no reboot is under way ({described(node)})")


async def _check(transport: Transport) -> Check:
    check = await check_scontrol("reboot", _TRIAL, transport)
    if check.passed and "RebootProgram" not in await read_settings(transport):
        return replace(check, passed=False, text=f"{_NO_PROGRAM}.", fix="Set it, or take reboot out of actions.")
    return check


REBOOT = Action(
    id="reboot",
    title="Reboot",
    question="Why does it need a reboot?",
    precheck=_precheck,
    describe=_describe,
    send=_send,
    verify=_verify,
    check=_check,
    commands=(_REBOOT, _TRIAL),
)
