"""The entry point. Each command imports what it needs when it runs, so that `--help` and `explain` start quickly."""

import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput, Refusal
from handlers.cli import audit, explain, gate, incidents, pcluster, setup
from handlers.cli.questions import command_for

app = typer.Typer(
    help="Why a job waits, why a node is out, and who put it back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_OWN_COMMANDS = {"pcluster-check": pcluster.pcluster_check}  # in a terminal it can also read a file
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Ask": [*(_OWN_COMMANDS.get(name) or command_for(each) for name, each in QUESTIONS.items()), explain.explain],
    "Look back": [audit.audit, incidents.handover, incidents.rca],
    "Set up and run": [setup.serve, setup.check, setup.manifest, gate.gate],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"drainbot {version('drainbot')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns when a ProxyCommand ends after the loop has
    try:
        app(prog_name="drainbot")
    except Refusal as refusal:
        from rich.console import Console

        from templates.document import document
        from templates.terminal import show

        show(document("sentence", text=refusal), Console(stderr=True, highlight=False))
        sys.exit(2 if isinstance(refusal, BadInput) else 1)
