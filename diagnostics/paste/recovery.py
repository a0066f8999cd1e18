"""Tells the faults that a log itself shows to be over, by a later line that could not have been written during them."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Finding, Severity, Step
from diagnostics.signatures import subjects, wording
from diagnostics.signatures.cleaning import Lines, logged_by
from diagnostics.signatures.hits import Block
from diagnostics.signatures.matches import Matches
from diagnostics.signatures.patterns import compiled, groups
from diagnostics.signatures.quoting import quote

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(r"\W{0,3}(?:(\d{4}-\d\d-\d\d)[T ]|([a-z]{3}) +(\d\d?) )(\d\d:\d\d:\d\d)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Sign:
    """A line that ends some causes: on the nodes that it names, or else on the host that logged it."""

    match: str
    example: str
    ends: Sequence[str]
    anywhere: bool = False  # the cause is the whole cluster's, so it does not matter which host logged the line


@dataclass(frozen=True, slots=True)
class Over:
    matches: Matches
    proof: Evidence


class Recoveries:
    """The last sign of recovery of each kind and node, in one file."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._last: dict[tuple[Sign, str], tuple[int, str, str]] = {}  # the line's number, prefix and text
        self._times: list[tuple[str, ...]] = []

    def read(self, lines: Lines, first_number: int, found: Sequence[Matches]) -> None:
        times = (next(_times(part), None) for part in (lines.shown[:50], lines.shown[:-50:-1]))
        self._times += filter(None, times)
        causes = {each.signature.cause for each in found}
        block = None
        for sign in (each for each in signs() if not causes.isdisjoint(each.ends)):
            block = block or Block(lines)
            for match in compiled(sign.match).finditer(block.text):
                index = block.line_at(match.start())
                shown, bare = lines.shown[index], lines.bare[index]
                host = "" if sign.anywhere else groups(match).get("nodes") or (logged_by(shown) or "").split(".")[0]
                self._last[sign, host] = (first_number + index, shown.removesuffix(bare), bare[:400])

    def split(self, found: Sequence[Matches]) -> tuple[list[Matches], list[Over]]:
        """What is still so at the end of the file, and what is over."""
        if not self._last or self._times != sorted(self._times):  # newest first, or several logs run together
            return list(found), []
        current, over = [], []
        for matches in found:
            left: dict[str, int] = {}
            ended: dict[str, int] = {}
            proof = None
            for name, number in _by_subject(matches).items():
                later = self._after(matches.signature.cause, name, number)
                (ended if later else left)[name] = number
                proof = later or proof
            if proof:
                over.append(Over(replace(matches, last_lines=ended), Evidence(self._source, quote(*proof, ""))))
            if left:
                current.append(replace(matches, last_lines=left) if proof else matches)
        return current, over

    def _after(self, cause_id: str, name: str, number: int) -> tuple[str, str, str] | None:
        for sign in signs():
            if cause_id in sign.ends:
                last, prefix, text = self._last.get((sign, "" if sign.anywhere else name), (-1, "", ""))
                if last > number:
                    return prefix, "", text
        return None


def findings(over: Sequence[Over]) -> list[Finding]:
    """One for each cause, with no repair."""
    by_cause: dict[str, list[Over]] = {}
    for each in sorted(over, key=lambda each: cause(each.matches.signature.cause).depth):
        by_cause.setdefault(each.matches.signature.cause, []).append(each)
    return [_finding(cause_id, group) for cause_id, group in by_cause.items()]


@cache
def signs() -> tuple[Sign, ...]:
    rows = tomllib.loads(Path(__file__).with_name("recoveries.toml").read_text(encoding="utf-8"))["signs"]
    return tuple(Sign(**row) for row in rows)


def _finding(cause_id: str, over: Sequence[Over]) -> Finding:
    matched = [each.matches for each in over]
    names = tuple(dict.fromkeys(name for each in matched for name in each.subjects))
    look = f"drainbot why-node {shlex.quote(hostlist.fold(names))}" if names else "drainbot drain-report"
    return Finding(
        cause=cause_id,
        subjects=names,
        summary=wording.summary(cause_id, f'The log shows a fault that is over ("{cause(cause_id).title}")', names),
        detail="A later line shows that it had passed, and the log does not show it again.",
        confidence=Confidence.LIKELY,
        severity=Severity.NOTICE,
        evidence=(*wording.evidence(matched, set(names))[:2], over[-1].proof),
        next_steps=(Step("This needs no repair. To see how things stand now, ask the cluster.", look),),
        diagnose=names,
    )


def _by_subject(matches: Matches) -> dict[str, int]:
    """With "" for the lines that name no subject."""
    unnamed = [number for named, number in matches.last_lines.items() if not subjects.names(named)]
    return matches.subjects | ({"": max(unnamed)} if unnamed else {})


def _times(lines: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for stamp in filter(None, map(_TIME.match, lines)):
        if stamp[1]:
            yield stamp[1], stamp[4]
        elif stamp[2].lower() in _MONTHS:
            yield f"{_MONTHS.index(stamp[2].lower()):02}-{stamp[3]:0>2}", stamp[4]
