"""The two ways on after Redis has lost entries: restore an export, or accept the loss."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce
from itertools import islice
from pathlib import Path

import structlog
import webencodings

from bot.ledger import keys
from bot.ledger.connection import LedgerWentBack, plain_errors
from bot.ledger.entries import BadEntry, Draft, Entry, Head, LaterFormat, milliseconds, seal
from bot.ledger.export import END
from bot.ledger.store import PAGE, RECOVERY, Ledger, Query
from bot.ledger.verify import link_fault
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.words import count

RESTORED, LOSS_ACCEPTED = "ledger.restored", "ledger.loss-accepted"
_NO_DEADLINE = 2**40
_CLOCKS_DIFFER = timedelta(hours=1)  # a recovery may be run on another host than the bot

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Restoration:
    restored: int  # entries added
    end_proved: bool
    lost: int = 0  # entries that this host saw, after the export's last


async def restore(ledger: Ledger, path: Path) -> Restoration:
    """Load a whole export into a ledger that is empty or holds only its beginning."""
    start, last_seen = await ledger.stored_head(), ledger.last_head.read()
    end, end_proved = _check(path, start)
    if end == start:
        await ledger.head()  # if entries were lost, this export does not bring them back
        return Restoration(0, end_proved)

    with plain_errors():
        await _skip_groups_to(ledger, end)
    head, entries = start, islice(_entries(path), start.seq, end.seq)
    while batch := list(islice(entries, PAGE)):
        head = await _write(ledger, batch, head)
    result = Restoration(end.seq - start.seq, end_proved, max(0, last_seen.seq - end.seq))
    lacking = f", which lacks at least {result.lost:,} more" if result.lost else ""
    text = f"Restored {count(result.restored, 'entry', 'entries')} from an export{lacking}."
    await _record_recovery(ledger, Draft(kind=RESTORED, text=text), head, last_seen)
    return result


async def accept_loss(ledger: Ledger, account: str) -> Entry:
    """Go on from what Redis still holds. Another host may be the one that noticed, so this one need not have."""
    head, last_seen = await ledger.stored_head(), ledger.last_head.read()
    text = f"{account} accepted that any entries after entry {head.seq:,} are lost."
    try:
        await ledger.head()
    except LedgerWentBack as loss:
        text = f"{account} accepted that {loss.trouble}."
    return await _record_recovery(ledger, Draft(kind=LOSS_ACCEPTED, text=text, by=account), head, last_seen)


async def recovered_since(ledger: Ledger, entry: Entry) -> bool:
    """Whether entries that followed this one may have been lost."""
    recovery = (await ledger.record(RECOVERY.table, RECOVERY.key)).value
    return bool(recovery and recovery["seq"] > entry.seq)


async def recovered_between(ledger: Ledger, first: Entry, last: Entry) -> bool:
    """Whether entries that belonged between these two may have been lost."""
    if not await recovered_since(ledger, first):
        return False
    around = Query(kinds=(RESTORED, LOSS_ACCEPTED), since=first.at - _CLOCKS_DIFFER, until=last.at + _CLOCKS_DIFFER)
    return any(first.seq < entry.seq < last.seq for entry in await ledger.entries(around))


async def _record_recovery(ledger: Ledger, draft: Draft, head: Head, last_seen: Head) -> Entry:
    now = ledger.now()
    recovery = {"seq": head.seq + 1, "millisecond": max(milliseconds(now), last_seen.millisecond + 1)}
    entry = seal(replace(draft, writes=(replace(RECOVERY, value=recovery),)), head, now)
    await ledger.remember(await _write(ledger, [entry], head))
    log.info("audit", entry=json.loads(entry.line))
    return entry


async def _write(ledger: Ledger, entries: list[Entry], head: Head) -> Head:
    with plain_errors():
        if await ledger.write(entries, head, (), _NO_DEADLINE) != "ok":
            raise CannotAnswer("Something else wrote to the audit log; stop the bot, and start again.")
    return reduce(Head.after, entries, head)


async def _skip_groups_to(ledger: Ledger, end: Head) -> None:
    """What is restored has already been acted on and announced."""
    await ledger.redis.set(keys.RESTORED, end.position)
    if await ledger.redis.exists(keys.STREAM):
        for group in await ledger.redis.xinfo_groups(keys.STREAM):
            await ledger.redis.xgroup_destroy(keys.STREAM, group["name"])


def _check(path: Path, start: Head) -> tuple[Head, bool]:
    """Reads all of the file before any of it is stored. Returns its end, and whether the file proves that."""
    end, fits = Head(), start == Head()
    for entry in _entries(path):
        end = end.after(entry)
        fits = fits or end == start
    if not end.seq:
        raise BadInput(f"{path} holds no entries; give a file made by drainbot audit --export jsonl.")
    promised = json.loads(next(_lines(path))[1]).get(END)
    if promised not in (None, {"seq": end.seq, "hash": end.hash}):
        raise BadInput(f"{path} is not a whole export: it ends at entry {end.seq:,}, before the log did.")
    if not fits:
        raise BadInput(f"This Redis holds entries that {path} does not; restore into an empty Redis or state_dir.")
    return end, promised is not None


def _entries(path: Path) -> Iterator[Entry]:
    head = Head()
    for number, line in _lines(path):
        try:
            entry = Entry.parse(line, without=END)
        except LaterFormat as later:
            raise BadInput(f"Line {number} of {path} {later.problem}") from None
        except BadEntry:
            raise BadInput(f"Line {number} of {path} is not an entry of drainbot's audit log.") from None
        if fault := link_fault(head, entry):
            raise BadInput(f"{path} is not a whole export. Line {number}: {fault}")
        head = head.after(entry)
        yield entry


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a plain file; an export is read twice, so save it first.")
        with path.open("rb") as file:
            chunks, _ = webencodings.iter_decode(file, "utf-8")  # PowerShell redirects as UTF-16, and marks it so
            yield from ((number, line) for number, line in enumerate(_split(chunks), 1) if line.strip())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error


def _split(chunks: Iterator[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split("\n")
        yield from lines
    yield rest
