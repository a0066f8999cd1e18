"""Tests that a site's login host, Slurm and account are fit for drainbot."""

import re

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.transport.commands import Command, Output, Transport

OLDEST_TESTED = (22, 5)

ACCOUNT = Command(
    "slurm.account",
    'id -un && sacctmgr -nP show user "$(id -un)" format=AdminLevel',
    label="sacctmgr show user",
)


async def check_slurm(transport: Transport) -> list[Check]:
    running, account = await transport.run([RUNNING_CONFIG(), ACCOUNT()])
    login = Check("Login host", True, f"commands run as {user}" if (user := _user(account)) else "connected")
    try:
        config = parse_running_config(require(running))
    except CannotAnswer as error:
        return [login, Check("Controller", False, str(error))]
    return [login, _version(config), _accounting(config, account), _privacy(config, account)]


async def check_admin(transport: Transport, name: str = "Actions", level: str = "Admin") -> Check:
    """Slurm takes a change to a node only from root, SlurmUser or an Admin, and to a job also from an Operator."""
    running, account = await transport.run([RUNNING_CONFIG(), ACCOUNT()])
    user, has = _user(account), _level(parse_running_config(running), account)
    if has in ("Administrator", level):
        return Check(name, True, f"Slurm allows it to {user} ({has})")
    if not account.ok:
        return Check(name, False, f"The account's AdminLevel cannot be read, so Slurm may refuse it ({account.why}).")
    text = f"Slurm would refuse it from {user}, whose AdminLevel is not {level}."
    return Check(name, False, text, f"sacctmgr modify user {user} set AdminLevel={level}")


def _user(account: Output) -> str:
    return account.stdout.partition("\n")[0]


def _level(config: dict[str, str], account: Output) -> str:
    if _user(account) in ("root", config.get("SlurmUser", "").partition("(")[0] or None):
        return "Administrator"
    return account.stdout.partition("\n")[2].strip()


def _version(config: dict[str, str]) -> Check:
    version = config.get("SLURM_VERSION", "")
    text = f"Slurm {version} answers for {config.get('ClusterName')}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_TESTED:
        return Check("Controller", True, text)
    return Check("Controller", False, f"{text}; drainbot is tested on 22.05 and later.", required=False)


def _accounting(config: dict[str, str], account: Output) -> Check:
    if "slurmdbd" not in config.get("AccountingStorageType", ""):
        return Check("Accounting", True, "none, so finished jobs and past reasons are not known")
    if account.ok:
        return Check("Accounting", True, "slurmdbd answers")
    text = f"slurmdbd does not answer ({account.why}), so finished jobs and past reasons cannot be read."
    return Check("Accounting", False, text, "systemctl status slurmdbd", required=False)


def _privacy(config: dict[str, str], account: Output) -> Check:
    private, user = config.get("PrivateData", "none"), _user(account)
    if private in ("none", "cloud"):
        return Check("PrivateData", True, "nothing is hidden")
    if _level(config, account) in ("Operator", "Administrator"):
        return Check("PrivateData", True, f"{user} sees past {private}, and so can whoever may ask the bot")
    text = f"Slurm hides {private} from {user}, so a hidden job looks like a missing one."
    return Check("PrivateData", False, text, f"sacctmgr modify user {user} set AdminLevel=Operator", required=False)
