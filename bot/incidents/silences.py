"""A snooze silences one incident, and a mute a whole cluster. When either ends, the watcher calls for what is open."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from bot.incidents.records import MUTES, Incident, IncidentEvent, mute_end, muted_until, open_incidents
from bot.incidents.responses import change, draft_for, require_open
from bot.ledger.entries import Draft, Record
from bot.ledger.store import Ledger
from bot.people.groups import Person
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.words import clip, moment

LONGEST_SILENCE = timedelta(days=7)
TOO_LATE = timedelta(hours=1)  # to say that a mute has ended, after the bot was off
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_AMOUNT = r"([0-9]{1,6}(?:\.[0-9]{1,3})?) ?(minutes?|mins?|m|hours?|hrs?|h|days?|d)(?![a-z]) ?"


def is_snoozed(incident: Incident, now: datetime) -> bool:
    return bool(not incident.resolved and incident.paging.snoozed_until and now < incident.paging.snoozed_until)


async def snoozed(ledger: Ledger, cluster: str) -> list[Incident]:
    return [one for one in await open_incidents(ledger) if one.cluster == cluster and is_snoozed(one, ledger.now())]


async def snooze(ledger: Ledger, person: Person, number: int, span: timedelta, why: str = "") -> str:
    """Like the other steps here, it returns what was done, in a sentence."""

    def step(incident: Incident) -> Draft:
        require_open(incident)
        paging = replace(incident.paging, snoozed_until=(until := ledger.now() + span))
        text = f"{person} snoozed this until {moment(until)}{_because(why)}"
        return draft_for(replace(incident, paging=paging), IncidentEvent.SNOOZED, text, person)

    return await change(ledger, number, step)


async def unsnooze(ledger: Ledger, person: Person, number: int) -> str:
    def step(incident: Incident) -> Draft:
        if not is_snoozed(incident, ledger.now()):
            raise BadInput(f"Incident {number} is not snoozed.")
        paging = replace(incident.paging, snoozed_until=ledger.now())
        text = f"{person} ended the snooze."
        return draft_for(replace(incident, paging=paging), IncidentEvent.UNSNOOZED, text, person)

    return await change(ledger, number, step)


async def mute(ledger: Ledger, person: Person, cluster: str, span: timedelta, why: str) -> str:
    until = ledger.now() + span
    text = f"{person} muted all of {cluster} until {moment(until)}{_because(why)}"
    return await _set_mute(ledger, person, cluster, until, Draft(kind=IncidentEvent.MUTED, text=text))


async def unmute(ledger: Ledger, person: Person, cluster: str) -> str:
    if not await muted_until(ledger, cluster):
        raise BadInput(f"{cluster} is not muted.")
    now = ledger.now()
    return await _set_mute(ledger, person, cluster, now, _end_of_mute(cluster, now, f"{person} unmuted {cluster}."))


async def announce_end_of_mute(ledger: Ledger, cluster: str) -> None:
    if (until := await mute_end(ledger, cluster)) and timedelta() <= ledger.now() - until < TOO_LATE:
        await ledger.append(_end_of_mute(cluster, until, f"The mute of {cluster} has ended."))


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


def _end_of_mute(cluster: str, at: datetime, text: str) -> Draft:
    """Its id is its time, so it is stored once, whoever sees the end first."""
    return Draft(id=f"unmuted/{cluster}/{at.timestamp()}", kind=IncidentEvent.UNMUTED, text=text, cluster=cluster)


async def _set_mute(ledger: Ledger, person: Person, cluster: str, until: datetime, draft: Draft) -> str:
    writes = (Record(MUTES, cluster, until),)
    await ledger.append(replace(draft, cluster=cluster, by=person.id, by_name=person.name, writes=writes))
    return draft.text


def _because(why: str) -> str:
    return f": {clip(mask(why), 200)}" if why else "."
