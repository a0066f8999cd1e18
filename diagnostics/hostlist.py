"""Slurm's hostlists. The libraries that read them are GPL or refuse forms that Slurm prints, and none validates."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, product

from diagnostics.errors import BadInput
from diagnostics.words import clip

MOST_NAMES = 200_000
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")

_ITEM = re.compile(r"(?:[^\s,\[]|\[[^\[\]]*\]|\[)+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def expand(hostlist: str, most: int = MOST_NAMES) -> list[str]:
    """`n[01-02],gpu1` as its names, in order and without repeats. Anything that is not a host name is refused."""
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        choices, size = [], 1
        for position, part in enumerate(_BRACKETS.split(item)):
            spans = _spans(part, item) if position % 2 else None
            size *= sum(len(numbers) for numbers, _ in spans) if spans else 1
            if len(names) + size > most:
                raise BadInput(f'"{clip(hostlist, 60)}" names more than {most:,} nodes; give fewer.')
            choices.append([f"{n:0{width}}" for numbers, width in spans for n in numbers] if spans else [part])
        if not NAME.fullmatch("".join(max(choice, key=len) for choice in choices)):  # before any is multiplied
            raise _not_a_hostlist(item)
        names += map("".join, product(*choices))
    return list(dict.fromkeys(names))


def fold(names: Iterable[str]) -> str:
    """The names as a sorted hostlist that every Slurm reads: only a final number goes into brackets."""
    return _fold(frozenset(names))


@lru_cache(maxsize=8)  # one finding folds the same thousands of names several times
def _fold(names: frozenset[str]) -> str:
    items = []
    for (prefix, _), group in groupby(sorted(map(_split, names)), lambda name: (name[0], bool(name[2]))):
        numbers = [digits for _, _, digits in group]
        items.append(f"{prefix}[{_ranges(numbers)}]" if prefix and len(numbers) > 1 else prefix + ",".join(numbers))
    return ",".join(items)


def brief(names: Iterable[str], most: int = 60) -> str:
    """For a sentence: the hostlist, or if that is long, how it starts and how many there are."""
    unique = sorted(set(names))
    folded = fold(unique)
    return folded if len(folded) <= most or len(unique) < 4 else f"{fold(unique[:2])} and {len(unique) - 2:,} more"


def _spans(ranges: str, item: str) -> list[tuple[range, int]]:
    spans = []
    for text in ranges.split(","):
        match = _RANGE.fullmatch(text.strip())
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not match or not numbers:
            raise _not_a_hostlist(item)
        spans.append((numbers, len(match[1])))  # the low bound's width sets the padding
    return spans


def _split(name: str) -> tuple[str, int, str]:
    digits = name[len(name.rstrip("0123456789")) :][-18:]
    return name.removesuffix(digits), len(digits), digits


def _ranges(numbers: list[str]) -> str:
    runs = [[numbers[0], numbers[0]]]
    for digits in numbers[1:]:
        low, high = runs[-1]
        if digits == str(int(high) + 1).zfill(len(low)):
            runs[-1][1] = digits
        else:
            runs.append([digits, digits])
    return ",".join(low if low == high else f"{low}-{high}" for low, high in runs)


def _not_a_hostlist(item: str) -> BadInput:
    return BadInput(f'"{clip(item, 60)}" is not a node name or list; write it like node07 or node[01-04,09].')
