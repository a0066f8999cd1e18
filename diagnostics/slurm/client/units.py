"""Slurm's times, sizes and trackable resources (TRES): as it prints them, and as a sentence says them."""

import re
from collections import Counter
from datetime import timedelta
from functools import lru_cache

from diagnostics import words

UNLIMITED = 2**32 - 1  # Slurm's own INFINITE
_CLOCK = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)", re.IGNORECASE)
_NOUNS = {"cpu": "CPU", "node": "node", "billing": "billing unit", "gres/gpu": "GPU", "job": "job"}


def minutes(text: str) -> int:
    """`1-02:03:00` or `30:00`. Anything else is one of the ways to say that there is no limit."""
    match = _CLOCK.fullmatch(text)
    if not match:
        return UNLIMITED
    days, hours, whole, seconds = (int(part or 0) for part in match.groups())
    return days * 1440 + hours * 60 + whole + bool(seconds)


def clock(total_minutes: int) -> str:
    """A time limit as scontrol takes it."""
    days, rest = divmod(total_minutes, 1440)
    return f"{f'{days}-' if days else ''}{rest // 60:02}:{rest % 60:02}:00"


def number(text: str, default: int = 0, unit: str = "") -> int:
    """`4`, `2K`, or with the unit M `1.5G` as 1536."""
    match = _SIZE.fullmatch(text)
    if not match:
        return default
    steps = " KMGTP".index(match[2].upper() or unit or " ") - " KMGTP".index(unit or " ")
    return int(float(match[1]) * 1024**steps)


def tres(text: str) -> dict[str, int]:
    """`cpu=4,mem=2G`, with memory in MiB."""
    pairs = (item.rpartition("=") for item in text.split(",") if "=" in item)
    return {name: number(value, unit="M" if name == "mem" else "") for name, _, value in pairs}


def gres(text: str) -> dict[str, int]:
    """`gpu:a100:4(S:0-1),scratch:no_consume:2T`, with the GPUs under both gpu and gpu:a100."""
    counts: Counter[str] = Counter()
    for item in filter(None, re.sub(r"\([^)]*\)|:no_consume", "", text).split(",")):
        name, _, last = item.rpartition(":")
        if not name or number(last, -1) < 0:
            name, last = item, "1"
        for key in {name, name.partition(":")[0]}:
            counts[key] += number(last)
    return dict(counts)


@lru_cache(maxsize=256)  # thousands of nodes have the same
def gpus(text: str) -> int:
    return gres(text).get("gpu", 0)


def span(total_minutes: int) -> str:
    return "unlimited time" if total_minutes >= UNLIMITED else words.duration(timedelta(minutes=total_minutes))


def amount(value: int, resource: str) -> str:
    """`4 CPUs`, `2 GiB of memory`, `1 a100 GPU`, `2 matlab licences`."""
    if resource == "time":
        return span(value)
    if resource == "mem":
        return f"{size(value)} of memory"
    return words.count(value, noun(resource))


def size(mebibytes: int) -> str:
    return f"{mebibytes // 1024:,} GiB" if mebibytes and mebibytes % 1024 == 0 else f"{mebibytes:,} MiB"


def noun(resource: str) -> str:
    if resource.startswith("gres/gpu:"):
        return f"{resource.removeprefix('gres/gpu:')} GPU"
    if resource.startswith("license/"):
        return f"{resource.removeprefix('license/')} licence"
    return "MiB" if resource == "mem" else _NOUNS.get(resource, f"{resource.removeprefix('gres/')} unit")
