"""Reads the small files that people write by hand, however their editor saved them."""

import os
import tomllib
from pathlib import Path
from typing import Any

import webencodings

from diagnostics.errors import BadInput

MAX_BYTES = 1_000_000


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read ({error.strerror}); check its path and permissions.") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES:,} bytes; check that it is the right file.")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}, is not UTF-8 text; save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_secret(file: Path | None, variable: str | None) -> str:
    """From the file if one is named, and otherwise from the variable. "" if it is empty or unset."""
    secret = (read_text(file) if file else os.environ.get(variable or "", "")).strip()
    if not secret.isprintable():  # an HTTP library would refuse it, and might quote it
        raise BadInput(f"{file or variable} must hold the secret alone, on one line; copy it there again.")
    return secret


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # also a number or a nesting beyond Python's limits
        pasted = any(character in text for character in "\u201c\u201d\u2018\u2019\u00a0\u200b")
        hint = "replace its curly quotes and special spaces with plain ones" if pasted else "mend that line"
        raise BadInput(f"{path} is not valid TOML: {error}; {hint}.") from None
