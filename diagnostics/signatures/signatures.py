"""Signatures: the lines by which a cause shows itself, read from `*/signatures/*.toml`.

Of a cause's signatures that match, the first as written leads the answer.
"""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import re2

from diagnostics.causes import Cause, catalogue
from diagnostics.findings import Blame, Severity, Step
from diagnostics.signatures import patterns
from diagnostics.signatures.interpreters import INTERPRETERS, Interpreter


class Role(StrEnum):
    """What a line of a job's output says about why the job ended. The earlier role is the better explanation."""

    DECISIVE = "decisive"  # explains the job's other errors, wherever it stands
    ERROR = "error"
    SURVIVABLE = "survivable"  # an error after which a script usually goes on
    FALLOUT = "fallout"  # what the other ranks say when one has died
    LAST_WORDS = "last-words"  # any other error, if the output ends soon after it
    COMPLAINT = "complaint"  # may be no error at all, so it counts only as the very last thing said
    EXIT = "exit"  # says only that something ended badly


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
    interpret: str = ""  # names a function that works a sentence out of what was captured
    wording: str = ""  # names one of the cause's own wordings
    # These stand in for the cause's own.
    title: str = ""
    meaning: str = ""
    severity: Severity | None = None
    steps: tuple[Step, ...] = ()
    # These are for a job's output.
    role: Role = Role.ERROR
    what: str = ""  # the error in a few words, none of them the log's
    blame: Blame = Blame.JOB
    needs_witness: bool = False  # the line alone does not convict the node


@dataclass(frozen=True, kw_only=True, eq=False)
class Signatures:
    """A set of signatures, with all that is needed to match and to word them."""

    signatures: tuple[Signature, ...]
    causes: Mapping[str, Cause] = field(default_factory=catalogue)
    interpreters: Mapping[str, Interpreter] = field(default_factory=lambda: INTERPRETERS)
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
def shipped() -> tuple[Signature, ...]:
    """Every signature that comes with drainbot."""
    signatures: list[Signature] = []
    for path in sorted(Path(__file__).parents[1].glob("*/**/signatures/*.toml")):
        for cause_id, rows in tomllib.loads(path.read_text(encoding="utf-8")).items():
            signatures += _parse(cause_id, rows)
    return tuple(signatures)


def of_faults(interpreters: Mapping[str, Interpreter]) -> Signatures:
    """Those of a cluster's faults, less any that calls for an interpreter which the caller does not have."""
    usable = (each for each in shipped() if not is_failure(each.cause) and each.interpret in {"", *interpreters})
    return Signatures(signatures=tuple(usable), interpreters=interpreters)


def of_job_output() -> Signatures:
    return Signatures(signatures=tuple(each for each in shipped() if is_failure(each.cause)))


def is_failure(cause_id: str) -> bool:
    return cause_id.startswith("failure.")


def _parse(cause_id: str, rows: Iterable[Mapping[str, Any]]) -> Iterable[Signature]:
    for row in rows:
        typed = {
            "match": row["match"] if isinstance(row["match"], str) else "|".join(row["match"]),
            "says": tuple(row.get("says", ())),
            "severity": Severity(row["severity"]) if "severity" in row else None,
            "role": Role(row.get("role", Role.ERROR)),
            "blame": Blame(row.get("blame", Blame.JOB)),
            "steps": tuple(Step(**step) for step in row.get("steps", ())),
        }
        yield Signature(cause=cause_id, **{**row, **typed})
