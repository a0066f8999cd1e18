"""Reads users: their groups, and what drainbot's own account may see."""

import re

from diagnostics.transport.commands import WORD, WORDS, Command, Output, Transport

GROUPS = Command(
    "slurm.user-groups",
    r"""IFS=,; for user in $users; do printf '%s,' "$user"; id -Gnz "$user" | tr '\0' ,; echo; done""",
    {"users": WORDS},
    label="id",
)
OWN_RIGHTS = Command(
    "slurm.own-rights",
    'id -un; scontrol show assoc_mgr flags=users "users=$(id -un)"',
    label="scontrol show assoc_mgr",
)
PRIVATE = "PrivateData hides other users' jobs from drainbot's account; give it AdminLevel=Operator"


def is_word(text: str) -> bool:
    """Whether a name that Slurm printed may be passed to a command."""
    return re.fullmatch(WORD, text) is not None


def parse_groups(output: Output) -> dict[str, frozenset[str]]:
    lines = [line.rstrip(",").split(",") for line in output.stdout.splitlines()]
    return {user: frozenset(groups) for user, *groups in lines if groups}


async def jobs_are_hidden(transport: Transport, config: dict[str, str], owner: str = "") -> bool:
    if "jobs" not in config.get("PrivateData", ""):
        return False
    [rights] = await transport.run([OWN_RIGHTS()])
    account = rights.stdout.partition("\n")[0]
    if account and account in (owner, "root", config.get("SlurmUser", "").partition("(")[0]):
        return False
    return not re.search(r"AdminLevel=(Operator|Admin)", rights.stdout)
