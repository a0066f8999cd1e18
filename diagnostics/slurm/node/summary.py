"""A diagnosis of several nodes in a line."""

from collections.abc import Sequence

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Finding, Resume, Severity
from diagnostics.slurm.node.gather import is_awake
from diagnostics.slurm.node.host import Case, Control
from diagnostics.words import count

_MOST_NAMED = 3


def headline(cases: Sequence[Case], findings: Sequence[Finding], control: Control) -> str:
    """Empty where the first finding says it all."""
    if not cases:
        return "" if findings else f"The controller on {control.name} answers, and no fault shows there."
    leading = {name: finding for finding in reversed(findings) for name in finding.subjects}
    led_by = [leading.get(case.node.name) for case in cases]
    if findings and (all(each is findings[0] for each in led_by) or not any(led_by)):  # the latter: the controller's
        return ""
    groups: dict[str, list[str]] = {cause(each.cause).title: [] for each in findings}
    for case in cases:
        found = leading.get(case.node.name)
        groups.setdefault(cause(found.cause).title if found else _standing(case), []).append(case.node.name)
    for name in sorted(leading.keys() - {case.node.name for case in cases}):  # the controller and its like
        groups[cause(leading[name].cause).title].append(name)
    parts = [(hostlist.brief(names, 30), text, len(names)) for text, names in groups.items() if names]
    told = [f"{names}: {text}" for names, text, _ in parts[:_MOST_NAMED]]
    rest = sum(number for _, _, number in parts[_MOST_NAMED:])
    return "; ".join([*told, f"and {count(rest, 'other node')}"] if rest else told) + "."


def passed(cases: Sequence[Case], findings: Sequence[Finding]) -> tuple[str, ...]:
    """The nodes that were logged in to and showed no fault."""
    faults = (each for each in findings if each.severity is Severity.FAULT and each.resume is not Resume.READY)
    faulty = {name for finding in faults for name in finding.subjects}
    return tuple(case.node.name for case in cases if _answers(case) and case.node.name not in faulty)


def _answers(case: Case) -> bool:
    return case.host.slurmd_answers and case.host.authenticates


def _standing(case: Case) -> str:
    if not is_awake(case.node):
        return "powered down or not in use"
    return "healthy" if _answers(case) else "in service, but could not be probed"
