"""What the next shift needs to know: from the ledger, and checked against the cluster where that can be read."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.approvals import requests
from bot.approvals.pins import all_pins, sentences
from bot.clusters import Cluster
from bot.incidents.gauges import last_polls, last_probe
from bot.incidents.history import repeat_offenders
from bot.incidents.notes import Note, Todo, notes_on, open_todos
from bot.incidents.records import (
    TOPIC,
    WATCHES,
    Absence,
    Incident,
    IncidentEvent,
    Origin,
    Watch,
    absences,
    load_many,
    muted_until,
    open_incidents,
    watch_of,
)
from bot.incidents.reports.downtime import ENDINGS, Losses, downtimes, losses, peaks
from bot.incidents.reports.warnings import current_warnings
from bot.incidents.resumes import Return, returns_table
from bot.incidents.status import IncidentStatus, status_of
from bot.incidents.watch.configuration import Change, Comparison, compare
from bot.ledger.entries import Draft, Entry, typed
from bot.ledger.store import Ledger, Query
from bot.settings.incidents import IncidentSettings
from diagnostics.errors import BadInput, CannotAnswer, Refusal
from diagnostics.masking import mask
from diagnostics.viewer import Viewer
from diagnostics.words import listed, moment

SHIFT = timedelta(hours=12)
LONGEST = timedelta(days=31)
TOO_LATE = timedelta(hours=1)  # for a scheduled one, after the bot was off
CHART_PARTS = 24
_ORDER = (Origin.BLIND, Origin.FAULT, Origin.INHERITED, Origin.DELIBERATE)
_KINDS = (
    *ENDINGS,
    IncidentEvent.OPENED,
    IncidentEvent.REOPENED,
    IncidentEvent.RESOLVED,
    IncidentEvent.WARNING,
    IncidentEvent.RECONFIGURED,
    IncidentEvent.RELAPSED,
    requests.RequestEvent.OVERRIDDEN,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiting:
    text: str
    by: str
    expires: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class Handover:
    cluster: str
    since: datetime
    until: datetime
    last_poll: datetime | None
    muted_until: datetime | None
    out_now: int
    new: tuple[int, ...]  # the numbers of the incidents that opened or reopened
    unfinished: tuple[IncidentStatus, ...]  # open, or resolved by hand with nodes still out
    fixed: tuple[Incident, ...]
    probed: dict[int, datetime]  # when the diagnosis of each unfinished one was last found to hold
    notes: dict[int, tuple[Note, ...]]  # by incident
    todos: tuple[Todo, ...]
    changes: tuple[Note, ...]  # to partitions, reservations, limits and the configuration
    changes_checked: bool  # they reach up to now
    resumes: int  # returns to service
    resumes_held: int
    relapses: tuple[str, ...]
    waiting: tuple[Waiting, ...]
    overrides: tuple[str, ...]
    pins: tuple[str, ...]
    repeat_offenders: tuple[str, ...]
    warnings: tuple[str, ...]
    losses: Losses
    chart: tuple[int, ...]  # the most nodes out, in each equal part of the period


async def watched_clusters(ledger: Ledger, name: str = "") -> list[str]:
    """The one that is named, or all that have ever been watched."""
    names = sorted(await ledger.table(WATCHES))
    if not names:
        raise CannotAnswer("No cluster has been watched yet; set watch_seconds in its settings, and run the bot.")
    if name and name not in names:
        raise BadInput(f"{name} has never been watched; choose {listed(names, 20, 'or')}.")
    return [name] if name else names


async def handovers(
    ledger: Ledger,
    since: datetime,
    name: str = "",
    clusters: Mapping[str, Cluster] | None = None,
    *,
    viewer: Viewer,
    command: str | None = None,
) -> list[Handover]:
    """From `since` until now, for one watched cluster or for each. `command` is the bot's slash command."""
    if not timedelta() <= ledger.now() - since <= LONGEST:
        raise BadInput(f"A handover looks back over at most {LONGEST.days} days; give a time like 12h or 3d.")
    names = await watched_clusters(ledger, name)
    return [await _handover(ledger, one, (clusters or {}).get(one), since, viewer, command) for one in names]


def shift_start(settings: IncidentSettings, now: datetime) -> datetime:
    """The period to cover when nobody names one: as long as the last shift."""
    shift = settings.last_shift(now)
    return now - (shift[1] - shift[0] if shift else SHIFT)


