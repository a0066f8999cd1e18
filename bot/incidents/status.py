"""An incident's nodes as they are just now."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from bot.approvals.annotations import PINNED, with_approvals
from bot.clusters import Cluster
from bot.incidents.records import Absence, Incident, absence_table, nodes_by_value, title_of, watch_of
from bot.ledger.entries import typed
from bot.ledger.store import Ledger
from diagnostics.findings import Finding, Report, Resume
from diagnostics.hostlist import brief
from diagnostics.masking import mask

NodeStatus = Literal["out", "faulty", "unproven", "moved", "retired", "back"]  # worst first


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """Nodes that are alike. `faulty`: in service, but they fail the probes. `unproven`: in service, so far."""

    status: NodeStatus
    nodes: tuple[str, ...]
    state: str = ""
    reason: str = ""
    reason_by: str | None = None
    gpus: int = 0
    since: datetime | None = None
    planned: bool = False
    cause: str = ""  # in a few words: what the probes found, or else what the state suggests
    finding: Finding | None = None  # of the latest probe
    moved_to: int | None = None


class _Look(NamedTuple):
    status: NodeStatus
    state: str = ""
    reason: str = ""
    reason_by: str | None = None
    planned: bool = False
    cause: str = ""
    finding: int | None = None  # its place among the incident's
    moved_to: int | None = None


@dataclass(frozen=True, slots=True)
class IncidentStatus:
    incident: Incident
    rows: tuple[Row, ...]  # worst first
    blind: bool = False  # it is about a cluster that still cannot be read

    def nodes(self, *statuses: str) -> list[str]:
        return [node for row in self.rows if row.status in statuses for node in row.nodes]

    @property
    def title(self) -> str:
        return self.incident.title_for(self.nodes("out", "faulty"))

    @property
    def ready(self) -> bool:
        """Whether the nodes that are out only wait for a resume."""
        unwell = [row for row in self.rows if row.status in ("out", "faulty")]
        return bool(unwell) and all(row.finding and row.finding.resume is Resume.READY for row in unwell)

    @property
    def broken(self) -> str:
        """What is still wrong, in a sentence."""
        if self.blind:
            return f"I still cannot see {self.incident.cluster}."
        return f"{brief(nodes)}: not yet mended." if (nodes := self.nodes("out", "faulty")) else ""

    @property
    def gpus(self) -> int:
        return sum(row.gpus for row in self.rows if row.status == "out")


async def status_of(
    ledger: Ledger, incident: Incident, cluster: Cluster | None = None, command: str | None = None
) -> IncidentStatus:
    """With the cluster, its findings respect pins, and name the bot's own buttons if there is a slash `command`."""
    findings = incident.findings or tuple(filter(None, [incident.advice]))
    if cluster:
        findings = (await with_approvals(ledger, cluster, Report(findings=findings), command)).findings
    incident = replace(incident, findings=findings)
    records = await ledger.records(absence_table(incident.cluster), incident.nodes)
    absences = {record.key: typed(Absence, record.value) for record in records if record.value}
    causes = [(place, finding) for place, finding in enumerate(findings) if finding.cause != PINNED]
    places = {node: place for place, finding in reversed(causes) for node in finding.subjects}
    looks = {node: _look(incident, node, absences.get(node), places.get(node)) for node in incident.nodes}
    rows = []
    for look, nodes in nodes_by_value(looks).items():
        here = [absences[node] for node in nodes if look.status in ("out", "faulty")]
        finding = None if look.finding is None else findings[look.finding]
        row = Row(
            status=look.status,
            nodes=tuple(nodes),
            state=look.state,
            reason=mask(look.reason),
            reason_by=look.reason_by,
            gpus=sum(absence.gpus for absence in here),
            since=min((absence.out_at for absence in here), default=None),
            planned=look.planned,
            cause=title_of(finding.cause if finding else look.cause),
            finding=finding,
            moved_to=look.moved_to,
        )
        rows.append(row)
    rows.sort(key=lambda row: (get_args(NodeStatus).index(row.status), -len(row.nodes)))
    watch = await watch_of(ledger, incident.cluster)
    return IncidentStatus(incident, tuple(rows), blind=watch.blind_now and watch.blind == incident.number)


def current_findings(status: IncidentStatus) -> list[Finding]:
    """Those of the latest diagnosis that are about a node that is still unwell, or about the whole cluster."""
    findings, unwell = status.incident.findings, set(status.nodes("out", "faulty"))
    return [one for one in findings if status.blind or (unwell and not unwell.isdisjoint(one.subjects or unwell))]


def _look(incident: Incident, node: str, absence: Absence | None, finding: int | None) -> _Look:
    if absence and incident.number in (absence.incident, absence.came_from):
        if not absence.back_at:
            finding = finding if absence.incident else None  # it is being probed afresh
            planned = absence.deliberate
            return _Look("out", absence.state, absence.reason, absence.reason_by, planned, absence.cause, finding)
        return _Look("faulty", cause=absence.cause, finding=finding) if node in incident.faulty else _Look("unproven")
    if node in incident.moved:
        return _Look("moved", moved_to=incident.moved[node])
    if absence and not incident.resolved:  # it was back, and has another trouble now
        return _Look("moved", moved_to=absence.incident)
    return _Look("retired" if node in incident.retired else "back")
