"""From what is observed on many nodes to findings: nodes with one cause and one verdict are told together."""

import re
import shlex
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from diagnostics import hostlist
from diagnostics.findings import Confidence, Evidence, Finding, Resume, Step, rank
from diagnostics.slurm.config.lines import names_in
from diagnostics.slurm.drain_report import outage_of
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import Result
from diagnostics.slurm.node.checks.slurmd import slurmd_is_down
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.logs import Log
from diagnostics.slurm.node.summary import coverage
from diagnostics.slurm.node.verdict import observe, order
from diagnostics.slurm.node_reasons import OWN_PREFIX
from diagnostics.words import clip

_MOST_EVIDENCE = 12
_START_SLURMD = "systemctl restart slurmd"
# The complaint about slurm.conf is left out: it outlives the difference, which is measured.
_ABOUT_AN_OUTAGE = r"error(?!.*different slurm\.conf)|DRAIN|DOWN|rebooted"
_NODE_LIST = re.compile(r"(?<![\w.-])[A-Za-z][\w.-]*(?:\[[\d,-]+\][\w.-]*)*")


@dataclass(frozen=True, slots=True)
class _Member:
    """One of the nodes that a finding is about."""

    case: Case
    results: Sequence[Result]
    seen: Observation
    has_owner: bool  # a person has to be asked before a resume


def explain(
    cases: Sequence[Case], results: Mapping[str, Sequence[Result]], outcomes: Sequence[Finding], controller_log: Log
) -> list[Finding]:
    groups: dict[tuple[Hashable, Resume], list[_Member]] = defaultdict(list)
    for case in cases:
        name = case.node.name
        if observations := observe(case, results[name], [each for each in outcomes if name in each.subjects]):
            first, *rest = observations
            verdicts = [seen.resume for seen in observations]
            if any(result.leaves_doubt for result in results[name]):
                verdicts.append(Resume.UNKNOWN)
            for seen in (replace(first, evidence=first.evidence + _logged(case, controller_log)), *rest):
                member = _Member(case, results[name], seen, Resume.ASK_OWNER in verdicts)
                groups[seen.key, min(verdicts, key=rank)].append(member)
    ordered = sorted(groups.items(), key=lambda group: (order(group[1][0].seen), -len(group[1])))
    return [_tell(members, verdict) for (_, verdict), members in ordered]


def together(observations: Mapping[str, Observation]) -> Finding:
    """One finding for hosts whose observations have the same key. Whether to resume is for the caller to add."""
    seen_on: dict[Evidence, list[str]] = defaultdict(list)
    for name, seen in observations.items():
        for each in seen.evidence:
            source = re.sub(rf"(?<= ){re.escape(name)}\b(?![.-])", "\0", each.source)
            seen_on[Evidence(source, each.text)].append(name)
    evidence = tuple(
        replace(each, source=each.source.replace("\0", hostlist.brief(names))) for each, names in seen_on.items()
    )
    least_sure = max(observations.values(), key=lambda seen: list(Confidence).index(seen.confidence))
    finding = replace(least_sure, evidence=evidence[:_MOST_EVIDENCE]).finding(sorted(observations))
    steps = tuple(step for step in finding.next_steps if step.action != "resume" or not step.command)
    return replace(finding, next_steps=steps)


def drain_reason(finding: Finding) -> str:
    return clip(OWN_PREFIX + finding.summary.removesuffix("."), 150)


def _logged(case: Case, log: Log) -> tuple[Evidence, ...]:
    """The controller's last words on the node. It writes hostlists, which a search for the name would miss."""
    if not case.node.out or not (case.host.outputs or case.host.barrier):  # with neither, it was not probed
        return ()
    recent = log.since(case.lead_up(timedelta(minutes=15))).matching(_ABOUT_AN_OUTAGE)
    about = [line for line in recent.lines[-200:] if case.node.name in _names(line[1])]
    return Log(log.source, tuple(about)).evidence(2)


def _names(line: str) -> set[str]:
    message = line.partition("slurmctld[")[2] or line  # past the journal's own column of host names
    return {name for word in _NODE_LIST.findall(message) for name in (names_in(word) if "[" in word else [word])}


def _tell(members: Sequence[_Member], verdict: Resume) -> Finding:
    finding = together({member.case.node.name: member.seen for member in members})
    nodes, controller = [member.case.node for member in members], members[0].case.control.name
    steps, detail, actions = list(finding.next_steps), finding.detail, finding.actions
    broken = members[0].seen.resume is Resume.WILL_FAIL
    no_slurmd = hostlist.fold(member.case.node.name for member in members if slurmd_is_down(member.case))
    starts_it = finding.cause == "node.slurmd-down" or any(step.command == _START_SLURMD for step in steps)
    if broken and no_slurmd and not starts_it:
        steps.append(Step("Start slurmd, which is down too.", _START_SLURMD, no_slurmd, "root"))
    if verdict is Resume.READY and members[0].seen.role is not Role.ASIDE:
        detail += f" {coverage([member.results for member in members])}"
    if broken and (serving := [node.name for node in nodes if not node.taken_out and "COMPLETING" not in node.flags]):
        detail += f" Slurm may still send jobs to {hostlist.brief(serving)}: drain it unless you can mend it now."
        actions += ("drain",)
    resumable = hostlist.fold(
        each.case.node.name for each in members if each.case.node.taken_out and not each.has_owner
    )
    if resumable and (broken or verdict is Resume.READY) and members[0].seen.role is not Role.ASIDE:
        text = "Once a new diagnosis says ready, return it to service." if broken else "Return it to service."
        command = f"scontrol update NodeName={shlex.quote(resumable)} State=RESUME"
        steps.append(Step(text, command, controller, "root", action="resume"))
    if any(node.taken_out and "INVALID_REG" not in node.flags for node in nodes):
        actions += ("resume",)  # whatever the verdict: the approval card carries it
    out = [node for node in nodes if node.out]
    return replace(
        finding,
        detail=detail.strip(),
        resume=verdict,
        next_steps=tuple(steps),
        actions=actions,
        drain_reason=finding.drain_reason or drain_reason(finding) if "drain" in actions else "",
        outage=outage_of(out) if out else None,
    )
