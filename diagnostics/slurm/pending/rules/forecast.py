"""When running jobs and reservations leave room for a request, were no other job waiting."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise

from diagnostics.slurm.client.inventory import NodeGroup, names_in, within, without
from diagnostics.slurm.client.queue import RunningJob
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.pending.model.obstacles import by_end
from diagnostics.slurm.pending.model.occupancy import Occupancy
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.rules.reservations import is_endless, overlapping, own_reservation

_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True)
class Forecast:
    """For a request that fits on the nodes in service. A time of None means that no time limit ever frees enough."""

    place: Placement
    occupancy: Occupancy

    @cached_property
    def in_service(self) -> list[NodeGroup]:
        return [group for group in self._suitable if not group.out]

    @cached_property
    def out(self) -> list[NodeGroup]:
        return [group for group in self._suitable if group.out and "future" not in group.state]

    @cached_property
    def usable(self) -> list[NodeGroup]:
        """In service, and in no reservation that the job would run into if it started now."""
        return self.unreserved(self.in_service, self.place.facts.now)

    @cached_property
    def has_room(self) -> bool:
        return self.fits(self.usable, self.place.facts.now)

    @cached_property
    def start(self) -> datetime | None:
        """Room only grows while the job would run into the same reservations, so each such stretch is bisected."""
        bounds = [self.place.facts.now]
        for other in (self.place.facts.reservations or {}).values():
            bounds += [other.start - self.place.length + _INSTANT, other.end]
        cuts = sorted({bisect_left(self._times, bound) for bound in bounds} | {len(self._times)})
        for stretch in (self._times[low:high] for low, high in pairwise(cuts)):
            if found := self._first_fit(self.unreserved(self.in_service, stretch[0]), stretch):
                return found
        return None

    @cached_property
    def free_at(self) -> datetime | None:
        """As `start`, if there were no reservations."""
        return self._first_fit(self.in_service, self._times)

    @cached_property
    def reservation(self) -> Reservation | None:
        """The one that the job would run into once there is room, and has to wait out."""
        if not self.place.facts.reservations or not self.free_at or not self.start or self.free_at == self.start:
            return None
        names = frozenset(name for group in self._room(self.in_service, self.start) for name in group.names)
        passed = [other for other in overlapping(self.place, self.free_at) if other.end <= self.start]
        return next((other for other in passed if not names.isdisjoint(names_in(other.hosts))), None)

    def held_by(self, at: datetime | None, groups: list[NodeGroup]) -> tuple[RunningJob, ...]:
        """The jobs that must end for there to be room then. With no time, those whose end is not known."""
        end_of = self.occupancy.end_of
        if not at:
            return by_end(job for job in self.occupancy.jobs_on(groups) if not end_of(job))
        return by_end(
            job for job in self.occupancy.jobs_on(self._room(groups, at)) if (end := end_of(job)) and end <= at
        )

    @cached_property
    def short_of(self) -> tuple[str, ...]:
        """The TRES of which too little is free, or all that it asks for if only their combination is lacking."""
        if self._needs_empty_nodes:
            return ("node",)
        asked = {"gres": tuple(dict.fromkeys(f"gres/{gres.name}" for gres in self.place.request.gres))}
        asked |= {"cpu": ("cpu",), "mem": ("mem",) if self.place.facts.selects("MEMORY") else ()}
        short = [kind for kind in asked if not self.fits(self.usable or self.in_service, self.place.facts.now, kind)]
        return tuple(name for kind in short or asked for name in asked[kind])

    @cached_property
    def room_if_returned(self) -> list[NodeGroup]:
        """The nodes that are out and would help, if together they would make room for the job now."""
        now = self.place.facts.now
        out = self.unreserved(self.out, now)
        helpful = frozenset(name for group in self._room(out, now) for name in group.names)
        return within(out, helpful) if helpful and self.fits(self.usable + out, now) else []

    def fits(self, groups: list[NodeGroup], at: datetime, only: str = "") -> bool:
        return self.place.fits(self._room(groups, at, only))

    def unreserved(self, groups: list[NodeGroup], at: datetime) -> list[NodeGroup]:
        for other in overlapping(self.place, at):
            groups = without(groups, names_in(other.hosts))
        return groups

    def _room(self, groups: list[NodeGroup], at: datetime, only: str = "") -> list[NodeGroup]:
        free = self.occupancy.free(groups, at, "node" if self._needs_empty_nodes else only)
        return list(filter(self.place.suits, free))

    def _first_fit(self, groups: list[NodeGroup], times: list[datetime]) -> datetime | None:
        position = bisect_left(times, True, key=lambda at: self.fits(groups, at))
        return times[position] if position < len(times) else None

    @property
    def _needs_empty_nodes(self) -> bool:
        all_memory = not self.place.request.memory_mb and self.place.facts.selects("MEMORY")
        return self.place.whole_nodes or all_memory

    @cached_property
    def _suitable(self) -> list[NodeGroup]:
        return own_reservation(self.place)[0]

    @cached_property
    def _times(self) -> list[datetime]:
        """Now, and whenever a job or a reservation ends."""
        facts = self.place.facts
        reservations = (facts.reservations or {}).values()
        ends = [
            other.end for other in reservations if other.end > facts.now and not is_endless(other, self.place.length)
        ]
        return sorted([facts.now, *self.occupancy.ends, *ends])
