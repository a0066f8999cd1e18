"""Each node's latest returns to service, and whether they held."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.ledger.entries import typed
from bot.ledger.store import Ledger


@dataclass(frozen=True, slots=True)
class Return:
    at: datetime
    words: str  # kim's resume ("new PSU")
    held: bool = True  # so far


def returns_table(cluster: str) -> str:
    return f"returns/{cluster}"


async def returns_of(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, tuple[Return, ...]]:
    """Oldest first."""
    records = await ledger.records(returns_table(cluster), nodes)
    return {record.key: typed(tuple[Return, ...], record.value) for record in records if record.value}
