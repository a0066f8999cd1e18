"""An incident that the first release stored goes on under this one. The export must never be made anew."""

import gzip
from datetime import timedelta
from pathlib import Path

from bot.incidents.records import IncidentEvent
from bot.ledger.recovery import restore
from bot.ledger.verify import verify
from tests.bot.incidents.rig import SLURMD, START, Rig

EXPORT = Path(__file__).with_name("open-incident-format-1.jsonl.gz")


async def test_open_incidents_survive_an_upgrade(ledger, tmp_path):
    """Stored: n[1-2] down and kim on it, with two notes; n3 resolved while lee owned it; n4 drained."""
    (tmp_path / "export").write_bytes(gzip.decompress(EXPORT.read_bytes()))
    await restore(ledger, tmp_path / "export")
    rig = Rig(ledger)
    rig.time = START + timedelta(seconds=30)
    rig.system.fail("n[1-2]")
    rig.system.show("n[1-2]", "down*", "Not responding", "slurm")
    rig.system.drain("n4")
    rig.time, before, calls = START + timedelta(minutes=10), await rig.incidents(), await rig.calls()

    text = await rig.handover()
    for wanted in ("kim is on it", "munged is not running on n[1-2].", "do NOT reboot n2", "todo: order a disk"):
        assert wanted in text
    await rig.poll(3)
    assert [(one.nodes, one.place, one.paging) for one in await rig.incidents()] == [
        (one.nodes, one.place, one.paging) for one in before
    ]
    assert await rig.calls() == calls

    rig.system.fail("n3", SLURMD)
    rig.system.mend("n[1-2]")
    await rig.poll()
    munge, slurmd, drain = await rig.incidents()
    assert (bool(munge.resolved), slurmd.resolved, slurmd.paging.owner, drain.resolved) == (True, None, "", None)
    assert await rig.texts(IncidentEvent.PAGED) == ["This is happening again. n3: slurmd is not running."]
    assert "out of service for 11 minutes 30 seconds, which cost 0.38 node-hours" in await rig.rca(1)
    assert not (await verify(ledger, "")).faults
