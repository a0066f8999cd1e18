import asyncio

import pytest

from bot.approvals.deadlines import sweep
from bot.approvals.requests import load, open_requests
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.recovery import accept_loss, restore
from bot.ledger.store import Query
from bot.ledger.verify import verify
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Resume
from diagnostics.transport.commands import Barrier, Unreachable
from handlers.slack.approvals.cards import request_layout
from templates.markdown import markdown
from tests.bot.approvals.rig import BOB, KIM

NO_REPLY = " (no reply to the command; read back, not sent again)"


class Died(BaseException):
    pass


def before(rig, name, event, times=1):
    """Let `event` happen just before the scheduler's next calls of `name`."""
    real, left = getattr(rig.scheduler, name), [times]

    async def call(*args):
        left[0] -= 1
        if left[0] >= 0:
            if isinstance(event, BaseException):
                raise event
            await event()
        return await real(*args)

    setattr(rig.scheduler, name, call)


async def test_the_erased_reason_is_stored_before_the_command(rig):
    stored = []

    async def look():
        stored.extend(await rig.ledger.entries(Query(node="n1"), last=1))

    before(rig, "send", look)
    request = await rig.approved("n[1-2]")
    assert await rig.carry_out(request) == {"n1": "done: idle", "n2": "done: idle"}
    assert stored[0].text == 'Sending: wake n1. Before it, n1 was out, "fault 1" by root.'
    assert (stored[0].data["before"]["reason"], stored[0].data["approved_by"]) == ("fault 1", KIM.id)
    steps = ["request.made", "request.approved", "action.attempted", "action.sent", "action.verified"]
    assert await rig.kinds(node="n1") == [*steps, "request.finished"]
    assert (await open_requests(rig.ledger), (await verify(rig.ledger)).faults) == ([], ())


async def test_nothing_is_sent_without_an_approval(rig):
    assert (await rig.carry_out(await rig.ask()), rig.scheduler.sent) == ({}, [])


async def test_racing_executors_send_each_command_once(rig):
    async def slow():
        await asyncio.sleep(0.01)

    before(rig, "send", slow, times=3)
    request = await rig.approved("n[1-3]")
    await asyncio.gather(*(rig.carry_out(request) for _ in range(5)))
    assert sorted(rig.scheduler.sent) == ["n1", "n2", "n3"]
    assert (await rig.kinds()).count("request.finished") == 1


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"reason": "PSU swap"}, 'its reason changed after the request; it is now out, "PSU swap" by root'),
        ({"reason_by": "kim"}, 'its reason changed after the request; it is now out, "fault 2" by kim'),
        ({"refusal": "it is in service"}, "it is in service"),
        ({"handle": "new"}, "it has changed, and the command that was approved no longer fits"),
    ],
)
async def test_each_node_is_read_again_just_before_its_own_command(rig, change, why):
    async def meddle():
        rig.scheduler.change("n2", **change)

    before(rig, "send", meddle)
    outcomes = await rig.carry_out(await rig.approved("n[1-3]"))
    assert (outcomes["n2"], rig.scheduler.sent) == (f"skipped: {why}", ["n1", "n3"])


async def test_a_pin_counts_up_to_the_last_instant(rig):
    request = await rig.approved("n[1-2]")
    append = rig.ledger.append

    async def pin_first(draft, *others):
        if draft.kind == "action.attempted" and draft.nodes == ("n1",):
            await rig.approvals.pins.pin(BOB, rig.cluster, "n1", "wait")
        return await append(draft, *others)

    rig.ledger.append = pin_first
    assert (await rig.carry_out(request))["n1"].startswith('skipped: pinned "do not resume" by bob')
    assert rig.scheduler.sent == ["n2"]


@pytest.mark.parametrize(
    ("event", "why"),
    [
        (lambda rig: rig.wait(minutes=16), "too old"),
        (lambda rig: rig.cluster.actions.clear(), "no longer enabled"),
        (lambda rig: rig.scheduler.nodes.clear(), "No node is named"),
        (lambda rig: before(rig, "precheck", CannotAnswer("down")), "could not be read again"),
        (lambda rig: before(rig, "send", Unreachable(Barrier.NO_ANSWER, "down"), 2), "was not sent"),
    ],
)
async def test_what_stops_a_whole_request(rig, event, why):
    request = await rig.approved("n[1-2]")
    event(rig)
    outcomes = (await rig.carry_out(request)).values()
    assert [outcome.startswith("skipped") and why in outcome for outcome in outcomes] == [True, True]
    assert rig.scheduler.sent == []


@pytest.mark.parametrize(
    ("status", "obeys", "outcome"),
    [
        (None, True, "done: idle" + NO_REPLY),
        (None, False, "failed: out" + NO_REPLY),
        (1, False, "failed: the command failed (no luck); read back: out"),
        (0, False, "failed: out"),
    ],
)
async def test_the_outcome_is_read_from_the_node(rig, status, obeys, outcome):
    rig.scheduler.status, rig.scheduler.obeys = status, obeys
    assert (await rig.carry_out(await rig.approved()), rig.scheduler.sent) == ({"n1": outcome}, ["n1"])


