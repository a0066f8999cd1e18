"""Logs in to the controller and to nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES
from diagnostics.slurm.node.readings.credentials import ENCODE
from diagnostics.slurm.node.readings.identity import IDENTITY
from diagnostics.transport.commands import WORD, Barrier, Call, Output, Transport, Unreachable

_AT_CONTROLLER = (IDENTITY(), CONFIG_FILES(known="0"), ENCODE())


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


async def enter_node(transport: Transport, node: Node, calls: Sequence[Call]) -> tuple[Host, str]:
    """By its name, or by its address where the name is only Slurm's."""
    host = await visit(transport, Host(node.name), node.name, calls)
    unnamed = host.barrier and host.barrier.barrier is Barrier.NAME
    if unnamed and node.address != node.name and re.fullmatch(WORD, node.address):
        return await visit(transport, Host(node.name), node.address, calls), node.address
    return host, node.name
