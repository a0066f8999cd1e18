"""Reads a job's Dependency."""

import re
from dataclasses import dataclass

from diagnostics.slurm.client.jobs import Job

_CONDITION = re.compile(r"([a-z]+)(?::(\d+)(?:_(\d+|\*))?(\+\d+)?)?(?:\((\w+)\))?")


@dataclass(frozen=True, slots=True)
class Condition:
    kind: str  # afterok, singleton ...
    family: str
    task: str  # a number, * or nothing
    delay: str
    failed: bool

    @property
    def target(self) -> str:
        return f"{self.family}_{self.task}" if self.task.isdecimal() else self.family

    def __str__(self) -> str:
        return f"{self.kind}:{self.target}{self.delay}" if self.family else self.kind


def conditions(job: Job) -> list[Condition]:
    """Those still unmet: Slurm drops the others from the text."""
    found = _CONDITION.findall(job.dependency)
    return [Condition(kind, family, task, delay, state == "failed") for kind, family, task, delay, state in found]
