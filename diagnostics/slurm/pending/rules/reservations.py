"""Reservations: the job's own, and those that keep nodes from it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from diagnostics.findings import Confidence, Evidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.inventory import NodeGroup, names_in, node_count, within, without
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.pending.model.facts import ACCOUNTS_UNREAD
from diagnostics.slurm.pending.model.obstacles import Obstacle, Redaction
from diagnostics.slurm.pending.model.placement import YEAR, Placement
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity, time_limit
from diagnostics.viewer import Private
from diagnostics.words import clip, count, moment

LEAVE_RESERVATION = JobUpdate("take it out of the reservation", {"ReservationName": ""}, {"reservation": ""})
_PERIODS = {"HOURLY": timedelta(hours=1), "DAILY": timedelta(days=1), "WEEKLY": timedelta(weeks=1)}
_MARGIN_MINUTES = 2  # to type the command, and for the scheduler to act on it


def own_reservation(place: Placement) -> tuple[list[NodeGroup], list[Obstacle]]:
    """The nodes that the job's reservation leaves it, and what is wrong with that."""
    own = (place.facts.reservations or {}).get(place.request.reservation)
    if own and not _admits(place, own):
        return place.suitable, [_shut_out(place, own)]
    if not own or "FLEX" in own.flags:
        return place.suitable, []
    groups = place.suitable if "ANY_NODES" in own.flags else within(place.suitable, names_in(own.hosts))
    values = {"reservation": own.name, "start": moment(own.start), "partition": place.request.partition}
    if not place.fits(groups):
        values |= {"needed": count(place.nodes, "node"), "found": f"{node_count(groups):,}"}
        updates = (LEAVE_RESERVATION,)
        return groups, [Obstacle("job.reservation", "too-small", Outlook.NEVER, values, "", (Quantity.NODES,), updates)]
    found = (
        [Obstacle("job.reservation", "ahead", Outlook.WAITING, values, until=own.start)]
        if own.start > place.facts.now
        else []
    )
    if _outlasts(place, own):
        values |= {"asked": units.span(place.request.minutes), "end": moment(own.end)}
        found.append(Obstacle("job.reservation", "outlasted", Outlook.WAITING, values, caveat=True))
    return groups, found


def _admits(place: Placement, reservation: Reservation) -> bool:
    """Its lists of groups are not followed."""
    user, account, facts = place.request.user, place.request.account, place.facts
    listed = reservation.users.admits(user) and reservation.accounts.admits(account, *facts.accounts_from(account))
    return listed or facts.is_privileged(user)


def _shut_out(place: Placement, own: Reservation) -> Obstacle:
    request = place.request
    names = {"reservation": own.name, "user": request.user, "account": request.account}
    doubt = "" if place.facts.accounts_from(request.account) else ACCOUNTS_UNREAD
    return Obstacle("job.reservation", "shut-out", Outlook.NEVER, names, updates=(LEAVE_RESERVATION,), doubt=doubt)


def _outlasts(place: Placement, own: Reservation) -> bool:
    grace = units.number(place.facts.config.get("ResvOverRun", "0").partition(" ")[0], units.UNLIMITED)
    return max(own.start, place.facts.now) + place.length > own.end + timedelta(minutes=grace)


def others_reservations(place: Placement, groups: list[NodeGroup]) -> Iterator[Obstacle]:
    """The earliest reservation that leaves the job too few nodes, were it to start now."""
    left = groups
    for other in overlapping(place, place.facts.now):
        left = without(left, names_in(other.hosts))
        if not place.fits(left):
            yield in_the_way(place, other, groups, place.facts.now)
            return


def overlapping(place: Placement, start: datetime) -> list[Reservation]:
    """The reservations that keep nodes from the job if it starts then, the earliest first."""
    reservations = sorted((place.facts.reservations or {}).values(), key=lambda reservation: reservation.start)
    return [other for other in reservations if other.overlaps(start, place.length) and _keeps_out(place, other)]


def redaction_of(place: Placement, other: Reservation, **values: object) -> Redaction | None:
    """PrivateData still shows people the reservations that they may use."""
    return None if _names_owner(place, other) else Redaction(Private.RESERVATIONS, values)


def _names_owner(place: Placement, other: Reservation) -> bool:
    return bool(other.users.allowed or other.accounts.allowed) and _admits(place, other)


def _ways_in(place: Placement, other: Reservation, groups: list[NodeGroup]) -> tuple[JobUpdate, ...]:
    """Its owner may simply have forgotten --reservation."""
    request = place.request
    if not _names_owner(place, other) or other.flags & {"MAINT", "TIME_FLOAT"} or _outlasts(place, other):
        return ()
    text = f"run it in reservation {other.name}, which {request.user} may use"
    update = JobUpdate(text, {"ReservationName": other.name}, {"reservation": other.name})
    return (update,) if place.fits(within(groups, names_in(other.hosts))) else ()


def _keeps_out(place: Placement, other: Reservation) -> bool:
    if not (other.whole_nodes or place.whole_nodes) or "MAGNETIC" in other.flags:
        return False
    if not place.request.reservation:
        return True
    own = (place.facts.reservations or {}).get(place.request.reservation)
    if not own or own is other or "MAINT" in own.flags:
        return False
    return "MAINT" in other.flags or "OVERLAP" not in own.flags


def in_the_way(place: Placement, other: Reservation, groups: list[NodeGroup], free_at: datetime | None) -> Obstacle:
    """`free_at` is when running jobs leave the job room: None if that cannot be known."""
    maintenance, now = "MAINT" in other.flags, place.facts.now
    gap_minutes = int((other.start - (free_at or other.start)).total_seconds() // 60)
    values = {
        "reservation": f"{'maintenance' if maintenance else 'reservation'} {other.name}",
        "nodes": clip(other.hosts, 120),
        "start": moment(other.start),
        "end": moment(other.end),
        "asked": units.span(place.request.minutes),
        "longest": units.span(max(gap_minutes, 0)),
        "free_at": moment(free_at or now),
    }
    shorter = (time_limit(place.request, gap_minutes - _MARGIN_MINUTES),) if gap_minutes > _MARGIN_MINUTES else ()
    wording = "now" if other.start <= now else "ahead" if free_at == now else "later" if shorter else "no-gap"
    quoted = f"ReservationName={other.name} StartTime={values['start']} EndTime={values['end']} Nodes={values['nodes']}"
    found = Obstacle(
        "job.maintenance" if maintenance else "job.nodes-unavailable",
        f"job.maintenance/{wording}",
        Outlook.WAITING,
        values,
        updates=_ways_in(place, other, groups) + shorter,
        evidence=(Evidence("scontrol show reservation", quoted),),
        until=other.end,
        in_queue=True,
        redaction=redaction_of(place, other, reservation="a reservation", nodes="its nodes"),
    )
    if not is_endless(other, place.length):
        return found
    endless = replace(found, wording="job.maintenance/endless", until=None, in_queue=False)
    return replace(endless, outlook=Outlook.BLOCKED, confidence=Confidence.LIKELY)


def is_endless(other: Reservation, length: timedelta) -> bool:
    """Whether waiting for its end is no use."""
    lasts = other.end - other.start
    gaps = [period - lasts for flag, period in _PERIODS.items() if flag in other.flags]
    return lasts >= YEAR or "TIME_FLOAT" in other.flags or any(gap < length for gap in gaps)
