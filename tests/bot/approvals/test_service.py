import asyncio
from dataclasses import replace

import pytest

from bot.approvals.deadlines import sweep
from bot.approvals.requests import LeftOut, load, open_requests
from bot.approvals.service import NeedsReason
from bot.ledger.entries import Draft
from bot.ledger.reasons import remember
from bot.ledger.store import Query
from bot.people.groups import NotAllowed
from diagnostics.errors import CannotAnswer, Refusal
from diagnostics.findings import Resume
from diagnostics.system import PastReason
from tests.bot.approvals.rig import ALICE, BOB, KIM, LEE, START


async def refused(rig, attempt, why):
    with pytest.raises(Refusal, match=why) as refusal:
        await attempt
    (entry,) = await rig.ledger.entries(Query(), last=1)
    assert (entry.kind, entry.text.endswith(str(refusal.value))) == ("refused", True)


async def test_a_request_holds_what_was_shown(rig):
    past = PastReason(node="n1", state="out", reason="the first reason", reason_by=None, start=START)
    await rig.ledger.append(Draft(kind="node.out", text="", writes=(remember("c", "n1", [past]),)))
    rig.scheduler.verdicts["n2"] = Resume.ASK_OWNER
    proposal = (await rig.ask("n[1-2,4]")).proposal
    assert [target.reason for target in proposal.targets] == ["fault 1", "fault 2"]
    assert proposal.commands == {"n1": "wake n1", "n2": "wake n2"}
    assert [(v.nodes, v.resume, v.evidence[0].text) for v in proposal.verdicts] == [
        (("n2",), "ask-owner", "seen"),
        (("n1",), "ready", "seen"),
    ]
    assert proposal.left_out == (LeftOut("n4", "it is in service"),)
    assert rig.scheduler.remembered == [past]


@pytest.mark.parametrize("error", [CannotAnswer("no route"), KeyError("a bug")])
async def test_a_failed_probe_is_unknown_and_blocks_nothing(rig, error):
    async def fail(*_):
        raise error

    rig.scheduler.why_node = fail
    request = await rig.approved()
    assert ([v.resume for v in request.proposal.verdicts], len(request.proposal.unread)) == (["unknown"], 1)


@pytest.mark.parametrize(
    ("settings", "asked", "why"),
    [
        ({"approvers": ()}, {}, "Nobody can approve"),
        ({"requesters": (BOB.id,)}, {}, "not among those who may request"),
        ({"most_nodes": 2}, {"nodes": "n[1-3]"}, "3 at once, and a request may name 2"),
        ({}, {"by": replace(KIM, outsider=True)}, "only to people of the organisation"),
        ({}, {"action": "reboot"}, "c allows only wake"),
        ({}, {"nodes": "n4"}, "Nothing to wake. n4: it is in service."),
        ({}, {"nodes": "n1,n9"}, "No node is named n9"),
        ({}, {"nodes": "n1;id"}, "not a node name"),
        ({}, {"note": " \u200b. "}, "A reason is required"),
        ({}, {"note": "x" * 501}, "keep it to 500"),
    ],
)
async def test_refused_requests(rig, settings, asked, why):
    rig.configure(**settings)
    await refused(rig, rig.ask(**asked), why)
    assert await open_requests(rig.ledger) == []


async def test_a_form_sent_twice_makes_one_request_and_keeps_no_secret(rig):
    note = "used xoxb-1234567890-abcdefghijkl\nfor it"
    first, second = [await rig.ask(form_id="V1", note=note) for _ in range(2)]
    assert first == second
    assert "abcdefghijkl" not in first.made.line


async def test_who_may_approve_is_checked_at_the_click_and_fails_closed(rig):
    request = await rig.ask(by=KIM)
    await refused(rig, rig.approvals.approve(BOB, request.id), "Only an approver")
    await refused(rig, rig.approvals.deny(BOB, request.id, "no"), "Only an approver")
    await refused(rig, rig.approvals.approve(KIM, request.id, "alone"), "your own request")
    await refused(rig, rig.approvals.approve(replace(LEE, outsider=True), request.id), "organisation")
    rig.groups["S0ONCALL"] = []
    await refused(rig, rig.approvals.approve(LEE, request.id), "Only an approver")
    del rig.groups["S0ONCALL"]
    await refused(rig, rig.approvals.approve(LEE, request.id), "did not list the group")
    rig.groups["S0ONCALL"] = [LEE.id]
    await rig.approvals.approve(LEE, request.id)
    assert (await load(rig.ledger, request.id)).approval.by == LEE.id


