"""What the ledger stores: versioned JSON entries, each holding the hash of the one before."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any, Self, TypeVar, cast
from uuid import uuid4

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from bot.ledger.connection import LedgerUnavailable
from diagnostics.errors import CannotAnswer
from diagnostics.masking import mask, mask_reason

VERSION = 1  # of entries, records and keys alike; it rises only when an older drainbot would misread them
GENESIS = "0" * 64
T = TypeVar("T")


class BadEntry(CannotAnswer):
    """Stored or exported text is not an entry that this version can read."""


class LaterFormat(BadEntry, LedgerUnavailable):
    """A later release wrote it."""

    def __init__(self, version: int) -> None:
        self.problem = f"is in format {version}, and this drainbot reads format {VERSION}; upgrade it."
        self.trouble = f"it is in format {version}"
        Exception.__init__(self, f"The audit log {self.problem}")


@dataclass(frozen=True, slots=True)
class Record:
    """One value in a table of current state. None stands for no record."""

    table: str
    key: str
    value: Any = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """An entry before it has its place in the chain. Values may be dataclasses or anything else that becomes JSON."""

    kind: str  # "request.approved", "node.out"
    text: str  # what happened, in a plain sentence for whoever reads the audit log
    id: str = field(default_factory=lambda: uuid4().hex)  # an id is stored once, however often it is appended
    cluster: str = ""
    nodes: tuple[str, ...] = ()
    by: str = ""  # a Slack user id or a cluster account; empty for the bot itself
    by_name: str = ""
    topic: str = ""  # the request or incident that it belongs to
    data: Any = field(default_factory=dict)
    writes: tuple[Record, ...] = ()  # kept in the entry, so that all state can be rebuilt from the entries
    expects: tuple[Record, ...] = ()  # nothing is appended unless these are still as they were read


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    v: int
    seq: int
    at: datetime
    kind: str
    text: str
    id: str
    cluster: str
    nodes: tuple[str, ...]
    by: str
    by_name: str
    topic: str
    data: dict[str, Any]
    writes: tuple[Record, ...]
    prev: str
    hash: str
    line: str = field(repr=False)  # the stored text

    @classmethod
    def parse(cls, line: str, without: str = "") -> Self:
        """`without` names a field that the line may have, and that is no part of the entry."""
        try:
            fields = json.loads(line)
            if fields["v"] > VERSION:
                raise LaterFormat(fields["v"])
            if without:
                fields.pop(without, None)
            return typed(cls, fields | {"line": canonical(fields)})
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise BadEntry("The audit log has an entry that cannot be read; run drainbot audit --verify.") from error

    @property
    def intact(self) -> bool:
        fields = json.loads(self.line)
        del fields["hash"]
        return self.hash == _digest(fields)


@dataclass(frozen=True, slots=True)
class Head:
    """The end of the chain. It is stored with the format of the whole ledger."""

    seq: int = 0
    millisecond: int = 0
    hash: str = GENESIS

    @property
    def position(self) -> str:
        """The last entry's id in the Redis stream."""
        return f"{self.millisecond}-{self.seq}"

    def after(self, entry: Entry) -> "Head":
        # Stream ids must rise even when one replica's clock is behind another's.
        return Head(entry.seq, max(self.millisecond, milliseconds(entry.at)), entry.hash)

    def dump(self) -> str:
        return f"{VERSION} {self.seq} {self.millisecond} {self.hash}" if self.seq else ""

    @classmethod
    def parse(cls, text: str) -> Self:
        version, *rest = text.split()
        if int(version) > VERSION:
            raise LaterFormat(int(version))
        seq, millisecond, digest = rest
        return cls(int(seq), int(millisecond), digest)

    @classmethod
    def load(cls, text: str | None) -> Self:
        """From what Redis holds."""
        try:
            return cls.parse(text) if text else cls()
        except ValueError as error:
            raise LedgerUnavailable("the record of its end is damaged", "restore it from an export") from error


def seal(draft: Draft, head: Head, at: datetime) -> Entry:
    """Give a draft its place after `head`."""
    fields = to_jsonable_python(draft, exclude={"expects"})
    fields |= {name: mask_all(fields[name]) for name in ("text", "data")}  # `writes` must stay as their writer expects
    fields |= {"v": VERSION, "seq": head.seq + 1, "at": to_jsonable_python(at), "prev": head.hash}
    fields["hash"] = _digest(fields)
    return typed(Entry, fields | {"line": canonical(fields)})


def mask_all(value: Any, name: str = "") -> Any:
    """JSON, with every text in it masked. A reason is masked as the cluster's client does, so the two compare."""
    if isinstance(value, dict):
        return {key: mask_all(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_all(item) for item in value]
    return _masked(value, name == "reason") if isinstance(value, str) else value


@lru_cache(4096)  # an entry about thousands of nodes says the same of each
def _masked(text: str, is_reason: bool) -> str:
    return mask_reason(text) if is_reason else mask(text)


def typed(kind: type[T], value: object) -> T:
    """Stored JSON, such as an entry's `data` or a record's value, as the dataclass that it was made from."""
    return cast(T, _adapter(cast(Any, kind)).validate_python(value))


def canonical(value: object) -> str:
    """The one way in which a value is written, so that equal values are equal text."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def stored_form(record: Record) -> str:
    return "" if record.value is None else canonical(to_jsonable_python(record.value))


def milliseconds(time: datetime) -> int:
    return max(0, int(time.timestamp() * 1000))


def _digest(fields: Mapping[str, Any]) -> str:
    return sha256(canonical(fields).encode()).hexdigest()


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
