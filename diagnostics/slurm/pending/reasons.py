"""What a job's REASON means by itself. It is only the first test that failed, so the rules look further."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from diagnostics.findings import Outlook

# Slurm's spelling is irregular: Cpu or CPU, Mem or Memory, with or without a final Limit.
_RESOURCES = {
    "BB": "burst buffer space",
    "Billing": "billing units",
    "Cpu": "CPUs",
    "CPU": "CPUs",
    "Energy": "energy",
    "GRES": "GPUs or other generic resources",
    "License": "licences",
    "Memory": "memory",
    "Mem": "memory",
    "Node": "nodes",
    "Unknown": "a resource that the site tracks",
}
_RESOURCE = re.compile("|".join(_RESOURCES))
_LIMIT = re.compile(r"(QOS|Assoc|)((?:Grp|Max|Min)[A-Za-z]+?)(?:Limit|NotSatisfied)?")


@dataclass(frozen=True, slots=True)
class Reason:
    code: str  # Slurm's name for it, also where it printed a sentence
    cause: str
    explanation: str
    outlook: Outlook | None  # what the reason alone suggests; None if it depends on the numbers, or the job has ended


@lru_cache(maxsize=1024)
def look_up(text: str) -> Reason | None:
    """A code, a sentence, or scontrol's form with underscores, in parentheses or not. None if it is not recognised."""
    words = " ".join(text.replace("_", " ").split()).removeprefix("(")
    for row in _table()["sentences"]:
        if re.match(row["pattern"], words):
            return _reason(row["code"], row)
    # squeue joins the reasons of an array's tasks with commas, and RaisedSignal names the signal after a colon.
    code = re.split(r"[,:)]", words, maxsplit=1)[0]
    row = _table()["codes"].get(code)
    return _reason(code, row) if row else _limit(code)


def _limit(code: str) -> Reason | None:
    match = _LIMIT.fullmatch(code)
    if not match:
        return None
    scope, name = match.groups()
    resource = _RESOURCE.search(name)
    row = _table()["limits"].get(_RESOURCE.sub("*", name, count=1))
    if not row or not (scope or name.endswith(("PerAccount", "PerUser"))):
        return None
    owner, cause = ("association", "job.assoc-limit") if scope == "Assoc" else ("QOS", "job.qos-limit")
    text = row["text"].format(owner=owner, resource=_RESOURCES[resource[0]] if resource else "")
    return _reason(code, {**row, "cause": cause, "text": text})


def _reason(code: str, row: dict[str, str]) -> Reason:
    return Reason(code, row["cause"], row["text"], Outlook(row["outlook"]) if "outlook" in row else None)


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
