import math
import re
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from bot.clusters import Cluster, Clusters
from bot.incidents.watch.watcher import Watcher
from bot.ledger.store import open_ledger
from bot.measured import Measured
from bot.services import Services
from bot.settings import Settings
from bot.settings.incidents import IncidentSettings
from diagnostics.slurm.client.census import UNWELL
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Barrier, Output, Unreachable
from handlers import metrics as metrics_module
from handlers.http import http_routes, listening
from tests.bot.ledger.sentinels import free_port
from tests.bot.ledger.servers import RedisServer, ledger, shared_redis  # noqa: F401
from tests.handlers.monitoring import get, metrics
from tests.handlers.slack.rig import Controller, node_record

ALERTS = Path(__file__).parents[2] / "deploy/prometheus/alerts.yaml"
MANUAL = Path(__file__).parents[2] / "docs/operations.md"


@asynccontextmanager
async def door(store, *clusters, connected=True):
    site, address = web.Application(), f"127.0.0.1:{free_port()}"
    site.add_routes(http_routes(Services(Settings(), Clusters(*clusters), store), AsyncMock(return_value=connected)))
    async with listening(site, address):
        yield address


def watched(name, *records):
    return Cluster(name, SlurmSite(watch_seconds=30), Measured(Controller(*records), name))


async def test_without_slack_a_replica_is_alive_but_not_ready(ledger):  # noqa: F811
    async with door(ledger, connected=False) as address:
        assert await get(address, "/healthz") == (200, "ok\n")
        assert await get(address, "/readyz") == (503, "not connected to Slack\n")
        assert (await metrics(address))["drainbot_slack_connected",] == 0


@pytest.mark.parametrize("trouble", [RedisServer.kill, RedisServer.freeze])
async def test_without_redis_a_replica_is_ready_and_claims_no_count(trouble, tmp_path, monkeypatch):
    monkeypatch.setattr(metrics_module, "LEDGER_SECONDS", 0.05)
    with RedisServer() as redis:
        trouble(redis)
        async with open_ledger(redis.url, tmp_path) as store, door(store, watched("hpc1")) as address:
            assert await get(address, "/readyz") == (200, "ready\n")
            seen = await metrics(address)
    assert seen["drainbot_ledger_up",] == 0
    assert not {key[0] for key in seen} & {"drainbot_approvals_open", "drainbot_watcher_age_seconds"}


async def test_a_scrape_shows_what_the_watcher_saw_and_asks_no_cluster(ledger):  # noqa: F811
    drained = [node_record(f"n{number}", "IDLE+DRAIN", f"ticket {number}") for number in (1, 2)]
    cluster = watched("seen", *drained, node_record("n3", "DOWN+NOT_RESPONDING", "Not responding"), node_record("n4"))
    polled = datetime.now(UTC)
    ledger.now = lambda: polled
    watcher = Watcher(ledger, cluster, IncidentSettings())
    await watcher.poll()
    for probe in watcher.probes.values():
        await probe
    ledger.now = lambda: polled + timedelta(seconds=42)
    async with door(ledger, cluster, watched("unseen"), Cluster("unwatched", SlurmSite(), Controller())) as address:
        seen, again = await metrics(address), await metrics(address)
        text = (await get(address, "/metrics"))[1]

    def series(name, scrape=seen):
        return {key[1:]: value for key, value in scrape.items() if key[0] == name}

    assert series("drainbot_nodes_out") == {("node.admin-drain", "seen"): 2, ("node.not-responding", "seen"): 1}
    assert series("drainbot_watcher_age_seconds") == {("seen",): 42, ("unseen",): math.inf}
    assert series("drainbot_probes_total", again) == series("drainbot_probes_total")

    served = set(re.findall(r"^# TYPE (drainbot_\w+)", text, re.MULTILINE))
    assert set(re.findall(r"drainbot_\w+", ALERTS.read_text())) <= served
    assert set(re.findall(r"^\| `(drainbot_\w+)", MANUAL.read_text(encoding="utf-8"), re.MULTILINE)) == served


async def test_probes_are_counted_by_outcome_and_never_by_node(ledger):  # noqa: F811
    replies = [[Output(source="", at=datetime.now(UTC), status=status)] for status in (0, 0, 1, None)]
    transport = Measured(AsyncMock(**{"run.side_effect": [*replies, Unreachable(Barrier.NAME, "")]}), "counted")
    for number in range(5):
        with suppress(Unreachable):
            assert await transport.run([UNWELL()], f"node{number}") == replies[number]
    async with door(ledger) as address:
        seen = await metrics(address)
    counts = {key[3]: value for key, value in seen.items() if key[:3] == ("drainbot_probes_total", "counted", "node")}
    assert counts == {"ok": 2, "error": 1, "no-reply": 1, "unreachable": 1}
    assert seen["drainbot_probe_seconds_count", "counted", "node"] == 5
