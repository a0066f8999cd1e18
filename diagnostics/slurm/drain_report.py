"""The drain report: the nodes that are out, grouped by cause, worst first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from diagnostics import hostlist
from diagnostics.causes import Cause, cause, fill, holes
from diagnostics.findings import Confidence, Evidence, Finding, Outage, Report, Resume, Severity, Unread, rank
from diagnostics.slurm.client.census import Census
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.node_reasons import recognise
from diagnostics.system import NodeOut
from diagnostics.words import age, clip, count, listed, moment

STUCK_COMPLETING = timedelta(minutes=2)  # past Slurm's default KillWait and UnkillableStepTimeout together
LONGEST_TEST = timedelta(hours=3)
_TOLD_BY_THEIR_WORDS = ("node.admin-drain", "unknown")


def drain_report(census: Census) -> Report:
    groups: defaultdict[object, list[Node]] = defaultdict(list)
    for node, *others in _alike(census):
        known, _ = recognise(node)
        words = (node.reason, node.reason_by) if known.id in _TOLD_BY_THEIR_WORDS else None
        groups[known.id, words, _severity(node, known, census.read_at), _verdict(node, known)] += [node, *others]
    findings = [_finding(nodes, census.read_at) for nodes in groups.values()]
    findings += [_fence(node, census) for node in census.out if node.name in census.fences]
    return Report(
        findings=tuple(sorted(findings, key=_worst_first)),
        unread=census.unread,
        headline=headline(census),
        read_at=census.read_at,
    )


def as_last_read(report: Report, why: str) -> Report:
    """An earlier report, for when no new one can be had. It offers no action."""
    assert report.read_at
    return replace(
        report,
        findings=tuple(replace(finding, actions=(), diagnose=()) for finding in report.findings),
        headline=f"{why} When last read, {age(datetime.now(UTC) - report.read_at)} ago: {report.headline}",
        unread=(Unread("the nodes as they are now", why), *report.unread),
    )


def nodes_out(census: Census) -> Iterable[NodeOut]:
    """For the watcher, which leaves a slow job's end alone until it is stuck."""
    for node in census.out:
        if _only_fenced(node, census):
            fence = _fence(node, census)
            cause_id, severity, state = fence.cause, fence.severity, "maint"
        elif _only_slow(node, census.read_at):
            continue
        else:
            known, _ = recognise(node)
            cause_id, severity, state = known.id, _severity(node, known, census.read_at), node.state
        yield NodeOut(
            name=node.name,
            state=state,
            reason=node.reason,
            reason_by=node.reason_by,
            since=node.since,
            cause=cause_id,
            severity=severity,
            cpus=node.cpus,
            gpus=node.gpus,
        )


def _alike(census: Census) -> Iterable[list[Node]]:
    """Nodes of which Slurm says the same, so that thousands are judged once."""
    groups = defaultdict(list)
    for node in census.out:
        if not _only_fenced(node, census):
            groups[node.base, node.flags, node.reason, node.reason_by, node.since].append(node)
    return groups.values()


def _only_fenced(node: Node, census: Census) -> bool:
    return node.name in census.fences and not node.out


def _fence(node: Node, census: Census) -> Finding:
    fence = census.fences[node.name]
    old = census.read_at - fence.start > LONGEST_TEST
    return cause("node.fenced").finding(
        [node.name],
        "drained" if node.taken_out else "left" if old else "testing",
        {"since": moment(fence.start), "reservation": fence.name},
        severity=Severity.WARNING if old else Severity.NOTICE,
        resume=Resume.ASK_OWNER,
        outage=Outage(
            state="maint",
            reason="",
            reason_by=None,
            since=fence.start,
            cpus=0 if node.out else node.cpus,  # one that is also out is counted there
            gpus=0 if node.out else node.gpus,
        ),
    )


