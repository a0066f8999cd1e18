"""Whatever breaks between an approval and its verification: a true card, a whole chain and no second command."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from bot.ledger.recovery import accept_loss
from bot.ledger.store import open_ledger
from tests.bot.ledger.sentinels import Sentinels
from tests.bot.ledger.servers import Proxy

pytestmark = pytest.mark.long


async def waiting_card(site):
    await site.drain("node01")
    card = await site.ask("node01")
    await site.until_recorded("request.shown")
    return card


async def check_end(site, card, sent=True):
    """Returns the card's text."""
    await site.message("Done: resume node01" if sent else "Failed: resume node01", thread=card)
    assert ("Done: resume" in card.text, "Failed: resume" in card.text) == (sent, not sent)
    assert (await site.state("node01"), await site.resumed()) == (("idle", ["node01"]) if sent else ("drain", []))
    kinds = await site.kinds()
    assert [kinds.count(kind) for kind in ("action.attempted", "action.verified", "request.finished")] == [1, 1, 1]
    return card.text


@pytest.mark.parametrize(
    "kind", ["request.approved", "action.attempted", "action.sent", "action.verified", "request.finished"]
)
async def test_killed_as_an_entry_is_stored(site, kind):
    async with Proxy(site.redis.socket) as proxy:
        site.redis_url = proxy.url
        doomed = await site.start()
        card = await waiting_card(site)
        proxy.stall_after = kind.encode()
        await site.slack.kim.click(card, "Approve")
        await site.until(lambda: proxy.stalled)
        await doomed.kill()
    site.redis_url = site.redis.url
    assert (await site.kinds())[-1] == kind
    await site.start()
    await check_end(site, card, sent=kind != "action.attempted")


@pytest.mark.parametrize("step", ["read", "command", "reply"])
async def test_killed_while_slurm_is_at_work(site, step):
    doomed = await site.start()
    card = await waiting_card(site)
    await site.hold(step)
    await site.slack.kim.click(card, "Approve")
    await site.held(step)
    await doomed.kill()
    await site.release()
    await site.start()
    assert ("no reply to the command" in await check_end(site, card)) == (step != "read")


async def held_in_flight(site, step):
    bot = await site.start()
    card = await waiting_card(site)
    await site.hold(step)
    await site.slack.kim.click(card, "Approve")
    await site.held(step)
    return bot, card


async def test_a_cut_ssh_link_is_settled_by_reading(site):
    bot, card = await held_in_flight(site, "command")
    # The bot's only child is the ProxyCommand that carries its link to the controller.
    children = [
        pid for file in Path(f"/proc/{bot.process.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]
    for pid in children:
        os.kill(int(pid), signal.SIGKILL)
    await site.shows(card, "Outcome unknown, node01")
    await site.release()
    assert "no reply to the command" in await check_end(site, card)


async def test_a_redis_restart(site):
    bot, card = await held_in_flight(site, "reply")
    site.redis.kill()
    await site.release()
    await bot.logged("will try again")
    site.redis.start()
    await check_end(site, card)


async def test_a_sentinel_failover(site):
    with Sentinels() as servers:
        site.redis_url = servers.url
        bot, card = await held_in_flight(site, "reply")
        servers.primary.kill()
        await site.release()
        await check_end(site, card)
        await bot.stop()


async def test_a_failover_that_loses_the_attempt_sends_nothing_and_waits_for_an_administrator(site):
    with Sentinels() as servers:
        site.redis_url = servers.url
        bot, card = await held_in_flight(site, "read")
        servers.cut_off_replica()
        await site.hold("reply")
        await site.release("read")
        await site.held("reply")
        await bot.kill()
        servers.primary.kill()
        await site.release()
        bot = await site.start()
        await site.until(lambda: "Redis has lost entries" in bot.log)
        async with open_ledger(site.redis_url, site.folder / "state") as ledger:
            await accept_loss(ledger, "root")
        await site.shows(card, "Outcome unknown, node01: the audit log was restored from an export, or lost entries")
        assert ("action.attempted" in await site.kinds(), await site.resumed()) == (False, ["node01"])
        await bot.stop()


@pytest.mark.parametrize("step", ["command", "reply"])
@pytest.mark.parametrize("away", ["bot", "redis"])
async def test_a_node_under_test_takes_no_users_job_while_the_bot_or_redis_is_away(site, away, step):
    bot = await site.start(actions=["test", "resume"])
    await site.drain("node01")
    job = await asyncio.to_thread(site.cluster.sbatch, "-w node01")
    card = await site.ask("node01", action="test")
    await site.hold(step)
    await site.slack.kim.click(card, "Approve")
    await site.held(step)
    await site.shows(card, "resuming it behind its fence")
    if away == "bot":
        await bot.kill()
    else:
        site.redis.kill()
    await site.release()

    await asyncio.to_thread(site.cluster.wait_for, "ctl", "sinfo -hN -n node01 -o %t | grep -qx maint")
    await asyncio.to_thread(site.cluster.wait_for, "ctl", "! squeue -h -u oncall | grep -q .")
    await asyncio.to_thread(site.cluster.wait_for, "ctl", f"squeue -h -j {job} -o %T,%r | grep PENDING,ReqNodeNotAvail")
    if away == "bot":
        await site.start(actions=["test", "resume"])
    else:
        site.redis.start()
    await site.shows(card, "Done: test and resume node01")
    await asyncio.to_thread(site.cluster.wait_for, "ctl", f"squeue -h -j {job} -t R | grep . && scancel {job}")
    assert await site.resumed() == ["node01"]


async def test_a_slack_outage_and_a_deleted_card_lose_no_outcome(site):
    bot, card = await held_in_flight(site, "reply")
    with site.slack.outage():
        await site.release()
        await bot.logged("will try again")
    site.slack.refuse("chat.update", "message_not_found")
    again = await site.message("Done: resume node01", button="Details", after=card)
    await check_end(site, again)