async def _handover(
    ledger: Ledger, name: str, cluster: Cluster | None, since: datetime, viewer: Viewer, command: str | None
) -> Handover:
    def of(*kinds: str) -> list[Entry]:
        return [entry for entry in entries if entry.kind in kinds]

    def numbers(*kinds: str) -> set[int]:
        return {int(entry.topic.removeprefix(TOPIC)) for entry in of(*kinds)}

    latest_changes = await _latest_changes(ledger, cluster)
    watch = await watch_of(ledger, name)
    since, now = max(since, watch.started or since), ledger.now()
    entries = await ledger.entries(Query(cluster=name, kinds=_KINDS, since=since))
    current = await absences(ledger, name)
    out = {node for node, absence in current.items() if not absence.back_at}

    followed = await _followed(ledger, name, current, watch)
    statuses = [await status_of(ledger, incident, cluster, command) for incident in followed]
    statuses.sort(key=lambda status: (_ORDER.index(status.incident.origin), -len(status.nodes("out", "faulty"))))
    unfinished = tuple(status for status in statuses if status.broken or not status.incident.resolved)
    live = {status.incident.number for status in unfinished}
    opened, resolved = numbers(IncidentEvent.OPENED, IncidentEvent.REOPENED), numbers(IncidentEvent.RESOLVED)
    incidents = await load_many(ledger, live | opened | resolved)
    found = downtimes(entries, current, since, now)
    returns = [
        one for value in (await ledger.table(returns_table(name))).values() for one in typed(list[Return], value)
    ]
    changes = [(e.at, one) for e in of(IncidentEvent.RECONFIGURED) for one in typed(list[Change], e.data["changes"])]
    changes += [(now, change) for change in latest_changes.changes]
    return Handover(
        cluster=name,
        since=since,
        until=now,
        last_poll=(await last_polls(ledger)).get(name),
        muted_until=await muted_until(ledger, name),
        out_now=len(out),
        new=tuple(number for number in sorted(opened) if incidents[number].origin is not Origin.INHERITED),
        unfinished=unfinished,
        fixed=tuple(incidents[number] for number in sorted(resolved - live)),
        probed={number: at for number in live if (at := await last_probe(ledger, number))},
        notes={number: notes for number, one in incidents.items() if (notes := await notes_on(ledger, one))},
        todos=tuple(todo for todo in await open_todos(ledger) if todo.cluster == name),
        changes=tuple(Note(at, change.text, "") for at, change in changes if change.is_for(viewer)),
        changes_checked=latest_changes.complete,
        resumes=sum(one.at >= since for one in returns),
        resumes_held=sum(one.at >= since and one.held for one in returns),
        relapses=tuple(entry.text for entry in of(IncidentEvent.RELAPSED)),
        waiting=tuple(
            Waiting(text=str(one.proposal), by=one.made.by_name or one.made.by, expires=one.terms.expires)
            for one in await requests.open_requests(ledger)
            if not one.decision and one.proposal.cluster == name
        ),
        overrides=tuple(mask(entry.text) for entry in of(requests.RequestEvent.OVERRIDDEN)),
        pins=tuple(sentences(await all_pins(ledger, name))),
        repeat_offenders=tuple(await repeat_offenders(ledger, name, sorted({one.node for one in found}))),
        warnings=tuple(await current_warnings(of(IncidentEvent.WARNING), cluster, viewer, out)),
        losses=losses(found),
        chart=tuple(peaks(found, since, now, CHART_PARTS)),
    )


async def _followed(ledger: Ledger, name: str, current: Mapping[str, Absence], watch: Watch) -> list[Incident]:
    """The open incidents, and those that somebody closed before they were over."""
    numbers = {absence.incident for absence in current.values()} | {watch.blind if watch.blind_now else None}
    numbers |= {incident.number for incident in await open_incidents(ledger) if incident.cluster == name}
    return list((await load_many(ledger, filter(None, numbers))).values())


async def _latest_changes(ledger: Ledger, cluster: Cluster | None) -> Comparison:
    if cluster:
        with suppress(Refusal, TimeoutError):
            return await compare(ledger, cluster)
    return Comparison([], [], complete=False)


async def keep_schedule(ledger: Ledger, settings: IncidentSettings) -> None:
    """Until cancelled."""
    while True:
        await call_if_due(ledger, settings)
        await asyncio.sleep(20)


async def call_if_due(ledger: Ledger, settings: IncidentSettings) -> None:
    """The entry's id is its time, so each handover is called once."""
    if (shift := settings.last_shift(ledger.now())) and ledger.now() - shift[1] < TOO_LATE:
        text, name = f"The handover of {moment(shift[1])} is due.", f"handover/{moment(shift[1])}"
        await ledger.append(
            Draft(id=name, topic=name, kind=IncidentEvent.HANDOVER, text=text, data={"since": shift[0]})
        )
