"""What Marathon's lines about a declined offer come to, in numbers."""

import re

from diagnostics.signatures.interpreters import Values, number

_NEED = re.compile(r"(cpus|mem|disk|gpus)=(\d{1,18}(?:\.\d{1,18})?)")
_SCALAR = re.compile(r"name:\W(cpus|mem|disk|gpus)\Wtype:scalarscalar\{value:(\d{1,18}(?:\.\d{1,18})?)")


def offer(values: Values) -> str | None:
    return _shortfall(values["resource"].lower(), number(values["asked"]), number(values["offered"]))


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
