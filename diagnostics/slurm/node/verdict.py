"""Puts what is observed on one node in order, and says whether it may return to service."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Finding, Resume, Severity
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import Result
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.reasons import MEASURABLE, check_reasons, check_relapses, reason_evidence
from diagnostics.slurm.node.summary import passed_subjects
from diagnostics.words import listed

_TIERS = (Resume.WILL_FAIL, Resume.UNKNOWN, Resume.ASK_OWNER, Role.STOPGAP, Resume.READY, Role.ASIDE)
# Reasons that replace a person's own, rather than leave it or append to it.
_OVERWRITING = MEASURABLE - {"node.not-responding", "node.reboot-timeout"}


def deepest_first(observations: Iterable[Observation]) -> list[Observation]:
    """In order, with those that only follow from a deeper one folded into its evidence."""
    kept: list[Observation] = []
    for seen in sorted(observations, key=order):
        for position, deeper in enumerate(kept):
            if deeper.resume is Resume.WILL_FAIL and _explains(deeper, seen):
                kept[position] = replace(deeper, evidence=deeper.evidence + seen.evidence)
                break
        else:
            kept.append(seen)
    return kept


def _explains(deeper: Observation, seen: Observation) -> bool:
    if seen.role in (Role.VAGUE, Role.INDEPENDENT):
        return seen.role is Role.VAGUE
    if seen.cause == deeper.cause and (
        seen.wording == deeper.wording or not seen.wording or seen.cause.startswith("gpu.")
    ):
        return True
    if deeper.cause == "config.mismatch":
        return seen.cause.startswith(("net.", "rpc.")) or seen.cause == "node.slurmd-down"
    # munged and the health check each need a step of their own, whatever upset them.
    return seen.cause in cause(deeper.cause).symptoms and not seen.cause.startswith(("munge.", "node.health"))


def order(seen: Observation) -> tuple[int, float]:
    return _TIERS.index(seen.role if seen.role in _TIERS else seen.resume), cause(seen.cause).depth


def observe(case: Case, results: Sequence[Result], outcomes: Sequence[Finding]) -> list[Observation]:
    """`outcomes` is what the jobs that ran on the node say of it."""
    found = [*(seen for result in results for seen in result.faults), *check_reasons(case)]
    relapses = list(check_relapses(case))
    found += [
        *relapses,
        *(_of_jobs(case, each) for each in outcomes if each.severity is Severity.FAULT or not relapses),
    ]
    if not any(seen.resume is Resume.WILL_FAIL for seen in found):
        found += _without_fault(case, results, found)
    found = deepest_first(found)
    if found and found[0].resume is Resume.ASK_OWNER and (passed := passed_subjects(results)):
        checked = Evidence(f"passed on {case.node.name}", ", ".join(passed))
        found[0] = replace(found[0], evidence=(*found[0].evidence, checked))
    if found and found[0].cause == "node.unexpected-reboot" and all(seen.resume is Resume.READY for seen in found):
        found[0] = replace(found[0], wording="no-fault")
    return found


def _of_jobs(case: Case, finding: Finding) -> Observation:
    """Only a job that passes clears a black hole. A lemon's count ranks it, and does not convict it."""
    is_fault = finding.severity is Severity.FAULT
    seen = Observation.of(finding, Resume.UNKNOWN if is_fault else Resume.READY)
    seen = replace(seen, role=Role.INDEPENDENT if is_fault else Role.ASIDE)
    if case.node.taken_out:
        return replace(
            seen, steps=(cause(finding.cause).finding(finding.subjects).next_steps[-1],) if is_fault else None
        )
    return replace(seen, actions=finding.actions)


def _without_fault(case: Case, results: Sequence[Result], found: Sequence[Observation]) -> Iterator[Observation]:
    """No check has failed. That makes a node ready only if every check that bears on it has passed."""
    node, causes = case.node, case.causes
    evidence = tuple(map(reason_evidence, case.history.reasons[:1])) or (Evidence(f"state of {node.name}", node.state),)
    values = {"controller": case.control.name}
    if "INVALID_REG" in node.flags:
        refused = "node.invalid-registration"
        named = next((known for known in causes if refused in cause(known).symptoms), refused)
        if case.host.outputs and named != refused:
            yield Observation(refused, "again", values, evidence, alias=named)
        else:
            yield Observation(named, evidence=evidence)
        return
    told = {seen.cause for seen in found}
    after_kill = "COMPLETING" in node.flags and "node.kill-task-failed" in causes
    if (case.history.slow_to_complete or after_kill) and not told & {"node.epilog-failed", "node.kill-task-failed"}:
        yield Observation("node.stuck-completing", "unexplained", {}, evidence, Resume.UNKNOWN)
    elif node.out and (gaps := _gaps(case, results)):
        known = next((known for known in causes if known in MEASURABLE), "node.not-responding" if node.silent else "")
        if (known and known not in told) or all(seen.resume is Resume.READY for seen in found):
            values = {
                "gaps": listed(gaps, 3),
                "title": cause(known or causes[0]).title if known or causes else node.state,
            }
            alias = known or (causes[0] if causes else "unknown")
            unproven = Observation("node.not-responding", "unproven", values, evidence, Resume.UNKNOWN)
            yield replace(unproven, confidence=Confidence.POSSIBLE, role=Role.STOPGAP, alias=alias)
    elif node.out and all(seen.role is Role.ASIDE and seen.resume is Resume.READY for seen in found):
        wording = "resume" if node.taken_out else "clears"
        yield Observation("node.recovered", wording, values, evidence, Resume.READY)


def _gaps(case: Case, results: Sequence[Result]) -> list[str]:
    if not case.entered:
        return ["the node itself"]
    gaps = list(dict.fromkeys(result.check.subject for result in results if result.leaves_doubt))
    return [*gaps, "its earlier reasons"] if case.history.unread and _OVERWRITING & set(case.causes) else gaps
