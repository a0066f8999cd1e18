"""Sums up a diagnosis: several nodes in a line, and what was and was not tested."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Finding, Resume, Severity
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import Result
from diagnostics.slurm.node.checks.table import CHECKS
from diagnostics.slurm.node.host import Control
from diagnostics.words import count, listed

_MOST_NAMED = 3


def headline(cases: Sequence[Case], findings: Sequence[Finding], passed: Collection[str], control: Control) -> str:
    """Empty where the first finding says it all."""
    if not cases:
        seen = "but drainbot could not log in there" if control.barrier else "and no fault shows there"
        return "" if findings else f"The controller on {control.name} answers, {seen}."
    if not findings and len(passed) == len(cases):
        return f"No fault found on {hostlist.brief(passed)}."
    leading = {name: finding for finding in reversed(findings) for name in finding.subjects}
    led_by = [leading.get(case.node.name) for case in cases]
    # If no finding is about a node, they are all about the controller or slurmdbd.
    if findings and (all(each is findings[0] for each in led_by) or not any(led_by)):
        return ""
    groups: dict[str, list[str]] = {cause(each.cause).title: [] for each in findings}
    for case, found in zip(cases, led_by, strict=True):
        title = cause(found.cause).title if found else _without_finding(case, passed)
        groups.setdefault(title, []).append(case.node.name)
    for name in sorted(leading.keys() - {case.node.name for case in cases}):  # the controller and its like
        groups[cause(leading[name].cause).title].append(name)
    parts = [(hostlist.brief(names, 30), text, len(names)) for text, names in groups.items() if names]
    told = [f"{names}: {text}" for names, text, _ in parts[:_MOST_NAMED]]
    rest = sum(number for _, _, number in parts[_MOST_NAMED:])
    return "; ".join([*told, f"and {count(rest, 'other node')}"] if rest else told) + "."


def passed_nodes(
    cases: Sequence[Case], results: Mapping[str, Sequence[Result]], findings: Sequence[Finding]
) -> tuple[str, ...]:
    """The nodes on which every check that matters was read, and found no fault."""
    faults = (each for each in findings if each.severity is Severity.FAULT and each.resume is not Resume.READY)
    faulty = {name for finding in faults for name in finding.subjects}
    names = (case.node.name for case in cases if case.entered and case.node.name not in faulty)
    return tuple(name for name in names if not any(result.leaves_doubt for result in results[name]))


def coverage(results: Iterable[Sequence[Result]]) -> str:
    """What passed on all of some nodes, and what was not tested on one or more of them."""
    each = [result for of_node in results for result in of_node]
    untested = _subjects(result for result in each if not result.tested)
    left = [*untested, "a job with its prolog and epilog"]
    return f"Passed: {', '.join(passed_subjects(each)) or 'nothing'}. Not tested: {listed(left, len(left))}."


def passed_subjects(results: Sequence[Result]) -> list[str]:
    others = _subjects(result for result in results if not result.passed)
    return [subject for subject in _subjects(results) if subject not in others]


def _subjects(results: Iterable[Result]) -> list[str]:
    checks = {result.check for result in results}
    return list(dict.fromkeys(check.subject for check in CHECKS if check in checks))


def _without_finding(case: Case, passed: Collection[str]) -> str:
    if not case.node.awake:
        return "powered down or not in use"
    if case.node.name in passed:
        return "no fault found"
    return "in service, but not every check could be read" if case.entered else "in service, but could not be probed"
