"""Lets questions about different jobs share their reads, so that a crowd costs the controller little more than one."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

INTERVAL_SECONDS = 1.0

T = TypeVar("T")


class Batches(Generic[T]):
    """A question is read for at once, unless it meets others. Then at most one read starts in each interval."""

    def __init__(self, read: Callable[[set[str]], Awaitable[T]], seconds: float = INTERVAL_SECONDS) -> None:
        self._read, self._seconds = read, seconds
        self._not_before = 0.0
        self._forming: tuple[set[str], asyncio.Task[T]] | None = None
        self._under_way: tuple[set[str], asyncio.Task[T]] | None = None  # the latest, until it ends
        self._crowded = False  # the latest was for several keys

    async def read(self, key: str) -> T:
        """The result of a read that included `key`."""
        if self._under_way and key in self._under_way[0]:
            return await asyncio.shield(self._under_way[1])
        if not self._forming:
            keys = set[str]()
            self._forming = keys, asyncio.create_task(self._start(keys))
        keys, task = self._forming
        keys.add(key)
        return await asyncio.shield(task)

    async def _start(self, keys: set[str]) -> T:
        loop = asyncio.get_running_loop()
        if self._crowded or self._under_way:
            await asyncio.sleep(self._not_before - loop.time())
        self._under_way, self._forming = self._forming, None
        self._crowded, self._not_before = len(keys) > 1, loop.time() + self._seconds
        try:
            return await self._read(keys)
        finally:
            if self._under_way and self._under_way[0] is keys:
                self._under_way = None
