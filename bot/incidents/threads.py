"""Which thread or channel belongs to which incident."""

from collections import Counter
from collections.abc import Sequence

from bot.approvals.requests import Place
from bot.incidents.records import Incident, absence_table, load, load_many
from bot.ledger.entries import Record
from bot.ledger.store import Ledger

PLACES = "incident-places"


def mark(number: int, channel: str, thread: str | None = None) -> Record:
    """For a draft's `writes`."""
    return Record(PLACES, _key(channel, thread), number)


async def incident_at(ledger: Ledger, channel: str, thread: str | None) -> Incident | None:
    for record in await ledger.records(PLACES, [_key(channel, thread), _key(channel, None)]):
        if record.value:
            return await load(ledger, record.value)
    return None


async def thread_for(ledger: Ledger, cluster: str, nodes: Sequence[str]) -> Place | None:
    """The thread of the incident that holds most of the nodes."""
    records = await ledger.records(absence_table(cluster), nodes)
    numbers = Counter(record.value["incident"] for record in records if record.value and record.value["incident"])
    incidents = await load_many(ledger, numbers)
    for number, _ in numbers.most_common():
        if place := incidents[number].place:
            return Place(place.channel, place.message)
    return None


def _key(channel: str, thread: str | None) -> str:
    return f"{channel}/{thread or ''}"
