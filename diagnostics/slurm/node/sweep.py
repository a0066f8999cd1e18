"""The watcher's sweep: every node in service within an hour, without disturbing a job."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from zlib import crc32

from diagnostics.findings import Report
from diagnostics.slurm.client.fleet import read_fleet
from diagnostics.slurm.node.batches import check_in_batches
from diagnostics.slurm.node.host import Host
from diagnostics.transport.commands import Call, Output, Transport
from diagnostics.transport.script import LOW_PRIORITY

NODES_AT_ONCE = 16
SWEEPS_TO_COVER = 6  # an hour, at the default interval
SMALLEST_SWEEP = 300


class _Gentle:
    """Visits a few nodes at a time, and at a low priority."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self._turns = transport, asyncio.Semaphore(NODES_AT_ONCE)

    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        if host is None:
            return await self._transport.run(calls)
        async with self._turns:
            return (await self._transport.run([*calls, LOW_PRIORITY()], host))[:-1]

    async def close(self) -> None:
        pass


async def run_sweep(transport: Transport, number: int, kept: dict[str, Host]) -> Report:
    """Successive numbers cover the cluster. `kept` carries each node's counters from one visit to the next."""
    fleet = await read_fleet(transport)
    names = fleet.names
    for gone in kept.keys() - set(names):
        del kept[gone]
    parts = min(SWEEPS_TO_COVER, len(names) // SMALLEST_SWEEP + 1)
    # By its name alone, so that a node keeps its turn whichever others come and go.
    part = [name for name in names if crc32(name.encode()) % parts == number % parts]
    tally = await check_in_batches(_Gentle(transport), fleet, part, thorough=False, kept=kept)
    return replace(tally.report(), read_at=fleet.listing.at)
