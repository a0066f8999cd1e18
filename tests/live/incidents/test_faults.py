"""Several faults at once, one of which comes and goes."""

import asyncio

import pytest

from bot.incidents.records import IncidentEvent, absences
from tests.live.incidents.scene import SECONDS

pytestmark = pytest.mark.long


async def seen(scene, node, condition):
    """Until the watcher's record of the node, or None, meets the condition."""
    async with asyncio.timeout(SECONDS):
        while not condition((await absences(scene.ledger, "lab")).get(node)):
            await asyncio.sleep(0.3)


async def test_unrelated_faults_get_a_thread_each_and_ten_flaps_no_other(scene):
    cluster = scene.cluster
    await asyncio.to_thread(cluster.break_, "conf-differs", "node04")
    await asyncio.to_thread(cluster.sbatch, "-p short -t 5-0")
    await scene.start(sweep_minutes=0.5)
    await scene.message("slurm.conf", top_level=True)
    await scene.message("will never start", top_level=True)
    before = scene.slack.messages(top_level=True)[-1]

    for fault, node in (("munge-key", "node01"), ("slurmd-stopped", "node02"), ("epilog", "node03")):
        await asyncio.to_thread(cluster.break_, fault, node)
    flapping = await scene.message("node03: The epilog failed", top_level=True)
    for flap in range(1, 11):
        await scene.shell("scontrol update NodeName=node03 State=RESUME")
        await scene.recorded("node03", IncidentEvent.RESUMED, times=flap)
        if flap == 1:  # polls may miss its moments in service, and only one that they see makes a relapse
            await seen(scene, "node03", lambda absence: not absence or absence.back_at)
        await asyncio.to_thread(cluster.sbatch, "-w node03 -t 1", script="true")
        await seen(scene, "node03", lambda absence: absence and not absence.back_at and "Epilog" in absence.reason)
        await scene.message("This is happening again")
    await scene.shows(flapping, "node03 drained")
    key = await scene.message("node01: MUNGE keys differ", top_level=True)
    stopped = await scene.message("node02: slurmd is not running", top_level=True)
    expected = sorted(message.ts for message in (flapping, key, stopped))
    assert [message.ts for message in scene.top_level(before) if "Early warning" not in message.text] == expected
    assert [message.ts for message in scene.calls() if not message.thread_ts] == expected
    assert [message.thread_ts for message in scene.calls() if message.thread_ts] == [flapping.ts]  # the first relapse

    await scene.slack.kim.click(key, "Acknowledge")
    await scene.shows(key, "kim is on it")
    await scene.slack.lee.command("/drainbot handover")
    handover = await scene.message("3 new incidents", only_for=scene.slack.lee)
    assert (handover.text.count("kim is on it"), handover.text.count("nobody has taken it")) == (1, 2)
    assert "on node02: Start slurmd." in handover.text
    assert "will never start" in handover.text.partition("Early warnings")[2]
