"""The handover and rca commands, which read the ledger."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from handlers.cli.audit import with_ledger
from handlers.cli.options import Config, Json
from handlers.typed import tidy

if TYPE_CHECKING:
    from bot.ledger.store import Ledger


def handover(
    since: Annotated[str, typer.Option(metavar="TIME", help="From this time on: 24h, 3d or 2026-03-01.")] = "",
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Only this cluster.")] = "",
    as_json: Json = False,
    config: Config = None,
) -> None:
    """What is new, fixed and still out, for the next shift."""
    from bot.approvals.annotations import slash_command
    from bot.clusters import Cluster, Clusters
    from bot.incidents.reports.handover import handovers, shift_start
    from bot.ledger.lookup import time_meant
    from bot.settings import load_settings
    from diagnostics.viewer import UNRESTRICTED
    from templates.document import document
    from templates.reports import to_json
    from templates.terminal import show

    async def work(ledger: "Ledger") -> None:
        settings = load_settings(config)
        start = time_meant(since, ledger.now()) if since else shift_start(settings.incidents, ledger.now())
        clusters = Clusters(*(Cluster(name, site) for name, site in settings.clusters.items()))
        try:
            found = await handovers(
                ledger, start, cluster, clusters, viewer=UNRESTRICTED, command=slash_command(settings)
            )
        finally:
            await clusters.close()
        if as_json:
            print(to_json(handovers=found))
            return
        for one in found:
            show(document("incidents/handover", handover=one, most=100))

    asyncio.run(with_ledger(config, work, may_create=False))


def rca(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="Its number, from its message or a handover.")],
    as_json: Json = False,
    config: Config = None,
) -> None:
    """An incident's report, in Markdown."""
    from bot.incidents.records import number_meant
    from bot.incidents.reports.rca import rca as facts_of
    from diagnostics.viewer import UNRESTRICTED
    from templates.document import document
    from templates.markdown import markdown
    from templates.reports import to_json

    number = number_meant(tidy(incident))

    async def work(ledger: "Ledger") -> None:
        facts = await facts_of(ledger, number, UNRESTRICTED)
        print(to_json(rca=facts) if as_json else markdown(document("incidents/rca", rca=facts)).rstrip())

    asyncio.run(with_ledger(config, work, may_create=False))
