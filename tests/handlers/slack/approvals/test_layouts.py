"""What a request looks like, through the local Slack's own reader of Block Kit."""

import json

import pytest

from bot.approvals.requests import load
from deploy.sandbox.slack import blockkit, display
from diagnostics.actions import Target
from diagnostics.findings import Report, Resume, Unread
from handlers.slack.approvals.arguments import count_nodes
from handlers.slack.approvals.audit import _page
from handlers.slack.approvals.cards import request_layout
from templates import slack
from tests.bot.approvals.rig import KIM


def text_of(message):
    return display.plain_text(display.Reader({}).rows(blockkit.parse_blocks(message["blocks"])))


def buttons_of(message):
    blocks = [block for block in message["blocks"] if block["type"] == "actions"]
    return {button["text"]["text"]: button for block in blocks for button in block["elements"]}


async def card_of(rig, request):
    return slack.message(request_layout("card", await load(rig.ledger, request.id), approvers=["S0ONCALL"]))


async def test_a_card_says_loudly_that_it_will_fail_and_then_what_happened(rig):
    rig.scheduler.verdicts["n2"] = Resume.WILL_FAIL
    request = await rig.ask("n[1-2]")
    card = await card_of(rig, request)
    assert card["text"] == "alice asks to wake n[1-2], though it will fail"
    assert text_of(card).splitlines()[1] == "⛔ THIS WILL FAIL on n2: the fault is still there."
    assert list(buttons_of(card)) == ["Approve anyway…", "Deny", "Withdraw", "Details"]

    await rig.approvals.approve(KIM, request.id, "the probe is wrong")
    assert (await card_of(rig, request))["text"] == "⏳ Approved, under way: wake n[1-2]"
    rig.scheduler.change("n1", reason="another")
    await rig.carry_out(request)
    card = await card_of(rig, request)
    assert (card["text"], list(buttons_of(card))) == ("🟠 1 skipped, 1 done: wake n[1-2]", ["Details"])
    assert "against the verdict: the probe is wrong" in text_of(card)
    assert "S0ONCALL" not in json.dumps(card)


async def test_a_large_request_keeps_its_buttons_and_warning_and_every_reason_can_be_read(rig):
    reasons = {f"n{n}": f"<!channel> {n} " + "디스크 " * 30 for n in range(1, 41)}
    rig.scheduler.nodes = {name: Target(name=name, state="out", reason=reason) for name, reason in reasons.items()}
    rig.scheduler.verdicts = dict.fromkeys(reasons, Resume.READY) | {"n40": Resume.ASK_OWNER}
    request = await rig.ask("n[1-40]", note="x" * 500)
    card = await card_of(rig, request)
    assert "Approve" in buttons_of(card)
    assert "ask the owner (n40)" in text_of(card)
    assert "more did not fit" in text_of(card)

    layout, start, read = request_layout("details", request), 0, ""
    while start is not None:
        page = _page(layout, "more-details", request.id, start)
        read += text_of(page)
        start = next((int(button["value"].split()[0]) for button in buttons_of(page).values()), None)
    assert [name for name, reason in reasons.items() if reason.strip() not in read or f"wake {name}" not in read] == []


async def test_a_card_counts_the_pins_and_the_unread_sources_that_it_leaves_out(rig):
    async def why_node(nodes, remembered):
        return Report(unread=tuple(Unread(f"source {n}", "no answer") for n in range(5)))

    rig.scheduler.why_node = why_node
    request = await rig.ask()
    pins = [f"n1 is pinned, {n}" for n in range(7)]
    card = text_of(slack.message(request_layout("card", request, approvers=[], pins=pins)))
    assert ("Not read: 3 more." in card, "2 more pins" in card, "pinned, 5" in card) == (True, True, False)
    details = text_of(slack.message(request_layout("details", request)))
    assert ("source 4" in details, "more." in details) == (True, False)


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("node01 PSU 2 is dead", 1),
        ("node01 node[02-03] RMA", 2),
        ("node01, gpu7 RMA", 2),
        ("node01, waiting for a PSU", 1),
        ("node01 OPS-42", 1),
        ("node01, OPS-42", 1),
        ("Node01 NODE02 dead", 2),
        ("node01 node02", 2),
    ],
)
def test_where_the_nodes_of_a_pin_end_and_its_reason_begins(words, count):
    assert count_nodes(words.split()) == count
