"""Tests "it waits for running jobs" against the `sinfo` that was pasted with the `squeue`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Finding
from diagnostics.signatures import wording
from diagnostics.signatures.cleaning import clean
from diagnostics.signatures.quoting import quote
from diagnostics.signatures.subjects import names
from diagnostics.words import count, listed

_ORDINARY = ("job.resources", "job.priority")
_LONGEST_ROW = 1000
_SINFO_ROW = re.compile(
    r"\s*(?P<partition>[\w.-]+)\*? +(?:up|down|drain|inact) +\S+ +(?P<nodes>\d{1,7}) +"
    r"(?P<state>[a-z/_]+)(?P<mark>[*~#%!$@^+-]?)(?: +(?P<hostlist>\S+))?\s*",
    re.IGNORECASE,
)
_SQUEUE_ROW = re.compile(
    r"\s*(?P<job>\d+(?:[_+]\d+)?)\S* +(?P<partitions>[\w.,-]+) .* (?:PD|PENDING) .* (?P<nodes>\d{1,7}) +\(.*",
    re.IGNORECASE,
)
_BY_MARK = {
    "*": "not responding",
    "#": "powering up",
    "@": "waiting for a reboot",
    "^": "rebooting",
    "$": "in maintenance",
}
_BY_STATE = {
    "down": "down",
    "dr": "drained or draining",
    "fail": "failing",
    "inval": "refused by the controller",
    "maint": "in maintenance",
    "res": "reserved",
    "boot": "rebooting",
    "unk": "not responding",
}


@dataclass(frozen=True, slots=True)
class _Nodes:
    """A row of `sinfo`."""

    partition: str
    number: int
    away: str  # why they take no job, or ""
    idle: bool
    hostlist: str
    source: str
    line: str


def with_sinfo(findings: Sequence[Finding], texts: Mapping[str, str]) -> list[Finding]:
    """`texts` are by the names of their files."""
    if not any(each.cause in _ORDINARY for each in findings):
        return list(findings)
    lines = [(source, line) for source, text in texts.items() for line in clean(text).bare if len(line) < _LONGEST_ROW]
    # The same sinfo may have been pasted twice.
    rows = [_nodes(row, source) for source, line in dict.fromkeys(lines) if (row := _SINFO_ROW.fullmatch(line))]
    jobs = {row["job"]: row for _, line in lines if (row := _SQUEUE_ROW.fullmatch(line))}
    tested = [each for finding in findings for each in _tested(finding, jobs, rows)]
    return sorted(tested, key=lambda each: each.cause in _ORDINARY)


def _nodes(row: re.Match[str], source: str) -> _Nodes:
    state = row["state"].lower()
    away = _BY_MARK.get(row["mark"]) or next((why for start, why in _BY_STATE.items() if state.startswith(start)), "")
    return _Nodes(row["partition"], int(row["nodes"]), away, state == "idle", row["hostlist"] or "", source, row[0])


def _tested(finding: Finding, jobs: dict[str, re.Match[str]], rows: Sequence[_Nodes]) -> Iterator[Finding]:
    """The finding, split into the jobs for which it holds and those for which it does not."""
    if finding.cause not in _ORDINARY or not finding.subjects:
        yield finding
        return
    groups: dict[tuple[str, int], list[str]] = {}
    for job in finding.subjects:
        asked = (jobs[job]["partitions"], int(jobs[job]["nodes"])) if job in jobs else ("", 0)
        groups.setdefault(asked if _doubt(_rows_of(asked[0], rows), asked[1]) else ("", 0), []).append(job)
    for (partitions, needed), ids in groups.items():
        if not partitions:
            yield replace(
                finding, subjects=tuple(ids), summary=wording.summary(finding.cause, cause(finding.cause).title, ids)
            )
            continue
        own = _rows_of(partitions, rows)
        short = sum(row.number for row in own if not row.away) < needed
        known = cause("job.nodes-unavailable" if short else finding.cause)
        title = known.title if short else "The job waits, and not for running jobs"
        yield replace(
            finding,
            cause=known.id,
            subjects=tuple(ids),
            summary=wording.summary(known.id, title, ids),
            detail=f"It asks for {count(needed, 'node')} of partition {partitions}. {_doubt(own, needed)}",
            confidence=Confidence.LIKELY if short else Confidence.POSSIBLE,
            severity=cause("job.nodes-unavailable").severity,
            evidence=(*finding.evidence[:1], *(Evidence(row.source, quote("", "", row.line, "")) for row in own[:3])),
            next_steps=wording.steps(known, (), ids),
            diagnose=tuple(name for row in own if row.away for name in names(row.hostlist)),
        )


def _rows_of(partitions: str, rows: Sequence[_Nodes]) -> list[_Nodes]:
    return [row for row in rows if row.partition in partitions.split(",")]


def _doubt(rows: Sequence[_Nodes], needed: int) -> str:
    """Why no running job can be what it waits for, or ""."""
    if not rows:
        return ""
    ready = [row for row in rows if not row.away]
    in_service = sum(row.number for row in ready)
    away: Counter[str] = Counter()
    for row in rows:
        away[row.away] += row.number
    others = listed([f"{number:,} {why}" for why, number in away.items() if why and number])
    if in_service < needed:
        return f"In the pasted sinfo that has {count(in_service, 'node')} in service{others and f', and {others}'}."
    if all(row.idle for row in ready):
        return "In the pasted sinfo all its nodes in service are idle, so no job holds them. Ask why-pending."
    return ""
