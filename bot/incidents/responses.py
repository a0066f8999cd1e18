"""What people do about an incident: acknowledge it, resolve it, and give it a channel."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bot.approvals.requests import Place
from bot.incidents.records import INCIDENTS, Incident, IncidentEvent, load
from bot.incidents.status import status_of
from bot.incidents.threads import mark
from bot.ledger.entries import Draft, typed
from bot.ledger.store import Conflict, Ledger
from bot.people.groups import Person
from diagnostics.errors import BadInput, Refusal
from diagnostics.masking import mask
from diagnostics.words import clip

_DRAINBOT = Person("")


class StillBroken(Refusal):
    """Its text says what is still wrong."""


async def acknowledge(ledger: Ledger, person: Person, number: int) -> str:
    def step(incident: Incident) -> Draft:
        require_open(incident)
        if incident.paging.owner == person.id and not incident.paging.relapsed:
            raise BadInput("You have already acknowledged this incident.")
        paging = replace(incident.paging, owner=person.id, owner_name=person.name, relapsed=None)
        return draft_for(replace(incident, paging=paging), IncidentEvent.ACKNOWLEDGED, f"{person} is on it.", person)

    return await change(ledger, number, step)


async def resolve(ledger: Ledger, person: Person, number: int, why: str = "", confirmed: bool = False) -> str:
    """Raises StillBroken unless the person has confirmed that they mean to close such an incident."""
    incident = await load(ledger, number)
    require_open(incident)
    status = await status_of(ledger, incident)
    if status.broken and not confirmed:
        raise StillBroken(status.broken)
    how = "closed this before it was mended" if status.broken else "resolved this by hand"
    text = f"{person} {how}" + (f': "{clip(mask(why), 300)}".' if why else ".")

    def step(incident: Incident) -> Draft:
        require_open(incident)
        return draft_for(incident.closed(ledger.now(), text), IncidentEvent.RESOLVED, text, person)

    return await change(ledger, number, step)


async def record_message(ledger: Ledger, number: int, place: Place, url: str) -> None:
    def step(incident: Incident) -> Draft:
        draft = draft_for(
            replace(incident, place=place, url=url), IncidentEvent.SHOWN, f"Announced incident {number}.", data=place
        )
        return replace(draft, writes=(*draft.writes, mark(number, place.channel, place.message)))

    await change(ledger, number, step)


async def record_channel(ledger: Ledger, person: Person, number: int, place: Place, name: str) -> None:
    def step(incident: Incident) -> Draft:
        text = f"{person} gave this incident the channel #{name}."
        draft = draft_for(replace(incident, own_channel=place), IncidentEvent.CHANNEL, text, person, data=place)
        return replace(draft, writes=(*draft.writes, mark(number, place.channel)))

    await change(ledger, number, step)


def require_open(incident: Incident) -> None:
    if incident.resolved:
        raise BadInput(f"Incident {incident.number} is already resolved. {incident.resolution}")


def draft_for(after: Incident, kind: IncidentEvent, text: str, by: Person = _DRAINBOT, data: object = None) -> Draft:
    return Draft(
        kind=kind,
        text=text,
        cluster=after.cluster,
        topic=after.topic,
        by=by.id,
        by_name=by.name,
        data=data or {},
        writes=after.writes(),
    )


async def change(ledger: Ledger, number: int, step: Callable[[Incident], Draft]) -> str:
    """Returns what was done, in a sentence."""
    await load(ledger, number)
    while True:
        record = await ledger.record(INCIDENTS, str(number))
        draft = replace(step(typed(Incident, record.value)), expects=(record,))
        with suppress(Conflict):
            await ledger.append(draft)
            return draft.text
