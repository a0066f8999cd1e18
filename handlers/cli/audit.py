"""audit: read, verify, export and restore the audit log."""

import asyncio
import getpass
import json
import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from diagnostics.errors import BadInput, CannotAnswer
from handlers.cli.options import Config, Json, silence_logs
from handlers.typed import tidy

if TYPE_CHECKING:
    from bot.ledger.store import Ledger, Query

COULD_NOT_CHECK = 3  # the exit status; 1 means that the log was changed
_KEEPING = "Checking and keeping the log"
_TIME = "3d, 12h or 2026-03-01"


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def audit(
    nodes: Annotated[
        list[str] | None, typer.Argument(metavar="[NODE]", help="A node, a list of them, or a person.")
    ] = None,
    person: Annotated[str, typer.Option(metavar="NAME", help="Only what this Slack id or name did.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help=f"From this time on: {_TIME}.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Before this time.")] = "",
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Only this cluster.")] = "",
    last: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many entries to show.")] = 200,
    verify: Annotated[
        bool, typer.Option("--verify", help="Look for edited or removed entries.", rich_help_panel=_KEEPING)
    ] = False,
    known_hash: Annotated[
        str,
        typer.Option("--hash", metavar="HASH", help="Verify that this entry is still in.", rich_help_panel=_KEEPING),
    ] = "",
    export: Annotated[
        Format | None, typer.Option(help="Print every entry asked for.", rich_help_panel=_KEEPING)
    ] = None,
    restore: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Load a whole jsonl export.", rich_help_panel=_KEEPING)
    ] = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without entries that Redis lost.", rich_help_panel=_KEEPING)
    ] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Who did what, and the reason that was erased."""
    from bot.ledger.lookup import time_meant
    from bot.ledger.store import Query

    start, end = (time_meant(text, datetime.now(UTC)) if text else None for text in (since, until))
    query = Query(person=tidy(person).removeprefix("@"), cluster=cluster, since=start, until=end)
    hostlist = tidy(" ".join(nodes or ()))
    known_hash = known_hash.strip().lower()
    if known_hash and not re.fullmatch("[0-9a-f]{64}", known_hash):  # or a slip would be reported as tampering
        raise BadInput("Give --hash all 64 digits of an entry's hash, as --verify prints it.")
    verify = verify or bool(known_hash)
    if [verify, bool(export), bool(restore), accept_loss].count(True) > 1:
        raise BadInput("Give only one of --verify, --export, --restore and --accept-loss.")
    if (verify or restore or accept_loss) and (hostlist or query != Query()):
        raise BadInput("That works on the whole log; leave out the node, person, cluster and times.")

    if verify:
        work = partial(_verify, known_hash=known_hash, as_json=as_json)
    elif restore:
        work = partial(_restore, path=restore, as_json=as_json)
    elif accept_loss:
        work = partial(_accept_loss, as_json=as_json)
    elif export:
        work = partial(_export, query=query, hostlist=hostlist, form=export)
    else:
        work = partial(_show, query=query, hostlist=hostlist, last=last, as_json=as_json)
    try:
        asyncio.run(with_ledger(config, work, may_create=bool(restore) or accept_loss))
    except CannotAnswer as error:
        if not verify:
            raise
        typer.echo(f"Could not check, which is no sign of tampering. {error}", err=True)
        raise typer.Exit(COULD_NOT_CHECK) from None


async def with_ledger(config: Path | None, work: Callable[["Ledger"], Awaitable[None]], may_create: bool) -> None:
    from bot.services import has_ledger, ledger_of
    from bot.settings import load_settings

    silence_logs()
    settings = load_settings(config)
    if not may_create and not has_ledger(settings):  # an empty answer would pass for "nothing happened"
        raise CannotAnswer(
            f"There is no audit log in {settings.state_dir}; give the bot's --config, or set its REDIS_URL."
        )
    async with ledger_of(settings) as ledger:
        await work(ledger)


async def _show(ledger: "Ledger", query: "Query", hostlist: str, last: int, as_json: bool) -> None:
    from bot.ledger.lookup import latest, nodes_or_person

    found = await latest(ledger, *await nodes_or_person(ledger, query, hostlist.split()), last)
    fields = {"entries": [json.loads(entry.line) for entry in found.entries], "more": found.more}
    if found.loss:
        fields["loss"] = found.loss
    _print(fields if as_json else None, "entries", found=found, in_slack=False)


async def _export(ledger: "Ledger", query: "Query", hostlist: str, form: Format) -> None:
    from bot.ledger.export import whole_log, write_csv, write_json_lines
    from bot.ledger.lookup import every, nodes_or_person
    from bot.ledger.store import Query

    query, hostlist = await nodes_or_person(ledger, query, hostlist.split())
    end = await ledger.stored_head()
    entries = every(ledger, query, hostlist) if hostlist or query != Query() else whole_log(ledger, end)
    await (write_csv(entries, sys.stdout) if form is Format.CSV else write_json_lines(entries, end, sys.stdout))
    await ledger.head()  # fails if Redis has lost entries, so that this export does not replace a good one


async def _verify(ledger: "Ledger", known_hash: str, as_json: bool) -> None:
    from bot.ledger.verify import verify

    result = await verify(ledger, known_hash)
    _print(asdict(result) if as_json else None, "verification", result=result)
    if result.faults:
        raise typer.Exit(1)


async def _restore(ledger: "Ledger", path: Path, as_json: bool) -> None:
    from bot.ledger.recovery import restore

    result = await restore(ledger, path)
    _print(asdict(result) if as_json else None, "restored", result=result)


async def _accept_loss(ledger: "Ledger", as_json: bool) -> None:
    from bot.ledger.recovery import accept_loss

    entry = await accept_loss(ledger, getpass.getuser())
    _print({"accepted": entry.text} if as_json else None, "accepted", entry=entry)


def _print(json_fields: dict[str, object] | None, layout: str, **values: object) -> None:
    from templates.document import document
    from templates.reports import to_json
    from templates.terminal import show

    if json_fields:
        print(to_json(**json_fields))
    else:
        show(document(f"audit/{layout}", **values))
