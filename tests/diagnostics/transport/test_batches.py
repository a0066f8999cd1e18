import asyncio

import pytest

from diagnostics.transport.batches import Batches


class Reader:
    def __init__(self):
        self.reads, self.may_answer = [], asyncio.Event()

    async def __call__(self, keys):
        self.reads.append(set(keys))
        await self.may_answer.wait()
        if "bad" in keys:
            raise ConnectionError
        return set(keys)


async def test_questions_in_turn_never_wait_for_the_interval():
    reader = Reader()
    reader.may_answer.set()
    batches = Batches(reader, seconds=3600)
    assert [await asyncio.wait_for(batches.read(key), 60) for key in "aba"] == [{"a"}, {"b"}, {"a"}]


async def test_questions_that_meet_another_go_together_and_do_not_wait_for_its_answer():
    reader = Reader()
    batches = Batches(reader, seconds=0.01)
    first = asyncio.create_task(batches.read("a"))
    while not reader.reads:
        await asyncio.sleep(0)
    others = [asyncio.create_task(batches.read(key)) for key in "abc"]
    while len(reader.reads) < 2:
        await asyncio.sleep(0.005)
    others[1].cancel()
    reader.may_answer.set()
    assert await asyncio.gather(first, others[0], others[2]) == [{"a"}, {"a"}, {"b", "c"}]


async def test_a_read_that_failed_is_not_kept():
    reader = Reader()
    reader.may_answer.set()
    batches = Batches(reader)
    with pytest.raises(ConnectionError):
        await batches.read("bad")
    assert await batches.read("a") == {"a"}
