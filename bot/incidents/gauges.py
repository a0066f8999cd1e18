"""How fresh the watcher's knowledge is. A poll or a probe that finds nothing new leaves no entry in the ledger."""

from collections import Counter
from datetime import datetime, timedelta

from bot.incidents.records import SEVERAL, absences, load_many
from bot.ledger.connection import plain_errors
from bot.ledger.keys import POLLED, seen
from bot.ledger.store import Ledger


async def mark_polled(ledger: Ledger, cluster: str, at: datetime) -> None:
    with plain_errors():
        await ledger.redis.hset(POLLED, cluster, at.isoformat())


async def last_polls(ledger: Ledger) -> dict[str, datetime]:
    """When each cluster was last read successfully."""
    with plain_errors():
        return {name: datetime.fromisoformat(at) for name, at in (await ledger.redis.hgetall(POLLED)).items()}


async def mark_probed(ledger: Ledger, number: int, at: datetime) -> None:
    with plain_errors():
        await ledger.redis.set(seen(f"probed/{number}"), at.isoformat(), ex=timedelta(days=31))


async def last_probe(ledger: Ledger, number: int) -> datetime | None:
    """When an incident's diagnosis was last found to hold."""
    with plain_errors():
        at = await ledger.redis.get(seen(f"probed/{number}"))
    return datetime.fromisoformat(at) if at else None


async def out_by_cause(ledger: Ledger, cluster: str) -> Counter[str]:
    """By the cause of each node's incident, or else by what its state and reason suggest."""
    out = [absence for absence in (await absences(ledger, cluster)).values() if not absence.back_at]
    incidents = await load_many(ledger, (absence.incident for absence in out if absence.incident))
    causes = {number: incident.cause for number, incident in incidents.items() if incident.cause != SEVERAL}
    return Counter(causes.get(absence.incident or 0, absence.cause) for absence in out)
