import asyncio
from dataclasses import replace

from bot.approvals.pins import all_pins, sentences
from bot.approvals.requests import LeftOut
from bot.ledger.entries import Draft, Record
from bot.ledger.verify import verify
from tests.bot.approvals.rig import ALICE, BOB, KIM, START
from tests.bot.approvals.test_service import refused


async def reasons(rig):
    return {node: [pin.why for pin in pins] for node, pins in (await all_pins(rig.ledger, "c")).items()}


async def test_pins_hold_until_they_are_lifted(rig):
    pins = rig.approvals.pins
    await refused(rig, pins.pin(BOB, rig.cluster, "n9", "RMA"), "No node is named n9")
    await refused(rig, pins.pin(BOB, rig.cluster, "n1", ""), "A reason is required")
    await pins.pin(BOB, rig.cluster, "n[1-2]", "RMA")
    pin = 'pinned "do not resume" by bob (2026-03-01T03:00:00Z): RMA'
    proposal = (await rig.ask("n[1-3]")).proposal
    assert (proposal.names, proposal.left_out) == (("n3",), (LeftOut("n[1-2]", pin),))
    assert sentences(await all_pins(rig.ledger, "c")) == [f"n[1-2] are {pin}"]

    await refused(rig, pins.unpin(ALICE, rig.cluster, "n1"), "Only an approver, or bob")
    await refused(rig, pins.unpin(replace(ALICE, name="bob"), rig.cluster, "n1"), "Only an approver, or bob")
    await refused(rig, pins.unpin(KIM, rig.cluster, "n3"), "is pinned")
    await pins.unpin(KIM, rig.cluster, "n1")
    assert (await rig.ask("n[1-2]")).proposal.names == ("n1",)


async def test_two_pins_are_kept_and_an_author_lifts_only_their_own(rig):
    rig.configure(approvers=())
    pins = rig.approvals.pins
    await asyncio.gather(pins.pin(BOB, rig.cluster, "n1", "RMA"), pins.pin(ALICE, rig.cluster, "n[1-2]", "cable"))
    await pins.pin(ALICE, rig.cluster, "n1", "cable")
    assert await reasons(rig) == {"n1": ["RMA", "cable"], "n2": ["cable"]}
    assert "The pin said: cable. Still standing: n1 is pinned" in await pins.unpin(ALICE, rig.cluster, "n[1-2]")
    assert await reasons(rig) == {"n1": ["RMA"]}
    await pins.unpin(BOB, rig.cluster, "n1")
    assert (await reasons(rig), (await verify(rig.ledger)).faults) == ({}, ())


async def test_the_author_lifts_a_pin_that_was_stored_without_their_id(rig):
    stored = Record("pins", "c/n1", {"why": "RMA", "by": "bob", "at": START})
    await rig.ledger.append(Draft(kind="pin.set", text="", cluster="c", nodes=("n1",), by=BOB.id, writes=(stored,)))
    await rig.approvals.pins.pin(ALICE, rig.cluster, "n1", "cable")
    await rig.approvals.pins.unpin(BOB, rig.cluster, "n1")
    assert await reasons(rig) == {"n1": ["cable"]}


async def test_pins_that_a_sentence_leaves_out_are_counted(rig):
    rig.scheduler.nodes |= {f"n{n}": replace(rig.scheduler.nodes["n1"], name=f"n{n}") for n in range(2, 8)}
    for n in range(1, 8):
        await rig.approvals.pins.pin(BOB, rig.cluster, f"n{n}", f"RMA {n}")
    assert (await rig.approvals.pins.pin(ALICE, rig.cluster, "n[1-7]", "cable")).endswith("RMA 5; and 2 more")
    await refused(rig, rig.ask("n[1-7]"), "cable; and 2 more.")