def outage_of(nodes: Sequence[Node]) -> Outage:
    """It has a reason and an author only where all the nodes agree on one."""
    first = nodes[0]
    return Outage(
        state=listed(list(dict.fromkeys(_states(nodes).values()))),
        reason=first.reason if all(node.reason == first.reason for node in nodes) else "",
        reason_by=first.reason_by if all(node.reason_by == first.reason_by for node in nodes) else None,
        since=min((node.since for node in nodes if node.since), default=None),
        cpus=sum(node.cpus for node in nodes),
        gpus=sum(node.gpus for node in nodes),
    )


def _states(nodes: Sequence[Node]) -> dict[tuple[str, frozenset[str]], str]:
    """Each is worded once, however many nodes are in it."""
    return {key: node.state for key, node in {(node.base, node.flags): node for node in nodes}.items()}


def _finding(nodes: list[Node], now: datetime) -> Finding:
    first, names = nodes[0], tuple(node.name for node in nodes)
    known, values = recognise(first)
    phrases = {_phrase(node) for node in {(node.reason, node.flags): node for node in nodes}.values()}
    finding = known.finding(
        names,
        values=values if len(phrases) == 1 else {},
        summary=f"{hostlist.brief(names)}: {phrases.pop() if len(phrases) == 1 else known.title}",
        confidence=Confidence.POSSIBLE if _only_slow(first, now) else Confidence.CONFIRMED,
        severity=_severity(first, known, now),
        resume=_verdict(first, known),
        evidence=_evidence(nodes),
        diagnose=names,
        outage=outage_of(nodes),
    )
    resumable = finding.resume != Resume.WILL_FAIL and any(node.taken_out for node in nodes)
    return replace(finding, actions=("resume",) if resumable else ())


def _phrase(node: Node) -> str:
    known, values = recognise(node)
    wording = known.says.get("reason")
    return fill(wording.summary, values) if wording and holes(wording.summary) <= values.keys() else known.title


def _evidence(nodes: Sequence[Node]) -> tuple[Evidence, ...]:
    """One entry for each different thing that Slurm says, with the reason whole."""
    alike: defaultdict[tuple[str, str, str | None], list[Node]] = defaultdict(list)
    states = _states(nodes)
    for node in nodes:
        alike[states[node.base, node.flags], node.reason, node.reason_by].append(node)
    evidence = []
    for (state, reason, by), group in alike.items():
        since = min((node.since for node in group if node.since), default=None)
        source = f"Slurm shows {hostlist.brief(node.name for node in group)} {state}"
        source += (f" since {moment(since)}" if since else "") + (f", set by {clip(by, 40)}" if by else "")
        evidence.append(Evidence(source, reason or "(no reason is set)"))
    return tuple(evidence)


def _only_slow(node: Node, now: datetime) -> bool:
    return not node.out and node.since is not None and now - node.since < STUCK_COMPLETING


def _severity(node: Node, known: Cause, now: datetime) -> Severity:
    if "MAINTENANCE" in node.flags:
        return Severity.NOTICE
    return Severity.WARNING if _only_slow(node, now) else known.severity


def _verdict(node: Node, known: Cause) -> Resume:
    """Never `ready`: that takes a probe."""
    if "INVALID_REG" in node.flags:
        return Resume.WILL_FAIL
    meant = known.severity == Severity.NOTICE or node.flags & {"MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
    return Resume.ASK_OWNER if meant else Resume.UNKNOWN


def _worst_first(finding: Finding) -> tuple[int, int, int, str]:
    assert finding.outage
    return rank(finding.severity), -finding.outage.gpus, -finding.outage.cpus, finding.subjects[0]


def headline(census: Census) -> str:
    if not census.out:
        return f"No node is out, of {census.total:,}."
    gpus = sum(node.gpus for node in census.out)
    oldest = min((node.since for node in census.out if node.since), default=None)
    parts = [
        f"{len(census.out):,} of {count(census.total, 'node')} out",
        count(sum(node.cpus for node in census.out), "CPU"),
        count(gpus, "GPU") if gpus else "",
        f"oldest {age(census.read_at - oldest)}" if oldest else "",
    ]
    return " · ".join(filter(None, parts))
