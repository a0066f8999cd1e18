"""The part of `drainbot check` that tries what /why-node needs, on one node that is in service."""

from collections.abc import Iterator

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.client.events import NODE_EVENTS, has_no_accounting
from diagnostics.slurm.client.nodes import read_nodes
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.early import nodes_in_service
from diagnostics.slurm.node.gather import examine_node, read_control, visit
from diagnostics.slurm.node.host import Control, Host
from diagnostics.transport.commands import Barrier, Transport

_JOURNAL_FIX = "As root there: usermod -aG systemd-journal ACCOUNT. Or install drainbot gate, which reads logs as root."
_FIXES = {
    Barrier.NO_ACCESS: "Give the account SSH access to the nodes, and leave probe_nodes on.",
    Barrier.KEY_REFUSED: "Add drainbot's public key to the account's authorized_keys on the nodes.",
    Barrier.LOGIN_DENIED: "Exempt the account from pam_slurm_adopt, with a pam_access rule before it.",
    Barrier.HOST_KEY: "Check the nodes' host keys, and put them in known_hosts.",
    Barrier.JUMP_HOST: "Allow TCP forwarding for the account on the login host.",
}


async def check_nodes(transport: Transport) -> list[Check]:
    """Each is a warning at worst: without it, answers rest on what the controller knows."""
    try:
        names = await nodes_in_service(transport)
        if not names:
            return [_check("Node access", False, "No node is in service to try it on.", "Check again once one is.")]
        control, _, _ = await read_control(transport)
        [node] = await read_nodes(transport, names[0])
    except CannotAnswer as error:
        return [_check("Node access", False, "It cannot be tried until Slurm answers.", str(error))]
    host = await examine_node(transport, node, control, log=True)
    controller = Host(control.name, barrier=control.barrier)
    if not control.barrier:
        controller = await visit(transport, controller, control.via, [probes.LOG(unit="slurmctld")])
    [events] = await transport.run([NODE_EVENTS(nodes=node.name)])
    history_fix = (
        "Without slurmdbd, only drainbot's watcher remembers a reason that Slurm overwrites: set watch_seconds."
        if has_no_accounting(events)
        else "Start slurmdbd; under PrivateData=events, give the account AdminLevel=Operator."
    )
    return [
        *_on_node(host, control),
        _log_check("Controller's log", controller),
        _check("Reason history", events.ok, "sacctmgr shows node events." if events.ok else events.why, history_fix),
    ]


def _on_node(host: Host, control: Control) -> Iterator[Check]:
    if host.barrier:
        fix = _FIXES.get(host.barrier.barrier, "See that `ssh NODE true` works from the login host.")
        yield _check("Node access", False, str(host.barrier), fix)
        return
    needed = {
        "scontrol": host.slurmd_answers,
        "slurmd -C": host.output(probes.HARDWARE),
        "unmunge": host.opened or not control.uses_munge,
        "ps for all users": host.processes,
        "slurm.conf": host.files and host.files.path,
    }
    yield _check("Node access", True, f"Logged in to {host.name}.", "")
    missing = ", ".join(name for name, works in needed.items() if not works)
    text = f"On {host.name} the account cannot use: {missing}." if missing else f"Every probe runs on {host.name}."
    fix = "Install munge and procps, set slurm_bin, and exempt the account from /proc's hidepid."
    yield _check("Node probes", not missing, text, fix)
    yield _log_check("Node logs", host)


def _log_check(name: str, host: Host) -> Check:
    if host.barrier:
        return _check(name, False, str(host.barrier), f"Give the account SSH access to {host.name}.")
    readable = bool(host.output(probes.LOG))
    return _check(name, readable, f"The account can{'' if readable else 'not'} read logs on {host.name}.", _JOURNAL_FIX)


def _check(name: str, passed: bool, text: str, fix: str) -> Check:
    return Check(name, passed, text, "" if passed else fix, required=False)
