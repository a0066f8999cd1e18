"""Entries out of Redis, as JSON Lines or CSV."""

import csv
import json
from collections.abc import AsyncIterable, AsyncIterator
from typing import TextIO

from bot.ledger.entries import Entry, Head, canonical
from bot.ledger.lookup import masked
from bot.ledger.store import Ledger, Query
from bot.ledger.verify import link_fault
from diagnostics.errors import CannotAnswer
from diagnostics.hostlist import fold
from diagnostics.words import moment

END = "export_end"  # a field that only the first line has: a file that was cut off still says where it should end
COLUMNS = ("seq", "at", "kind", "cluster", "nodes", "by", "by_name", "topic", "text", "data", "hash", "v")
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets read the full-width forms too
_CONTROLS = {code: "\ufffd" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"}


async def whole_log(ledger: Ledger, end: Head) -> AsyncIterator[Entry]:
    """Every entry up to `end`. A broken chain raises only after the last, so that what is left can still be saved."""
    head, faults = Head(), []
    async for entry in ledger.scan(Query()):
        if entry.seq > end.seq:
            break
        if fault := link_fault(head, entry):
            faults.append(fault)
        head = head.after(entry)
        yield entry
    if head.hash != end.hash:
        faults.append(f"It ends at entry {head.seq}, and should end at {end.seq}.")
    if faults:
        raise CannotAnswer(
            f"The audit log is damaged, so this export cannot be restored. {faults[0]} "
            "Keep your earlier export, and run drainbot audit --verify."
        )


async def write_json_lines(entries: AsyncIterable[Entry], end: Head, file: TextIO) -> None:
    """As they are stored, secrets and all, or the chain could not be checked."""
    first = True
    async for entry in entries:
        if first:
            file.write(canonical(json.loads(entry.line) | {END: {"seq": end.seq, "hash": end.hash}}) + "\n")
        else:
            file.write(entry.line + "\n")
        first = False


async def write_csv(entries: AsyncIterable[Entry], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    async for stored in entries:
        entry = masked(stored)
        shown = {"at": moment(entry.at), "nodes": fold(entry.nodes), "data": json.dumps(entry.data, ensure_ascii=False)}
        writer.writerow(_cell(str(shown.get(column, getattr(entry, column)))) for column in COLUMNS)


def _cell(text: str) -> str:
    text = text.translate(_CONTROLS)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\n")) else text
