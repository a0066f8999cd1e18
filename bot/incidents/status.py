"""How an incident's nodes stand just now."""

from dataclasses import dataclass
from typing import Literal, get_args

from bot.incidents.records import Absence, Incident, absence_table, nodes_by_value
from bot.ledger.entries import typed
from bot.ledger.store import Ledger
from diagnostics.findings import Resume

NodeStatus = Literal["out", "faulty", "unproven", "moved", "retired", "back"]  # worst first


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """Nodes that stand alike. `faulty`: in service, but they fail the probes. `unproven`: in service, so far."""

    status: NodeStatus
    nodes: tuple[str, ...]
    state: str = ""
    reason: str = ""
    reason_by: str | None = None
    gpus: int = 0


@dataclass(frozen=True, slots=True)
class IncidentStatus:
    incident: Incident
    rows: tuple[Row, ...]  # worst first

    def nodes(self, *statuses: str) -> list[str]:
        return [node for row in self.rows if row.status in statuses for node in row.nodes]

    @property
    def ready(self) -> bool:
        """Whether the nodes that are out only wait for a resume."""
        advice, unwell = self.incident.advice, set(self.nodes("out", "faulty"))
        return bool(unwell and advice and advice.resume is Resume.READY and unwell <= set(advice.subjects))

    @property
    def gpus(self) -> int:
        return sum(row.gpus for row in self.rows if row.status == "out")


async def status_of(ledger: Ledger, incident: Incident) -> IncidentStatus:
    records = await ledger.records(absence_table(incident.cluster), incident.nodes)
    absences = {record.key: typed(Absence, record.value) for record in records if record.value}
    looks = nodes_by_value({node: _look(incident, node, absences.get(node)) for node in incident.nodes})
    rows = []
    for status in get_args(NodeStatus):
        for (found, state, reason, by), nodes in sorted(looks.items(), key=lambda item: -len(item[1])):
            if found == status:
                gpus = sum(absences[node].gpus for node in nodes if node in absences)
                rows.append(Row(status=status, nodes=(*nodes,), state=state, reason=reason, reason_by=by, gpus=gpus))
    return IncidentStatus(incident, tuple(rows))


def _look(incident: Incident, node: str, absence: Absence | None) -> tuple[str, str, str, str | None]:
    if not absence and node in incident.retired:
        status = "retired"
    elif not absence or (absence.incident != incident.number and incident.resolved):
        status = "back" if not absence or absence.out_at > (incident.resolved or absence.out_at) else "moved"
    elif absence.incident not in (None, incident.number):
        status = "moved"
    elif absence.back_at:
        status = "faulty" if node in incident.faulty else "unproven"
    else:
        return "out", absence.state, absence.reason, absence.reason_by
    return status, "", "", None
