"""Restarts slurmd or munged on a node, through sudo."""

import asyncio
import shlex

from diagnostics import hostlist
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.actions.nodes import ask_node, read_back, target
from diagnostics.slurm.actions.trials import judge, trial_of
from diagnostics.slurm.client.daemons import UNIT, Unit, parse_unit
from diagnostics.slurm.client.fleet import nodes_in_service
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.transport.commands import Command, Output, Transport

MOST_NODES = 500  # each is logged in to


class _Restart:
    def __init__(self, daemon: str, unit: str) -> None:
        self._id, self._daemon, self._unit = f"restart-{daemon}", daemon, unit
        # A unit that has failed too often refuses to start until it is reset.
        self._steps = (f"systemctl reset-failed {unit}", f"systemctl restart {unit}")
        self._command = Command(
            f"slurm.{self._id}",
            "sudo -n {} 2>/dev/null; sudo -n {}".format(*self._steps),
            label=f"systemctl restart {unit}",
            seconds=60,
            changes=True,
        )
        # `sudo -l COMMAND` also passes one that needs a password, so the whole list is searched as well.
        self._trial = trial_of(
            self._command,
            "sudo -n -l {} >/dev/null && sudo -n -l {} >/dev/null &&\n".format(*self._steps)
            + """{ [ "$(id -u)" = 0 ] || sudo -n -l | grep -qE 'NOPASSWD:.*(ALL|systemctl)|!authenticate'; } ||\n"""
            + '{ echo "sudo does not allow it without a password" >&2; exit 1; }',
        )

    def action(self) -> Action:
        return Action(
            id=self._id,
            title=f"Restart {self._daemon}",
            question="Why should a restart help?",
            precheck=self._precheck,
            describe=self._describe,
            send=self._send,
            verify=self._verify,
            check=self._check,
            commands=(self._command, self._trial),
            sudo=tuple(f"/usr/bin/{step}" for step in self._steps),
        )

    async def _read(self, transport: Transport, node: Node) -> Unit | str:
        """The unit, or why it cannot be read."""
        try:
            host, output = await ask_node(transport, node, UNIT(unit=self._unit))
        except CannotAnswer as error:
            return str(error).removesuffix(".")
        if not output.ok:
            return f"{output.source} failed ({output.why})"
        return parse_unit(host, output)

    async def _precheck(self, transport: Transport, text: str) -> list[Target]:
        hostlist.expand(text, MOST_NODES)
        nodes = await read_nodes(transport, text)
        units = await asyncio.gather(*(self._read(transport, node) for node in nodes))
        return list(map(self._target, nodes, units))

    def _target(self, node: Node, unit: Unit | str) -> Target:
        if isinstance(unit, str):
            return target(node, unit)
        if unit.load != "loaded":
            return target(node, f"its systemd unit {self._unit} is {unit.load}, so it cannot be restarted")
        return target(node, handle=_handle(unit))

    def _describe(self, node: Target, note: str) -> str:
        return shlex.join(["ssh", _host(node), "; ".join(f"sudo {step}" for step in self._steps)])

    async def _send(self, transport: Transport, node: Target, note: str) -> Output:
        return (await transport.run([self._command()], _host(node)))[0]

    async def _verify(self, transport: Transport, targets: list[Target]) -> dict[str, Verified]:
        nodes = await read_back(transport, targets)
        units = await asyncio.gather(*(self._read(transport, node) for node in nodes))
        if all(isinstance(unit, str) for unit in units):
            raise CannotAnswer(f"{units[0]}.")
        # A node that cannot be read is left out, and so ends as unknown rather than failed.
        seen = zip(targets, nodes, units, strict=True)
        return {node.name: self._verified(was, node, unit) for was, node, unit in seen if isinstance(unit, Unit)}

    def _verified(self, before: Target, node: Node, unit: Unit) -> Verified:
        if unit.state != "active":
            text = f"{self._daemon} is {unit.state} ({unit.result}); see journalctl -u {self._unit} there"
            return Verified(Result.FAILED if unit.state == "failed" else Result.PENDING, text)
        if _handle(unit) == before.handle:
            return Verified(Result.PENDING, f"{self._daemon} has not been restarted")
        # systemd calls slurmd active before it has read its configuration. Both times are by the node's clock.
        registered = node.slurmd_started and unit.started and node.slurmd_started >= unit.started
        if self._daemon == "slurmd" and not registered:
            return Verified(Result.PENDING, f"slurmd was restarted, but has not registered ({node.state})")
        still_out = ", so it still needs a resume" if node.taken_out else ""
        return Verified(Result.DONE, f"{self._daemon} was restarted; Slurm shows the node as {node.state}{still_out}")

    async def _check(self, transport: Transport) -> Check:
        name = f"Action {self._id}"
        try:
            if not (names := await nodes_in_service(transport)):
                return Check(name, False, "No node is in service to try it on.", required=False)
            [node] = await read_nodes(transport, names[0])
            _, trial = await ask_node(transport, node, self._trial())
        except CannotAnswer as error:
            return Check(name, False, str(error))
        fix = "Put the sudoers lines that drainbot gate prints on every node." if trial.status == 1 else ""
        return judge(self._id, trial, f"sudo allows it on {node.name}", fix)


def _handle(unit: Unit) -> str:
    return f"{unit.host} {unit.run}"


def _host(node: Target) -> str:
    return node.handle.partition(" ")[0] or node.name


RESTART_SLURMD = _Restart("slurmd", "slurmd").action()
RESTART_MUNGED = _Restart("munged", "munge").action()
