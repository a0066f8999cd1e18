"""Sentences that take arithmetic or a table. Each gets a match's groups, and returns None if they show no fault."""

import re
import tomllib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from diagnostics.masking import mask
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.signatures import built_in
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.words import duration

Values = Mapping[str, str]

_SHORTEST_CREDENTIAL_LIFE = timedelta(seconds=60)
_NEED = re.compile(r"(cpus|mem|disk|gpus)=(\d{1,18}(?:\.\d{1,18})?)")
_SCALAR = re.compile(r"name:\W(cpus|mem|disk|gpus)\Wtype:scalarscalar\{value:(\d{1,18}(?:\.\d{1,18})?)")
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
    reported, configured = _number(values["reported"]), _number(values["configured"])
    short = configured - reported
    said = f"The node reports {reported:,.0f} MiB, {short:,.0f} less than the {configured:,.0f} in slurm.conf."
    if short < configured * 0.06:
        return f"{said} So small a gap is usually the kernel's share: set RealMemory={reported:.0f} or a little less."
    return f"{said} If the node once had that much, look for a failed DIMM before you lower RealMemory."


def cpus(values: Values) -> str | None:
    if values["configured"] == values["reported"]:
        return "The number of CPUs agrees, and their layout in sockets, cores and threads does not."
    return f"slurm.conf gives the node {values['configured']} CPUs, and it has {values['reported']}."


def offer(values: Values) -> str | None:
    return _shortfall(values["resource"].lower(), _number(values["asked"]), _number(values["offered"]))


def offer_is_short(values: Values) -> str | None:
    """Before 1.4 Marathon says "Insufficient resources" whatever it declined an offer for, so do the sums."""
    asked, offered = _needs(values), _offered(values)
    enough = asked and offered and all(offered.get(name, 0) >= amount for name, amount in asked.items())
    if enough and _has_the_ports(values):
        return None
    short = [name for name, amount in asked.items() if offered.get(name, amount) < amount]
    return " ".join(_shortfall(name, asked[name], offered[name]) for name in short)


def offer_is_ample(values: Values) -> str | None:
    if offer_is_short(values) is not None:
        return None
    return "Marathon says that resources are insufficient, but the offer has all the CPU, memory and disk asked for."


def reason(values: Values) -> str | None:
    known = look_up(values.get("reason", ""))
    if not known:
        return ""
    shown = values["reason"][:4].lower() == known.code[:4].lower()  # Slurm prints a sentence in place of some codes
    return f"{known.code}: {known.explanation}" if shown else known.explanation


def own_words(values: Values) -> str | None:
    """A node's Reason is somebody's own if no program is known to write it."""
    if _is_a_programs(values["words"]):
        return None
    caveat = " A site's script also signs as root." if values["who"].lower() == "root" else ""
    return f'{values["who"]} wrote "{mask(values["words"])}".{caveat}'


def xid(values: Values) -> str | None:
    code = values["xid"]
    for group in _xids():
        if code in group["codes"]:
            return f"Xid {code}: {group['codes'][code]}. {group['advice']}"
    return f"Xid {code} is not a common one: look it up in NVIDIA's catalogue of Xid errors."


REPLACE_THE_MEANING = {"memory", "own_words", "reason", "xid"}  # they say the same, for the one case
FIGURES: Mapping[str, Callable[[Values], str | None]] = {
    figure.__name__: figure
    for figure in (clock, memory, cpus, offer, offer_is_short, offer_is_ample, own_words, reason, xid)
}


@lru_cache(maxsize=1024)
def _is_a_programs(words: str) -> bool:
    field = f"Reason={words}".encode()
    return bool(recognise_reason(words)) or any(
        compiled(each.match).search(field) for each in built_in().candidates(field)
    )


def _shortfall(resource: str, asked: float, offered: float) -> str:
    unit = {"mem": "MB of memory", "disk": "MB of disk", "gpus": "GPUs"}.get(resource, "CPUs")
    return f"The app asks for {asked:.10g} {unit}, and the offer has {offered:.10g}: {asked - offered:.6g} short."


def _has_the_ports(values: Values) -> bool:
    """Whether the app needs none, or any port will do and some are offered."""
    need = _squeezed(values, "need")
    return "required" not in need and ("dynamic" not in need or "ranges" in _squeezed(values, "offer"))


def _needs(values: Values) -> dict[str, float]:
    return {name: float(amount) for name, amount in _NEED.findall(_squeezed(values, "need"))}


def _offered(values: Values) -> dict[str, float]:
    """A resource is listed once for each role."""
    offered: dict[str, float] = {}
    for name, amount in _SCALAR.findall(_squeezed(values, "offer")):
        offered[name] = offered.get(name, 0) + float(amount)
    return offered


def _squeezed(values: Values, name: str) -> str:
    """Without spaces, so that it does not matter where the line was wrapped."""
    return values.get(name, "").lower().replace(" ", "")


@cache
def _xids() -> Any:
    return tomllib.loads(Path(__file__).with_name("xids.toml").read_text(encoding="utf-8"))["groups"]


def _number(text: str) -> float:
    return float(".".join(text.split(".")[:2]))


def _time(text: str) -> datetime | None:
    try:
        if text.isdigit():
            return datetime.fromtimestamp(int(text), UTC)
        return datetime.strptime(text, "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
