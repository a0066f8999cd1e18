"""Reads reservations and licences."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import licence_counts
from diagnostics.slurm.client.partitions import AccessList, settings
from diagnostics.slurm.client.table import epoch, optional
from diagnostics.transport.commands import Command, Output

RESERVATIONS = Command("slurm.reservations", "scontrol --oneliner show reservation", label="scontrol show reservation")
LICENCES = Command("slurm.licences", "scontrol --oneliner show licenses", label="scontrol show licenses")


@dataclass(frozen=True, slots=True, kw_only=True)
class Reservation:
    name: str
    start: datetime
    end: datetime
    hosts: str
    flags: frozenset[str] = frozenset()
    whole_nodes: bool = True
    users: AccessList = field(default_factory=AccessList)
    accounts: AccessList = field(default_factory=AccessList)
    licences: dict[str, int] = field(default_factory=dict)

    def overlaps(self, start: datetime, length: timedelta) -> bool:
        return self.start < start + length and self.end > start

    @property
    def repeats(self) -> bool:
        return bool(self.flags & {"HOURLY", "DAILY", "WEEKDAY", "WEEKEND", "WEEKLY"})


@dataclass(frozen=True, slots=True)
class Licence:
    total: int
    free: int
    layered: bool = False  # from 25.05: counted for each set of nodes, so the sums are only upper bounds


def parse_reservations(output: Output) -> dict[str, Reservation]:
    found = {}
    for line in output.stdout.splitlines():
        record = settings(line.partition(" Comment=")[0])
        start, end = epoch(record.get("StartTime", "")), epoch(record.get("EndTime", ""))
        if line.startswith("ReservationName=") and start and end:
            name = line.removeprefix("ReservationName=").partition(" StartTime=")[0]
            found[name] = Reservation(
                name=name,
                start=start,
                end=end,
                hosts=optional(record["Nodes"]) or "",
                flags=frozenset(record["Flags"].split(",")),
                whole_nodes="CoreIDs" not in record,
                users=_access(record["Users"]),
                accounts=_access(record["Accounts"]),
                licences=dict(licence_counts(optional(record["Licenses"]) or "")),
            )
    return found


def _access(text: str) -> AccessList:
    """`alice,bob`, or all but `-alice,-bob`."""
    names = set(filter(optional, text.split(",")))
    denied = {name for name in names if name.startswith("-")}
    return AccessList(frozenset(names - denied), frozenset(name[1:] for name in denied))


def parse_licences(output: Output) -> dict[str, Licence]:
    found: dict[str, Licence] = {}
    for record in (settings(line) for line in output.stdout.splitlines() if line.startswith("LicenseName=")):
        name, total, free = record["LicenseName"], units.number(record["Total"]), units.number(record["Free"])
        other = found.get(name)
        found[name] = Licence(total + other.total, free + other.free, True) if other else Licence(total, free)
    return found
