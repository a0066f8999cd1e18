"""What the time that nodes spent out adds up to. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bot.incidents.records import Absence, IncidentEvent, Phase
from bot.ledger.entries import Entry, typed

ENDINGS = (IncidentEvent.BACK, IncidentEvent.RESUMED, IncidentEvent.MISSED, IncidentEvent.RETIRED)
HOUR = timedelta(hours=1)


@dataclass(frozen=True, slots=True, order=True)
class Downtime:
    start: datetime
    end: datetime
    node: str
    gpus: int
    planned: bool
    incident: int  # 0: none


@dataclass(frozen=True, slots=True)
class Losses:
    node_hours: float
    gpu_hours: float
    deliberate_node_hours: float  # a part of node_hours


def downtimes(
    entries: Iterable[Entry], current: Mapping[str, Absence], since: datetime, until: datetime
) -> list[Downtime]:
    """Cut to the period, and never two at once for a node."""
    ended = [(entry.nodes, typed(Absence, entry.data)) for entry in entries if entry.kind in ENDINGS]
    seen = [(node, absence) for nodes, absence in ended if absence.back_at for node in nodes]
    seen += [(node, absence) for node, absence in current.items() if not absence.back_at]
    gpus: defaultdict[str, int] = defaultdict(int)  # the scheduler's own records do not say
    for node, absence in seen:
        gpus[node] = max(gpus[node], absence.gpus)
    found = [part for node, absence in seen for part in _parts(node, absence, gpus[node], until)]
    counted_to: dict[str, datetime] = {}
    cut = []
    for downtime in sorted(found):
        if (start := max(downtime.start, counted_to.get(downtime.node, since))) < downtime.end:
            cut.append(replace(downtime, start=start))
            counted_to[downtime.node] = downtime.end
    return cut


def _parts(node: str, absence: Absence, gpus: int, until: datetime) -> Iterator[Downtime]:
    start = absence.out_at
    last = Phase(absence.back_at or until, absence.is_planned, absence.incident or absence.came_from)
    for phase in (*absence.earlier, last):
        yield Downtime(start, min(phase.until, until), node, gpus, phase.planned, phase.incident or 0)
        start = phase.until


def any_out(found: Iterable[Downtime]) -> timedelta:
    """For how long at least one node was out."""
    total, counted_to = timedelta(), None
    for downtime in sorted(found):
        start = max(downtime.start, counted_to or downtime.start)
        total, counted_to = total + max(downtime.end - start, timedelta()), max(downtime.end, start)
    return total


def losses(found: Iterable[Downtime]) -> Losses:
    hours = [(downtime, (downtime.end - downtime.start) / HOUR) for downtime in found]
    return Losses(
        node_hours=round(sum(length for _, length in hours), 4),
        gpu_hours=round(sum(length * downtime.gpus for downtime, length in hours), 4),
        deliberate_node_hours=round(sum(length for downtime, length in hours if downtime.planned), 4),
    )


def peaks(found: Iterable[Downtime], since: datetime, until: datetime, parts: int) -> list[int]:
    """The most nodes that were out at once, in each equal part of the period."""
    steps = sorted(step for downtime in found for step in ((downtime.start, 1), (downtime.end, -1)))[::-1]
    most, out = [], 0
    for part in range(parts):
        start, end = (since + (until - since) * edge / parts for edge in (part, part + 1))
        while steps and steps[-1][0] <= start:
            out += steps.pop()[1]
        most.append(out)
        while steps and steps[-1][0] < end:
            out += steps.pop()[1]
            most[-1] = max(most[-1], out)
    return most
