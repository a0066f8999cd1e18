"""Options that several commands share, and what they print."""

from pathlib import Path
from typing import Annotated

import typer

from diagnostics.findings import Report

_REACH = "Reaching the cluster"

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The settings file.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ClusterName = Annotated[
    str | None, typer.Option("--cluster", metavar="NAME", help="A cluster of the settings.", rich_help_panel=_REACH)
]
SshHost = Annotated[
    str | None, typer.Option("--ssh", metavar="[USER@]HOST", help="Run Slurm's commands there.", rich_help_panel=_REACH)
]
SshConfig = Annotated[
    Path | None, typer.Option("--ssh-config", metavar="FILE", help="An OpenSSH client config.", rich_help_panel=_REACH)
]
Record = Annotated[
    Path | None, typer.Option("--record", metavar="FILE", help="Save what the cluster said.", rich_help_panel=_REACH)
]
Replay = Annotated[
    Path | None, typer.Option("--replay", metavar="FILE", help="Answer from a recording.", rich_help_panel=_REACH)
]


def silence_logs() -> None:
    """Left to itself, structlog would write the bot's events to standard output, in among the result."""
    import structlog

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())


def print_report(report: Report, as_json: bool, cluster: str = "", *, survey: bool = False) -> None:
    from templates.reports import report_document, report_json
    from templates.terminal import show

    if as_json:
        print(report_json(report))
    else:
        show(report_document(report, cluster, survey=survey))
