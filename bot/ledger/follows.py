"""Who follows which job. This is no part of the audit log: it changes nothing, and is gone when the job ends."""

import json
from dataclasses import asdict, dataclass

from bot.ledger import keys
from bot.ledger.connection import plain_errors
from bot.ledger.store import Ledger

_MARK_IF_FOLLOWED = (
    "if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Follow:
    user: str  # a Slack id
    cluster: str
    job: str
    started: bool = False  # they know that it has

    @property
    def field(self) -> str:
        return f"{self.user}/{self.cluster}/{self.job}"


async def all_follows(ledger: Ledger) -> list[Follow]:
    with plain_errors():
        return [Follow(**json.loads(text)) for text in await ledger.redis.hvals(keys.FOLLOWS)]


async def add(ledger: Ledger, follow: Follow) -> None:
    with plain_errors():
        await ledger.redis.hsetnx(keys.FOLLOWS, follow.field, json.dumps(asdict(follow)))


async def update(ledger: Ledger, follow: Follow) -> None:
    """One that was cancelled meanwhile stays cancelled."""
    with plain_errors():
        await ledger.redis.eval(_MARK_IF_FOLLOWED, 1, keys.FOLLOWS, follow.field, json.dumps(asdict(follow)))


async def remove(ledger: Ledger, follow: Follow) -> None:
    with plain_errors():
        await ledger.redis.hdel(keys.FOLLOWS, follow.field)
