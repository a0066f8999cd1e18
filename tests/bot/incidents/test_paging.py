"""Relapses, silences and closing by hand: who is called, and when."""

import asyncio
from datetime import timedelta

import pytest

from bot.incidents import responses, silences
from bot.incidents.records import IncidentEvent
from bot.incidents.status import status_of
from bot.incidents.watch import watcher
from tests.bot.incidents.rig import KIM, MUNGE, SLURMD, Rig

HOUR = timedelta(hours=1)


async def fail(rig, nodes="n1", fault=MUNGE):
    rig.system.fail(nodes, fault)
    await rig.poll()


async def mend(rig, nodes="n1"):
    rig.system.mend(nodes)
    await rig.poll()


async def test_a_relapse_is_called_and_reminded_of_whoever_owned_or_snoozed_the_last_outage(rig):
    await fail(rig)
    await responses.acknowledge(rig.ledger, KIM, 1)
    await silences.snooze(rig.ledger, KIM, 1, 5 * HOUR)
    await mend(rig)
    await fail(rig)
    [incident] = await rig.incidents()
    assert (incident.paging.owner, incident.paging.snoozed_until, await rig.calls()) == ("", None, 2)
    await rig.poll(1, minutes=15)
    assert (await rig.texts(IncidentEvent.PAGED))[-1].startswith("Nobody has acknowledged this in 15 min")


async def test_a_second_relapse_within_the_hour_is_called_once_it_has_lasted(rig):
    for _ in range(2):
        await fail(rig)
        await mend(rig)
    await fail(rig)
    await rig.poll(1, minutes=14)
    assert await rig.calls() == 2
    await rig.poll(1, minutes=1)
    assert await rig.calls() == 3


async def test_a_relapse_in_an_incident_that_stayed_open_is_called_though_it_has_an_owner(rig):
    await fail(rig, "n[1-2]")
    await responses.acknowledge(rig.ledger, KIM, 1)
    await mend(rig)
    await rig.poll(1, days=3)
    await fail(rig)
    [incident] = await rig.incidents()
    assert (incident.relapses, await rig.calls()) == ({"n1": 1}, 2)


async def test_a_node_that_was_out_at_the_start_is_called_for_when_it_fails_again(ledger):
    rig = Rig(ledger)
    await fail(rig)
    rig.system.hide("n1")
    await rig.poll(1)
    await fail(rig)
    assert await rig.calls() == 1


@pytest.mark.parametrize("by_hand", [True, False])
async def test_when_a_mute_ends_each_open_incident_is_called_once(rig, by_hand):
    await fail(rig)
    await responses.acknowledge(rig.ledger, KIM, 1)
    await silences.mute(rig.ledger, KIM, "hpc1", HOUR, "")
    await fail(rig, "n2", SLURMD)
    if by_hand:
        await silences.unmute(rig.ledger, KIM, "hpc1")
    else:
        rig.time += HOUR
    await rig.poll(3)
    assert [text.partition(". ")[0] for text in await rig.texts(IncidentEvent.PAGED)] == [
        "Still open, now that the mute is over"
    ] * 2
    assert await rig.texts(IncidentEvent.UNMUTED) == ["kim unmuted hpc1." if by_hand else "The mute of hpc1 has ended."]


async def test_a_cluster_that_cannot_be_seen_is_closed_only_when_confirmed_and_stays_in_the_handover(rig):
    rig.system.error = "slurmctld does not answer."
    await rig.poll(3)
    with pytest.raises(responses.StillBroken, match="I still cannot see hpc1"):
        await responses.resolve(rig.ledger, KIM, 1)
    await responses.resolve(rig.ledger, KIM, 1, "upgrade under way", confirmed=True)
    await rig.poll()
    text = await rig.handover()
    for wanted in ("I cannot see it", "Closed, not mended · I cannot see hpc1", "upgrade under way", "Next:"):
        assert wanted in text
    assert "🟢" not in text
    rig.system.error = None
    await rig.poll(1)
    assert not (await status_of(rig.ledger, (await rig.incidents())[0])).broken


async def test_a_node_that_looks_healthy_and_fails_its_probe_is_not_mended_by_closing_its_incident(rig):
    await fail(rig)
    await responses.resolve(rig.ledger, KIM, 1, confirmed=True)
    rig.system.hide("n1")
    await rig.poll(4, minutes=10)
    assert (await status_of(rig.ledger, (await rig.incidents())[0])).broken == "n1: not yet mended."


async def test_a_black_hole_is_called_for_within_two_polls_and_followed_through_its_drain(rig):
    rig.system.holes = ["n1"]
    await rig.poll()
    [incident] = await rig.incidents()
    assert (incident.cause, await rig.calls()) == ("node.black-hole", 1)
    await rig.poll(4, minutes=10)  # it passes every probe
    assert "no node out, 1 in service and not well" in await rig.handover()
    rig.system.drain("n1", "black hole")
    await rig.poll(2, minutes=30)
    rig.system.holes = []
    await mend(rig)
    [incident] = await rig.incidents()
    assert incident.resolution == "n1: back in service, and passed a probe."
    assert "out of service for 1 hour," in await rig.rca(1)


async def test_a_black_hole_takes_the_name_of_the_fault_that_a_probe_finds(rig):
    rig.system.holes, rig.system.faults = ["n1"], {"n1": "node.disk-full"}
    await rig.poll()
    [incident] = await rig.incidents()
    assert [incident.cause, *(one.cause for one in incident.findings)] == [*["node.disk-full"] * 2, "node.black-hole"]


async def test_a_relapse_before_the_proof_is_counted_and_its_call_names_only_that_node(rig):
    rig.system.node_access = False
    rig.system.show("n[1-2]", "drained", "Epilog error", "slurm", "node.epilog-failed")
    await rig.poll()
    await mend(rig, "n[1-2]")
    rig.system.show("n2", "drained", "Epilog error", "slurm", "node.epilog-failed")
    await rig.poll()
    assert [one.relapses for one in await rig.incidents()] == [{"n2": 1}]
    assert await rig.texts(IncidentEvent.PAGED) == ["This is happening again. n2: The epilog failed."]


async def test_accounting_that_hangs_holds_up_no_page_and_clears_no_black_hole(rig, monkeypatch):
    monkeypatch.setattr(watcher, "WAIT_FOR_OUTCOMES_SECONDS", 0.01)
    rig.system.holes = ["n1"]
    await rig.poll()
    rig.system.black_holes = asyncio.Event().wait
    await fail(rig, "n2")
    await rig.poll(3, minutes=4)
    assert [(one.nodes, one.resolved) for one in await rig.incidents()] == [(("n1",), None), (("n2",), None)]
    rig.watcher._outcomes.cancel()
