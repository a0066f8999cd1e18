"""Sentences that take arithmetic or a table. Each gets what a signature captured; None says that this is no fault."""

import tomllib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from diagnostics.causes import Cause
from diagnostics.words import duration

Values = Mapping[str, str]
Interpreter = Callable[[Values], str | Cause | None]  # a Cause: the match is of that one, not of the signature's own

_SHORTEST_CREDENTIAL_LIFE = timedelta(seconds=60)
_ZONE_STEP_SECONDS = 1800
_ZONE_SLACK_SECONDS = 120


def clock(values: Values) -> str | None:
    encoded, decoded = _time(values["encoded"]), _time(values["decoded"])
    # A credential that could not be decrypted has no times, and Slurm prints them as 1970.
    if not encoded or not decoded or encoded.year <= 1970 or abs(decoded - encoded) < _SHORTEST_CREDENTIAL_LIFE:
        return None
    gap = abs(decoded - encoded)
    side = "ahead of" if decoded > encoded else "behind"
    said = (
        f"ENCODED and DECODED are {duration(gap)} apart: the clock of the host that logged this is {side} the sender's."
    )
    off_zone = (gap.total_seconds() + _ZONE_SLACK_SECONDS) % _ZONE_STEP_SECONDS
    if timedelta(minutes=55) < gap < timedelta(hours=26) and off_zone <= 2 * _ZONE_SLACK_SECONDS:
        said += " So round a gap suggests a time zone: one clock was probably set to local time as if it were UTC."
    return said


def memory(values: Values) -> str | None:
    reported, configured = number(values["reported"]), number(values["configured"])
    short = configured - reported
    said = f"The node reports {reported:,.0f} MiB, {short:,.0f} less than the {configured:,.0f} in slurm.conf."
    if short < configured * 0.06:
        return f"{said} So small a gap is usually the kernel's share: set RealMemory={reported:.0f} or a little less."
    return f"{said} If the node once had that much, look for a failed DIMM before you lower RealMemory."


def cpus(values: Values) -> str | None:
    if values["configured"] == values["reported"]:
        return "The number of CPUs agrees, and their layout in sockets, cores and threads does not."
    return f"slurm.conf gives the node {values['configured']} CPUs, and it has {values['reported']}."


def xid(values: Values) -> str | None:
    code = values["xid"]
    for group in _xids():
        if code in group["codes"]:
            return f"Xid {code}: {group['codes'][code]}. {group['advice']}"
    return f"Xid {code} is not a common one: look it up in NVIDIA's catalogue of Xid errors."


INTERPRETERS: Mapping[str, Interpreter] = {"clock": clock, "memory": memory, "cpus": cpus, "xid": xid}


@cache
def _xids() -> Any:
    return tomllib.loads(Path(__file__).with_name("xids.toml").read_text(encoding="utf-8"))["groups"]


def number(text: str) -> float:
    return float(".".join(text.split(".")[:2]))


def _time(text: str) -> datetime | None:
    try:
        if text.isdigit():
            return datetime.fromtimestamp(int(text), UTC)
        return datetime.strptime(text, "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
