"""Adds to a report about nodes what only the bot knows: pins, who asked for a drain, relapses, and its own buttons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bot.approvals import pins
from bot.approvals.changes import Change, latest_changes
from bot.approvals.pins import Pins
from bot.clusters import Cluster
from bot.ledger.store import Ledger
from bot.settings import Settings
from diagnostics.actions import Action, Target
from diagnostics.causes import cause
from diagnostics.findings import Finding, Report, Resume, Step, rank
from diagnostics.hostlist import brief, fold
from diagnostics.words import age, clip, listed, moment

PINNED, BY_A_PERSON = "node.pinned", "node.admin-drain"
TEST, RESUME = "test", "resume"


def slash_command(settings: Settings) -> str | None:
    """As the site types it, or None where nobody could approve a request."""
    return f"/{settings.slack.command_prefix}drainbot" if settings.approvals.approvers else None


async def with_approvals(
    ledger: Ledger, cluster: Cluster, report: Report, command: str | None, survey: bool = False
) -> Report:
    """`command` is from `slash_command`. In a survey each finding is a row with sums, so none is added or split."""
    if not report.findings:
        return report
    all_pins = await pins.all_pins(ledger, cluster.name)
    out = [node for finding in report.findings if finding.outage for node in finding.subjects]
    changes = await latest_changes(ledger, cluster.name, out)
    returning = {name: action for name, action in cluster.site.offered_actions.items() if action.returns_to_service}

    untold = dict(changes)
    findings = [_with_relapses(_with_requester(finding, changes, survey), untold) for finding in report.findings]
    findings = [part for finding in findings for part in _split_at_pins(finding, all_pins, returning, survey)]
    if command:
        findings = [_with_buttons(finding, cluster, command) for finding in findings]
    findings = _one_button_each(findings, returning)
    report = replace(report, findings=tuple(findings))
    return report if survey else _led_by_pins(report, all_pins)


def _with_requester(finding: Finding, changes: Mapping[str, Change], survey: bool) -> Finding:
    """Slurm names the account that the bot logs in as, and nobody can ask that."""
    if not finding.outage:
        return finding
    reason = finding.outage.reason
    drains = [change for node in finding.subjects if (change := changes.get(node)) and change.is_author_of(reason)]
    if len(drains) < len(finding.subjects):
        return finding
    who = listed(list(dict.fromkeys(drain.requester for drain in drains)))
    finding = replace(finding, outage=replace(finding.outage, reason_by=f"{who} (through drainbot)"))
    if finding.cause != BY_A_PERSON or survey:
        return finding
    worded = cause(BY_A_PERSON).finding(finding.subjects, "quoted", {"who": who, "reason": clip(reason, 200)})
    return replace(finding, summary=worded.summary, next_steps=worded.next_steps)


def _with_relapses(finding: Finding, untold: dict[str, Change]) -> Finding:
    """A node's relapse is told with its first finding only."""
    if not finding.outage or not (since := finding.outage.since) or finding.cause == BY_A_PERSON:
        return finding
    relapsed: dict[str, list[str]] = {}
    for node in finding.subjects:
        if (change := untold.pop(node, None)) and change.relapsed_at(since):
            what = f'{age(since - change.at)} after {change.requester} had it resumed ("{clip(change.note, 120)}")'
            relapsed.setdefault(what, []).append(node)
    sentences = [f"{brief(nodes)} relapsed {what}." for what, nodes in relapsed.items()]
    return replace(finding, history=(*sentences[:3], *finding.history))


def _split_at_pins(
    finding: Finding, all_pins: Mapping[str, Pins], returning: Mapping[str, Action], survey: bool
) -> Iterator[Finding]:
    """Pinned nodes lose every way back to service, and the others keep theirs."""
    held = {node: all_pins[node] for node in finding.subjects if node in all_pins}
    if not held:
        yield finding
        return
    history = finding.history if finding.resume and not survey else (*pins.sentences(held), *finding.history)
    free = tuple(node for node in finding.subjects if node not in held)
    if free and survey:  # a request leaves the pinned nodes out
        yield replace(finding, history=history)
        return
    if free:
        steps = [_only_for(free, step, returning) for step in finding.next_steps]
        yield replace(finding, subjects=free, next_steps=tuple(steps))
    yield replace(
        finding,
        subjects=tuple(held),
        history=history,
        resume=finding.resume and min(finding.resume, Resume.ASK_OWNER, key=rank),
        next_steps=tuple(step for step in finding.next_steps if step.action not in returning),
        actions=tuple(action for action in finding.actions if action not in returning),
    )


def _only_for(nodes: Sequence[str], step: Step, returning: Mapping[str, Action]) -> Step:
    if not step.command or step.action is None or step.action not in returning:
        return step
    return replace(step, command=returning[step.action].describe(Target(name=fold(nodes), state=""), ""))


def _with_buttons(finding: Finding, cluster: Cluster, command: str) -> Finding:
    """A root command would pass by the approval and the audit log."""
    enabled = [cluster.actions[name] for name in (TEST, RESUME) if name in cluster.actions]
    if not enabled:
        return finding
    actions = finding.actions
    if RESUME in actions and TEST in cluster.actions:
        actions = (TEST, *(action for action in actions if action != TEST))
    first = enabled[0]
    how = f'Press "{first.title}" in Slack, or type {command} {first.id} {brief(finding.subjects, 200)}'
    steps = [Step(f"{s.text} {how}", action=first.id) if s.action == RESUME else s for s in finding.next_steps]
    return replace(finding, actions=actions, next_steps=tuple(steps))


def _one_button_each(findings: Sequence[Finding], returning: Mapping[str, Action]) -> list[Finding]:
    offered: set[str] = set()
    kept = []
    for finding in findings:
        again = offered.issuperset(finding.subjects)
        actions = tuple(action for action in finding.actions if not (again and action in returning))
        kept.append(replace(finding, actions=actions))
        if returning.keys() & set(actions):
            offered.update(finding.subjects)
    return kept


def _led_by_pins(report: Report, all_pins: Mapping[str, Pins]) -> Report:
    alike: dict[Pins, list[str]] = {}
    for node in dict.fromkeys(node for each in report.findings if each.resume for node in each.subjects):
        if node in all_pins:
            alike.setdefault(all_pins[node], []).append(node)
    leading = [_pin_finding(nodes, own) for own, nodes in alike.items()]
    if not leading:
        return report
    headline = (
        report.headline and f"Pinned: {brief([node for nodes in alike.values() for node in nodes])}. {report.headline}"
    )
    return replace(report, findings=(*leading, *report.findings), headline=headline)


def _pin_finding(nodes: Sequence[str], own: Pins) -> Finding:
    values = {"who": listed(list(dict.fromkeys(pin.by for pin in own))), "why": clip(own[-1].why, 200)}
    if len(own) == 1 and own[0].why == values["why"]:
        history = [f"Pinned since {moment(own[0].at)}."]
    else:
        history = pins.sentences(dict.fromkeys(nodes, own))
    return cause(PINNED).finding(nodes, "pinned", values, resume=Resume.ASK_OWNER, history=tuple(history))
