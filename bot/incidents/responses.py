"""What people do about an incident: acknowledge, snooze, resolve, note and mute."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from bot.approvals.requests import Place
from bot.incidents.records import INCIDENTS, MUTES, PREVENTION, Incident, IncidentEvent, load, muted_until
from bot.incidents.threads import mark
from bot.ledger.entries import Draft, Record, typed
from bot.ledger.store import Conflict, Ledger
from bot.people.groups import Person
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.words import clip, moment

LONGEST_SILENCE = timedelta(days=7)
LONGEST_NOTE = 2000
_DRAINBOT = Person("")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_AMOUNT = r"([0-9]{1,6}(?:\.[0-9]{1,3})?) ?(minutes?|mins?|m|hours?|hrs?|h|days?|d)(?![a-z]) ?"


async def acknowledge(ledger: Ledger, person: Person, number: int) -> str:
    def step(incident: Incident) -> Draft:
        _require_open(incident)
        if incident.paging.owner == person.id:
            raise BadInput("You have already acknowledged this incident.")
        paging = replace(incident.paging, owner=person.id, owner_name=person.name)
        return _step(replace(incident, paging=paging), IncidentEvent.ACKNOWLEDGED, f"{person} is on it.", person)

    return await _change(ledger, number, step)


async def snooze(ledger: Ledger, person: Person, number: int, span: timedelta) -> str:
    def step(incident: Incident) -> Draft:
        _require_open(incident)
        paging = replace(incident.paging, snoozed_until=(until := ledger.now() + span))
        text = f"{person} snoozed this until {moment(until)}."
        return _step(replace(incident, paging=paging), IncidentEvent.SNOOZED, text, person)

    return await _change(ledger, number, step)


async def resolve(ledger: Ledger, person: Person, number: int) -> str:
    def step(incident: Incident) -> Draft:
        _require_open(incident)
        text = f"{person} resolved this by hand."
        return _step(replace(incident, resolved=ledger.now(), resolution=text), IncidentEvent.RESOLVED, text, person)

    return await _change(ledger, number, step)


async def note(ledger: Ledger, person: Person, number: int, text: str) -> None:
    words = mask(text).strip()
    if not any(character.isalnum() for character in words):
        raise BadInput("Write the note after the word, like: note replaced the PSU.")
    if len(words) > LONGEST_NOTE:
        raise BadInput(f"That is {len(words):,} characters; keep a note to {LONGEST_NOTE:,}, and link to the rest.")

    def step(incident: Incident) -> Draft:
        latest = incident.note if PREVENTION.match(words) else f'{person} noted "{clip(words, 200)}"'
        return _step(
            replace(incident, note=latest),
            IncidentEvent.NOTED,
            f"{person} noted: {words}",
            person,
            data={"note": words},
        )

    await _change(ledger, number, step)


async def record_message(ledger: Ledger, number: int, place: Place) -> None:
    def step(incident: Incident) -> Draft:
        draft = _step(replace(incident, place=place), IncidentEvent.SHOWN, f"Announced incident {number}.", data=place)
        return replace(draft, writes=(*draft.writes, mark(number, place.channel, place.message)))

    await _change(ledger, number, step)


async def record_channel(ledger: Ledger, person: Person, number: int, place: Place, name: str) -> None:
    def step(incident: Incident) -> Draft:
        text = f"{person} gave this incident the channel #{name}."
        draft = _step(replace(incident, own_channel=place), IncidentEvent.CHANNEL, text, person, data=place)
        return replace(draft, writes=(*draft.writes, mark(number, place.channel)))

    await _change(ledger, number, step)


async def mute(ledger: Ledger, person: Person, cluster: str, span: timedelta, why: str) -> str:
    """Returns what was done, in a sentence."""
    until = ledger.now() + span
    text = f"{person} muted all of {cluster} until {moment(until)}" + (f": {clip(mask(why), 200)}" if why else ".")
    return await _set_mute(ledger, person, cluster, IncidentEvent.MUTED, text, until)


async def unmute(ledger: Ledger, person: Person, cluster: str) -> str:
    if not await muted_until(ledger, cluster):
        raise BadInput(f"{cluster} is not muted.")
    return await _set_mute(ledger, person, cluster, IncidentEvent.UNMUTED, f"{person} unmuted {cluster}.", None)


def span_meant(text: str) -> tuple[timedelta, str]:
    """The duration that starts the text, such as `2h` or `1 hour 30 min`, and the words after it."""
    match = re.match(rf"(?:for )?(?:{_AMOUNT})+", text, re.IGNORECASE)
    parts = re.findall(_AMOUNT, match[0].lower()) if match else []
    span = sum((timedelta(**{_UNITS[unit[0]]: float(amount)}) for amount, unit in parts), timedelta())
    if not match or not span:
        raise BadInput("Say for how long, like 30m, 2h or 1d.")
    if span > LONGEST_SILENCE:
        raise BadInput(f"A silence lasts at most {LONGEST_SILENCE.days} days; give a shorter one.")
    return span, text[match.end() :].strip(" ,:")


async def _set_mute(
    ledger: Ledger, person: Person, cluster: str, kind: IncidentEvent, text: str, until: datetime | None
) -> str:
    writes = (Record(MUTES, cluster, until),)
    await ledger.append(Draft(kind=kind, text=text, cluster=cluster, by=person.id, by_name=person.name, writes=writes))
    return text


def _require_open(incident: Incident) -> None:
    if incident.resolved:
        raise BadInput(f"Incident {incident.number} is already resolved. {incident.resolution}")


def _step(after: Incident, kind: IncidentEvent, text: str, by: Person = _DRAINBOT, data: object = None) -> Draft:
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


async def _change(ledger: Ledger, number: int, step: Callable[[Incident], Draft]) -> str:
    """Returns what was done, in a sentence."""
    await load(ledger, number)
    while True:
        record = await ledger.record(INCIDENTS, str(number))
        draft = replace(step(typed(Incident, record.value)), expects=(record,))
        with suppress(Conflict):
            await ledger.append(draft)
            return draft.text
