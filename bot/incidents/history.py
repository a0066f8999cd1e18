"""What the ledger remembers of a node: how often it has failed lately, and what mended it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from bot.incidents.records import Absence, Incident, Origin, absence_table, load_many, nodes_by_value, past_incidents
from bot.ledger.entries import typed
from bot.ledger.store import Ledger
from diagnostics.findings import Report
from diagnostics.hostlist import brief
from diagnostics.masking import mask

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
        if (times := _times(node, faults)) > 1:
            causes = "; ".join(list(dict.fromkeys(incident.why for incident in faults))[-4:])
            remarks[node] = times, f"failed {times} times in {MEMORY.days} days ({causes})"
    return _sentences(remarks)


async def _remarks(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, tuple[int, str]]:
    faults = await faults_of(ledger, cluster, nodes)
    remarks = {}
    for record in await ledger.records(absence_table(cluster), list(faults)):
        node, absence = record.key, typed(Absence, record.value) if record.value else None
        earlier = [one for one in faults[node] if not absence or one.number != absence.incident]
        times, in_a_fault = _times(node, faults[node]), len(earlier) < len(faults[node])
        if in_a_fault or (absence and not absence.deliberate):
            times += 0 if in_a_fault else 1
            if times < 2:
                continue
            often = f"{_ORDINALS[times - 2]} time" if times - 2 < len(_ORDINALS) else f"out {times} times"
        elif earlier:
            often = "failed once" if times == 1 else f"failed {times} times"
        else:
            continue
        last = faults[node][-1]
        relapse = in_a_fault and last.relapses_of(node)
        before = f"a relapse in incident {last.number}" if relapse else _last_time(node, earlier[-1])
        remarks[node] = times, f"{often} in {MEMORY.days} days, {before}"
    return remarks


def _times(node: str, faults: Sequence[Incident]) -> int:
    return sum(1 + incident.relapses_of(node) for incident in faults)


def _last_time(node: str, last: Incident) -> str:
    """A note is about a whole incident, and so is quoted only where that had one node."""
    which = f"incident {last.number}: {last.why}" + (f"; {mask(last.note)}" if last.note and not last.nodes[1:] else "")
    return f"last fixed by {fix} ({which})" if (fix := last.fix_of(node)) else f"last in {which}"


def _sentences(remarks: Mapping[str, tuple[int, str]]) -> list[str]:
    worst = sorted(nodes_by_value(remarks).items(), key=lambda item: -item[0][0])
    sentences = [f"{brief(nodes)}: {remark}." for (_, remark), nodes in worst[:MOST_SENTENCES]]
    rest = [node for _, nodes in worst[MOST_SENTENCES:] for node in nodes]
    return sentences + ([f"{brief(rest)} also failed in the last {MEMORY.days} days."] if rest else [])
