"""The signatures, for the live probes: the causes that a journal, a log or a node's reason shows."""

from functools import cache

from diagnostics.findings import Finding
from diagnostics.signatures.interpreters import INTERPRETERS
from diagnostics.signatures.judge import judge
from diagnostics.signatures.scanner import Scanner
from diagnostics.signatures.signatures import Signatures, of_faults


def scan(text: str, source: str) -> list[Finding]:
    """Deepest first. `source` names the text in the evidence."""
    scanner = Scanner(_signatures(), source)
    scanner.read(text)
    return judge(scanner.matches, _signatures())


@cache
def _signatures() -> Signatures:
    return of_faults(INTERPRETERS)
