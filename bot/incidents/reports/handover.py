"""What the next shift needs to know, from the ledger alone."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.approvals import requests
from bot.approvals.pins import all_pins, sentences
from bot.incidents.gauges import last_polls
from bot.incidents.history import repeat_offenders
from bot.incidents.records import (
    TOPIC,
    WATCHES,
    Incident,
    IncidentEvent,
    Origin,
    Watch,
    absences,
    load_many,
    muted_until,
    open_incidents,
)
from bot.incidents.reports.downtime import ENDINGS, Losses, downtimes, losses, peaks
from bot.incidents.status import IncidentStatus, status_of
from bot.ledger.entries import Draft, Entry, typed
from bot.ledger.store import Ledger, Query
from bot.settings.incidents import IncidentSettings
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Report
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
    waiting: tuple[Waiting, ...]
    overrides: tuple[str, ...]
    pins: tuple[str, ...]
    repeat_offenders: tuple[str, ...]
    warnings: tuple[str, ...]
    losses: Losses
    chart: tuple[int, ...]  # the most nodes out, in each equal part of the period


async def handovers(ledger: Ledger, since: datetime, cluster: str = "") -> list[Handover]:
    """From `since` until now, for one watched cluster or for each."""
    if not timedelta() <= ledger.now() - since <= LONGEST:
        raise BadInput(f"A handover looks back over at most {LONGEST.days} days; give a time like 12h or 3d.")
    watches = {name: typed(Watch, watch) for name, watch in sorted((await ledger.table(WATCHES)).items())}
    if not watches:
        raise CannotAnswer("No cluster has been watched yet; set watch_seconds in its settings, and run the bot.")
    if cluster and cluster not in watches:
        raise BadInput(f"{cluster} has never been watched; choose {listed(list(watches), 20, 'or')}.")
    entries = await ledger.entries(Query(cluster=cluster, kinds=_KINDS, since=since))
    return [
        await _handover(ledger, name, max(since, watch.started or since), [e for e in entries if e.cluster == name])
        for name, watch in watches.items()
        if cluster in ("", name)
    ]


def shift_start(settings: IncidentSettings, now: datetime) -> datetime:
    """The period to cover when nobody names one: as long as the last shift."""
    shift = settings.last_shift(now)
    return now - (shift[1] - shift[0] if shift else SHIFT)


async def _handover(ledger: Ledger, cluster: str, since: datetime, entries: Sequence[Entry]) -> Handover:
    def of(*kinds: str) -> list[Entry]:
        return [entry for entry in entries if entry.kind in kinds]

    def numbers(*kinds: str) -> set[int]:
        return {int(entry.topic.removeprefix(TOPIC)) for entry in of(*kinds)}

    now, current = ledger.now(), await absences(ledger, cluster)
    live = {absence.incident for absence in current.values() if absence.incident and not absence.back_at}
    live |= {incident.number for incident in await open_incidents(ledger) if incident.cluster == cluster}
    incidents = await load_many(
        ledger, live | numbers(IncidentEvent.OPENED, IncidentEvent.REOPENED, IncidentEvent.RESOLVED)
    )
    new = {
        n for n in numbers(IncidentEvent.OPENED, IncidentEvent.REOPENED) if incidents[n].origin is not Origin.INHERITED
    }
    worst_first = sorted((incidents[n] for n in live), key=lambda one: (_ORDER.index(one.origin), -len(one.nodes)))
    found = downtimes(entries, current, since, now)
    return Handover(
        cluster=cluster,
        since=since,
        until=now,
        last_poll=(await last_polls(ledger)).get(cluster),
        muted_until=await muted_until(ledger, cluster),
        out_now=sum(not absence.back_at for absence in current.values()),
        new=tuple(sorted(new)),
        unfinished=tuple([await status_of(ledger, one) for one in worst_first]),
        fixed=tuple(incidents[number] for number in sorted(numbers(IncidentEvent.RESOLVED) - live)),
        waiting=tuple(
            Waiting(text=str(one.proposal), by=one.made.by_name or one.made.by, expires=one.terms.expires)
            for one in await requests.open_requests(ledger)
            if not one.decision and one.proposal.cluster == cluster
        ),
        overrides=tuple(entry.text for entry in of(requests.RequestEvent.OVERRIDDEN)),
        pins=tuple(sentences(await all_pins(ledger, cluster))),
        repeat_offenders=tuple(await repeat_offenders(ledger, cluster, sorted({s.node for s in found}))),
        warnings=tuple(
            " ".join(finding.summary for finding in typed(Report, entry.data).findings)
            for entry in of(IncidentEvent.WARNING)
        ),
        losses=losses(found),
        chart=tuple(peaks(found, since, now, CHART_PARTS)),
    )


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
