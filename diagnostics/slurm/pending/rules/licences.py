"""Licences that are short."""

from collections.abc import Iterator
from dataclasses import replace

from diagnostics.findings import Evidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.reservations import Licence, Reservation
from diagnostics.slurm.pending.model.obstacles import Holders, Obstacle, Redaction
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.updates import Quantity
from diagnostics.slurm.pending.rules.reservations import is_endless
from diagnostics.viewer import Private
from diagnostics.words import listed, moment


def licence_obstacles(place: Placement) -> Iterator[Obstacle]:
    for name, asked in place.request.licences:
        if (licence := (place.facts.licences or {}).get(name)) and (found := _shortage(place, name, asked, licence)):
            quoted = f"LicenseName={name} Total={licence.total} Free={licence.free}"
            yield replace(found, rule=name, evidence=(Evidence("scontrol show licenses", quoted),))


def _shortage(place: Placement, name: str, asked: int, licence: Licence) -> Obstacle | None:
    resource, keeping = f"license/{name}", _reservations_of(place, name)
    reserved = sum(reservation.licences[name] for reservation in keeping)
    free = max(licence.free - reserved, 0)
    values = {"asked": units.amount(asked, resource), "total": licence.total, "free": free, "reserved": reserved}
    if asked > licence.total:
        return Obstacle("job.licenses", "too-many", Outlook.NEVER, values, quantities=(Quantity.LICENCES,))
    if asked > licence.total - reserved:
        end = min(reservation.end for reservation in keeping)
        values |= {"reservations": listed([reservation.name for reservation in keeping]), "end": moment(end)}
        for_good = sum(one.licences[name] for one in keeping if is_endless(one, place.length))
        outlook = Outlook.BLOCKED if asked > licence.total - for_good else Outlook.WAITING
        found = Obstacle("job.licenses", "reserved", outlook, values, quantities=(Quantity.LICENCES,), until=end)
        return replace(found, redaction=Redaction(Private.RESERVATIONS, {"reservations": "a reservation"}))
    if asked > free:
        return Obstacle(
            "job.licenses", "in-use", Outlook.WAITING, values, holders=Holders(resource=resource, excess=asked - free)
        )
    return None


def _reservations_of(place: Placement, licence: str) -> list[Reservation]:
    """Those that keep some from the job, were it to start now."""
    return [
        other
        for other in (place.facts.reservations or {}).values()
        if licence in other.licences
        and other.name != place.request.reservation
        and other.overlaps(place.facts.now, place.length)
    ]
