"""The signatures, for the live probes: the causes that a journal or a log shows."""

from diagnostics.findings import Finding
from diagnostics.signatures.signatures import built_in
from diagnostics.signatures.tally import Tally
from diagnostics.signatures.verdict import judge


def scan(text: str, source: str) -> list[Finding]:
    """Deepest first. `source` names the text in the evidence."""
    tally = Tally(built_in(), source)
    tally.read(text)
    return judge(tally.sightings, built_in())
