"""Pins: nodes that no request may return to service until the pin is lifted. A node may have several."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from bot.ledger.entries import Record, mask_all, typed
from bot.ledger.store import Ledger
from diagnostics.hostlist import fold
from diagnostics.words import moment

TABLE = "pins"
SET, CLEARED = "pin.set", "pin.cleared"


@dataclass(frozen=True, slots=True)
class Pin:
    why: str
    by: str  # a name, for showing
    at: datetime
    by_id: str = ""  # an earlier release did not store it

    def __str__(self) -> str:
        return f'pinned "do not resume" by {self.by} ({moment(self.at)}): {self.why}'


Pins = tuple[Pin, ...]  # of one node, oldest first


def record(cluster: str, node: str, pins: Pins = ()) -> Record:
    """The latest pin, with the others inside it, so that a node with one is stored as it always was."""
    value = asdict(pins[-1]) | ({"earlier": pins[:-1]} if pins[1:] else {}) if pins else None
    return Record(TABLE, f"{cluster}/{node}", value)


async def records(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, Record]:
    """By node, ready to be a draft's `expects`."""
    return dict(zip(nodes, await ledger.records(TABLE, [record(cluster, node).key for node in nodes]), strict=True))


def pins_in(value: Any) -> Pins:
    return tuple(typed(Pin, mask_all(pin)) for pin in (*value.get("earlier", ()), value)) if value else ()


async def pinned(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, Pins]:
    return {
        node: pins_in(found.value) for node, found in (await records(ledger, cluster, nodes)).items() if found.value
    }


async def all_pins(ledger: Ledger, cluster: str) -> dict[str, Pins]:
    prefix, table = record(cluster, "").key, await ledger.table(TABLE)
    return {key.removeprefix(prefix): pins_in(value) for key, value in table.items() if key.startswith(prefix)}


def in_words(pins: Pins) -> str:
    return "; ".join(map(str, pins))


def sentences(pins: Mapping[str, Pins]) -> list[str]:
    nodes_by_pin = defaultdict(list)
    for node, own in pins.items():
        for pin in own:
            nodes_by_pin[pin].append(node)
    return [f"{fold(nodes)} {'is' if len(nodes) == 1 else 'are'} {pin}" for pin, nodes in nodes_by_pin.items()]