async def test_an_override_takes_an_approver_and_a_reason_and_is_marked(rig):
    rig.configure(self_approval=True)
    await refused(rig, rig.approvals.approve(ALICE, (await rig.ask()).id, "alone"), "Only an approver")
    request = await rig.ask(by=KIM)
    with pytest.raises(NeedsReason, match="nobody else"):
        await rig.approvals.approve(KIM, request.id)
    await refused(rig, rig.approvals.approve(KIM, request.id, " "), "A reason is required")
    await rig.approvals.approve(KIM, request.id, "night shift")
    approval = (await load(rig.ledger, request.id)).approval
    assert approval.kind == "request.overridden"
    assert approval.text == 'OVERRIDE: kim approved their own request to wake n1: "night shift"'


async def test_will_fail_takes_a_reason_from_the_warned_requester_or_else_the_approver(rig):
    rig.scheduler.verdicts |= {"n1": Resume.WILL_FAIL, "n2": Resume.WILL_FAIL}
    await rig.approvals.approve(KIM, (await rig.ask("n[1-3]", warned_of=["n1", "n2"])).id)
    request = await rig.ask("n[1-3]", warned_of=["n1"])
    with pytest.raises(NeedsReason, match="would fail"):
        await rig.approvals.approve(KIM, request.id)
    await rig.approvals.approve(KIM, request.id, "the probe is wrong")
    assert (await load(rig.ledger, request.id)).approval.data == {"reason": "the probe is wrong"}


async def test_a_request_is_decided_once(rig):
    request = await rig.ask()
    await refused(rig, rig.approvals.withdraw(KIM, request.id), "Only the person who asked")
    clicks = [
        rig.approvals.approve(KIM, request.id),
        rig.approvals.deny(LEE, request.id, ""),
        rig.approvals.withdraw(ALICE, request.id),
    ]
    results = await asyncio.gather(*clicks, return_exceptions=True)
    assert [isinstance(result, NotAllowed) for result in results].count(False) == 1
    assert len([kind for kind in await rig.kinds() if kind.startswith("request.")]) == 2


@pytest.mark.parametrize(("verb", "person", "why"), [("deny", KIM, "denied by kim"), ("withdraw", ALICE, "withdrawn")])
async def test_a_closed_request_does_nothing(rig, verb, person, why):
    request = await rig.ask()
    await getattr(rig.approvals, verb)(person, request.id, *(["not yet"] if verb == "deny" else []))
    await refused(rig, rig.approvals.approve(LEE, request.id), why)
    assert (await rig.carry_out(request), rig.scheduler.sent, await open_requests(rig.ledger)) == ({}, [], [])


async def test_one_reminder_and_then_it_expires_even_before_the_sweep(rig):
    request = await rig.ask()
    for minutes, reminders in ((44, 0), (1, 1), (14, 1)):
        rig.wait(minutes=minutes)
        await asyncio.gather(sweep(rig.ledger), sweep(rig.ledger))
        assert (await rig.kinds()).count("request.reminded") == reminders
    rig.wait(minutes=1)
    await refused(rig, rig.approvals.approve(KIM, request.id), "expired at 2026-03-01T04:00:00Z")
    await sweep(rig.ledger)
    assert ((await rig.kinds())[-1], await open_requests(rig.ledger)) == ("request.expired", [])


async def test_the_same_refusal_is_kept_once_a_minute(rig):
    request = await rig.ask()
    for seconds in (0, 1, 1, 60):
        rig.wait(seconds=seconds)
        with pytest.raises(NotAllowed):
            await rig.approvals.approve(BOB, request.id)
    assert await rig.kinds(person=BOB.id, node="n1") == ["refused", "refused"]


async def test_a_mistyped_list_makes_no_index_for_each_of_its_names(rig):
    await refused(rig, rig.ask("n[1-1000]"), "No node is named n5")
    assert await rig.ledger.redis.dbsize() < 10
