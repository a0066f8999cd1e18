"""Alerts about nodes, at the webhook."""

import asyncio
import json
from datetime import UTC, datetime
from unittest.mock import AsyncMock

import aiohttp
import pytest
from aiohttp import web

from bot.clusters import Cluster, Clusters
from bot.incidents.alertmanager.inbound import receive
from bot.incidents.records import IncidentEvent
from bot.services import Services
from bot.settings import Settings
from diagnostics.errors import CannotAnswer
from diagnostics.slurm.site import SlurmSite
from handlers.http import http_routes, listening
from tests.bot.incidents.alertmanager.server import alertmanager
from tests.bot.ledger.sentinels import free_port
from tests.bot.ledger.servers import eventually, running

TOKEN = "a-long-random-token"


def routes(rig):
    return http_routes(Services(Settings(), Clusters(rig.cluster), rig.ledger), AsyncMock())


@pytest.fixture
async def webhook(rig, monkeypatch):
    monkeypatch.setenv("ALERTMANAGER_WEBHOOK_TOKEN", TOKEN)
    rig.system.listed = AsyncMock(side_effect=lambda names: {"n1", "n2"} & set(names))
    site, address = web.Application(), f"127.0.0.1:{free_port()}"
    site.add_routes(routes(rig))
    async with listening(site, address):
        yield f"http://{address}/alertmanager"


async def send(url, body, token=TOKEN):
    async with aiohttp.request("POST", url, data=body, headers={"Authorization": f"Bearer {token}"}) as reply:
        return reply.status


def firing(summary="", **labels):
    alert = {"status": "firing", "labels": {"alertname": "GpuHot"} | labels, "annotations": {"summary": summary}}
    return json.dumps({"version": "4", "alerts": [alert]})


async def test_a_real_alertmanager_opens_an_incident_and_ends_it(rig, webhook, tmp_path):
    alert = {
        "labels": {"alertname": "GpuHot", "instance": "n1.cluster.example:9400"},
        "annotations": {"summary": "95 C"},
    }
    async with alertmanager(tmp_path, webhook, TOKEN) as server:
        await server.post("alerts", [alert])
        await eventually(lambda: rig.texts(IncidentEvent.ALERT_RECEIVED))
        await rig.poll(4, minutes=10)
        [incident] = await rig.incidents()
        assert (incident.title, incident.resolved, rig.system.probed[0]) == ('n1: Alert "GpuHot"', None, ["n1"])
        assert await rig.texts(IncidentEvent.ALERTED) == ['Alertmanager reports "GpuHot" on n1: 95 C']
        await server.post("alerts", [alert | {"endsAt": datetime.now(UTC).isoformat()}])
        await eventually(lambda: rig.texts(IncidentEvent.ALERT_ENDED))
    await rig.poll(3, minutes=10)
    assert (await rig.incidents())[0].resolved


@pytest.mark.long
async def test_an_alert_wakes_the_watcher_and_gets_the_diagnosis_under_it(rig, webhook):
    rig.system.faults["n1"] = "gpu.ecc"
    rig.system.survey = survey = AsyncMock(wraps=rig.system.survey)
    async with running(rig.watcher.run()):
        await eventually(lambda: survey.await_count)
        await send(webhook, firing(node="n1"))
        async with asyncio.timeout(20):  # the next poll is due in 30 s
            await eventually(lambda: rig.system.probed)
    rig.restart()
    await rig.poll()
    assert [incident.cause for incident in await rig.incidents()] == ["gpu.ecc"]


@pytest.mark.parametrize("how", ["fail", "drain"])
async def test_an_alert_joins_its_nodes_incident_once_and_does_not_outlast_it(rig, webhook, how):
    getattr(rig.system, how)("n1")
    await rig.poll()
    probes = len(rig.system.probed)
    for _ in range(2):
        assert await send(webhook, firing("token=hunter2hunter2 " + "x" * 5000, node="n1")) == 200
        await rig.poll(1, seconds=1)
    [told] = await rig.texts(IncidentEvent.ALERTED)
    assert (len(told) < 400, "hunter2" in told, len(rig.system.probed)) == (True, False, probes + 1)
    rig.system.mend("n1")
    await rig.poll(4)
    assert [bool(one.resolved) for one in await rig.incidents()] == [True]


async def test_an_alert_that_is_no_longer_repeated_is_forgotten(rig, webhook):
    for _ in range(3):
        await send(webhook, firing(node="n1"))
        await rig.poll(2, hours=10)
    assert [one.resolved for one in await rig.incidents()] == [None]
    await rig.poll(3, hours=10)
    assert (await rig.incidents())[0].resolved


async def test_what_is_refused_or_passed_over_leaves_no_trace(rig, webhook):
    head = await rig.ledger.head()
    for body, token, status in (
        (firing(node="n1"), "wrong", 401),
        ("not JSON", TOKEN, 400),
        ('{"alerts": [{"labels": 7}]}', TOKEN, 400),
        (firing("x" * 2**20, node="n1"), TOKEN, 413),
        (firing(node="web01"), TOKEN, 200),
        (firing(), TOKEN, 200),
        (firing(node="n1", alertname="DrainbotIncident"), TOKEN, 200),
    ):
        assert await send(webhook, body, token) == status
    rig.system.listed.side_effect = CannotAnswer("slurmctld is not answering.")
    assert await send(webhook, firing(node="n1")) == 503  # Alertmanager tries again
    assert await rig.ledger.head() == head


def test_without_a_token_there_is_no_webhook(rig, monkeypatch):
    monkeypatch.delenv("ALERTMANAGER_WEBHOOK_TOKEN", raising=False)
    assert "/alertmanager" not in [route.path for route in routes(rig)]


async def test_an_alert_about_an_unwatched_cluster_is_not_taken_for_its_namesake(rig):
    rig.system.listed = AsyncMock(return_value={"n1"})
    clusters = [rig.cluster, Cluster("staging", SlurmSite(), AsyncMock())]
    assert await receive(rig.ledger, clusters, firing(node="n1", cluster="staging").encode()) == 0
    assert await receive(rig.ledger, clusters, firing(node="n1", cluster="named-otherwise").encode()) == 1