@pytest.mark.parametrize(("polls", "outcome"), [(2, "done: idle"), (9, "failed: waking")])
async def test_a_slow_node_has_its_settling_time(rig, polls, outcome):
    states = iter(["waking"] * polls + ["idle"])

    async def tick():
        rig.scheduler.change("n1", state=next(states))

    before(rig, "verify", tick, times=99)
    assert await rig.carry_out(await rig.approved()) == {"n1": outcome}


@pytest.mark.parametrize(("failures", "outcome"), [(10, "done: idle"), (99, "unknown: could not be read back")])
async def test_a_cluster_that_cannot_be_read_back(rig, failures, outcome):
    before(rig, "verify", CannotAnswer("down"), failures)
    assert (await rig.carry_out(await rig.approved()))["n1"].startswith(outcome)


async def test_after_a_death_the_attempted_node_is_only_read_and_the_rest_go_on(rig):
    request = await rig.approved("n[1-2]")
    before(rig, "send", Died())
    with pytest.raises(Died):
        await rig.carry_out(request)
    assert await rig.carry_out(request) == {"n1": "failed: out" + NO_REPLY, "n2": "done: idle"}
    assert rig.scheduler.sent == ["n2"]


async def test_no_entry_no_command(rig):
    request = await rig.approved()
    await rig.ledger.redis.config_set("maxmemory", 1)
    try:
        with pytest.raises(LedgerUnavailable):
            await rig.carry_out(request)
    finally:
        await rig.ledger.redis.config_set("maxmemory", 0)
    assert rig.scheduler.sent == []


@pytest.mark.parametrize(
    ("shown", "now", "sent"),
    [
        (Resume.READY, Resume.WILL_FAIL, False),
        (Resume.READY, Resume.UNKNOWN, False),
        (Resume.ASK_OWNER, Resume.WILL_FAIL, False),
        (Resume.ASK_OWNER, Resume.ASK_OWNER, True),
        (Resume.UNKNOWN, Resume.READY, True),
    ],
)
async def test_a_node_is_probed_again_and_skipped_if_its_verdict_is_worse(rig, shown, now, sent):
    rig.scheduler.verdicts["n1"] = shown
    request = await rig.approved("n[1-2]")
    rig.scheduler.verdicts["n1"] = now
    skipped = f"skipped: a fresh probe says {now}, where the approver was shown {shown}; ask again. n1 judged"
    assert await rig.carry_out(request) == {"n1": "done: idle" if sent else skipped, "n2": "done: idle"}


async def test_a_command_whose_entry_was_lost_is_not_sent_again(rig):
    request, rig.scheduler.obeys = await rig.approved(), False
    replica = {key: await rig.ledger.redis.dump(key) for key in await rig.ledger.redis.keys()}
    await rig.carry_out(request)
    await rig.ledger.redis.flushall()
    for key, dump in replica.items():
        await rig.ledger.redis.restore(key, 0, dump)
    with pytest.raises(LedgerUnavailable, match="lost entries"):
        await rig.carry_out(request)
    await accept_loss(rig.ledger, "root")
    assert "lost entries" in (await rig.carry_out(request))["n1"]
    assert rig.scheduler.sent == ["n1"]
    card = markdown(request_layout("card", await load(rig.ledger, request.id), approvers=[]))
    assert card.startswith("# ❔ Outcome unknown: wake n1")
    assert "**Outcome unknown, n1:** the audit log was restored from an export, or lost entries" in card


async def test_an_approval_from_an_export_is_never_acted_on(rig, tmp_path):
    request = await rig.approved()
    (tmp_path / "f").write_text("\n".join(entry.line for entry in await rig.ledger.entries(Query())))
    await rig.ledger.redis.flushall()
    await restore(rig.ledger, tmp_path / "f")
    await rig.executor.handle(await rig.ledger.entries(Query(), last=1))
    assert "restored from an export" in (await rig.carry_out(request))["n1"]
    assert rig.scheduler.sent == []


@pytest.mark.parametrize("then", ["waits", "expires", "denied", "skipped"])
async def test_a_request_whose_approval_was_lost_never_says_that_nothing_was_changed(rig, tmp_path, then):
    async def status(request):
        return markdown(request_layout("card", await load(rig.ledger, request.id), approvers=[])).splitlines()[0]

    request, closed = await rig.ask(), await rig.ask("n2")
    await rig.approvals.deny(KIM, closed.id, "no")
    (tmp_path / "f").write_text("\n".join(entry.line for entry in await rig.ledger.entries(Query())))
    await rig.approvals.approve(KIM, request.id)
    await rig.carry_out(request)
    await rig.ledger.redis.flushall()
    await restore(rig.ledger, tmp_path / "f")
    if then == "expires":
        rig.wait(days=2)
        await sweep(rig.ledger)
    elif then == "denied":
        await rig.approvals.deny(KIM, request.id, "no")
    elif then == "skipped":
        await rig.approvals.approve(KIM, request.id)
        await rig.carry_out(request)
    assert "may have been carried out before the audit log lost entries" in await status(request)
    assert "nothing was changed" not in await status(request)
    assert await status(closed) == "# Denied, nothing was changed: wake n2"
    assert await status(await rig.ask("n3")) == "# alice asks to wake n3"
    await accept_loss(rig.ledger, "root")  # a later recovery takes no doubt away
    assert "may have been carried out" in await status(request)
    assert "nothing was changed" in await status(closed)
