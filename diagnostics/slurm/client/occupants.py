"""The jobs that are on nodes now, and when each must end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.slurm.client.table import columns, epoch, optional, rows
from diagnostics.transport.commands import Command, Output

_FIELDS = ("JobArrayID", "UserName", "State", "TimeLimit", "EndTime", "Reservation", "NodeList")
OCCUPANTS = Command(
    "slurm.occupants",
    f"squeue --all -h -t RUNNING,CONFIGURING,COMPLETING,SUSPENDED {columns(_FIELDS)}",
    label="squeue",
    max_bytes=40_000_000,
)
_OVERDUE = timedelta(minutes=2)  # by when Slurm has ordinarily killed a job and cleaned up


@dataclass(frozen=True, slots=True, kw_only=True)
class Occupant:
    job: str
    user: str
    end: datetime | None  # None: it has no time limit, has outstayed its end, or is suspended, which stops its clock
    reservation: str | None
    nodes: frozenset[str]


def parse_occupants(output: Output) -> list[Occupant]:
    return [
        Occupant(
            job=row["JobArrayID"],
            user=row["UserName"],
            end=_end(row, output.at),
            reservation=optional(row["Reservation"]),
            nodes=frozenset(hostlist.expand(row["NodeList"])),
        )
        for row in rows(output, _FIELDS)
    ]


def _end(row: dict[str, str], now: datetime) -> datetime | None:
    end = None if row["TimeLimit"] == "UNLIMITED" or row["State"] == "SUSPENDED" else epoch(row["EndTime"])
    return end if end and now - end < _OVERDUE else None
