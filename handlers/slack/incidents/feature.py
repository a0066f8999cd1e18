"""Puts incidents together: the watchers, the threads, and the words and buttons."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from bot.clusters import Cluster
from bot.incidents.handover import keep_schedule
from bot.incidents.warnings import keep_sweeping
from bot.incidents.watcher import Watcher
from bot.ledger.sharing import lead
from handlers.slack.announcer import Announcer
from handlers.slack.incidents.bulletins import Bulletins
from handlers.slack.incidents.channels import Channels
from handlers.slack.incidents.reports import Reports
from handlers.slack.incidents.responding import Responding
from handlers.slack.incidents.threads import Threads
from handlers.slack.routes import Routes


def add_incidents(routes: Routes, announcer: Announcer) -> None:
    ledger, settings = routes.services.ledger, routes.services.settings

    def alone(lease: str, work: Callable[[], Awaitable[None]]) -> None:
        routes.loops.append(partial(lead, ledger, lease, work))

    async def watch(cluster: Cluster) -> None:
        await Watcher(ledger, cluster, settings.incidents).run()

    Responding(routes)
    Channels(routes)
    Reports(routes)
    watched = [cluster for cluster in routes.services.clusters.values() if cluster.site.watch_seconds]
    for cluster in watched:
        alone(f"watcher/{cluster.name}", partial(watch, cluster))
        if minutes := settings.incidents.sweep_minutes:
            alone(f"sweep/{cluster.name}", partial(keep_sweeping, ledger, cluster, timedelta(minutes=minutes)))
    if channel := settings.slack.incident_channel:
        Threads(routes, announcer, channel)
        Bulletins(routes, announcer, channel)
        if watched and settings.incidents.handover_at:
            alone("handover", partial(keep_schedule, ledger, settings.incidents))
