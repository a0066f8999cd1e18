"""From matches to findings: one for each separate cause, deepest first, with its symptoms folded under it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from diagnostics.causes import Cause, depth_of_hint
from diagnostics.findings import Finding
from diagnostics.signatures import wording
from diagnostics.signatures.matches import Matches
from diagnostics.signatures.signatures import Signatures
from diagnostics.signatures.subjects import is_job

_FOLDED_EVIDENCE = 2  # lines for each symptom


def judge(matched: Iterable[Matches], known: Signatures, measured: Sequence[Finding] = ()) -> list[Finding]:
    """`measured` are findings from comparing files. The log lines of the same cause become their evidence."""
    by_cause: dict[str, list[Matches]] = {finding.cause: [] for finding in measured}
    shown = set(by_cause)
    written = {signature: place for place, signature in enumerate(known.signatures)}
    for seen in sorted(matched, key=lambda each: (each.weak, written.get(each.signature, len(written)))):
        by_cause.setdefault(seen.signature.cause, []).append(seen)
        if not seen.weak:
            shown.add(seen.signature.cause)
    kept: list[Finding] = []
    for cause_id in sorted(by_cause, key=lambda each: _depth(known.causes[each], each in shown)):
        kept += (finding for finding in measured if finding.cause == cause_id)
        if by_cause[cause_id] and (left := _fold(by_cause[cause_id], kept, known.causes)) is not None:
            kept.append(wording.finding(known.causes[cause_id], by_cause[cause_id], left))
    return kept


def _depth(cause: Cause, shown: bool) -> tuple[float, float]:
    return cause.depth if shown else depth_of_hint(cause), cause.depth


def _fold(seen: Sequence[Matches], kept: list[Finding], causes: Mapping[str, Cause]) -> tuple[str, ...] | None:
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
