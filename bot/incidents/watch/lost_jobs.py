"""Counts the jobs that an incident's nodes took with them, while the scheduler's accounting still has them."""

import asyncio
from datetime import timedelta
from hashlib import sha256

import structlog

from bot.clusters import Cluster
from bot.incidents.records import IncidentEvent, Origin
from bot.incidents.watch.state import ClusterState
from bot.ledger.entries import Draft
from bot.ledger.store import Ledger
from diagnostics.errors import Refusal
from diagnostics.words import count

MARGIN = timedelta(seconds=5)  # a job may end a moment before its node gets a reason
FURTHEST_BACK = timedelta(days=2)  # earlier entries hold what is older
READ_SECONDS = 10
_WORTH_A_COUNT = (
    *(IncidentEvent.OPENED, IncidentEvent.JOINED, IncidentEvent.REOPENED),
    *(IncidentEvent.CHANGED, IncidentEvent.OVERWRITTEN, IncidentEvent.BACK, IncidentEvent.RESUMED),
)

log = structlog.get_logger()


async def record_lost_jobs(ledger: Ledger, cluster: Cluster, state: ClusterState) -> None:
    """For the incidents whose nodes changed in this poll. One query serves them all."""
    changed = {draft.topic for draft in state.drafts if draft.kind in _WORTH_A_COUNT}
    incidents = [one for one in state.followed() if one.origin is Origin.FAULT and one.topic in changed]
    numbers = {incident.number for incident in incidents}
    out = {node: absence for node, absence in state.absences.items() if absence.incident in numbers}
    if not out:
        return
    try:
        async with asyncio.timeout(READ_SECONDS):
            since = max(min(absence.out_at for absence in out.values()) - MARGIN, state.now - FURTHEST_BACK)
            jobs = await cluster.fresh.lost_jobs(since)
    except (Refusal, TimeoutError) as error:  # the RCA then says that they were not counted
        log.warning("cannot count lost jobs", cluster=cluster.name, why=str(error) or "it took too long")
        return
    if jobs is None:
        return
    for incident in incidents:
        lost = sorted(
            f"{job.id}@{job.ended.timestamp():.0f}"
            for job in jobs
            if any(
                absence.incident == incident.number
                and absence.out_at - MARGIN <= job.ended <= (absence.back_at or state.now)
                for absence in filter(None, map(out.get, job.nodes))
            )
        )
        draft = Draft(
            id=f"jobs-lost/{incident.number}/{sha256(' '.join(lost).encode()).hexdigest()}",
            kind=IncidentEvent.JOBS_LOST,
            text=f"Accounting shows {count(len(lost), 'job')} lost to the nodes of incident {incident.number}.",
            cluster=cluster.name,
            topic=incident.topic,
            data={"jobs": lost},
        )
        await ledger.append(draft)
