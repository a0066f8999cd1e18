"""explain: standard input, files or folders."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from diagnostics.errors import BadInput
from diagnostics.findings import Unread
from handlers.cli.options import Config, Json, print_report

MOST_FILES = 5000


def explain(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Logs, configs or folders. None: standard input.", readable=False),
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Name the cause in pasted output, log files or a folder."""
    from bot.settings import load_settings
    from diagnostics.paste import answer
    from diagnostics.paste.reading import SizeLimit
    from diagnostics.signatures import site

    own = load_settings(config).signatures
    signatures = site.load(own) if own else None
    unread: list[Unread] = []
    files = _find(paths or [Path("-")], unread)
    SizeLimit().check(sum(path.stat().st_size for path in files.values() if path))
    report = answer.explain(_opened(files, unread), signatures)
    print_report(replace(report, unread=(*unread, *report.unread)), as_json)


def _find(paths: Sequence[Path], unread: list[Unread]) -> dict[str, Path | None]:
    """Each file by a short name that keeps the folders which tell it apart. None is standard input."""
    files: dict[str, Path | None] = {"standard input": None} if Path("-") in paths else {}
    given = [Path(os.path.abspath(path)) for path in paths if path != Path("-")]  # noqa: PTH100 - links keep their names
    for path in given:
        if not os.access(path, os.R_OK):
            why = "cannot be read; check its permissions" if os.path.lexists(path) else "does not exist; check the path"
            raise BadInput(f"{path} {why}.")
        base = os.path.commonpath([each.parent for each in given])
        for file in _walk(path, unread) if path.is_dir() else [path]:
            files[str(file.relative_to(base))] = file
            if len(files) > MOST_FILES:
                raise BadInput(f"{path} holds more than {MOST_FILES:,} files; name the folders that matter.")
    if not files:
        raise BadInput(f"There are no readable files in {given[0]}; name a folder of logs and configs.")
    return files


def _walk(folder: Path, unread: list[Unread]) -> Iterator[Path]:
    """Plain files only, since a pipe or a device may never end. Hidden files and keys are left alone."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: unread.append(_unread(error.filename, error))):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and not name.endswith(".key") and os.path.isfile(Path(parent, name)):  # noqa: PTH113
                yield Path(parent, name)


def _opened(files: Mapping[str, Path | None], unread: list[Unread]) -> Iterator[tuple[str, BinaryIO]]:
    for name, path in files.items():
        if path is None:
            if sys.stdin.isatty():
                print("Paste the output, then press Ctrl-D.", file=sys.stderr)
            yield name, sys.stdin.buffer
            continue
        try:
            with path.open("rb") as file:
                yield name, file
        except OSError as error:
            unread.append(_unread(name, error))


def _unread(name: str, error: OSError) -> Unread:
    return Unread(name, (error.strerror or "it cannot be read").lower())
