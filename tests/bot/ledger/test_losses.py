"""A Redis that loses entries, or is full."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from bot.ledger.connection import LedgerFull, LedgerUnreachable, LedgerWentBack
from bot.ledger.durability import check_durability
from bot.ledger.entries import Draft, Record
from bot.ledger.recovery import accept_loss
from bot.ledger.sharing import lead
from bot.ledger.store import Query, open_ledger
from bot.ledger.verify import verify
from tests.bot.ledger.servers import running


def pin():
    return Draft(kind="k", text="t", writes=(Record("pins", "n1", "wait"),))


async def test_an_empty_redis_is_noticed_by_a_bot_that_restarted_with_it(ledger, shared_redis, tmp_path):
    async with open_ledger(shared_redis.url, tmp_path) as before:
        await before.append(pin())
    await ledger.redis.flushall()
    async with open_ledger(shared_redis.url, tmp_path) as after:
        for use in (after.table("pins"), after.append(pin())):
            with pytest.raises(LedgerWentBack, match=r"it is empty, and entry 1 is gone.*--accept-loss"):
                await use
        assert [check.passed for check in await check_durability(after)] == [False]


async def test_a_lost_end_is_noticed_after_others_wrote_past_it_and_any_host_can_accept(ledger, shared_redis, tmp_path):
    await ledger.append(pin())
    replica = {key: await ledger.redis.dump(key) for key in await ledger.redis.keys()}
    async with open_ledger(shared_redis.url, tmp_path) as other:
        await other.append(pin())
        for key, dump in replica.items():
            await ledger.redis.restore(key, 0, dump, replace=True)
        await ledger.append(pin(), pin())
        with pytest.raises(LedgerWentBack, match="entry 2 is not the one that was written"):
            await other.head()
        await accept_loss(ledger, "kim")
        await other.append(pin())
        assert (await verify(other)).faults == ()
        await ledger.redis.flushall()
        with pytest.raises(LedgerWentBack):
            await other.head()


async def test_a_state_folder_that_cannot_be_written_fails_the_check_and_stops_nothing(ledger, shared_redis, tmp_path):
    (tmp_path / "file").touch()
    async with open_ledger(shared_redis.url, tmp_path / "file") as homeless:
        await homeless.append(pin())
        assert (await check_durability(homeless))[-1].name == "State folder"
        await ledger.redis.flushall()
        with pytest.raises(LedgerWentBack):
            await homeless.head()


async def test_a_full_redis_is_read_verified_and_led(ledger):
    await ledger.append(pin())
    await ledger.redis.config_set("maxmemory", 1)
    led = asyncio.Event()

    async def work():
        led.set()

    try:
        with pytest.raises(LedgerFull, match="Redis is full"):
            await ledger.append(pin())
        assert (await ledger.table("pins"), (await verify(ledger)).faults) == ({"n1": "wait"}, ())
        async with running(lead(ledger, "watcher", work)):
            await asyncio.wait_for(led.wait(), 30)
    finally:
        await ledger.redis.config_set("maxmemory", 0)


async def test_work_that_must_go_on_runs_without_redis(tmp_path):
    led = asyncio.Event()

    async def work():
        led.set()

    async with open_ledger(f"unix://{tmp_path}/nobody", tmp_path) as ledger:
        with pytest.raises(LedgerUnreachable, match="cannot be reached"):
            await ledger.head()
        async with running(lead(ledger, "watcher", work, without_ledger=True)):
            await asyncio.wait_for(led.wait(), 30)


async def test_until_seeks_and_still_finds_what_followed_a_clock_that_was_ahead(ledger, monkeypatch):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for day in (1, 30, 2, *range(31, 80)):
        ledger.now = lambda day=day: start + timedelta(days=day)
        await ledger.append(Draft(kind="k", text=str(day)))
    looked_at, admits = [], Query.admits
    monkeypatch.setattr(Query, "admits", lambda query, entry: looked_at.append(entry) or admits(query, entry))
    found = await ledger.entries(Query(until=start + timedelta(days=3)), last=5)
    assert ([entry.text for entry in found], len(looked_at)) == (["1", "2"], 3)
