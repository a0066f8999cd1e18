import asyncio

import pytest

from bot.ledger import keys
from bot.ledger.entries import Draft, Head, Record, seal
from bot.ledger.store import Query
from bot.ledger.verify import verify


@pytest.fixture
async def entries(ledger):
    drafts = [Draft(kind="k", text=f"t{n}", nodes=("n1",), writes=(Record("pins", f"k{n}", n),)) for n in range(1, 5)]
    return await ledger.append(*drafts)


async def rewrite(ledger, change):
    """Streams cannot be edited in place, so write it anew as somebody with access to Redis would."""
    rows = await ledger.redis.xrange(keys.STREAM)
    await ledger.redis.delete(keys.STREAM)
    for number, (position, fields) in enumerate(rows, 1):
        if line := change(number, fields["entry"]):
            await ledger.redis.xadd(keys.STREAM, {"entry": line}, id=position)


async def faults(ledger, known_hash=""):
    return list((await verify(ledger, known_hash)).faults)


async def test_an_empty_and_a_whole_ledger_pass(ledger):
    assert await faults(ledger) == []
    (entry,) = await ledger.append(Draft(kind="k", text="t"))
    result = await verify(ledger, entry.hash)
    assert (result.entries, result.head, result.faults) == (1, entry.hash, ())


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda n, line: line.replace("t2", "xx"), "Entry 2 was edited: it does not match its hash."),
        (lambda n, line: line.replace("t4", "xx"), "Entry 4 was edited: it does not match its hash."),
        (lambda n, line: n != 1 and line, "Entry 1 is missing."),
        (lambda n, line: n not in (2, 3) and line, "Entries 2 to 3 are missing."),
        (lambda n, line: n != 4 and line, "The log was cut off: it ends at entry 3, and should end at 4."),
        (lambda n, line: None, "The log was cut off: it ends at entry 0, and should end at 4."),
        (lambda n, line: '{"text":"decoy",' + line[1:] if n == 3 else line, "Entry 3 was rewritten or moved."),
        (lambda n, line: "[]" if n == 3 else line, "cannot be read."),
    ],
)
async def test_a_changed_chain_is_found(ledger, entries, change, fault):
    await rewrite(ledger, change)
    assert fault in (await faults(ledger))[0]


async def test_an_entry_with_its_hash_made_anew_is_found(ledger, entries):
    forged = seal(Draft(kind="k", text="forged"), Head().after(entries[0]), entries[1].at)
    await rewrite(ledger, lambda n, line: forged.line if n == 2 else line)
    assert await faults(ledger) == ["Entry 3 does not follow entry 2: one of them was replaced."]


async def test_an_entry_added_behind_the_ledgers_back_is_found(ledger, entries):
    forged = seal(Draft(kind="k", text="forged"), await ledger.head(), entries[-1].at)
    await ledger.redis.xadd(keys.STREAM, {"entry": forged.line})
    assert await faults(ledger) == ["The last entry is not the one that drainbot wrote last."]


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        (("HDEL", keys.table("pins"), "k2"), 'The state "pins" is not what the entries say, for k2.'),
        (("HSET", keys.table("pins"), "k1", "9"), 'The state "pins" is not what the entries say, for k1.'),
        (("HSET", keys.table("new"), "x", "1"), 'The state "new" is not what the entries say, for x.'),
        (("DEL", keys.index("node", "n1")), "Queries would miss entries: the index of n1 was changed."),
        (("DEL", keys.IDS), "The list of entry ids has 0 items, for 4 entries."),
    ],
)
async def test_changed_state_is_found(ledger, entries, command, fault):
    await ledger.redis.execute_command(*command)
    assert await faults(ledger) == [fault]


async def test_only_a_hash_kept_elsewhere_shows_a_whole_rewrite(ledger, entries):
    await ledger.redis.flushall()
    ledger.last_head.write(Head())  # as on a host that never saw the log
    await ledger.append(Draft(kind="k", text="a new history"))
    assert await faults(ledger) == []
    assert "cut off or rewritten" in (await faults(ledger, entries[1].hash))[0]


async def test_writes_during_a_check_are_no_fault(ledger):
    async def write():
        for n in range(60):
            await ledger.append(Draft(kind="k", text="t", nodes=("n1",), writes=(Record(f"t{n % 7}", "k", n),)))

    writing = asyncio.create_task(write())
    while not writing.done():
        assert await faults(ledger) == []
    assert len(await ledger.entries(Query())) == 60
