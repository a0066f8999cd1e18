"""The settings that slurmctld runs with. A login host or a configless node may have no slurm.conf at all."""

import re
from collections.abc import Mapping

from diagnostics.transport.commands import Command, Output

RUNNING_CONFIG = Command("slurm.running-config", "scontrol show config", label="scontrol show config")

_SETTING = re.compile(r"^(\S+) += ?(.*?) *$", re.MULTILINE)


def parse_running_config(output: Output) -> dict[str, str]:
    """By name, without those that are unset. Empty if the command failed."""
    settings = _SETTING.findall(output.stdout) if output.ok else []
    return {name: value for name, value in reversed(settings) if value not in ("", "(null)")}


def has_slurmdbd(config: Mapping[str, str]) -> bool:
    return "slurmdbd" in config.get("AccountingStorageType", "")


def release_of(version: str) -> tuple[int, ...]:
    """`23.11.4` as (23, 11)."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def seconds(config: dict[str, str], name: str, default: int) -> int:
    """A setting that is printed like `300 sec`."""
    number = config.get(name, "").partition(" ")[0]
    return int(number) if number.isdecimal() else default
