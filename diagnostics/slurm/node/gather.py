"""Collects the evidence on a host: one round trip if all is well, and a closer look if not."""

import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.evidence import Munged
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.munge import DRIFT_SHARE, keys_differ, measure_skew
from diagnostics.slurm.node.munged import munged_is_down
from diagnostics.transport.commands import WORD, Barrier, Call, Output, Transport, Unreachable

_AT_CONTROLLER = (probes.IDENTITY(), probes.CONFIG_FILES(known="0"), probes.ENCODE())


def is_awake(node: Node) -> bool:
    return node.base != "FUTURE" and not node.flags & {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}


async def visit(transport: Transport, host: Host, via: str | None, calls: Sequence[Call]) -> Host:
    """The host with these outputs added. `via` is its name for the transport."""
    try:
        outputs = await transport.run(calls, via) if calls else []
    except Unreachable as error:
        return host if host.outputs else replace(host, barrier=error)
    return replace(host, outputs={**host.outputs, **dict(zip(calls, outputs, strict=True))}, barrier=None)


async def read_control(transport: Transport) -> tuple[Control, Host, Output]:
    """The controller's side, the login host, and the controller's answer to it."""
    answer, *outputs = await transport.run([RUNNING_CONFIG(), *_AT_CONTROLLER])
    login = Host("", dict(zip(_AT_CONTROLLER, outputs, strict=True)))
    login = replace(login, name=login.identity.host if login.identity else "login")
    settings = parse_running_config(answer)
    conf = login.files.conf if login.files else None
    primary = settings.get("SlurmctldHost[0]") or settings.get("ControlMachine") or (conf.controller if conf else "")
    name = primary.partition("(")[0]
    control = Control(name=name or login.name, settings=settings, host=login, via=None)
    if name.partition(".")[0] == login.name:
        return replace(control, host=replace(login, name=name)), replace(login, name=name), answer
    if re.fullmatch(WORD, name):
        controller = await visit(transport, Host(name), name, _AT_CONTROLLER)
        entered = replace(control, host=controller, via=name)
        control = entered if controller.outputs else replace(control, barrier=controller.barrier)
    return control, login, answer


def basic_calls(control: Control) -> list[Call]:
    """What tells whether a host agrees with the controller."""
    known = control.host.files.checksum if control.host.files else "0"
    return [probes.IDENTITY(), probes.UNITS(), probes.CONFIG_FILES(known=known), *decode_calls(control.host, control)]


def decode_calls(sender: Host, control: Control) -> list[Call]:
    if not (control.uses_munge and sender.made and sender.made.credential):
        return []
    return [probes.DECODE(sender=sender.name, credential=sender.made.credential)]


async def enter_node(transport: Transport, node: Node, calls: Sequence[Call]) -> tuple[Host, str]:
    """By its name, or by its address where the name is only Slurm's."""
    host = await visit(transport, Host(node.name), node.name, calls)
    unnamed = host.barrier and host.barrier.barrier is Barrier.NAME
    if unnamed and node.address != node.name and re.fullmatch(WORD, node.address):
        return await visit(transport, Host(node.name), node.address, calls), node.address
    return host, node.name


async def examine_node(transport: Transport, node: Node, control: Control, *, log: bool) -> Host:
    """`log`: the node's reason points to slurmd's log."""
    calls = [*basic_calls(control), probes.PROCESSES(), probes.SLURMD(), probes.HARDWARE(), probes.ROUTE()]
    calls += [probes.MOUNTS(), probes.DISKS(keys="SlurmdSpoolDir TmpFS"), probes.SCRIPTS()]
    calls += [probes.GPUS(), probes.KERNEL_LOG()] if node.gpus else []
    calls += [probes.LOG(unit="slurmd")] if log else []
    host, via = await enter_node(transport, node, calls)
    if not host.outputs:
        return host
    closer = [] if host.slurmd_answers or (munged_is_down(host) and host.runs("slurmd")) else [probes.REHEARSAL()]
    closer += [probes.LOG(unit="slurmd")] if host.runs("slurmd") is False and not log else []
    return await look_closer(transport, host, via, control, closer)


async def look_closer(
    transport: Transport, host: Host, via: str | None, control: Control, calls: Sequence[Call] = ()
) -> Host:
    """Runs `calls`, and whatever else a fault in MUNGE or the clock calls for."""
    skew = measure_skew(host, control)
    drifts = skew and abs(skew.likeliest) >= control.credential_seconds * DRIFT_SHARE
    more = [probes.TIME_SYNC()] if drifts else []
    if control.uses_munge and munged_is_down(host):
        more += [probes.MUNGE_FILES(), probes.LOG(unit="munge")]
    elif control.uses_munge and (drifts or keys_differ(host) or not host.is_heard):
        more.append(probes.ENCODE())
    host = await visit(transport, host, via, [*calls, *more])
    if probes.ENCODE() not in more:
        return host
    back = await visit(transport, Host(control.host.name), control.via, decode_calls(host, control))
    named = back.opened and replace(back.opened.output, source=f"unmunge on {back.name} of {host.name}'s credential")
    return replace(host, returned=Munged.parse(named) if named else None)
