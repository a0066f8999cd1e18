"""One node's history in a ledger of a million entries, beside the same in a thousand.

The node has 20 entries in each, spread evenly among the others.
"""

import asyncio
import statistics
import sys
import time

import structlog

from bot.ledger.entries import Draft
from bot.ledger.store import Query, open_ledger
from tests.bot.ledger.servers import RedisServer

NODE, ITS_ENTRIES, BATCH, ROUNDS = "node-of-interest", 20, 1000, 300


async def fill(ledger, size):
    def draft(number):
        node = f"node{number % 10_000}" if number % (size // ITS_ENTRIES) else NODE
        return Draft(kind="node.out", text=f'{node} was drained: "Kill task failed"', cluster="hpc1", nodes=(node,))

    for start in range(0, size, BATCH):
        await ledger.append(*map(draft, range(start, start + BATCH)))


async def history_seconds(ledger):
    began = time.perf_counter()
    entries = await ledger.entries(Query(node=NODE))
    assert len(entries) == ITS_ENTRIES
    return time.perf_counter() - began


async def measure(size=1_000_000):
    """The median seconds in the large ledger and in the small one, timed in turns."""
    structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    with RedisServer() as one, RedisServer() as other:
        async with open_ledger(one.url, one.folder) as large, open_ledger(other.url, other.folder) as small:
            await fill(small, 1000)
            await fill(large, size)
            rounds = [(await history_seconds(large), await history_seconds(small)) for _ in range(ROUNDS)]
        print(f"Redis holds {one.client.info()['used_memory'] / size:,.0f} bytes an entry", file=sys.stderr)
    return tuple(statistics.median(column) for column in zip(*rounds, strict=True))


def main():
    large, small = asyncio.run(measure())
    print(f"One node's history: {large * 1000:.2f} ms in a million entries, {small * 1000:.2f} ms in a thousand")
    print(f"Ratio: {large / small:.2f}x")
