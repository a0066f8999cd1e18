"""Reservations: the job's own, and those that keep nodes from it."""

from collections.abc import Iterator
from datetime import timedelta

from diagnostics.findings import Confidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.inventory import NodeGroup, names_in, node_count, within, without
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.pending.model.facts import ACCOUNTS_UNREAD
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.placement import YEAR, Placement
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity, time_limit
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
    found = [Obstacle("job.reservation", "ahead", Outlook.WAITING, values)] if own.start > place.facts.now else []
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
    for other in sorted((place.facts.reservations or {}).values(), key=lambda reservation: reservation.start):
        if other.overlaps(place.facts.now, place.length) and _keeps_out(place, other):
            left = without(left, names_in(other.hosts))
            if not place.fits(left):
                yield _in_the_way(place, other, _ways_in(place, other, groups))
                return


def _ways_in(place: Placement, other: Reservation, groups: list[NodeGroup]) -> tuple[JobUpdate, ...]:
    """Its owner may simply have forgotten --reservation."""
    request = place.request
    by_name = (other.users.allowed or other.accounts.allowed) and _admits(place, other)
    if not by_name or other.flags & {"MAINT", "TIME_FLOAT"} or _outlasts(place, other):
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


def _in_the_way(place: Placement, other: Reservation, ways_in: tuple[JobUpdate, ...]) -> Obstacle:
    maintenance = "MAINT" in other.flags
    gap_minutes = int((other.start - place.facts.now).total_seconds() // 60)
    values = {
        "reservation": other.name,
        "kind": "maintenance" if maintenance else "reservation",
        "nodes": clip(other.hosts, 120),
        "start": moment(other.start),
        "end": moment(other.end),
        "asked": units.span(place.request.minutes),
        "longest": units.span(max(gap_minutes, 0)),
    }
    cause = "job.maintenance" if maintenance else "job.nodes-unavailable"
    shorter = (time_limit(place.request, gap_minutes - _MARGIN_MINUTES),) if gap_minutes > _MARGIN_MINUTES else ()
    if is_endless(other, place.length):
        return Obstacle(
            cause,
            "job.maintenance/endless",
            Outlook.BLOCKED,
            values,
            updates=ways_in + shorter,
            confidence=Confidence.LIKELY,
        )
    wording = "job.maintenance/ahead" if gap_minutes > 0 else "job.maintenance/now"
    return Obstacle(cause, wording, Outlook.WAITING, values, updates=ways_in + shorter)


def is_endless(other: Reservation, length: timedelta) -> bool:
    """Whether waiting for its end is no use."""
    lasts = other.end - other.start
    gaps = [period - lasts for flag, period in _PERIODS.items() if flag in other.flags]
    return lasts >= YEAR or "TIME_FLOAT" in other.flags or any(gap < length for gap in gaps)
