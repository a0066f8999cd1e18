"""Slurm's answers about nodes, with ParallelCluster's knowledge added. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Evidence, Finding, Report, Resume, rank
from diagnostics.parallelcluster.head import Head
from diagnostics.parallelcluster.troubles import Trouble, doom, fleet_troubles, group
from diagnostics.slurm import drain_report as slurm
from diagnostics.slurm.client.census import Census
from diagnostics.slurm.client.nodes import Node
from diagnostics.words import clip

_RESUME = re.compile(r"\bresume\b", re.IGNORECASE)


def drain_report(census: Census, reserved: Sequence[Node], head: Head) -> Report:
    """`reserved` are the nodes of inactive Capacity Blocks, which Slurm does not count as out."""
    nodes = {node.name: node for node in (*reserved, *census.out)}.values()
    groups, fleet = group(nodes, head), fleet_troubles(head)
    findings = [_finding(trouble, groups.get(trouble, []), head) for trouble in dict.fromkeys([*fleet, *groups])]
    findings = [replace(finding, diagnose=finding.subjects) for finding in findings]
    for fate, others in _by_doom(_unexplained(census.out, groups.values()), head).items():
        theirs = slurm.drain_report(replace(census, out=tuple(others))).findings
        findings += [_warned(finding, fate, head) if fate else finding for finding in theirs]
    return Report(
        findings=tuple(sorted(findings, key=lambda finding: rank(finding.severity))),
        unread=census.unread + head.unread,
        headline=led_by(fleet, slurm.headline(census)),
        read_at=census.read_at,
    )


def why_node(probed: Report, nodes: Sequence[Node], head: Head) -> Report:
    """`probed` is Slurm's answer for the nodes that ParallelCluster does not explain."""
    groups = group(nodes, head)
    explained = [_finding(trouble, members, head) for trouble, members in groups.items()]
    fates = _by_doom(_unexplained(nodes, groups.values()), head)
    notes = [fate.finding(head, [node.name for node in members]) for fate, members in fates.items() if fate]
    lost = {name for note in notes if note.resume for name in note.subjects}
    theirs = [part for finding in probed.findings for part in _split(finding, lost)]
    return Report(
        findings=(*explained, *theirs, *notes),
        unread=probed.unread + head.unread,
        headline="" if explained else probed.headline,
        detail="" if explained else probed.detail,
        read_at=probed.read_at or nodes[0].read_at,
        passed=probed.passed,
    )


def led_by(troubles: Sequence[Trouble], headline: str) -> str:
    return " · ".join([*(cause(trouble.cause).title for trouble in troubles), headline])


def unexplained(nodes: Sequence[Node], head: Head) -> list[Node]:
    return _unexplained(nodes, group(nodes, head).values())


def _unexplained(nodes: Sequence[Node], groups: Iterable[Sequence[Node]]) -> list[Node]:
    explained = {node.name for members in groups for node in members}
    return [node for node in nodes if node.name not in explained]


def _by_doom(nodes: Sequence[Node], head: Head) -> dict[Trouble | None, list[Node]]:
    fates: defaultdict[Trouble | None, list[Node]] = defaultdict(list)
    for node in nodes:
        fates[doom(node, head)].append(node)
    return fates


def _finding(trouble: Trouble, nodes: Sequence[Node], head: Head) -> Finding:
    finding = trouble.finding(head, [node.name for node in nodes])
    if not nodes:
        return finding
    if trouble.wording == "fleet":  # its summary names no node
        finding = replace(finding, detail=f"{finding.detail} This holds back {hostlist.brief(finding.subjects)}.")
    reasons = list(dict.fromkeys(node.reason for node in nodes))
    stated = [Evidence("the reason in Slurm", clip(reason, 300)) for reason in reasons if reason]
    return replace(finding, outage=slurm.outage_of(nodes), evidence=(*finding.evidence, *stated[:5]))


def _warned(finding: Finding, fate: Trouble, head: Head) -> Finding:
    """In the drain report a node appears once, so its fate goes into the finding that Slurm gave it."""
    note = fate.finding(head, finding.subjects)
    warned = replace(finding, detail=f"{note.summary} {note.detail}")
    return replace(_without_resume(warned), next_steps=note.next_steps) if note.resume else warned


def _split(finding: Finding, lost: set[str]) -> list[Finding]:
    """The finding for the nodes that a resume can still help, and for the rest."""
    kept = tuple(name for name in finding.subjects if name not in lost)
    if kept == finding.subjects:
        return [finding]
    doomed = _without_resume(replace(finding, subjects=tuple(name for name in finding.subjects if name in lost)))
    return [doomed, replace(finding, subjects=kept)] if kept else [doomed]


def _without_resume(finding: Finding) -> Finding:
    return replace(
        finding,
        resume=Resume.WILL_FAIL,
        actions=tuple(action for action in finding.actions if action != "resume"),
        next_steps=tuple(step for step in finding.next_steps if not _RESUME.search(f"{step.text} {step.command}")),
    )
