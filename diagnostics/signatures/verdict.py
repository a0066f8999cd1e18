"""From sightings to findings: one for each separate cause, deepest first, with its symptoms folded under it."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from diagnostics.causes import Cause, catalogue
from diagnostics.findings import Finding
from diagnostics.signatures import wording
from diagnostics.signatures.signatures import Signatures
from diagnostics.signatures.subjects import is_job
from diagnostics.signatures.tally import Sighting

RANKING = Path(__file__).with_name("ranking.toml")

_FOLDED_EVIDENCE = 2  # lines for each symptom


def judge(sightings: Iterable[Sighting], known: Signatures, measured: Sequence[Finding] = ()) -> list[Finding]:
    """`measured` are findings from comparing files. The log lines of the same cause become their evidence."""
    by_cause: dict[str, list[Sighting]] = {finding.cause: [] for finding in measured}
    shown = set(by_cause)
    written = {signature: place for place, signature in enumerate(known.signatures)}
    for seen in sorted(sightings, key=lambda each: (each.signature.weak, written[each.signature])):
        by_cause.setdefault(seen.signature.cause, []).append(seen)
        if not seen.signature.weak:
            shown.add(seen.signature.cause)
    kept: list[Finding] = []
    for cause_id in sorted(by_cause, key=lambda each: _depth(each, each in shown)):
        kept += (finding for finding in measured if finding.cause == cause_id)
        if by_cause[cause_id] and (left := _fold(by_cause[cause_id], kept, known.causes)) is not None:
            only_symptom = cause_id in _ranking()["only_symptoms"]
            kept.append(wording.finding(known.causes[cause_id], by_cause[cause_id], left, only_symptom))
    return [replace(finding, runbook=known.runbooks.get(finding.cause)) for finding in kept]


def _depth(cause_id: str, shown: bool) -> tuple[int, int]:
    order = _ranking()["order"]
    place = order.index(cause_id if cause_id in order else "*") if cause_id in catalogue() else -1
    floor = -1 if shown else order.index("job hints" if is_job(cause_id) else "hints")
    return max(place, floor), place


def _fold(seen: Sequence[Sighting], kept: list[Finding], causes: Mapping[str, Cause]) -> tuple[str, ...] | None:
    """Quotes one cause's lines under the findings that account for them. Returns the subjects left; None if done."""
    cause_id = seen[0].signature.cause
    left = tuple(dict.fromkeys(name for each in seen for name in each.subjects))
    for index, deeper in enumerate(kept):
        if cause_id not in {deeper.cause, *_consequences(deeper.cause, causes)}:
            continue
        # Where either names no node, nothing says that they are separate faults.
        comparable = left and deeper.subjects and is_job(cause_id) == is_job(deeper.cause)
        covered = set(left).intersection(deeper.subjects) if comparable else set(left)
        if comparable and not covered:
            continue
        kept[index] = replace(
            deeper,
            evidence=(*deeper.evidence, *wording.evidence(seen, covered, deeper.evidence)[:_FOLDED_EVIDENCE]),
            diagnose=deeper.diagnose or wording.nodes(seen, covered),
        )
        if not (left := tuple(name for name in left if name not in covered)):
            return None
    return left


def _consequences(cause_id: str, causes: Mapping[str, Cause]) -> set[str]:
    found: set[str] = set()
    waiting = [cause_id]
    while waiting:
        fresh = set(causes[waiting.pop()].symptoms) - found
        found |= fresh
        waiting += fresh & causes.keys()
    return found


@cache
def _ranking() -> dict[str, list[str]]:
    return tomllib.loads(RANKING.read_text(encoding="utf-8"))
