"""The account that drainbot runs as, and what Slurm allows it."""

from dataclasses import dataclass

from diagnostics.transport.commands import Command, Output

ACCOUNT = Command(
    "slurm.account",
    'id -un && sacctmgr -nP show user "$(id -un)" format=AdminLevel',
    label="sacctmgr show user",
)


@dataclass(frozen=True, slots=True)
class Account:
    user: str
    level: str  # None, Operator or Administrator; empty if accounting does not know the user, or was not read


def parse_account(output: Output, config: dict[str, str]) -> Account:
    user, _, level = output.stdout.partition("\n")
    privileged = user and user in ("root", config.get("SlurmUser", "").partition("(")[0])
    return Account(user, "Administrator" if privileged else level.strip())
