"""The way between the controller and a host: names, addresses and ports, in both directions."""

import re
from collections.abc import Iterator

from diagnostics.findings import Confidence, Evidence, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.connections import ROUTE, Connection
from diagnostics.slurm.node.readings.logs import quote
from diagnostics.transport.commands import Barrier

_NO_INSTANCE = {"cloud.launch-failed", "cloud.instance-gone", "node.being-replaced", "node.managed"}
_STARTING_SECONDS = 60
_REJECTED = re.compile(r"[Aa]uthentication|Zero Bytes|sack|jwt_decode|token expired")


def _rule(case: Case) -> Iterator[Observation | Unread]:
    away = "REBOOT_ISSUED" in case.node.flags or (not case.entered and _NO_INSTANCE.intersection(case.causes))
    if not away:
        yield from _check_way_in(case)
    if case.entered:
        yield from check_way_out(case.host, case.control)
    if case.entered and case.node.silent and not (case.reach and case.reach.connection is not Connection.UNTESTED):
        yield Unread("the way to slurmd", "no connection could be tried from the controller")


def _check_way_in(case: Case) -> Iterator[Observation | Unread]:
    """From the controller to slurmd."""
    node, host, reach = case.node, case.host, case.reach
    at_controller = case.control.host.name == case.control.name
    # Unless the controller itself was tried, its own silence has to agree.
    if not reach or not (node.silent or at_controller):
        if node.silent and host.barrier and host.barrier.barrier is Barrier.NO_ANSWER:
            yield Observation("node.unreachable", "silent", evidence=(Evidence("ssh", str(host.barrier)),))
        return
    evidence: tuple[Evidence, ...] = (reach.evidence(node.address or node.name),)
    values: dict[str, object] = {"controller": case.control.host.name, "port": reach.port}
    confidence = Confidence.CONFIRMED if node.silent and at_controller else Confidence.LIKELY
    own = host.identity.addresses if host.identity else ()
    if reach.connection is Connection.UNRESOLVED:
        values["entry"] = f"{own[0]} {node.address}" if own else None
        yield Observation("net.name-resolution", "node", values, evidence, confidence=confidence)
    elif host.identity and not case.entered:
        evidence += (Evidence(f"hostname on {node.name}", host.identity.host),)
        yield Observation("net.name-resolution", "wrong-address", values, evidence)
    elif node.silent and own and not {*own, "127.0.0.1", "127.0.1.1"} & set(reach.addresses):
        evidence += (Evidence(f"hostname -I on {node.name}", " ".join(own)),)
        yield Observation("net.name-resolution", "wrong-address", values, evidence, confidence=Confidence.LIKELY)
    elif reach.connection in (Connection.OPEN, Connection.UNTESTED):
        return
    elif reach.connection is Connection.REFUSED and _just_started(host):
        yield Unread("the way to slurmd", "slurmd was only just starting; ask again")
    elif host.identity and reach.port in host.identity.ports:
        evidence += (Evidence(f"/proc/net/tcp on {node.name}", f"port {reach.port} is listening"),)
        yield Observation("net.port-blocked", "slurmd", values, evidence, confidence=confidence)
    elif host.barrier:
        yield from _from_outside(case, evidence, confidence)


def _just_started(host: Host) -> bool:
    """The connection is tried while the node is probed, so it may have come before slurmd listened."""
    daemons = host.processes.named("slurmd") if host.processes else []
    return any(daemon.seconds < _STARTING_SECONDS for daemon in daemons)


def check_way_out(host: Host, control: Control) -> Iterator[Observation]:
    """From a host to a controller that answers others."""
    if not host.route or not (reach := host.route.reach):
        return
    target = host.route.target
    evidence = (reach.evidence(target),)
    if reach.connection is Connection.UNRESOLVED:
        known = control.host.identity if control.host.name == control.name == target.partition(".")[0] else None
        entry = f"{known.addresses[0]} {target}" if known and known.addresses else None
        yield Observation("net.name-resolution", "controller", {"target": target, "entry": entry}, evidence)
    elif reach.connection in (Connection.REFUSED, Connection.SILENT):
        if control.barrier and control.setting("SlurmctldHost[1]"):
            return  # the primary may be off, with its backup in charge
        ours = control.host.identity.addresses if control.host.identity and control.host.name == control.name else ()
        values = {"target": target, "port": reach.port, "address": reach.addresses[0]}
        if ours and not set(ours) & set(reach.addresses):
            yield Observation("net.name-resolution", "wrong-controller", values, evidence, confidence=Confidence.LIKELY)
        else:
            yield Observation("net.port-blocked", "slurmctld", values, evidence, confidence=Confidence.LIKELY)
    elif _REJECTED.search(host.route.error):
        evidence = (quote(reach.source, host.route.error.splitlines()[-3:]),)
        wording = "rejected" if control.uses_munge else "slurm-key"
        yield Observation("rpc.auth-failed", wording, evidence=evidence, role=Role.VAGUE)


def _from_outside(case: Case, evidence: tuple[Evidence, ...], confidence: Confidence) -> Iterator[Observation]:
    """What the port alone says of a node that cannot be entered."""
    assert case.reach
    assert case.host.barrier
    barrier = case.host.barrier.barrier
    evidence += (Evidence("ssh", str(case.host.barrier)),)
    if barrier is Barrier.NO_ANSWER and case.reach.connection is Connection.SILENT:
        yield Observation("node.unreachable", "silent", evidence=evidence, confidence=confidence)
    elif case.reach.connection is Connection.REFUSED:
        yield Observation("node.slurmd-down", "from-outside", evidence=evidence, confidence=Confidence.LIKELY)
    elif case.node.silent:
        yield Observation("node.not-responding", "port-silent", evidence=evidence)


# A sweep leaves it out, because it costs the controller a request from each node.
NETWORK = NodeCheck(subject="ports", probes=lambda case: [ROUTE()], rule=_rule, without_login=True, in_sweep=False)
