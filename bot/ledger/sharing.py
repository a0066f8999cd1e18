"""How replicas share work: a consumer group for work that any may do, a lease for work that one must do alone."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any
from uuid import uuid4

import structlog
from redis.exceptions import ResponseError

from bot.ledger import keys
from bot.ledger.connection import LedgerUnavailable, plain_errors
from bot.ledger.entries import BadEntry, Entry, LaterFormat
from bot.ledger.store import PAGE, Ledger
from diagnostics.errors import Refusal

RECLAIM_SECONDS = 8.0
LEASE_SECONDS = 8.0
CONSUMER = "drainbot"  # one name will do: an entry is told to be abandoned by its idle time

# A full Redis must still give out leases, or nobody would be left to say that it is full.
_TAKE_LEASE = """#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1"""
_DROP_LEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"

Handler = Callable[[list[Entry]], Awaitable[None]]
Loop = Callable[[], Coroutine[Any, Any, None]]  # background work, which runs until it is cancelled

log = structlog.get_logger()


class Follower:
    """Hands each entry of the given kinds to `handle` on one replica, at least once.

    `handle` gets the waiting entries of one topic, and never runs twice at once for a topic in one process. If it
    raises or its replica dies, they come again after `reclaim_seconds`, so it must work from current state. Those
    that met a Refusal also come again ahead of any later entry of their topic.
    """

    def __init__(
        self,
        ledger: Ledger,
        group: str,
        kinds: Collection[str],
        handle: Handler,
        reclaim_seconds: float = RECLAIM_SECONDS,
    ) -> None:
        self._redis = ledger.redis
        self._group, self._kinds, self._handle = group, kinds, handle
        self._reclaim_ms = int(reclaim_seconds * 1000)
        self._held: set[str] = set()  # positions that are waiting or in hand here
        self._waiting: dict[str, dict[str, Entry]] = {}  # by topic, then position
        self._refused: dict[str, dict[str, Entry]] = {}
        self._workers: set[asyncio.Task[None]] = set()
        self._reclaim_from = "0"

    async def run(self, grace_seconds: float = 0) -> None:
        """Until cancelled; the work in hand then has `grace_seconds` to finish."""
        trouble = ""
        try:
            while True:
                try:
                    with plain_errors():
                        await self._dispatch(await self._read())
                    trouble = ""
                except LedgerUnavailable as error:
                    if trouble != error.trouble:
                        log.warning("cannot follow the ledger", group=self._group, why=str(error))
                    trouble = error.trouble
                    await asyncio.sleep(self._reclaim_ms / 4000)
        finally:
            if self._workers:
                await asyncio.wait(self._workers, timeout=grace_seconds)
            for worker in self._workers:
                worker.cancel()
            await asyncio.gather(*self._workers, return_exceptions=True)

    async def _read(self) -> list[Any]:
        place = (keys.STREAM, self._group, CONSUMER)
        try:
            if self._held:  # resets their idle time, so that slow work is not taken for abandoned
                await self._redis.xclaim(*place, 0, list(self._held), justid=True)
            self._reclaim_from, rows, *_ = await self._redis.xautoclaim(
                *place, self._reclaim_ms, self._reclaim_from, count=PAGE
            )
            block = min(1000, self._reclaim_ms // 4)
            new = await self._redis.xreadgroup(self._group, CONSUMER, {keys.STREAM: ">"}, count=PAGE, block=block)
        except ResponseError as error:
            if "NOGROUP" not in str(error):
                raise
            await self._create_group()
            return []
        return [*rows, *(new[0][1] if new else ())]

    async def _create_group(self) -> None:
        start = await self._redis.get(keys.RESTORED) or "0"
        try:
            await self._redis.xgroup_create(keys.STREAM, self._group, start, mkstream=True)
        except ResponseError as error:
            if "BUSYGROUP" not in str(error):  # another replica was first
                raise

    async def _dispatch(self, rows: list[Any]) -> None:
        unwanted = []
        for position, fields in rows:
            try:
                entry = Entry.parse(fields.get("entry", ""))
            except BadEntry as error:  # stays pending, for a newer replica that can read it
                log.error("cannot read an entry", position=position, why=str(error))
                continue
            if entry.kind not in self._kinds:
                unwanted.append(position)
            elif position not in self._held:
                self._queue(position, entry)
        if unwanted:
            await self._redis.xack(keys.STREAM, self._group, *unwanted)

    def _queue(self, position: str, entry: Entry) -> None:
        self._held.add(position)
        if entry.topic not in self._waiting:
            worker = asyncio.create_task(self._work(entry.topic))
            self._workers.add(worker)
            worker.add_done_callback(self._workers.discard)
        self._waiting.setdefault(entry.topic, {})[position] = entry

    async def _work(self, topic: str) -> None:
        while self._waiting[topic]:
            batch, self._waiting[topic] = self._refused.pop(topic, {}) | self._waiting[topic], {}
            self._held |= batch.keys()
            try:
                await self._handle(sorted(batch.values(), key=lambda entry: entry.seq))
                with plain_errors():
                    await self._redis.xack(keys.STREAM, self._group, *batch)
            except Refusal as error:
                self._refused[topic] = batch
                log.warning("will try again", group=self._group, topic=topic, why=str(error))
            except Exception:
                log.exception("will try again", group=self._group, topic=topic)
            self._held -= batch.keys()
        del self._waiting[topic]


async def lead(
    ledger: Ledger,
    name: str,
    work: Callable[[], Awaitable[None]],
    seconds: float = LEASE_SECONDS,
    without_ledger: bool = False,
) -> None:
    """Until cancelled, run `work` whenever this replica holds the lease, and cancel it once that is in doubt.

    With `without_ledger`, every replica also runs it while Redis gives out no lease. That, and a frozen process that
    overruns its lease, are why whatever `work` writes still needs its `expects`.
    """
    token, trouble = uuid4().hex, ""

    async def take() -> bool:
        nonlocal trouble
        try:
            with plain_errors():
                async with asyncio.timeout(seconds / 2):
                    await ledger.stored_head()  # a replica that cannot read its format leaves the work to one that can
                    taken = await ledger.redis.eval(_TAKE_LEASE, 1, keys.lease(name), token, int(seconds * 1000))
        except LedgerUnavailable as error:
            if trouble != error.trouble:
                log.warning("cannot take a lease", lease=name, why=str(error))
            trouble = error.trouble
            return without_ledger and not isinstance(error, LaterFormat)
        trouble = ""
        return bool(taken)

    async def work_while_held() -> None:
        task = asyncio.ensure_future(work())
        try:
            while not (await asyncio.wait([task], timeout=seconds / 4))[0] and await take():
                pass
        finally:
            task.cancel()
            (error,) = await asyncio.gather(task, return_exceptions=True)
            if isinstance(error, Exception):
                log.error("work under a lease failed", lease=name, exc_info=error)

    try:
        while True:
            if await take():
                await work_while_held()
            await asyncio.sleep(seconds / 8)
    finally:
        with suppress(LedgerUnavailable), plain_errors():
            await ledger.redis.eval(_DROP_LEASE, 1, keys.lease(name), token)
