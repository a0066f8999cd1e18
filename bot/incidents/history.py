"""What the ledger remembers of a node: how often it has failed lately, and what mended it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from bot.incidents.records import Incident, Origin, absence_table, load_many, nodes_by_value, past_incidents
from bot.ledger.store import Ledger
from diagnostics.findings import Report
from diagnostics.hostlist import brief
from diagnostics.words import count, listed

MEMORY = timedelta(days=30)
MOST_SENTENCES = 3
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


async def faults_of(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, list[Incident]]:
    """Each node's incidents of the last 30 days, oldest first, leaving out what somebody meant."""
    past = await past_incidents(ledger, cluster, nodes)
    incidents = await load_many(ledger, (number for numbers in past.values() for number in numbers))
    since = ledger.now() - MEMORY
    recent = {n: one for n, one in incidents.items() if one.origin is Origin.FAULT and one.grew >= since}
    return {node: [recent[number] for number in numbers if number in recent] for node, numbers in past.items()}


async def history(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> list[str]:
    """Sentences about those of the nodes that have failed before, worst first."""
    return _sentences(await _remarks(ledger, cluster, nodes))


async def with_history(ledger: Ledger, cluster: str, report: Report) -> Report:
    remarks = await _remarks(ledger, cluster, [*{node for found in report.findings for node in found.subjects}])
    findings = []
    for finding in report.findings:
        here = {node: remarks.pop(node) for node in finding.subjects if node in remarks}
        findings.append(replace(finding, history=(*finding.history, *_sentences(here))))
    return replace(report, findings=tuple(findings))


async def repeat_offenders(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> list[str]:
    remarks = {}
    for node, faults in (await faults_of(ledger, cluster, nodes)).items():
        if len(faults) > 1:
            causes = listed(list(dict.fromkeys(incident.why for incident in faults)), 3)
            remarks[node] = len(faults), f"{len(faults)} incidents in {MEMORY.days} days ({causes})"
        elif faults and faults[0].reopenings:
            remarks[node] = 1, f"{count(faults[0].reopenings, 'relapse')} in incident {faults[0].number}"
    return _sentences(remarks)


async def _remarks(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, tuple[int, str]]:
    faults = await faults_of(ledger, cluster, nodes)
    remarks = {}
    for record in await ledger.records(absence_table(cluster), list(faults)):
        absence = record.value or {}
        if not (earlier := [one for one in faults[record.key] if one.number != absence.get("incident")]):
            continue
        if absence and absence["severity"] != "notice":
            times = len(earlier) + 1
            often = f"{_ORDINALS[times - 2]} time" if times - 2 < len(_ORDINALS) else f"out {times} times"
        else:
            times = len(earlier)
            often = "failed once" if times == 1 else f"failed {times} times"
        remarks[record.key] = times, f"{often} in {MEMORY.days} days, {_last_time(earlier[-1])}"
    return remarks


def _last_time(last: Incident) -> str:
    which = f"incident {last.number}: {last.why}" + (f"; {last.note}" if last.note else "")
    if last.fix:
        return f"last fixed by {last.fix} ({which})"
    return f"last time it came back without a resume ({which})" if last.resolved else f"lately in {which}"


def _sentences(remarks: Mapping[str, tuple[int, str]]) -> list[str]:
    worst = sorted(nodes_by_value(remarks).items(), key=lambda item: -item[0][0])
    sentences = [f"{brief(nodes)}: {remark}." for (_, remark), nodes in worst[:MOST_SENTENCES]]
    rest = [node for _, nodes in worst[MOST_SENTENCES:] for node in nodes]
    return sentences + ([f"{brief(rest)} also failed in the last {MEMORY.days} days."] if rest else [])
