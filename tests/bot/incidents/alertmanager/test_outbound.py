"""Incidents as alerts, in a real Alertmanager. No Slack runs here."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock

import pytest
from pydantic import ValidationError

from bot.approvals.requests import Place
from bot.incidents import responses, silences
from bot.incidents.alertmanager import outbound
from bot.incidents.alertmanager.check import check_alertmanager
from bot.incidents.alertmanager.client import open_alertmanager
from bot.incidents.records import title_of
from bot.incidents.watch.standby import Standby
from bot.settings import Settings
from bot.settings.incidents import AlertmanagerSettings
from deploy.sandbox.bot import Bot
from deploy.sandbox.slack import LocalSlack
from diagnostics.slurm.site import SlurmSite
from tests.bot.incidents.rig import KIM, MUNGE
from tests.bot.ledger.servers import eventually, running

HOUR = timedelta(hours=1)


async def update(rig, server):
    async with open_alertmanager(server.url) as alertmanager:
        await outbound.update(rig.ledger, alertmanager, {"hpc1": rig.cluster})


async def test_an_incident_is_one_alert_from_its_page_to_its_resolution(rig, server):
    rig.system.fail("n[1-2]")
    rig.system.drain("n3")
    await rig.poll()
    await responses.record_message(rig.ledger, 1, Place("C0OPS", None, "1.1"), "https://slack.example/p11")
    await update(rig, server)
    [page] = await eventually(lambda: server.pages)
    labels = {"alertname": "DrainbotIncident", "cluster": "hpc1", "incident": "1", "severity": "critical"}
    assert page["labels"] == labels | {"cause": MUNGE}
    assert page["annotations"] == {
        "summary": "n[1-2]: munged is not running",
        "description": "munged is not running on n[1-2].",
        "cause": "munged is not running",
        "nodes": "n[1-2]",
        "fix": "Start it. Run as root on n[1-2]: systemctl start it",
        "thread": "https://slack.example/p11",
    }

    rig.system.faults |= dict.fromkeys(("n1", "n2"), "gpu.ecc")
    await rig.poll(6)
    await update(rig, server)
    [alert] = await server.get("alerts")
    assert (alert["labels"], alert["annotations"]["cause"]) == (page["labels"], title_of("gpu.ecc"))
    assert datetime.fromisoformat(alert["endsAt"]) > datetime.now(UTC) + timedelta(days=300)  # should the bot die

    rig.system.mend("n[1-2]")
    await rig.poll()
    await update(rig, server)
    assert await server.get("alerts") == []
    await eventually(lambda: server.pages[-1]["status"] == "resolved")
    rig.system.fail("n1", "gpu.ecc")
    await rig.poll()
    await update(rig, server)
    await eventually(lambda: server.pages[-1]["status"] == "firing")


async def test_a_snooze_and_a_mute_are_silences_and_other_peoples_are_left_alone(rig, server):
    matcher = {"name": "alertname", "value": "DrainbotIncident", "isRegex": False}
    times = {"startsAt": rig.time.isoformat(), "endsAt": (rig.time + HOUR).isoformat()}
    other = [matcher, {"name": "cluster", "value": "hpc1", "isRegex": False}, matcher | {"name": "x"}]
    await server.post("silences", {"matchers": other, "createdBy": "lee", "comment": "mine"} | times)
    rig.system.fail("n1")
    await rig.poll(3)
    for step, state in (
        (silences.snooze(rig.ledger, KIM, 1, HOUR), "suppressed"),
        (silences.unsnooze(rig.ledger, KIM, 1), "active"),
        (silences.mute(rig.ledger, KIM, "hpc1", HOUR, ""), "suppressed"),
        (silences.unmute(rig.ledger, KIM, "hpc1"), "active"),
    ):
        await step
        await update(rig, server)
        await update(rig, server)
        assert await server.states() == [state]
    found = sorted((one["createdBy"], one["status"]["state"]) for one in await server.get("silences"))
    assert found == [("drainbot", "expired"), ("drainbot", "expired"), ("lee", "active")]


async def test_an_alertmanager_that_restarts_gets_its_alerts_again(rig, server, monkeypatch):
    monkeypatch.setattr(outbound, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(outbound, "REFRESH_SECONDS", 0.05)
    rig.system.error = "slurmctld is not answering."
    await rig.poll(4)
    failed = outbound.UPDATES.labels("failed")._value.get
    async with running(outbound.keep_in_step(rig.ledger, server.url, {"hpc1": rig.cluster})):
        await eventually(server.states)
        before = failed()
        server.kill()
        await eventually(lambda: failed() > before)
        await server.start()
        [alert] = await eventually(lambda: server.get("alerts"))
    assert alert["annotations"]["summary"] == "I cannot see hpc1"


async def test_check_names_the_alertmanager_that_does_not_answer(server):
    urls = [f"{server.url}/api/v2/alerts", f"{server.url}/elsewhere"]
    settings = Settings(alertmanager={"url": urls}, clusters={"hpc1": SlurmSite(watch_seconds=30)})
    good, wrong = [check async for check in check_alertmanager(settings)]
    assert (good.passed, wrong.passed, "HTTP 404" in wrong.text) == (True, False, True)


@pytest.mark.parametrize("url", ["alertmanager:9093", "http://", "http://am:port", "http://kim:hunter2@am"])
def test_addresses_that_are_refused(url):
    with pytest.raises(ValidationError) as refused:
        AlertmanagerSettings(url=url)
    assert "hunter2" not in refused.value.errors()[0]["msg"]


@pytest.mark.long
async def test_a_bot_that_starts_while_slack_is_down_pages_and_a_dead_one_resolves_nothing(server, tmp_path):
    settings = tmp_path / "drainbot.toml"
    settings.write_text(f"""
        state_dir = "{tmp_path}/state"
        slack.incident_channel = "C0OPS"
        alertmanager.url = "{server.url}"
        clusters.hpc1 = {{ slurm_bin = "{tmp_path}", watch_seconds = 1 }}
    """)
    async with LocalSlack() as slack, AsyncExitStack() as stack:
        with slack.outage():
            starting = asyncio.create_task(stack.enter_async_context(Bot(settings, slack.env)))
            [page] = await eventually(lambda: server.pages)
        assert page["annotations"]["summary"] == "I cannot see hpc1"
        await starting
        await slack.message("I cannot see hpc1", top_level=True)
    assert await server.states() == ["active"]


async def test_an_outage_while_redis_is_full_is_an_alert_once_the_mute_is_over(rig, server, shared_redis):
    await silences.mute(rig.ledger, KIM, "hpc1", timedelta(minutes=1), "")
    standby = Standby(rig.ledger, [rig.cluster], Settings(alertmanager={"url": server.url}), AsyncMock())
    rig.system.fail("n1")
    shared_redis.client.config_set("maxmemory", 1)
    try:
        for _ in range(3):
            await standby.look()
        assert await server.get("alerts") == []
        rig.time += timedelta(minutes=1)
        await standby.look()
        [alert] = await server.get("alerts")
        assert (alert["labels"]["nodes"], alert["annotations"]["description"]) == ("n1", "munged is not running on n1.")
    finally:
        shared_redis.client.config_set("maxmemory", 0)
    for _ in range(2):
        await standby.look()
    assert await server.get("alerts") == []
