"""Tables from `sinfo -O` and `squeue -O` that free text cannot break.

Slurm escapes nothing, and a job's name may hold any separator that is known beforehand. So every field ends in `$mark`,
which the transport draws at random for each run and hands back as SEPARATOR.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from diagnostics.errors import CannotAnswer
from diagnostics.transport.commands import Output

SEPARATOR = "\0"
TIMESTAMP = "[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"  # as sacct and sacctmgr take it
_EMPTY = frozenset({"", "(null)", "N/A", "None", "none", "Unknown", "n/a"})
_MOST_DIGITS = 11  # a datetime ends with the year 9999


def columns(fields: Sequence[str]) -> str:
    """The `-O` option for a command's script. Width 0 is unlimited; the default of 20 cuts silently."""
    return '-O "' + ",".join(f"{field}:0$mark" for field in fields) + '"'


def rows(output: Output, fields: Sequence[str]) -> Iterator[dict[str, str]]:
    """The rows that `columns(fields)` printed, without a header."""
    text = output.stdout
    end = text.rfind(SEPARATOR) + 1
    if text[end:].strip() or text.count(SEPARATOR) % len(fields):
        raise CannotAnswer(
            f"{output.source} printed a table that drainbot cannot read; please report your Slurm version."
        )
    row = re.compile("\n?" + f"([^{SEPARATOR}]*){SEPARATOR}" * len(fields))
    for cells in row.finditer(text, 0, end):  # a row at a time: a long queue has a million cells
        yield dict(zip(fields, cells.groups(), strict=True))


def optional(value: str) -> str | None:
    """None for each of Slurm's ways to print nothing."""
    return None if value in _EMPTY else value


@lru_cache(maxsize=4096)  # thousands of jobs or events share a second
def epoch(value: str) -> datetime | None:
    """A time as printed under SLURM_TIME_FORMAT=%s, which every command runs with."""
    is_time = value.isdecimal() and len(value) <= _MOST_DIGITS and int(value)
    return datetime.fromtimestamp(int(value), UTC) if is_time else None


def timestamp(time: datetime) -> str:
    """In UTC, which every command runs in."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
