"""Renders the answer to every question that a recording holds, for Slack, the terminal and JSON.

To show that a change alters no answer, run `python -m tests.golden.answers FOLDER` before and after it, and compare
the two folders with `diff -r`.
"""

import asyncio
import gzip
import io
import json
import os
import re
import sys
import time
from functools import lru_cache
from pathlib import Path

from rich.console import Console

from diagnostics.errors import Refusal
from diagnostics.registry import KINDS
from diagnostics.transport.replay import Replay
from templates import slack, terminal
from templates.reports import report_document, report_json

RECORDINGS = Path(__file__).parents[1] / "recordings"
load = lru_cache(1)(Replay.load)


async def rendered(recording, question, subject):
    """The three forms of one answer, without what depends on the clock."""
    replay = load(recording)
    system = KINDS[replay.kind].model_construct(kind=replay.kind).system(replay)
    report = await getattr(system, question)(subject)
    survey = question == "drain_report"
    screen = Console(file=io.StringIO(), width=120, highlight=False)
    terminal.show(report_document(report, "hpc1", survey=survey), screen)
    message = slack.message(report_document(report, "hpc1", depth="brief", survey=survey), more=str)
    forms = {
        "terminal": screen.file.getvalue(),
        "slack": json.dumps(message, indent=1, ensure_ascii=False) + "\n",
        "json": report_json(report) + "\n",
    }
    return {form: re.sub(r"read \d+ \w+ ago", "read 0 s ago", text) for form, text in forms.items()}


def questions(recording):
    """Each question that the recording's commands can answer."""
    replies = json.loads(gzip.decompress(recording.read_bytes()))["replies"]
    if any(reply["id"] == "slurm.unwell-nodes" for reply in replies):
        yield "drain_report", ""
    for reply in replies:
        if reply["id"] == "slurm.nodes":
            yield "why_node", reply["args"]["nodes"]
    ids = recording.with_name(recording.name.replace(".json.gz", "-ids.json"))
    if ids.exists():
        for subject in (*json.loads(ids.read_text()).values(), "", "user:alice"):
            yield "why_pending", subject


async def save_all(folder):
    for recording in sorted(RECORDINGS.rglob("*.json.gz")):
        place = folder / recording.relative_to(RECORDINGS)
        place.mkdir(parents=True, exist_ok=True)
        for question, subject in questions(recording):
            try:
                forms = await rendered(recording, question, subject)
            except Refusal as refusal:
                forms = {"refusal": str(refusal)}
            for form, text in forms.items():
                (place / f"{question}-{subject[:80]}.{form}").write_text(text)


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    time.tzset()
    asyncio.run(save_all(Path(sys.argv[1])))
