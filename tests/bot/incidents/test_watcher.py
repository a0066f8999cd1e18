"""What the watcher writes down."""

import asyncio
from datetime import timedelta

import pytest

from bot.clusters import Cluster
from bot.incidents.gauges import last_polls, out_by_cause
from bot.incidents.records import IncidentEvent, Origin, load
from bot.incidents.status import status_of
from bot.incidents.watch.state import read_state, store_state
from bot.ledger.reasons import remembered
from bot.ledger.store import Conflict, Query
from bot.ledger.verify import verify
from deploy.sandbox.mesos import LocalMesos
from diagnostics.mesos.site import MarathonSite
from diagnostics.system import PastReason
from tests.bot.incidents.rig import MUNGE, Rig

HARD_REASON = 'bay 3 | "OPS-42"\nsecond line: do not resume'


async def test_the_first_start_sums_up_what_is_out_in_one_quiet_incident(ledger):
    rig = Rig(ledger)
    rig.system.fail("n[1-3]")
    rig.system.drain("n9")
    await rig.poll(3)
    rig.restart()
    await rig.poll(2, hours=1)
    [incident] = await rig.incidents()
    assert (incident.origin, incident.nodes) == (Origin.INHERITED, ("n1", "n2", "n3", "n9"))
    assert await rig.calls() == 0
    assert len(await rig.texts(IncidentEvent.DIAGNOSED)) == 1


async def test_a_poll_that_finds_nothing_new_leaves_only_its_time(rig):
    rig.system.fail("n[1-2]")
    rig.system.drain("n3")
    await rig.poll(3)
    head = await rig.ledger.head()
    await rig.poll(8)
    assert await rig.ledger.head() == head
    assert await last_polls(rig.ledger) == {"hpc1": rig.time}
    assert await out_by_cause(rig.ledger, "hpc1") == {MUNGE: 2, "node.admin-drain": 1}
    assert not (await verify(rig.ledger, "")).faults


async def test_a_resume_in_a_shell_is_recorded_with_the_reason_that_it_erased(rig):
    rig.system.drain("n1", HARD_REASON)
    await rig.poll()
    rig.system.mend("n1")
    await rig.poll(1)
    [entry] = await rig.ledger.entries(Query(node="n1", kinds=(IncidentEvent.RESUMED,)))
    assert f'That erased: drained, "{HARD_REASON}" by kim' in entry.text
    assert await remembered(rig.ledger, "hpc1", ["n1"]) == []


async def test_a_futile_resume_of_a_persons_drain_is_recorded_and_becomes_an_alarm(rig):
    rig.system.drain("n1")
    await rig.poll()
    rig.system.fail("n1")
    await rig.poll()
    [text] = await rig.texts(IncidentEvent.RESUMED)
    assert 'now idle*. That erased: drained, "PSU swap"' in text
    drain, fault = await rig.incidents()
    assert (drain.moved, bool(drain.resolved), fault.cause, await rig.calls()) == ({"n1": 2}, True, MUNGE, 1)


async def test_an_overwritten_reason_is_kept_and_wakes_nobody(rig):
    rig.system.drain("n1")
    await rig.poll()
    rig.system.show("n1", "inval", "Low RealMemory", "slurm", "node.low-memory")
    await rig.poll()
    rig.system.show("n1", "inval*", "Low RealMemory : Not responding", "slurm", "node.low-memory")
    await rig.poll()
    [text] = await rig.texts(IncidentEvent.OVERWRITTEN)
    assert 'It was drained, "PSU swap" by kim; now it is inval, "Low RealMemory"' in text
    assert (await remembered(rig.ledger, "hpc1", ["n1"]))[0].reason == "PSU swap"
    assert (len(await rig.incidents()), await rig.calls()) == (1, 0)


async def test_a_reason_that_is_set_again_is_recorded_but_not_every_time(rig):
    for _ in range(8):
        rig.system.drain("n1")
        await rig.poll(1, minutes=1)
    [text] = await rig.texts(IncidentEvent.CHANGED)
    assert "perhaps after a resume that did not hold" in text


async def test_what_happened_while_the_bot_was_off_is_recorded_once(rig):
    rig.system.drain("n1")
    await rig.poll()
    seen, hour = rig.system.out["n1"], timedelta(hours=1)
    rig.system.mend("n1")
    common = {"state": "DRAIN", "reason_by": "kim", "end": (ended := rig.time + 2 * hour)}
    rig.system.events = [
        PastReason(node="n1", reason=seen.reason, start=seen.since, **common),
        PastReason(node="n2", reason="fan", start=rig.time + hour, **common),
    ]
    for step in (5 * hour, timedelta(seconds=1)):
        rig.restart()
        await rig.poll(1, seconds=step.total_seconds())
    [missed] = await rig.texts(IncidentEvent.MISSED)
    assert missed.startswith("n2 was out from")
    assert '"fan" by kim' in missed
    [resumed] = await rig.ledger.entries(Query(kinds=(IncidentEvent.RESUMED,)))
    assert resumed.data["back_at"] == ended.isoformat().replace("+00:00", "Z")


