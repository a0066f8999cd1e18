"""A job's --constraint. Where it is too intricate to follow exactly, more nodes match than Slurm would allow."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"[&|,()\[\]]|[^&|,()\[\]]+")
_COUNTED = re.compile(r"([^&|,()\[\]*]+)\*(\d+)")
_ALIKE = re.compile(r"(?:[^|\[\]*]+&)?\[([^&,()\[\]*]+)\](?:&[^|\[\]*]+)?")


def matches(expression: str, features: frozenset[str]) -> bool:
    """Whether a node may be among the job's. A counted feature binds only some of them."""
    return "*" in expression or _evaluate(iter(_TOKEN.findall(expression)), features)


def counts(expression: str) -> dict[str, int]:
    """How many nodes must have each feature, from `a*2&b*1`."""
    return {} if "|" in expression else {name: int(count) for name, count in _COUNTED.findall(expression)}


def named(expression: str) -> set[str]:
    return set(re.findall(r"[^&|,()\[\]*]+", expression))


def all_alike(expression: str) -> list[str]:
    """`[a|b]`: every node must have the same one of these. Any other expression leaves one choice, which is empty."""
    match = _ALIKE.fullmatch(expression)
    return match[1].split("|") if match else [""]


def _evaluate(tokens: Iterator[str], features: frozenset[str]) -> bool:
    """From left to right, as Slurm does: & binds no tighter than |."""
    result, either = True, False
    for token in tokens:
        if token in (")", "]"):
            break
        if token in ("&", ",", "|"):
            either = token == "|"
            continue
        found = _evaluate(tokens, features) if token in ("(", "[") else token in features or token.startswith("!")
        result = (result or found) if either else (result and found)
    return result
