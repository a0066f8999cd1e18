"""Writes docs/causes.md from the catalogue of causes and their signatures."""

import re
from collections.abc import Iterator
from itertools import groupby

from diagnostics.causes import Cause, catalogue, fill, holes
from diagnostics.findings import Step
from diagnostics.signatures.signatures import shipped

_HEAD = """# Causes

Every cause that drainbot names, by the id that `--json` and a [site's signature file](explain.md) use.
This page is generated from `diagnostics/*/causes/` and `diagnostics/*/signatures/`: edit those.
Words in capitals, such as NODES, are filled in for you in an answer.
"""
_MOST_EXAMPLES = 3


def page() -> str:
    lines = [_HEAD]
    ordered = sorted(catalogue().values(), key=lambda cause: cause.id)
    for family, causes in groupby(ordered, lambda cause: cause.id.partition(".")[0]):
        lines += [f"## {family}", ""]
        for cause in causes:
            lines += _section(cause)
    return "\n".join(lines)


def _section(cause: Cause) -> Iterator[str]:
    yield from (f"### `{cause.id}`", "", f"**{_prose(cause.title)}** ({cause.severity}). {_prose(cause.meaning)}", "")
    if examples := [each.example for each in shipped() if each.cause == cause.id]:
        yield from ("```text", *(example.strip() for example in examples[:_MOST_EXAMPLES]), "```", "")
    if cause.confirm:
        yield f"- Confirm: {_step(cause.confirm)}"
    yield from (f"- Repair: {_step(step)}" for step in cause.repair)
    if cause.symptoms:
        yield f"- Accounts for: {', '.join(f'`{symptom}`' for symptom in cause.symptoms)}"
    yield ""


def _step(step: Step) -> str:
    text = _prose(_with_stand_ins(step.text))
    if not step.command:
        return text
    return f"{text} `` {_with_stand_ins(step.command)} ``" + (
        f" (as {_with_stand_ins(step.run_as)})" if step.run_as else ""
    )


def _with_stand_ins(pattern: str) -> str:
    return fill(pattern, {hole: "NODES" if hole == "subjects" else hole.upper() for hole in holes(pattern)})


def _prose(text: str) -> str:
    """Escapes Markdown, except inside the text's own code spans."""
    return re.sub(r"(`[^`]*`)|[\\*<\[]", lambda found: found[1] or f"\\{found[0]}", text)