async def test_a_drain_between_two_polls_is_found_in_the_schedulers_records(rig):
    start, end = (rig.time + timedelta(seconds=seconds) for seconds in (5, 9))
    rig.system.events = [PastReason(node="n1", state="DRAIN", reason="oops", reason_by="lee", start=start, end=end)]
    await rig.poll(4, minutes=3)
    assert len(await rig.texts(IncidentEvent.MISSED)) == 1


async def test_a_cluster_that_cannot_be_seen_is_said_once_and_its_nodes_are_left_as_they_were(rig):
    rig.system.fail("n1")
    await rig.poll()
    rig.system.error = "slurmctld does not answer."
    await rig.poll(2)
    assert len(await rig.incidents()) == 1  # a restart of the controller is no incident
    await rig.poll(3)
    rig.restart()
    await rig.poll(4)
    fault, blind = await rig.incidents()
    assert (blind.title, blind.summary, fault.resolved) == ("I cannot see hpc1", "slurmctld does not answer.", None)
    for error in (None, "again", None):
        rig.system.error = error
        await rig.poll(3)
    _, blind = await rig.incidents()
    assert (blind.resolution, blind.reopenings, await rig.calls()) == ("I can see hpc1 again.", 1, 3)


async def test_a_watcher_that_dies_between_seeing_and_judging_loses_nothing(rig):
    rig.system.fail("n[1-3]")
    await rig.poll(1)
    rig.restart()
    await rig.poll()
    [incident] = await rig.incidents()
    assert (incident.cause, len(incident.nodes), len(await rig.texts(IncidentEvent.OUT))) == (MUNGE, 3, 1)


async def test_a_watcher_that_overran_its_lease_cannot_write(rig):
    late = await read_state(rig.ledger, "hpc1", ())
    late.state.record(IncidentEvent.OUT, "stale")
    rig.system.fail("n1")
    await rig.poll(1)
    with pytest.raises(Conflict):
        await store_state(rig.ledger, late)


async def test_a_cluster_that_hangs_holds_up_no_other(rig):
    hung = Rig(rig.ledger, "hpc2")
    rig.ledger.now = lambda: rig.time
    hung.system.survey = asyncio.Event().wait
    waiting = asyncio.create_task(hung.watcher.poll())
    rig.system.fail("n1")
    await rig.poll()
    assert [incident.cluster for incident in await rig.incidents()] == ["hpc1"]
    assert waiting.cancel()


async def test_a_node_that_leaves_the_schedulers_list_is_not_said_to_be_back(rig):
    rig.system.fail("n[1-2]")
    rig.system.drain("n3")
    await rig.poll()
    rig.system.forget("n[2-3]")
    await rig.poll(3)
    drain, fault = sorted(await rig.incidents(), key=lambda one: one.origin)
    assert drain.resolution == "n3: no longer listed, so taken to be retired."
    assert [row.state for row in (await status_of(rig.ledger, fault)).rows] == ["idle*", "no longer listed"]
    await rig.poll(1, days=1)
    rows = (await status_of(rig.ledger, await load(rig.ledger, fault.number))).rows
    assert [(row.status, row.nodes) for row in rows] == [("out", ("n1",)), ("retired", ("n2",))]
    assert await rig.texts(IncidentEvent.RESUMED, IncidentEvent.BACK) == []
    assert rig.system.probed[-1] == ["n1"]


async def test_a_marathon_agent_that_is_gone_stays_out_though_another_replica_never_saw_it(ledger):
    async with LocalMesos() as local:
        rig, site = Rig(ledger, "shop"), MarathonSite(kind="marathon", url=local.url, probe_nodes=False)
        rig.cluster = Cluster("shop", site)
        rig.restart()
        await rig.poll()
        agent = local.scene.agents.pop(0)
        await rig.poll()
        await rig.cluster.close()
        rig.cluster = Cluster("shop", site)
        rig.restart()
        await rig.poll(3)
        incident = (await rig.incidents())[-1]
        assert (incident.cause, incident.nodes, incident.resolved) == ("mesos.agent-gone", (agent.hostname,), None)
        local.scene.agents.append(agent)
        await rig.poll(3)
        assert (await rig.incidents())[-1].resolution == f"{agent.hostname}: back in service."
        await rig.cluster.close()
