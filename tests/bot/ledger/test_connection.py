import asyncio
import os
import signal
import stat
from contextlib import suppress

import pytest

from bot.ledger import connection
from bot.ledger.connection import LedgerUnavailable, LedgerUnreachable, LedgerWentBack
from bot.ledger.durability import check_durability
from bot.ledger.entries import Draft, Head, Record, seal
from bot.ledger.recovery import accept_loss
from bot.ledger.store import Query, open_ledger
from bot.ledger.verify import verify
from diagnostics.errors import BadInput
from tests.bot.ledger.sentinels import Sentinels
from tests.bot.ledger.servers import Proxy, RedisServer, eventually


def draft(**fields):
    return Draft(kind="k", text="t", **fields)


async def test_a_lost_reply_stores_once_and_is_still_a_success(ledger, shared_redis, tmp_path):
    async with Proxy(shared_redis.socket) as proxy, open_ledger(proxy.url, tmp_path) as behind:
        proxy.lose_reply_to = b"EVAL"
        stored = await behind.append(draft(writes=(Record("t", "k", 1),), expects=(Record("t", "k"),)))
        assert proxy.lose_reply_to is None
    assert len(stored) == 1
    assert await ledger.entries(Query()) == stored


async def test_down_full_and_hanging_are_one_error_and_pass(monkeypatch, tmp_path):
    with RedisServer() as server:
        async with open_ledger(server.url, tmp_path) as ledger:
            server.client.config_set("maxmemory", 1)
            with pytest.raises(LedgerUnavailable, match="Redis is full"):
                await ledger.append(draft())
            assert server.client.dbsize() == 0
            server.kill()
            with pytest.raises(LedgerUnavailable, match="cannot be reached"):
                await ledger.append(draft())
            server.start()
            assert await ledger.append(draft())
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.05)
        server.freeze()
        async with open_ledger(server.url, tmp_path) as ledger:
            with pytest.raises(LedgerUnavailable, match="did not answer"):
                await ledger.append(draft())


async def test_no_cancellation_is_swallowed(ledger):
    async def read_on():
        for _ in range(200):
            await ledger.head()

    for turns in range(25):  # of the event loop, so that it arrives at each point of a call
        task = asyncio.create_task(read_on())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def test_a_write_that_redis_reaches_too_late_is_not_stored(ledger):
    seconds, _ = await ledger.redis.time()
    with pytest.raises(TimeoutError):
        await ledger.write([seal(draft(), Head(), ledger.now())], Head(), (), seconds - 1)
    assert await ledger.redis.dbsize() == 0


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1:1?colour=red",
        "redis+sentinel://:hunter2@127.0.0.1:1",
    ],
)
async def test_a_bad_url_is_refused_without_showing_it(url, tmp_path):
    with pytest.raises(BadInput, match="REDIS_URL is not understood") as refusal:
        async with open_ledger(url, tmp_path):
            pass
    assert "hunter2" not in str(refusal.value)


async def test_a_redis_that_forgets_or_evicts_is_warned_of(tmp_path):
    with RedisServer("--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru") as server:
        async with open_ledger(server.url, tmp_path) as ledger:
            warnings = [check for check in await check_durability(ledger) if not check.passed]
    assert [(check.name, check.required) for check in warnings] == [
        ("Redis persistence", False),
        ("Redis eviction", False),
    ]


async def server_pid(ledger):
    return (await ledger.redis.info())["process_id"]


async def test_the_private_redis_is_shared_and_stopped_by_the_last_to_leave(tmp_path):
    state_dir = tmp_path / ("a long path %41 " * 10)
    first, second = open_ledger(None, state_dir), open_ledger(None, state_dir)
    bot, audit = await asyncio.gather(first.__aenter__(), second.__aenter__())
    assert await server_pid(bot) == await server_pid(audit)
    assert all(check.passed for check in await check_durability(bot))
    pid = await server_pid(bot)
    await first.__aexit__(None, None, None)
    stored = await audit.append(draft())
    assert await server_pid(audit) == pid
    await second.__aexit__(None, None, None)
    assert not (state_dir / "redis/redis.sock").exists()
    assert stat.S_IMODE(state_dir.stat().st_mode) == 0o700

    async with open_ledger(None, state_dir) as ledger:
        assert await ledger.entries(Query()) == stored


async def test_a_private_redis_that_is_killed_comes_back_whole(tmp_path):
    async with open_ledger(None, tmp_path) as ledger:
        stored = await ledger.append(draft())
        os.kill(await server_pid(ledger), signal.SIGKILL)

        async def answers():
            return (await check_durability(ledger))[0].passed

        await eventually(answers)
        assert await ledger.entries(Query()) == stored


async def test_a_private_redis_that_cannot_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "redis/appendonlydir").mkdir(parents=True)
    (tmp_path / "redis/appendonlydir/appendonly.aof.manifest").write_text("rubbish\n")
    with pytest.raises(LedgerUnavailable, match=r"Invalid AOF manifest.*redis\.log"):
        async with open_ledger(None, tmp_path):
            pass
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LedgerUnavailable, match="neither redis-server nor valkey-server"):
        async with open_ledger(None, tmp_path):
            pass


@pytest.mark.long
@pytest.mark.parametrize("replica_cut_off", [False, True])
async def test_a_failover_loses_only_what_a_replica_was_cut_off_from(replica_cut_off, tmp_path):
    with Sentinels() as servers:
        async with open_ledger(servers.url, tmp_path) as ledger:
            kept = await ledger.append(draft())
            if replica_cut_off:
                servers.cut_off_replica()
            (last,) = await ledger.append(draft())
            servers.primary.kill()

            async def write():
                with suppress(LedgerUnreachable):
                    return await ledger.append(draft())

            accepted = []
            if replica_cut_off:
                with pytest.raises(LedgerWentBack, match="entry 2 is gone"):
                    await eventually(write)
                accepted = [await accept_loss(ledger, "kim")]
            after = [*accepted, *await eventually(write)]
            assert await ledger.entries(Query()) == [*kept, *([] if replica_cut_off else [last]), *after]
            assert not (await verify(ledger)).faults
            assert bool((await verify(ledger, last.hash)).faults) == replica_cut_off
