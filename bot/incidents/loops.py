"""The background work of incidents, by name. Each loop runs on one replica at a time."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from bot.approvals.annotations import slash_command
from bot.clusters import Cluster, Clusters
from bot.incidents.alertmanager.outbound import keep_in_step
from bot.incidents.reports.handover import keep_schedule
from bot.incidents.watch.configuration import keep_comparing
from bot.incidents.watch.sweep import keep_sweeping
from bot.incidents.watch.watcher import Watcher
from bot.ledger.sharing import Loop, lead
from bot.ledger.store import Ledger
from bot.settings import Settings
from bot.settings.incidents import IncidentSettings


def incident_loops(ledger: Ledger, clusters: Clusters, settings: Settings) -> dict[str, Loop]:
    incidents = settings.incidents
    watched = [cluster for cluster in clusters.values() if cluster.site.watch_seconds]
    work: dict[str, Callable[[], Awaitable[None]]] = {}
    for cluster in watched:
        work[f"watcher/{cluster.name}"] = partial(_watch, ledger, cluster, incidents)
        if minutes := incidents.sweep_minutes:
            work[f"sweep/{cluster.name}"] = partial(keep_sweeping, ledger, cluster, timedelta(minutes=minutes))
        work[f"configuration/{cluster.name}"] = partial(keep_comparing, ledger, cluster)
    for url in settings.alertmanager.url:
        work[f"alertmanager/{url}"] = partial(
            keep_in_step, ledger, url, {one.name: one for one in watched}, slash_command(settings)
        )
    if watched and incidents.handover_at and settings.slack.incident_channel:
        work["handover"] = partial(keep_schedule, ledger, incidents)
    return {name: partial(lead, ledger, name, loop) for name, loop in work.items()}


async def _watch(ledger: Ledger, cluster: Cluster, settings: IncidentSettings) -> None:
    await Watcher(ledger, cluster, settings).run()
