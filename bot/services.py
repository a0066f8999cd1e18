"""What a running bot holds open."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from bot.clusters import Cluster, Clusters, open_transport, sites
from bot.ledger.private import never_used
from bot.ledger.store import Ledger, open_ledger
from bot.measured import Measured
from bot.settings import Settings, secret


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    clusters: Clusters
    ledger: Ledger


def has_ledger(settings: Settings) -> bool:
    """Whether a bot has run with these settings, as far as this host can tell."""
    return bool(secret("REDIS_URL")) or not never_used(settings.state_dir)


def ledger_of(settings: Settings) -> AbstractAsyncContextManager[Ledger]:
    url = secret("REDIS_URL")
    return open_ledger(url.get_secret_value() if url else None, settings.state_dir)


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Services]:
    clusters = Clusters(
        *(Cluster(name, site, Measured(open_transport(site), name)) for name, site in sites(settings).items())
    )
    try:
        async with ledger_of(settings) as ledger:
            yield Services(settings, clusters, ledger)
    finally:
        await clusters.close()
