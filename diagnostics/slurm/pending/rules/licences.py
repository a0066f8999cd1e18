"""Licences that are short."""

from collections.abc import Iterator

from diagnostics.findings import Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.pending.model.obstacles import Holders, Obstacle
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.updates import Quantity
from diagnostics.slurm.pending.rules.reservations import is_endless
from diagnostics.words import listed, moment


def licence_obstacles(place: Placement) -> Iterator[Obstacle]:
    for name, asked in place.request.licences:
        licence = (place.facts.licences or {}).get(name)
        if not licence:
            continue
        resource, keeping = f"license/{name}", _reservations_of(place, name)
        reserved = sum(reservation.licences[name] for reservation in keeping)
        free = max(licence.free - reserved, 0)
        values = {"asked": units.amount(asked, resource), "total": licence.total, "free": free, "reserved": reserved}
        if asked > licence.total:
            yield Obstacle("job.licenses", "too-many", Outlook.NEVER, values, name, (Quantity.LICENCES,))
        elif asked > licence.total - reserved:
            values["reservations"] = listed([reservation.name for reservation in keeping])
            values["end"] = moment(min(reservation.end for reservation in keeping))
            standing = sum(one.licences[name] for one in keeping if is_endless(one, place.length))
            outlook = Outlook.BLOCKED if asked > licence.total - standing else Outlook.WAITING
            yield Obstacle("job.licenses", "reserved", outlook, values, name, (Quantity.LICENCES,))
        elif asked > free:
            yield Obstacle("job.licenses", "in-use", Outlook.WAITING, values, name, holders=Holders(resource=resource))


def _reservations_of(place: Placement, licence: str) -> list[Reservation]:
    """Those that keep some from the job, were it to start now."""
    return [
        other
        for other in (place.facts.reservations or {}).values()
        if licence in other.licences
        and other.name != place.request.reservation
        and other.overlaps(place.facts.now, place.length)
    ]
