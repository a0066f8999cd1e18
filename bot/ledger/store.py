"""The ledger: one way to append, and reads of its entries and of the state that they wrote."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import uuid4

import structlog

from bot.ledger import keys
from bot.ledger.connection import TIMEOUT_SECONDS, Connection, LedgerWentBack, connect, plain_errors
from bot.ledger.entries import Draft, Entry, Head, Record, mask_all, milliseconds, seal, stored_form
from bot.ledger.last_head import LastHead
from bot.ledger.private import private_redis

APPEND = files("bot.ledger").joinpath("append.lua").read_text()
PAGE = 500
REPLICA_WAIT_MS = 500
CLOCK_SKEW_MS = 60_000  # between replicas
RECOVERY = Record("ledger", "recovered")  # the seq and millisecond of the last restore or accepted loss

log = structlog.get_logger()


class Conflict(Exception):
    """A record is no longer as it was read, so nothing was appended. Read it again and decide afresh."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    """Entries that meet every condition given."""

    node: str = ""
    person: str = ""  # an id or a name
    topic: str = ""
    cluster: str = ""
    kinds: Collection[str] = ()
    since: datetime | None = None
    until: datetime | None = None

    def source(self) -> str:
        """The narrowest stream that holds them all."""
        choices = (("topic", self.topic), ("node", self.node), ("person", self.person))
        return next((keys.index(by, value) for by, value in choices if value), keys.STREAM)

    def admits(self, entry: Entry) -> bool:
        return (
            (not self.node or self.node in entry.nodes)
            and (not self.person or self.person in (entry.by, entry.by_name))
            and self.topic in ("", entry.topic)
            and self.cluster in ("", entry.cluster)
            and (not self.kinds or entry.kind in self.kinds)
            and (self.since is None or entry.at >= self.since)
            and (self.until is None or entry.at < self.until)
        )


class Ledger:
    """Every method raises LedgerUnavailable, within seconds, when Redis is down, full or hanging.

    Once Redis has lost entries, they can still be listed, but nothing is appended and no state is read.
    """

    def __init__(self, connection: Connection, last_head: LastHead | None = None) -> None:
        self.redis = connection.redis  # use it only inside `plain_errors`
        self.now: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.last_head = last_head or LastHead()
        self._fails_over = connection.fails_over
        self._turn = asyncio.Lock()  # writers in one process queue up, rather than race for the head

    async def append(self, *drafts: Draft) -> list[Entry]:
        """Store all the drafts or none, and return those that are new. May raise Conflict."""
        with plain_errors():
            async with asyncio.timeout(2 * TIMEOUT_SECONDS):
                await self._turn.acquire()
            try:
                entries = await self._append(list({draft.id: draft for draft in drafts}.values()))
            finally:
                self._turn.release()
        for entry in entries:
            fields = json.loads(entry.line)
            log.info("audit", entry=fields | {"writes": mask_all(fields["writes"])})
        return entries

    async def _append(self, drafts: list[Draft]) -> list[Entry]:
        entries: list[Entry] = []
        outcome = ""
        while drafts:
            head, positions, (seconds, _) = await self._read(("HMGET", keys.IDS, *(d.id for d in drafts)), ("TIME",))
            if entries and await self._holds(entries[-1]):
                return entries  # the reply was lost, and the client's retry ran into its own write
            drafts = [draft for draft, position in zip(drafts, positions, strict=True) if not position]
            if drafts and outcome == "conflict":
                raise Conflict
            entries = _chain(drafts, head, self.now().astimezone(UTC))
            expects = [record for draft in drafts for record in draft.expects]
            if not entries or (outcome := await self.write(entries, head, expects, seconds + TIMEOUT_SECONDS)) == "ok":
                break
        if entries:
            await self.remember(reduce(Head.after, entries, head))
        return entries

    async def _holds(self, entry: Entry) -> bool:
        position = await self.redis.hget(keys.IDS, entry.id)
        return bool(position) and await self._fetch([position]) == [entry]

    async def write(self, entries: Sequence[Entry], head: Head, expects: Sequence[Record], deadline: int) -> str:
        """Run append.lua, the only writer of the chain and of the state. `deadline` is by Redis's clock."""
        names, plan = _plan(entries, head, expects)
        calls = self.redis.pipeline(transaction=False)
        calls.eval(APPEND, len(names), *names, json.dumps(plan | {"deadline": deadline}))
        if self._fails_over:
            calls.wait(1, REPLICA_WAIT_MS)
        outcome: str = (await calls.execute())[0]
        if outcome == "late":
            raise TimeoutError
        return outcome

    async def remember(self, head: Head) -> None:
        """From now on, a Redis that lacks this entry has lost entries."""
        await asyncio.to_thread(self.last_head.write, head)

    async def head(self) -> Head:
        head: Head = (await self._read())[0]
        return head

    async def stored_head(self) -> Head:
        """As Redis has it, even if entries were lost."""
        with plain_errors():
            return Head.load(await self.redis.get(keys.HEAD))

    async def record(self, table: str, key: str) -> Record:
        """As it is now, ready to be a draft's `expects`."""
        return (await self.records(table, [key]))[0]

    async def records(self, table: str, wanted: Sequence[str]) -> list[Record]:
        found = await self.values(table, wanted)
        return [Record(table, key, found.get(key)) for key in wanted]

    async def values(self, table: str, wanted: Sequence[str]) -> dict[str, Any]:
        """By key, for those that have one."""
        texts = (await self._read(("HMGET", keys.table(table), *wanted)))[1] if wanted else []
        return {key: json.loads(text) for key, text in zip(wanted, texts, strict=True) if text}

    async def table(self, name: str) -> dict[str, Any]:
        _, records = await self._read(("HGETALL", keys.table(name)))
        return {key: json.loads(text) for key, text in records.items()}

    async def _read(self, *commands: Sequence[str]) -> list[Any]:
        """The head and each command's reply, unless the ledger is in a later format or has lost entries."""
        last = self.last_head.read()  # before Redis is read, or a new entry would look like a lost one
        reads = self.redis.pipeline(transaction=False)  # a full Redis refuses even a transaction that only reads
        reads.get(keys.HEAD).xrange(keys.STREAM, last.position, last.position)
        reads.hget(keys.table(RECOVERY.table), RECOVERY.key)
        for command in commands:
            reads.execute_command(*command)
        with plain_errors():
            stored_head, rows, recovered, *replies = await reads.execute()
        head = Head.load(stored_head)
        still_there = head.seq >= last.seq and any(last.hash in fields.get("entry", "") for _, fields in rows)
        if last.seq and not still_there and not _forgiven(last, recovered):
            ends = f"it ends at entry {head.seq:,}" if head.seq else "it is empty"
            raise LedgerWentBack(
                f"Redis has lost entries ({ends}, and entry {last.seq:,} is {_fate(last, head)})",
                "pins and decisions may be missing, so changes are refused until an administrator runs "
                "drainbot audit --restore FILE or drainbot audit --accept-loss",
            )
        if head != last and self.last_head.read() == last:  # another replica wrote it
            await self.remember(head)
        return [head, *replies]

    async def entries(self, query: Query, last: int | None = None) -> list[Entry]:
        """Oldest first: all of them, or the `last` few."""
        if last is None:
            return [entry async for entry in self.scan(query)]
        found: list[Entry] = []
        async for entry in self.scan(query, newest_first=True, page=min(max(last, 20), PAGE)):
            found.append(entry)
            if len(found) >= last:
                break
        return found[:last][::-1]

    async def scan(self, query: Query, newest_first: bool = False, page: int = PAGE) -> AsyncIterator[Entry]:
        source = query.source()
        end = await self._end(query.until)
        async for rows in self.pages(source, _start(query.since), end, newest_first, page):
            entries = _parse(rows) if source == keys.STREAM else await self._fetch(position for position, _ in rows)
            for entry in filter(query.admits, entries):
                yield entry

    async def _end(self, until: datetime | None) -> str:
        """A position beyond which no entry is older than `until`.

        After an entry from a clock that was ahead, later ones share its millisecond, so all of those are included.
        """
        if until is None:
            return "+"
        with plain_errors():
            rows = await self.redis.xrange(keys.STREAM, min=milliseconds(until) + CLOCK_SKEW_MS, count=1)
        return str(rows[0][0]).partition("-")[0] if rows else "+"

    async def histories(
        self, cluster: str, nodes: Sequence[str], since: datetime | None = None, last: int = 200
    ) -> dict[str, list[Entry]]:
        """The `last` entries of each of many nodes, oldest first, in a few round trips."""
        with plain_errors():
            reads = self.redis.pipeline(transaction=False)
            for node in nodes:
                reads.xrevrange(keys.index("node", node), min=_start(since), count=last)
            found = [{_seq(position): position for position, _ in reversed(rows)} for rows in await reads.execute()]
        entries = await self._fetch({position for positions in found for position in positions.values()})
        by_seq = {entry.seq: entry for entry in filter(Query(cluster=cluster, since=since).admits, entries)}
        return {node: [by_seq[seq] for seq in seqs if seq in by_seq] for node, seqs in zip(nodes, found, strict=True)}

    async def pages(
        self, stream: str, start: str = "-", end: str = "+", newest_first: bool = False, size: int = PAGE
    ) -> AsyncIterator[list[tuple[str, dict[str, str]]]]:
        read, bounds = (self.redis.xrevrange if newest_first else self.redis.xrange), {"min": start, "max": end}
        while True:
            with plain_errors():
                rows = await read(stream, **bounds, count=size)
            yield rows
            if len(rows) < size:
                return
            bounds["max" if newest_first else "min"] = f"({rows[-1][0]}"

    async def first_time(self, name: str, seconds: int) -> bool:
        """Whether no replica has asked this of `name` within the last `seconds`."""
        token = uuid4().hex
        with plain_errors():
            return await self.redis.set(keys.seen(name), token, nx=True, get=True, ex=seconds) in (None, token)

    async def _fetch(self, positions: Iterable[str]) -> list[Entry]:
        with plain_errors():
            reads = self.redis.pipeline(transaction=False)
            for position in positions:
                reads.xrange(keys.STREAM, position, position)
            return _parse(row for rows in await reads.execute() for row in rows)


