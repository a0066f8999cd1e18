"""Signatures: the lines by which a cause shows itself, read from `*/signatures/*.toml`.

Of a cause's signatures that match, the first as written leads the answer.
"""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import re2

from diagnostics.causes import Cause, catalogue
from diagnostics.findings import Severity, Step
from diagnostics.signatures import patterns


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    cause: str
    match: str  # in the files, a list stands for any one of its patterns
    example: str  # a text that it matches, which a test runs
    unless: str = ""  # not if this is on the same line
    near: str = ""  # only if this is within a few lines
    unless_near: str = ""
    weak: bool = False  # suggests the cause, and does not show it
    host: bool = False  # the fault is on the host that logged the line
    says: tuple[str, ...] = ()  # sentences; each is used if the match fills its holes
    figure: str = ""  # names a function in `figures` that works a sentence out
    wording: str = ""  # names one of the cause's own wordings
    severity: Severity | None = None
    steps: tuple[Step, ...] = ()  # in place of the cause's repair


@dataclass(frozen=True, kw_only=True)
class Signatures:
    """All that text is matched against: what drainbot ships, and what a site adds."""

    signatures: tuple[Signature, ...]
    causes: Mapping[str, Cause]
    runbooks: Mapping[str, str] = field(default_factory=dict)

    def candidates(self, text: bytes) -> list[Signature]:
        """In one pass, those whose literal words are all in the text."""
        return [self.signatures[index] for index in sorted(self._filter.Match(text, potential=True) or ())]

    @cached_property
    def _filter(self) -> Any:
        prefilter = re2.Filter()
        for signature in self.signatures:
            prefilter.Add(patterns.expand(signature.match), patterns.OPTIONS)
        prefilter.Compile()
        return prefilter


@cache
def built_in() -> Signatures:
    signatures: list[Signature] = []
    for path in sorted(Path(__file__).parents[1].glob("*/**/signatures/*.toml")):
        for cause_id, rows in tomllib.loads(path.read_text(encoding="utf-8")).items():
            signatures += _parse(cause_id, rows)
    return Signatures(signatures=tuple(signatures), causes=catalogue())


def _parse(cause_id: str, rows: Iterable[Mapping[str, Any]]) -> Iterable[Signature]:
    for row in rows:
        typed = {
            "match": row["match"] if isinstance(row["match"], str) else "|".join(row["match"]),
            "says": tuple(row.get("says", ())),
            "severity": Severity(row["severity"]) if "severity" in row else None,
            "steps": tuple(Step(**step) for step in row.get("steps", ())),
        }
        yield Signature(cause=cause_id, **{**row, **typed})
