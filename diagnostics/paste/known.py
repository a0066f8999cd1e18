"""All that a paste is matched against: drainbot's signatures, the site's, and the sentences that need Slurm."""

from dataclasses import replace
from functools import cache, lru_cache

from diagnostics.causes import Cause
from diagnostics.masking import mask
from diagnostics.paste import offers
from diagnostics.signatures.interpreters import INTERPRETERS, Values
from diagnostics.signatures.scan import scan
from diagnostics.signatures.signatures import Signatures, of_faults
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.slurm.pending.reasons import look_up


@lru_cache(maxsize=2)
def signatures(site: Signatures | None = None) -> Signatures:
    own = _built_in()
    if site is None:
        return own
    return replace(site, signatures=own.signatures + site.signatures, interpreters=own.interpreters)


def pending_reason(values: Values) -> str | None:
    known = look_up(values.get("reason", ""))
    if not known:
        return ""
    shown = values["reason"][:4].lower() == known.code[:4].lower()  # Slurm prints a sentence in place of some codes
    return f"{known.code}: {known.explanation}" if shown else known.explanation


def cause_of_reason(values: Values) -> Cause | None:
    """Power saving is a cluster's ordinary work, and no finding."""
    known = recognise_reason(values["words"])
    return known[0] if known and known[0].id != "node.power-down" else None


def own_words(values: Values) -> str | None:
    """A node's Reason is somebody's own if no program is known to write it."""
    if _is_a_programs(values["words"]):
        return None
    caveat = " A site's script also signs as root." if values["who"].lower() == "root" else ""
    return f'{values["who"]} wrote "{mask(values["words"])}".{caveat}'


@lru_cache(maxsize=1024)
def _is_a_programs(reason: str) -> bool:
    return bool(recognise_reason(reason) or scan(f"Reason={reason}", "reason"))


@cache
def _built_in() -> Signatures:
    named = (offers.offer, offers.offer_is_short, offers.offer_is_ample, own_words, cause_of_reason)
    return of_faults({**INTERPRETERS, **{each.__name__: each for each in named}, "reason": pending_reason})
