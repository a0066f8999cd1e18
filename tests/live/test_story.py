"""The whole story in a browser, on the demo's real cluster. `./dev record` keeps a screenshot for the README."""

import asyncio
import json
from pathlib import Path

import pytest
from playwright.async_api import expect

from deploy.sandbox.cluster import Cluster
from deploy.sandbox.demo import scene
from deploy.sandbox.demo.stack import demo_stack
from tests.deploy.sandbox.browser import chat_page, press, send
from tests.handlers.cli.program import drainbot

SCREENSHOT = Path(__file__).parents[2] / "docs" / "screenshot.png"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=scene.NODES) as booted:
        scene.stage(booted)
        yield booted


@pytest.mark.records
async def test_from_a_question_to_the_audit_log(cluster, tmp_path, recording):
    if recording:
        await scene.record(cluster, scene.RECORDING)

    async def sees(text, picture):
        await expect(page.get_by_text(text).last).to_be_visible()
        await page.screenshot(path=tmp_path / f"{picture}.png")

    async with (
        demo_stack(tmp_path, cluster, ack_seconds=30) as (slack, settings),
        chat_page(slack, viewport={"width": 1280, "height": 950}) as page,
    ):
        await send(page, f"/why-pending {scene.STUCK_JOB}")
        await slack.message("will never start", only_for=slack.alice)
        await sees("Share to channel", "1-why-pending")
        await slack.message("already out when I began", within=60)
        await send(page, "/drainbot status")
        await sees("Open incidents", "2-status")
        await send(page, "@drainbot why are node02 and node03 down?")
        answer = await slack.message("chown munge", public=True, button="Check again", within=60)
        await page.goto(f"{slack.url}/#{slack.ops.id}/{answer.thread_ts}")
        await sees("Check again", "2-why-node")
        if recording:
            await page.screenshot(path=SCREENSHOT)
        await page.get_by_role("button", name="Close thread").click()
        await send(page, "/drain-report")
        await sees("4 of 8 nodes out · ", "3-drain-report")

        await press(page, "Resume…")  # of the last row: a person's drain
        await page.get_by_label("What was fixed?").fill("PSU replaced")
        await expect(page.get_by_role("dialog").get_by_text("PSU swap, OPS-42").first).to_be_visible()
        await sees("What was fixed?", "4-form")
        await press(page, "Ask for approval")
        await sees("PSU replaced", "5-card")
        await press(page, "Approve")
        await sees("Only an approver can", "6-refused")
        assert await asyncio.to_thread(cluster.node_state, "node05") == "drain"

        await page.get_by_label("Signed in as").select_option("kim")
        await press(page, "Approve")
        await sees("back in service", "7-resumed")
        assert "PSU swap" not in await asyncio.to_thread(cluster.run, "ctl", "scontrol show node node05")
        await send(page, "/drainbot audit node05")
        await slack.message("PSU swap, OPS-42", only_for=slack.kim)
        await sees("Only visible to you", "8-audit")

        await page.get_by_role("link", name="drainbot").click()
        await page.get_by_role("link", name="Home").click()
        await sees("of 4 agents out", "9-home")
        await page.get_by_role("link", name="Messages").click()
        await send(page, "why is /shop/web not starting?")
        await sees("80 short", "10-marathon")
        assert slack.violations == []

    entries = json.loads(drainbot("audit", "node05", "--config", settings, "--json").stdout)["entries"]
    [attempt] = [entry for entry in entries if entry["kind"] == "action.attempted"]
    assert attempt["data"]["before"]["reason"] == "PSU swap, OPS-42"


@pytest.mark.long
async def test_a_black_hole_is_found_drained_mended_tested_and_returned(cluster, tmp_path):
    node = scene.BLACK_HOLE

    async def have_approved():
        """The form comes with its note filled in."""
        assert await slack.alice.submit(await slack.alice.modal(node, within=90)) == {}
        await slack.kim.click(await slack.message(node, button="Approve", within=90), "Approve")

    async with demo_stack(tmp_path, cluster, ack_seconds=30) as (slack, _):
        await slack.message(node, button="Acknowledge", within=120)
        await slack.alice.mention(f"is something wrong with {node}?")
        found = await slack.message("chmod 1777 /tmp", button="Check again", within=90)
        await slack.alice.click(found, "Drain…")
        await have_approved()
        await slack.message(f"Done: drain {node}", within=90)

        await asyncio.to_thread(cluster.mend, scene.BLACK_HOLE_FAULT, node)
        await slack.alice.command(f"/drainbot test {node} opened /tmp again")
        await have_approved()
        await slack.message("its test job passed", within=240)
        assert await asyncio.to_thread(cluster.node_state, node) == "idle"
        await slack.alice.command("/drainbot status")
        assert "failing" not in (await slack.message("nodes out", only_for=slack.alice, within=60)).text
        assert slack.violations == []
