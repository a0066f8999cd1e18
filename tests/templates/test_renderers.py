import json
from datetime import UTC, datetime
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from deploy.sandbox.slack import blockkit, display
from diagnostics.findings import Evidence, Finding, Report, Resume, Step, Unread
from templates import slack
from templates.document import document
from templates.markdown import markdown
from templates.reports import Offer, report_document, report_json
from templates.terminal import show

PIECES = [
    *["<!channel>", "<@U0KIM>", "@here", "<https://example.org|x>", "&amp;", "</p><user id='U0KIM'/>", "{{ 7*7 }}"],
    *["*", "_", "`", "```", "# ", "1. ", "- ", "[a](b)", "[bold]", "|", "\\", "\n", "\r", " ", "a", "디스크"],
    *["\x1b[2J", "\x00", "\x9b", "\u202e", "\udcff", "2026-13-45T00:00:00Z"],
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def report_of(text, findings=1):
    finding = {"summary": text, "detail": text, "evidence": (Evidence(text, text),), "next_steps": (Step(text, text),)}
    return Report(
        findings=tuple(Finding(cause="unknown", subjects=(f"n{each}",), **finding) for each in range(findings)),
        unread=(Unread(text, text),),
        headline=f"Headline {text}",
    )


def in_slack(message):
    """What a reader sees and who is pinged, according to the local Slack, which refuses what Slack would."""
    reader = display.Reader({})
    return display.plain_text(reader.rows(blockkit.parse_blocks(message["blocks"])))


def in_terminal(layout):
    screen = StringIO()
    show(layout, Console(file=screen, width=40))
    return screen.getvalue()


@given(HOSTILE)
def test_text_stays_text_in_slack(text):
    message = slack.message(report_document(report_of(text), "hpc1"))
    in_slack(message)
    wire = json.dumps(message)
    assert not any(f'"type": "{kind}"' in wire for kind in ("mrkdwn", "user", "usergroup", "broadcast", "link"))
    assert "<" not in message["text"]


@given(HOSTILE)
def test_no_control_character_reaches_a_terminal(text):
    shown = in_terminal(report_document(report_of(text), "hpc1"))
    assert all(character.isprintable() or character == "\n" for character in shown)
    assert shown.count("[bold]") >= text.count("[bold]")


@given(HOSTILE)
def test_text_stays_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown(document("sentence", text=f"{text}.")))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert {child.type for child in tokens[1].children} == {"text"}


@given(HOSTILE)
def test_json_keeps_text_as_it_is(text):
    assert json.loads(report_json(report_of(text)).encode())["findings"][0]["summary"] == text


def test_a_quote_is_shown_whole():
    reason = '디스크 교체 "bay 3" | <b> &amp; idle* down*\n  second line'
    assert reason in in_slack(slack.message(report_document(report_of(reason), "hpc1")))


@pytest.mark.parametrize("size", [10, 700, 5000])
def test_every_page_fits_and_every_finding_is_on_one(size):
    layout = report_document(
        report_of("&" * size, findings=25),
        "hpc1",
        offers=lambda finding: [Offer(f"Diagnose {finding.subjects[0]}", "say", "x" * min(size, 1900))],
        controls=[Offer("Share", "view", "x")],
    )
    start, labels = 0, []
    while start is not None:
        message = slack.message(layout, start, more=str)
        in_slack(message)
        buttons = [button for block in message["blocks"] if block["type"] == "actions" for button in block["elements"]]
        assert buttons[-1]["text"]["text"] == "Share"
        labels += [button["text"]["text"] for button in buttons if button["action_id"].startswith("say")]
        start = next((int(each["value"]) for each in buttons if each["text"]["text"].startswith("Show more")), None)
    assert labels == [f"Diagnose n{each}" for each in range(25)]


def test_without_paging_what_is_left_out_is_counted():
    assert "more did not fit" in in_slack(slack.message(report_document(report_of("x" * 300, findings=25), "hpc1")))


def test_a_command_is_never_cut():
    finding = Finding(cause="unknown", subjects=(), summary="s", next_steps=(Step("t", "scontrol " + "n" * 4000),))
    layout = report_document(Report(findings=(finding,)), "hpc1")
    assert "scontrol" not in in_slack(slack.message(layout))
    assert "scontrol " + "n" * 4000 in in_terminal(layout)


def test_an_agent_is_reactivated_in_an_incidents_thread_as_in_an_answer():
    finding = Finding(cause="mesos.agent-gone", subjects=("a1",), summary="s", resume=Resume.WILL_FAIL)
    diagnosis = {"of": 1, "probed": 1, "report": Report(findings=(finding,))}
    thread = document("incidents/diagnosis", findings=[(finding, True)], diagnosis=diagnosis, offers=lambda _: ())
    for layout in (report_document(diagnosis["report"], "shop"), thread):
        assert "A reactivation now would fail." in markdown(layout)


def test_slack_shows_a_time_in_the_readers_zone():
    [block] = slack.message(document("sentence", text="Until 2026-12-25T07:00:00Z."))["blocks"]
    date = block["elements"][0]["elements"][1]
    assert (date["type"], date["timestamp"]) == ("date", datetime(2026, 12, 25, 7, tzinfo=UTC).timestamp())
