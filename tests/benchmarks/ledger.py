"""One node's history, and an old entry, in a ledger of a million entries, beside the same in a thousand.

The node has 20 entries in each, spread evenly among the others, over 400 days.
"""

import asyncio
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta

import structlog

from bot.ledger.entries import Draft
from bot.ledger.store import Query, open_ledger
from tests.bot.ledger.servers import RedisServer

NODE, ITS_ENTRIES, DAYS, ROUNDS = "node-of-interest", 20, 400, 300
DAY = timedelta(days=1)
START = datetime.now(UTC) - DAYS * DAY


async def fill(ledger, size):
    def draft(number):
        node = f"node{number % 10_000}" if number % (size // ITS_ENTRIES) else NODE
        return Draft(kind="node.out", text=f'{node} was drained: "Kill task failed"', cluster="hpc1", nodes=(node,))

    batch = size // DAYS // 2 or 1
    for start in range(0, size, batch):
        ledger.now = lambda start=start: START + DAY * DAYS * start / size
        await ledger.append(*map(draft, range(start, start + batch)))


async def seconds(ledger, query, last, expected):
    began = time.perf_counter()
    entries = await ledger.entries(query, last)
    assert len(entries) == expected
    return time.perf_counter() - began


async def medians(large, small, *question):
    """The median seconds in the large ledger and in the small one, timed in turns."""
    rounds = [(await seconds(large, *question), await seconds(small, *question)) for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


async def measure(size=1_000_000):
    structlog.configure(processors=[], logger_factory=structlog.ReturnLoggerFactory())
    with RedisServer() as one, RedisServer() as other:
        async with open_ledger(one.url, one.folder) as large, open_ledger(other.url, other.folder) as small:
            await fill(small, 1000)
            await fill(large, size)
            figures = {
                "One node's history": await medians(large, small, Query(node=NODE), None, ITS_ENTRIES),
                "The last entry before 399 days ago": await medians(large, small, Query(until=START + DAY), 1, 1),
            }
        print(f"Redis holds {one.client.info()['used_memory'] / size:,.0f} bytes an entry", file=sys.stderr)
    return figures


def main():
    for name, (large, small) in asyncio.run(measure()).items():
        print(f"{name}: {large * 1000:.2f} ms in a million entries, {small * 1000:.2f} ms in a thousand")
        print(f"Ratio: {large / small:.2f}x")
