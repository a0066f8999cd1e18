"""What `audit` asks of the ledger, in Slack and in the terminal."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bot.ledger.connection import LedgerWentBack
from bot.ledger.entries import Entry, canonical, mask_all
from bot.ledger.store import Ledger, Query
from diagnostics.errors import BadInput
from diagnostics.hostlist import expand
from diagnostics.threads import compute
from diagnostics.words import clip

MOST_NODES = 1000
SPAN = re.compile(r"([0-9]+) ?(min|m|h|d|w)")
_UNITS = {"m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True, slots=True)
class Found:
    entries: list[Entry]  # oldest first, and masked
    more: bool  # there are older ones
    hostlist: str = ""  # the words that were taken for nodes or jobs
    loss: str = ""  # what Redis has lost, if anything


async def latest(ledger: Ledger, query: Query, hostlist: str, most: int) -> Found:
    entries = await _merged(ledger, query, hostlist, most + 1)
    found = Found(await compute(list, map(masked, entries[-most:])), len(entries) > most, hostlist)
    try:
        await ledger.head()
    except LedgerWentBack as loss:
        return replace(found, loss=str(loss))
    return found


async def every(ledger: Ledger, query: Query, hostlist: str) -> AsyncIterator[Entry]:
    if hostlist:
        for entry in await _merged(ledger, query, hostlist, None):
            yield entry
    else:
        async for entry in ledger.scan(query):
            yield entry


async def nodes_or_person(ledger: Ledger, query: Query, words: Sequence[str]) -> tuple[Query, str]:
    """The query and the hostlist that the words mean. A word is a person's name if the ledger knows it only as that."""

    async def known(by: str, word: str) -> str:
        for spelling in (word, word.lower()):
            if await ledger.entries(Query(node=spelling) if by == "node" else Query(person=spelling), last=1):
                return spelling
        return ""

    nodes = []
    for word in words:
        if node := await known("node", word):
            nodes.append(node)
        elif not query.person and (person := await known("person", word)):
            query = replace(query, person=person)
        else:
            nodes.append(word)
    return query, " ".join(nodes)


def masked(entry: Entry) -> Entry:
    """For showing. An entry keeps the bytes that it was stored with, and an earlier release masked less."""
    stored = json.loads(entry.line)
    return entry if (shown := mask_all(stored)) == stored else Entry.parse(canonical(shown))


def time_meant(text: str, now: datetime) -> datetime:
    """`3d` is three days ago. A date or time without a zone is in this host's."""
    try:
        if ago := SPAN.fullmatch(text.strip().lower()):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        time = datetime.fromisoformat(text.strip())
        return time if time.tzinfo else time.astimezone()
    except (ValueError, OverflowError):
        raise BadInput(f'"{clip(text, 40)}" is not a time; write 12h, 3d, 2026-03-01 or 2026-03-01T09:00Z.') from None


async def _merged(ledger: Ledger, query: Query, hostlist: str, last: int | None) -> list[Entry]:
    found: dict[int, Entry] = {}
    for node in expand(hostlist, MOST_NODES) or [""]:
        found |= {entry.seq: entry for entry in await ledger.entries(replace(query, node=node), last)}
    return [found[seq] for seq in sorted(found)]
