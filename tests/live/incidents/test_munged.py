"""One night, from the fault to the paperwork."""

from bot.incidents.records import IncidentEvent
from bot.ledger.store import Query
from bot.ledger.verify import verify

NODES = ("node01", "node02", "node03")


async def test_three_nodes_lose_munged_and_the_replica_that_saw_it_dies(scene, slurm_version):
    slack, goes_down = scene.slack, slurm_version != "26.05"
    first = await scene.start()
    await scene.shell("systemctl stop munge", *NODES)
    incident = await scene.message("munged is not running", top_level=True)
    await scene.bots[0].kill()
    await scene.shows(incident, "node[01-03]: munged is not running")
    await scene.message("A resume now would fail", thread=incident)
    assert scene.top_level(first) == [incident]
    await slack.kim.click(incident, "Acknowledge")
    await scene.shows(incident, "kim is on it")

    await scene.shell("scontrol update NodeName=node04 State=DRAIN Reason='PSU swap | OPS-42'")
    drain = await scene.message("PSU swap | OPS-42", top_level=True)
    await scene.shell("scontrol update NodeName=node04 State=RESUME")
    [resumed] = await scene.recorded("node04", IncidentEvent.RESUMED)
    assert 'That erased: drained, "PSU swap | OPS-42" by root' in resumed.text
    await scene.shows(drain, "Resolved")

    if goes_down:
        await scene.shows(incident, "node[01-03] down*")
    else:  # they look healthy, fall silent and look healthy again
        await scene.recorded("node01", IncidentEvent.BACK, times=2)
    assert await scene.ledger.entries(Query(node="node01", kinds=(IncidentEvent.RESOLVED,))) == []

    await scene.shell("systemctl start munge", *NODES)
    await slack.kim.mention("note A config push stopped munged; I started it again.", thread=incident)
    await slack.kim.mention("note prevent: restart munged after each push", thread=incident)
    if goes_down:
        await scene.shows(incident, "No fault found now · node[01-03]")
        await slack.alice.click(incident, "Resume…")
        form = await slack.alice.modal("Not responding", within=120)
        assert await slack.alice.submit(form, **dict.fromkeys(form.fields, "started munged")) == {}
        await slack.kim.click(await scene.message(thread=incident, button="Approve"), "Approve")
    await scene.shows(incident, "Resolved")

    await slack.kim.click(incident, "Write RCA")
    [file] = (await scene.message(thread=incident, file="rca")).files
    report = file.content.decode()
    assert "munged" in report.partition("## Root cause")[2].partition("## Timeline")[0]
    assert "restart munged after each push (kim)" in report
    assert ("asked for by alice and approved by kim" in report) == goes_down
    await slack.lee.command("/drainbot handover")
    await scene.message("no node out, 2 new incidents, 2 resolved", only_for=slack.lee)
    assert (scene.top_level(first), scene.calls()) == ([incident, drain], [incident])
    assert not (await verify(scene.ledger, "")).faults
