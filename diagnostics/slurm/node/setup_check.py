"""The part of `drainbot check` that tries what /why-node needs, on one node that is in service."""

from collections.abc import Iterator

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.client.account import ACCOUNT, parse_account
from diagnostics.slurm.client.events import NODE_EVENTS, has_no_accounting
from diagnostics.slurm.client.fleet import nodes_in_service
from diagnostics.slurm.client.nodes import read_nodes
from diagnostics.slurm.client.slurmd import SLURMD_HARDWARE
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.checks.table import CHECKS
from diagnostics.slurm.node.gather import examine_node
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.readings.logs import LOG
from diagnostics.slurm.node.visits import enter_node, read_control, visit
from diagnostics.transport.commands import Barrier, Transport

_FIXES = {
    Barrier.NO_ACCESS: "Give the account SSH access to the nodes, and leave probe_nodes on.",
    Barrier.KEY_REFUSED: "Add drainbot's public key to the account's authorized_keys on the nodes.",
    Barrier.LOGIN_DENIED: "Exempt the account from pam_slurm_adopt, with a pam_access rule before it.",
    Barrier.HOST_KEY: "Put the nodes' host keys in /etc/ssh/ssh_known_hosts on the login host; see docs/setup.md.",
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
    case = await examine_node(transport, Case(node=node, host=Host(node.name), control=control), CHECKS)
    controller = Host(control.name, barrier=control.barrier)
    if not control.barrier:
        controller = await visit(transport, controller, control.via, [LOG(unit="slurmctld")])
    events, whose = await transport.run([NODE_EVENTS(nodes=node.name), ACCOUNT()])
    account = parse_account(whose, {}).user
    checks = list(_on_node(case.host, control))
    if not case.host.barrier:
        logs, _ = await enter_node(transport, node, [LOG(unit="slurmd")])
        checks.append(_log_check("Node logs", logs, account))
    history_fix = (
        "Without slurmdbd, only drainbot's watcher remembers a reason that Slurm overwrites: set watch_seconds."
        if has_no_accounting(events)
        else "Start slurmdbd, or follow the PrivateData line above."
    )
    return [
        *checks,
        _log_check("Controller's log", controller, account),
        _check("Reason history", events.ok, "sacctmgr shows node events." if events.ok else events.why, history_fix),
    ]


def _on_node(host: Host, control: Control) -> Iterator[Check]:
    if host.barrier:
        fix = _FIXES.get(host.barrier.barrier, "See that ssh to the node works from the login host.")
        yield _check("Node access", False, str(host.barrier), fix)
        return
    needed = {
        "scontrol": host.slurmd_answers,
        "slurmd -C": host.output(SLURMD_HARDWARE),
        "unmunge": host.opened or not control.uses_munge,
        "ps for all users": host.processes,
        "slurm.conf": host.files and host.files.path,
    }
    yield _check("Node access", True, f"Logged in to {host.name}.", "")
    missing = ", ".join(name for name, works in needed.items() if not works)
    text = f"On {host.name} the account cannot use: {missing}." if missing else f"Every probe runs on {host.name}."
    fix = "Install munge and procps, set slurm_bin, and exempt the account from /proc's hidepid."
    yield _check("Node probes", not missing, text, fix)


def _log_check(name: str, host: Host, account: str) -> Check:
    if host.barrier:
        return _check(name, False, str(host.barrier), f"Give the account SSH access to {host.name}.")
    readable = bool(host.output(LOG))
    fix = f"As root there: usermod -aG systemd-journal {account}. Or install drainbot gate, which reads logs as root."
    return _check(name, readable, f"The account can{'' if readable else 'not'} read logs on {host.name}.", fix)


def _check(name: str, passed: bool, text: str, fix: str) -> Check:
    return Check(name, passed, text, "" if passed else fix, required=False)
