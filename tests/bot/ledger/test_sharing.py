import asyncio

from structlog.testing import capture_logs

from bot.ledger import keys
from bot.ledger.entries import Draft
from bot.ledger.recovery import restore
from bot.ledger.sharing import Follower, lead
from diagnostics.errors import CannotAnswer
from tests.bot.ledger.servers import eventually, running


def follow(ledger, handle):
    return Follower(ledger, "g", {"k"}, handle, reclaim_seconds=0.05).run()


async def settled(ledger):
    groups = await ledger.redis.xinfo_groups(keys.STREAM)
    return groups and groups[0]["pending"] == 0 and groups[0]["last-delivered-id"] == (await ledger.head()).position


async def test_entries_come_by_topic_and_a_slow_topic_holds_up_no_other(ledger):
    seen, release = [], asyncio.Event()

    async def handle(entries):
        if entries[0].topic == "slow":
            await release.wait()
        seen.append([entry.text for entry in entries])

    rows = [("k", "1", "slow"), ("k", "2", "a"), ("other", "3", "a"), ("k", "4", "a")]
    await ledger.append(*(Draft(kind=kind, text=text, topic=topic) for kind, text, topic in rows))
    async with running(follow(ledger, handle)):
        await eventually(lambda: seen)
        await asyncio.sleep(0.12)  # past the reclaim time: it must not be handed out again
        release.set()
        await eventually(lambda: settled(ledger))
    assert seen == [["2", "4"], ["1"]]


async def test_work_comes_again_after_its_replica_died_or_it_failed(ledger):
    tries = []

    async def handle(entries):
        tries.append(entries[0].text)
        if len(tries) == 1:
            await asyncio.Event().wait()
        if len(tries) == 2:
            raise RuntimeError

    await ledger.append(Draft(kind="k", text="work"))
    async with running(follow(ledger, handle)):
        await eventually(lambda: tries)
    with capture_logs() as logs:
        async with running(follow(ledger, handle)):
            await eventually(lambda: settled(ledger))
    assert (tries, [line["event"] for line in logs]) == (["work"] * 3, ["will try again"])


async def test_work_that_failed_is_not_overtaken_by_later_work_of_its_topic(ledger):
    done = []

    async def handle(entries):
        if (await ledger.head()).seq == 1:
            await ledger.append(Draft(kind="k", text="resolved"))
            raise CannotAnswer("Slack is away.")
        done.extend(entry.text for entry in entries)

    await ledger.append(Draft(kind="k", text="reopened"))
    async with running(follow(ledger, handle)):
        await eventually(lambda: len(done) == 2)
    assert done == ["reopened", "resolved"]


async def test_restored_entries_are_not_handed_out(ledger, tmp_path):
    seen = []

    async def handle(entries):
        seen.extend(entry.text for entry in entries)

    (old,) = await ledger.append(Draft(kind="k", text="old"))
    (tmp_path / "f").write_text(old.line)
    await ledger.redis.flushall()
    await ledger.redis.xgroup_create(keys.STREAM, "g", "0", mkstream=True)
    await restore(ledger, tmp_path / "f")
    await ledger.append(Draft(kind="k", text="new"))
    async with running(follow(ledger, handle)):
        await eventually(lambda: seen)
    assert seen == ["new"]


async def test_a_lease_waits_for_its_holder_and_stops_work_once_lost(ledger):
    working = []

    async def work():
        working.append(True)
        try:
            await asyncio.Event().wait()
        finally:
            working.pop()

    await ledger.redis.set(keys.lease("x"), "another replica")
    async with running(lead(ledger, "x", work, seconds=0.2)):
        await asyncio.sleep(0.06)
        assert not working
        await ledger.redis.delete(keys.lease("x"))
        await eventually(lambda: working)
        await ledger.redis.set(keys.lease("x"), "another replica")
        await eventually(lambda: not working)
        await ledger.redis.delete(keys.lease("x"))
        await eventually(lambda: working)
    assert not working
    assert not await ledger.redis.exists(keys.lease("x"))
