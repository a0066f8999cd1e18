"""Tests that a site's login host, Slurm and account are fit for drainbot."""

import shlex
from dataclasses import replace

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.client.account import ACCOUNT, Account, parse_account
from diagnostics.slurm.client.privacy import read_private_data
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, has_slurmdbd, parse_running_config, release_of
from diagnostics.transport.commands import Output, Transport
from diagnostics.viewer import Private, Viewer
from diagnostics.words import listed

OLDEST_TESTED = (22, 5)


async def check_slurm(transport: Transport) -> list[Check]:
    running, output = await transport.run([RUNNING_CONFIG(), ACCOUNT()])
    config = parse_running_config(running)
    account = parse_account(output, config)
    login = Check("Login host", True, f"commands run as {account.user}" if account.user else "connected")
    try:
        require(running)
    except CannotAnswer as error:
        return [login, Check("Controller", False, str(error))]
    anybody = await read_private_data(transport, ask_dbd=output.ok)
    return [login, _version(config), _accounting(config, output), _privacy(anybody, account, output)]


async def check_admin(transport: Transport, name: str = "Actions", level: str = "Admin") -> Check:
    """Slurm takes a change to a node only from root, SlurmUser or an Admin, and to a job also from an Operator."""
    running, output = await transport.run([RUNNING_CONFIG(), ACCOUNT()])
    config = parse_running_config(running)
    account = parse_account(output, config)
    if account.level in ("Administrator", level):
        return Check(name, True, f"Slurm allows it to {account.user} ({account.level})")
    if config and not has_slurmdbd(config):
        return Check(name, False, "Without slurmdbd, Slurm takes it only from root or SlurmUser; log in as SlurmUser.")
    if not output.ok:
        return Check(name, False, f"The account's AdminLevel cannot be read, so Slurm may refuse it ({output.why}).")
    text = f"Slurm would refuse it from {account.user}, whose AdminLevel is too low. As a Slurm administrator, run:"
    return Check(name, False, text, _grant(account, level))


async def with_one_level(transport: Transport, checks: list[Check]) -> list[Check]:
    """An account has one AdminLevel. Where one check needs Admin, granting Operator for another would undo that."""
    if all(check.passed for check in checks):
        return checks
    [output] = await transport.run([ACCOUNT()])
    account = parse_account(output, {})
    higher, lower = _grant(account, "Admin"), _grant(account, "Operator")
    if not any(check.fix == higher for check in checks):
        return checks
    return [replace(check, fix=higher) if check.fix == lower else check for check in checks]


def _grant(account: Account, level: str) -> str:
    user = shlex.quote(account.user)
    if account.level:
        return f"sacctmgr modify user {user} set AdminLevel={level}"
    return f"sacctmgr add account drainbot; sacctmgr add user {user} account=drainbot AdminLevel={level}"


def _version(config: dict[str, str]) -> Check:
    version = config.get("SLURM_VERSION", "")
    text = f"Slurm {version} answers for {config.get('ClusterName')}"
    if release_of(version) >= OLDEST_TESTED:
        return Check("Controller", True, text)
    return Check("Controller", False, f"{text}; drainbot is tested on 22.05 and later.", required=False)


def _accounting(config: dict[str, str], output: Output) -> Check:
    if not has_slurmdbd(config):
        return Check("Accounting", True, "none, so finished jobs and past reasons are not known")
    if output.ok:
        return Check("Accounting", True, "slurmdbd answers")
    text = f"slurmdbd does not answer ({output.why}), so finished jobs and past reasons cannot be read."
    return Check("Accounting", False, text, "systemctl status slurmdbd", required=False)


def _privacy(anybody: Viewer, account: Account, output: Output) -> Check:
    hidden = listed([kind for kind in Private if kind in anybody.hidden], len(Private))
    if not hidden:
        return Check("PrivateData", True, "nothing is hidden")
    if account.level in ("Operator", "Administrator"):
        return Check("PrivateData", True, f"Slurm hides {hidden} from its users, and not from {account.user}")
    text = f"Slurm hides {hidden} from {account.user}, so drainbot cannot answer for other users."
    return Check("PrivateData", False, text, _grant(account, "Operator") if output.ok else "", required=False)
