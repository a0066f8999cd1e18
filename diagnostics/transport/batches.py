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
        self._latest: tuple[set[str], asyncio.Task[T]] | None = None

    async def read(self, key: str) -> T:
        """The result of a read that included `key`."""
        if self._latest and key in self._latest[0] and not self._latest[1].done():
            return await asyncio.shield(self._latest[1])
        if not self._forming:
            keys = set[str]()
            self._forming = keys, asyncio.create_task(self._start(keys))
        keys, task = self._forming
        keys.add(key)
        return await asyncio.shield(task)

    async def _start(self, keys: set[str]) -> T:
        loop = asyncio.get_running_loop()
        if self._latest and (len(self._latest[0]) > 1 or not self._latest[1].done()):
            await asyncio.sleep(self._not_before - loop.time())
        self._latest, self._forming, self._not_before = self._forming, None, loop.time() + self._seconds
        return await self._read(keys)
