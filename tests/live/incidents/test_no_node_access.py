"""A bot that may not log in to nodes, and is off for a while."""

import asyncio

import pytest

from bot.incidents.records import IncidentEvent
from bot.ledger.store import Query

pytestmark = pytest.mark.long


async def test_only_a_quiet_slurmd_timeout_resolves_and_accounting_fills_the_gap(scene, slurm_version):
    first = await scene.start(probe_nodes=False)
    await scene.shell("systemctl stop munge", "node01")
    incident = await scene.message("node01: Not responding", top_level=True)

    for bot in scene.bots:
        await bot.stop()
    await scene.shell("scontrol update NodeName=node02 State=DRAIN Reason='while you were out'; sleep 2")
    await scene.shell("scontrol update NodeName=node02 State=RESUME")
    ended = "sacctmgr -nP show event nodes=node02 format=TimeEnd,Reason | grep '^[0-9].*while you'"
    await asyncio.to_thread(scene.cluster.wait_for, "ctl", ended)
    await scene.add_replica()
    [missed] = await scene.recorded("node02", IncidentEvent.MISSED)
    assert '"while you were out" by root' in missed.text

    if slurm_version == "26.05":
        backs = await scene.ledger.entries(Query(node="node01", kinds=(IncidentEvent.BACK,)))
        await scene.recorded("node01", IncidentEvent.BACK, times=len(backs) + 2)
    else:
        await scene.shows(incident, "down*")
    assert await scene.ledger.entries(Query(kinds=(IncidentEvent.RESOLVED,))) == []
    await scene.shell("systemctl start munge", "node01")
    await scene.shell("scontrol update NodeName=node01 State=RESUME || true")  # refused unless it went down
    await scene.shows(incident, "in service for 30 s without a lapse")
    assert scene.top_level(first) == [incident]
