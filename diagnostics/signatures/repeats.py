"""Counts a line that differs from an earlier match only in its numbers, without matching it again.

A log full of faults says the same few things about many nodes. With every digit made 0, such lines are equal, and
their subjects stand in the same columns.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

from diagnostics.signatures.hits import Hit
from diagnostics.signatures.matches import Matches
from diagnostics.signatures.patterns import expand
from diagnostics.signatures.signatures import Signature

_ZEROED = bytes.maketrans(b"123456789", b"000000000")
_LITERAL_DIGIT = re.compile(rb"\d(?![\d,]*\})")  # and not a count, as in {0,4}
_MOST_SHAPES = 20_000
_MOST_VARIANTS = 32
_LONGEST_LINE = 2000
_BLANK = "\0"  # no pattern takes it for white space, so none joins the lines on each side


@dataclass(frozen=True, slots=True)
class Noted:
    """A hit, with the record that it went into and the text that named its subjects and its nodes."""

    hit: Hit
    matches: Matches | None = None  # None: its interpreter found no fault in it
    subjects: str = ""
    nodes: str = ""


@dataclass(frozen=True, slots=True)
class _Variant:
    """Digits inside a match can change its meaning, as in Xid 13 and Xid 79, so they must be the same."""

    fixed_parts: Callable[[str], object]
    fixed: object
    records: tuple[tuple[Matches, slice, slice], ...]


class Repeats:
    def __init__(self) -> None:
        self._shapes: dict[bytes, list[_Variant]] = {}

    def learn(self, noted: Sequence[Noted]) -> None:
        """Takes all the hits on one line. It is passed over unless the line alone decides what they are about."""
        line = noted[0].hit.shown
        named = {text for each in noted for text in (each.subjects, each.nodes) if text}
        if len(line) > _LONGEST_LINE or len(self._shapes) >= _MOST_SHAPES:
            return
        if any(each.hit.first != each.hit.last for each in noted) or any(line.count(text) != 1 for text in named):
            return
        variants = self._shapes.setdefault(_zeroed(line), [])
        if len(variants) < _MOST_VARIANTS and not any(each.fixed_parts(line) == each.fixed for each in variants):
            parts = itemgetter(*_fixed_columns(noted, [_columns(line, text) for text in named]))
            records = [
                (each.matches, _columns(line, each.subjects), _columns(line, each.nodes))
                for each in noted
                if each.matches
            ]
            variants.append(_Variant(parts, parts(line), tuple(records)))

    def count(self, shown: Sequence[str], bare: Sequence[str], first_number: int) -> list[str]:
        """Counts the lines that are repeats, and returns `bare` with those blanked out."""
        left = list(bare)
        shapes = map(self._shapes.get, _zeroed("\n".join(shown)).split(b"\n")) if self._shapes else ()
        for index, variants in enumerate(shapes):
            for variant in variants or ():
                line = shown[index]
                if variant.fixed_parts(line) == variant.fixed:
                    for matches, subjects, nodes in variant.records:
                        matches.add(first_number + index, line[subjects], line[nodes])
                    left[index] = _BLANK
                    break
        return left


def _zeroed(text: str) -> bytes:
    return text.encode().translate(_ZEROED)


def _columns(line: str, text: str) -> slice:
    return slice(line.find(text), line.find(text) + len(text))


def _fixed_columns(noted: Sequence[Noted], names: Sequence[slice]) -> list[slice]:
    """Those of the matches whose digits matter, less the names."""
    hits = [each.hit for each in noted if _reads_digits(each.hit.signature)]
    start = min((len(hit.prefix + hit.before) for hit in hits), default=0)
    stop = max((len(hit.shown) - len(hit.after) for hit in hits), default=0)
    columns = []
    for name in sorted(names, key=lambda each: each.start):
        columns.append(slice(start, min(name.start, stop)))
        start = max(start, name.stop)
    return [*columns, slice(start, stop)]


@cache
def _reads_digits(signature: Signature) -> bool:
    return bool(signature.interpret or _LITERAL_DIGIT.search(expand(f"{signature.match}|{signature.unless}")))
