"""The shapes in which probes print."""

import re

from diagnostics.transport.commands import Output


def pairs(text: str) -> dict[str, str]:
    """Lines of `key=value`, `KEY: value` or `Key name = value`."""
    return dict(re.findall(r"^(\w+(?: \w+)*) *[=:] *(.*?) *$", text, re.MULTILINE))


def sections(output: Output, count: int) -> list[str]:
    return [*output.stdout.split("\0"), *[""] * count][:count]


def number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None
