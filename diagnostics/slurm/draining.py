"""Which jobs keep a draining node, and which would run into a maintenance."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Evidence, Finding, Outage, Report, Severity, Unread
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.occupants import OCCUPANTS, Occupant, parse_occupants
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.client.users import PRIVATE, jobs_are_hidden
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport
from diagnostics.words import age, count, listed, moment

MOST_RESERVATIONS = 3


async def with_occupants(
    transport: Transport, report: Report, nodes: Collection[Node], maintenance: Sequence[Reservation] = ()
) -> Report:
    """Adds their jobs to the findings about draining nodes, and a finding for each of the next maintenances."""
    draining = {node.name for node in nodes if node.taken_out and node.base in ("ALLOCATED", "MIXED")}
    if not report.read_at or not (draining or maintenance):
        return report
    output, config = await transport.run([OCCUPANTS(), RUNNING_CONFIG()])
    unread = None if output.ok else output.unread()
    if await jobs_are_hidden(transport, parse_running_config(config)):
        unread = Unread("the jobs on these nodes", PRIVATE)
    jobs = [] if unread else await compute(parse_occupants, output)
    findings = []
    for finding in report.findings:
        kept = draining.intersection(finding.subjects)
        draining -= kept
        findings.append(_kept_by(finding, kept, _on(kept, jobs)))
    coming = sorted(maintenance, key=lambda each: each.start)[:MOST_RESERVATIONS]
    findings += [_maintenance(each, None if unread else jobs, report.read_at) for each in coming]
    return replace(report, findings=tuple(findings), unread=(*report.unread, unread) if unread else report.unread)


def _kept_by(finding: Finding, nodes: set[str], jobs: Sequence[Occupant]) -> Finding:
    if not jobs:
        return finding
    last = jobs[0].end
    empty = f"Empty by {moment(last)}, going by time limits." if last else "No time can be given for it to be empty."
    still = f"{finding.detail} Still running on {hostlist.brief(nodes)}:".lstrip()
    return replace(
        finding,
        detail=f"{still} {_named(jobs)}. {empty}",
        public_detail=f"{still} {count(len(jobs), 'job')}. {empty}",
        evidence=(*finding.evidence, _evidence(jobs)),
    )


def _maintenance(reservation: Reservation, running: Sequence[Occupant] | None, now: datetime) -> Finding:
    nodes = set(hostlist.expand(reservation.hosts))
    begun = reservation.start <= now
    jobs = [
        job
        for job in _on(nodes, running or ())
        if job.reservation != reservation.name and (not job.end or job.end > max(now, reservation.start))
    ]
    if jobs:
        overrun = f"{'Still running there' if begun else 'Would run into it'}: {_named(jobs)}."
    else:
        overrun = "" if running is None or begun else "No running job would run into it."
    return cause("cluster.maintenance").finding(
        (),
        "begun" if begun else "coming",
        {
            "name": reservation.name,
            "size": count(len(nodes), "node"),
            "nodes": hostlist.brief(nodes) or "no node",
            "wait": age(reservation.start - now),
            "start": moment(reservation.start),
            "end": moment(reservation.end),
            "overrun": overrun,
        },
        severity=Severity.WARNING if jobs else Severity.NOTICE,
        evidence=(_evidence(jobs),) if jobs else (),
        # Every finding of a drain report has an outage. This one counts no node as out.
        outage=Outage(state="maint", reason="", reason_by=None, since=None, cpus=0, gpus=0),
        private=True,
    )


def _on(nodes: set[str], jobs: Sequence[Occupant]) -> list[Occupant]:
    """The last to end first."""
    there = [job for job in jobs if not nodes.isdisjoint(job.nodes)] if nodes else []
    return sorted(there, key=lambda job: -job.end.timestamp() if job.end else float("-inf"))


def _named(jobs: Sequence[Occupant]) -> str:
    return listed([f"{job.user}'s job {job.job} ({_until(job)})" for job in jobs], 3)


def _until(job: Occupant) -> str:
    return f"until {moment(job.end)}" if job.end else "no end in sight"


def _evidence(jobs: Sequence[Occupant]) -> Evidence:
    lines = [f"{job.job} {job.user} on {hostlist.brief(job.nodes)}, {_until(job)}" for job in jobs[:50]]
    return Evidence(f"squeue, {count(len(jobs), 'job')}", "\n".join(lines))
