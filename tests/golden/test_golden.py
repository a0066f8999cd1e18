"""A few whole answers, kept as reviewed files. Their recordings were made by the first release, and are never remade.

After a change that is meant to alter them, run `pytest tests/golden --record` and read the difference.
"""

import time
from pathlib import Path

import pytest

from tests.golden.answers import RECORDINGS, rendered

ANSWERS = {
    "drain-report": ("demo", "drain_report", ""),
    "two-nodes-down": ("demo", "why_node", "node[02-03]"),
    "time-over-the-limit": ("jobs", "why_pending", "17"),
    "group-limit-in-use": ("jobs", "why_pending", "56"),
}
SUFFIXES = {"terminal": ".txt", "slack": ".slack.json", "json": ".json"}


@pytest.fixture(autouse=True)
def _in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("name", ANSWERS)
async def test_the_answer_is_the_reviewed_one(name, recording):
    source, question, subject = ANSWERS[name]
    for form, text in (await rendered(RECORDINGS / "format-1" / f"{source}.json.gz", question, subject)).items():
        reviewed = Path(__file__).with_name("reviewed") / f"{name}{SUFFIXES[form]}"
        if recording:
            reviewed.write_text(text)
        assert text == reviewed.read_text()
