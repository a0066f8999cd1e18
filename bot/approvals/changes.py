"""The last thing that the bot did to each node's service: a reason that it set, or a return."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.ledger.entries import Record, typed
from bot.ledger.store import Ledger
from diagnostics.system import RELAPSE

TABLE = "node-changes"


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    requester: str
    note: str
    at: datetime
    reason: str  # that it left on the node; none, if it returned the node to service

    def is_author_of(self, reason: str) -> bool:
        return bool(self.reason) and reason.removesuffix(" : Not responding") == self.reason

    def relapsed_at(self, out_since: datetime) -> bool:
        return not self.reason and self.at.replace(microsecond=0) <= out_since <= self.at + RELAPSE


def record(cluster: str, node: str, change: Change | None = None) -> Record:
    return Record(TABLE, f"{cluster}/{node}", change)


async def latest_changes(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> dict[str, Change]:
    found = await ledger.values(TABLE, [f"{cluster}/{node}" for node in nodes])
    return {key.removeprefix(f"{cluster}/"): typed(Change, value) for key, value in found.items()}
