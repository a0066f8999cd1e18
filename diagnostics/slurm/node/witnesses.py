"""Second opinions from other nodes, before a node or the controller is blamed."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.config.hardware import memory_siblings
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.checks.hardware import hardware_of
from diagnostics.slurm.node.checks.munge import TIME_SYNC, decode_probes, keys_differ, measure_skew
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.readings.credentials import ENCODE
from diagnostics.slurm.node.readings.units import UNITS
from diagnostics.slurm.node.visits import visit
from diagnostics.transport.commands import Transport

_MOST_PEERS = 16
_WITNESSES = 4


async def working_siblings(transport: Transport, cases: Sequence[Case]) -> set[str]:
    """Nodes in service with as much memory configured as those that are short of it."""
    wanted: set[str] = set()
    for case in cases:
        conf, hardware = case.control.conf, hardware_of(case.host)
        if conf and case.node.name in conf.nodes and hardware and hardware.memory_mb < case.node.memory_mb:
            wanted.update(memory_siblings(conf, case.node.name)[:_MOST_PEERS])
    return {peer.name for peer in await _read(transport, sorted(wanted)) if not peer.out and peer.version}


async def ask_witnesses(
    transport: Transport, control: Control, hosts: Sequence[Host], *, about_controller: bool
) -> tuple[Control, list[Host]]:
    """Finds out whether it is the controller whose key or clock is wrong. If so, also gives the hosts that show it."""
    heard = [host for host in hosts if _has_opinion(host)]
    if any(_agrees(host, control) for host in heard) or not (heard or about_controller):
        return control, []
    calls = [*decode_probes(control.host, control), ENCODE()]
    defined = list(control.conf.nodes) if control.conf and control.uses_munge else []
    peers = await _read(transport, defined[:: max(1, len(defined) // _MOST_PEERS)])
    asked = {host.name for host in hosts} | {control.name}
    names = [peer.name for peer in sorted(peers, key=lambda peer: peer.out) if peer.name not in asked][:_WITNESSES]
    heard += filter(_has_opinion, await asyncio.gather(*(visit(transport, Host(name), name, calls) for name in names)))
    if len(heard) < 2 or any(_agrees(host, control) for host in heard):
        return control, []
    one, other = heard[0], heard[-1]
    between = (await visit(transport, Host(other.name), other.name, decode_probes(one, control))).opened
    if not between or not between.same_key or abs(between.age or 0) > control.credential_seconds:
        return control, []
    host = await visit(transport, control.host, control.via, [UNITS(), TIME_SYNC()])
    return replace(control, host=host, is_odd_one_out=True), heard


def _has_opinion(host: Host) -> bool:
    return keys_differ(host) or bool(host.opened and host.opened.same_key)


def _agrees(host: Host, control: Control) -> bool:
    skew = measure_skew(host, control)
    return not keys_differ(host) and bool(skew and skew.at_least <= control.credential_seconds)


async def _read(transport: Transport, names: Sequence[str]) -> list[Node]:
    try:
        return [node for node in await read_nodes(transport, hostlist.fold(names)) if node.awake] if names else []
    except BadInput:  # the file defines nodes that the controller has not loaded
        return []
