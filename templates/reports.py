"""A report as a document, and as JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal
from xml.etree.ElementTree import Element

from diagnostics.findings import Finding, Report
from diagnostics.status import Status
from diagnostics.words import moment
from templates.document import document

JSON_SCHEMA = 1
Depth = Literal["brief", "quoted", "full"]


@dataclass(frozen=True, slots=True)
class Offer:
    """A button."""

    label: str
    action: str
    value: str


def report_document(
    report: Report,
    cluster: str,
    *,
    depth: Depth = "full",
    survey: bool = False,
    offers: Callable[[Finding], Sequence[Offer]] = lambda finding: (),
    controls: Sequence[Offer] = (),
    shared_by: str | None = None,
) -> Element:
    """`survey` lays findings out as the rows of a drain report."""
    return document(
        "status" if isinstance(report, Status) else "report",
        report=report,
        findings=list(leading(report.findings)) if depth != "quoted" else [(each, True) for each in report.findings],
        cluster=cluster,
        now=datetime.now(UTC),
        depth=depth,
        survey=survey,
        offers=offers,
        controls=controls,
        shared_by=shared_by,
    )


def leading(findings: Sequence[Finding]) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether it is the first for any of its subjects."""
    seen: set[str] = set()
    for finding in findings:
        yield finding, not finding.subjects or not seen.issuperset(finding.subjects)
        seen.update(finding.subjects)


def to_json(**fields: object) -> str:
    """The envelope of every `--json` result. It is ASCII, and so safe in any terminal and any locale."""

    def encode(value: object) -> object:
        return moment(value) if isinstance(value, datetime) else asdict(value)  # type: ignore[call-overload]

    return json.dumps({"schema": JSON_SCHEMA, **fields}, default=encode, indent=2)


def report_json(report: Report) -> str:
    internal = ("private", "public_detail")
    return to_json(**asdict(report, dict_factory=lambda fields: {k: v for k, v in fields if k not in internal}))