@asynccontextmanager
async def open_ledger(redis_url: str | None, state_dir: Path) -> AsyncIterator[Ledger]:
    """The ledger at `redis_url`, or without one in a private Redis in `state_dir`."""
    async with connect(redis_url) if redis_url else private_redis(state_dir) as connection:
        yield Ledger(connection, LastHead.of(redis_url, state_dir))


def _forgiven(last: Head, recovered: str | None) -> bool:
    """Whether an administrator, on whichever host, has recovered the log since this host saw `last`."""
    return recovered is not None and last.millisecond < json.loads(recovered)["millisecond"]


def _fate(last: Head, head: Head) -> str:
    return "gone" if last.seq > head.seq else "not the one that was written"


def _chain(drafts: Sequence[Draft], head: Head, at: datetime) -> list[Entry]:
    entries = []
    for draft in drafts:
        entries.append(seal(draft, head, at))
        head = head.after(entries[-1])
    return entries


def _plan(entries: Sequence[Entry], head: Head, expects: Sequence[Record]) -> tuple[list[str], dict[str, Any]]:
    """The KEYS and the argument of append.lua."""
    numbers = {keys.STREAM: 1, keys.HEAD: 2, keys.IDS: 3}

    def number(key: str) -> int:
        return numbers.setdefault(key, len(numbers) + 1)

    def cells(records: Sequence[Record]) -> list[dict[str, Any]]:
        return [{"table": number(keys.table(r.table)), "key": r.key, "value": stored_form(r)} for r in records]

    plan: dict[str, Any] = {"old_head": head.dump(), "expects": cells(expects), "entries": []}
    for entry in entries:
        head = head.after(entry)
        indexes = [number(key) for key in keys.indexes(entry)]
        row = {"id": entry.id, "position": head.position, "line": entry.line}
        plan["entries"].append(row | {"indexes": indexes, "writes": cells(entry.writes)})
    return list(numbers), plan | {"new_head": head.dump()}


def _parse(rows: Iterable[tuple[str, dict[str, str]]]) -> list[Entry]:
    return [Entry.parse(fields.get("entry", "")) for _, fields in rows]


def _start(since: datetime | None) -> str:
    return str(milliseconds(since)) if since else "-"


def _seq(position: str) -> int:
    return int(position.partition("-")[2])
