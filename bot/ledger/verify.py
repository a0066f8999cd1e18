"""Walks the chain, and compares everything derived from it with what Redis holds."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from bot.ledger import keys
from bot.ledger.connection import LedgerWentBack, plain_errors
from bot.ledger.entries import BadEntry, Entry, Head, stored_form
from bot.ledger.store import PAGE, Ledger
from diagnostics.words import listed

MOST_FAULTS = 20
# A script, because a full Redis refuses a transaction. KEYS are the head, the stream, the ids and then the tables.
_SNAPSHOT = """#!lua flags=no-writes
local replies = {redis.call('GET', KEYS[1]), redis.call('XLEN', KEYS[2]), redis.call('HLEN', KEYS[3])}
for number = 4, #KEYS do replies[number] = redis.call('HGETALL', KEYS[number]) end
return replies"""


@dataclass(frozen=True, slots=True)
class Verification:
    entries: int
    head: str  # the last entry's hash
    faults: tuple[str, ...]


def link_fault(head: Head, entry: Entry) -> str | None:
    """What is wrong with `entry` as the one after `head`."""
    if not entry.intact:
        return f"Entry {entry.seq} was edited: it does not match its hash."
    if entry.seq == head.seq + 2:
        return f"Entry {head.seq + 1} is missing."
    if entry.seq > head.seq + 2:
        return f"Entries {head.seq + 1} to {entry.seq - 1} are missing."
    if entry.seq != head.seq + 1:
        return f"Entry {entry.seq} is out of order, after entry {head.seq}."
    if entry.prev != head.hash:
        return f"Entry {entry.seq} does not follow entry {head.seq}: one of them was replaced."
    return None


async def verify(ledger: Ledger, known_hash: str = "") -> Verification:
    """Safe while the bot writes. `known_hash` is that of any entry, from a copy kept outside Redis."""
    walk = _Walk(ledger, known_hash)
    with plain_errors():
        await walk.up_to(await ledger.stored_head())
        # The state is read at one instant, and the walk then catches up with that instant.
        tables = sorted({*walk.tables, *[key async for key in ledger.redis.scan_iter(keys.table("*"), count=PAGE)]})
        names = [keys.HEAD, keys.STREAM, keys.IDS, *tables]
        stored_head, length, ids, *flat = await ledger.redis.eval(_SNAPSHOT, len(names), *names)
        contents = [dict(zip(table[::2], table[1::2], strict=True)) for table in flat]
        head = Head.load(stored_head)
        await walk.up_to(head)

    faults = walk.faults
    if walk.head.seq < head.seq:
        faults.append(f"The log was cut off: it ends at entry {walk.head.seq}, and should end at {head.seq}.")
    elif walk.head.hash != head.hash or length != walk.count:
        faults.append("The last entry is not the one that drainbot wrote last.")
    try:
        await ledger.head()
    except LedgerWentBack as loss:
        faults.append(f"{loss.trouble}.")
    if not walk.met_known_hash:
        faults.append(f"No entry has the hash {known_hash}: the log was cut off or rewritten since then.")
    if not faults:  # a broken chain would explain all of the rest
        faults += _state_faults(walk.tables, dict(zip(tables, contents, strict=True)))
        if walk.unindexed:
            faults.append(f"Queries would miss entries: the index of {listed(sorted(walk.unindexed))} was changed.")
        if ids != walk.count:
            faults.append(f"The list of entry ids has {ids:,} items, for {walk.count:,} entries.")
    return Verification(walk.count, walk.head.hash, tuple(faults[:MOST_FAULTS]))


class _Walk:
    def __init__(self, ledger: Ledger, known_hash: str) -> None:
        self._ledger, self._known_hash = ledger, known_hash
        self._start = "-"
        self.head, self.count = Head(), 0
        self.met_known_hash = not known_hash
        self.faults: list[str] = []
        self.tables: dict[str, dict[str, str]] = defaultdict(dict)
        self.unindexed: set[str] = set()

    async def up_to(self, end: Head) -> None:
        async for page in self._ledger.pages(keys.STREAM, self._start):
            rows = [row for row in page if tuple(map(int, row[0].split("-"))) <= (end.millisecond, end.seq)]
            indexed: dict[str, list[str]] = defaultdict(list)
            for position, fields in rows:
                self._start = f"({position}"
                for index in self._step(position, fields.get("entry", "")):
                    indexed[index].append(position)
            await self._check_indexes(indexed)
            if len(rows) < len(page):
                return

    def _step(self, position: str, line: str) -> list[str]:
        """Take in one entry, and return the indexes that must list it."""
        self.count += 1
        try:
            entry = Entry.parse(line)
        except BadEntry:
            self.faults.append(f"The entry at position {position} of the stream cannot be read.")
            return []
        fault = link_fault(self.head, entry)
        self.head = self.head.after(entry)
        if fault or entry.line != line or (position != self.head.position and not self.faults):
            self.faults.append(fault or f"Entry {entry.seq} was rewritten or moved.")
        if entry.hash == self._known_hash:
            self.met_known_hash = True
        for record in entry.writes:
            table = self.tables[keys.table(record.table)]
            table[record.key] = stored_form(record)
            if record.value is None:
                del table[record.key]
        return keys.indexes(entry)

    async def _check_indexes(self, indexed: dict[str, list[str]]) -> None:
        reads = self._ledger.redis.pipeline(transaction=False)
        for index, positions in indexed.items():
            reads.xrange(index, positions[0], positions[-1])
        for (index, positions), rows in zip(indexed.items(), await reads.execute(), strict=True):
            if [position for position, _ in rows] != positions:
                self.unindexed.add(index.split(":", 3)[3])


def _state_faults(rebuilt: dict[str, dict[str, str]], stored: dict[str, Any]) -> list[str]:
    faults = []
    for table, records in stored.items():
        if changed := sorted({key for key, _ in records.items() ^ rebuilt[table].items()}):
            name = table.removeprefix(keys.table(""))
            faults.append(f'The state "{name}" is not what the entries say, for {listed(changed)}.')
    return faults
