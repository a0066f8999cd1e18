"""The slow sweep for trouble that has taken no node out yet. Each thing is said once a week at most."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from datetime import datetime, timedelta

import structlog

from bot.clusters import Cluster
from bot.incidents.records import IncidentEvent, absence_table
from bot.ledger.entries import Draft, Record, typed
from bot.ledger.store import Ledger
from bot.people.privacy import channel_viewer, screen
from diagnostics.errors import Refusal
from diagnostics.findings import Finding, Outlook, Report
from diagnostics.viewer import Private, Shows, Viewer

SAY_AGAIN = timedelta(days=7)
READ_SECONDS = 240
MOST_FINDINGS = 20  # in one sweep; the rest come in the next
TOPIC = "warning/"

log = structlog.get_logger()


async def keep_sweeping(ledger: Ledger, cluster: Cluster, every: timedelta) -> None:
    """Until cancelled. The clock numbers the sweeps, so that a restart neither repeats one nor starts over."""
    seconds = every.total_seconds()
    while True:
        number, into = divmod(ledger.now().timestamp(), seconds)
        if await ledger.first_time(f"sweep/{cluster.name}/{number:.0f}", int(2 * seconds) + 1):
            await sweep(ledger, cluster, int(number), max(seconds, READ_SECONDS))
        else:
            await asyncio.sleep(seconds - into)


async def sweep(ledger: Ledger, cluster: Cluster, number: int, seconds: float = READ_SECONDS) -> None:
    """Its warnings are for the channel. The entry's `data` holds them whole, and is screened when it is shown."""
    nodes = await _read(cluster, cluster.system.early_warnings(number), seconds)
    viewer = await channel_viewer(cluster)
    jobs = await _read(cluster, stuck_jobs(cluster, viewer), READ_SECONDS)
    table, now, out = f"warned/{cluster.name}", ledger.now(), await ledger.table(absence_table(cluster.name))
    said = {key: typed(datetime, at) for key, at in (await ledger.table(table)).items()}
    old = {key for key, at in said.items() if now - at >= SAY_AGAIN}

    def keys(finding: Finding) -> set[str]:
        subjects = [name for name in finding.subjects if name not in out] if finding.subjects else [""]
        return {f"{finding.cause} {subject}" for subject in subjects} - (said.keys() - old)

    groups = {"jobs": list(jobs.findings)}
    for finding in nodes.findings:
        groups.setdefault(finding.cause, []).append(finding)
    drafts = []
    for about, findings in groups.items():
        if news := [finding for finding in findings if keys(finding)][:MOST_FINDINGS]:
            shown = warnings_for(viewer, Report(findings=tuple(news)))
            drafts.append(
                Draft(
                    kind=IncidentEvent.WARNING,
                    text=f"Early warning: {' '.join(finding.summary for finding in shown)}",
                    cluster=cluster.name,
                    nodes=() if about == "jobs" else (*{name: None for found in news for name in found.subjects},),
                    topic=f"{TOPIC}{cluster.name}/{about}/{now:%Y-%m-%d}",
                    data=Report(findings=tuple(news), read_at=now),
                    writes=tuple(Record(table, key, now) for finding in news for key in sorted(keys(finding))),
                )
            )
    if drafts:
        forgotten = tuple(Record(table, key) for key in sorted(old))
        await ledger.append(replace(drafts[0], writes=(*forgotten, *drafts[0].writes)), *drafts[1:])


async def stuck_jobs(cluster: Cluster, viewer: Viewer) -> Report:
    """The jobs that can never start."""
    if not viewer.sees(Private.JOBS):
        return Report()
    report = screen(await cluster.system.why_pending("", viewer), viewer, Shows.JOBS)
    return replace(report, findings=tuple(one for one in report.findings if one.outlook is Outlook.NEVER))


def warnings_for(viewer: Viewer, report: Report) -> list[Finding]:
    """Only a finding about jobs has an outlook."""
    about_nodes = Report(findings=tuple(finding for finding in report.findings if not finding.outlook))
    about_jobs = [finding for finding in report.findings if finding.outlook and viewer.sees(Private.JOBS)]
    return [*screen(about_nodes, viewer, Shows.NODES).findings, *about_jobs]


async def _read(cluster: Cluster, question: Awaitable[Report], seconds: float) -> Report:
    try:
        async with asyncio.timeout(seconds):
            return await question
    except (Refusal, TimeoutError) as error:  # the watcher says so when it lasts
        log.warning("part of a sweep failed", cluster=cluster.name, why=str(error) or "it took too long")
    except Exception:
        log.exception("part of a sweep failed", cluster=cluster.name)
    return Report()
