"""A handover and an RCA say of each node what happened to that node."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.incidents import silences
from bot.incidents.history import history
from bot.incidents.notes import add_note, tick_off
from bot.incidents.records import title_of
from bot.incidents.reports.handover import handovers
from bot.incidents.watch.configuration import record_changes
from bot.incidents.watch.sweep import sweep
from diagnostics.errors import BadInput
from diagnostics.findings import Finding, Outlook
from diagnostics.system import LostJob
from diagnostics.viewer import UNRESTRICTED, Private, Viewer
from tests.bot.incidents.rig import KIM, LEE, MUNGE, SLURMD, START, Rig, finding
from tests.bot.incidents.test_reports import gate_of

ECC = "gpu.ecc"


async def down(rig, nodes="n1", fault=MUNGE):
    rig.system.fail(nodes, fault)
    rig.system.show(nodes, "down*", "Not responding", "slurm")
    await rig.poll()


async def resume(rig, nodes="n1"):
    rig.system.mend(nodes)
    await rig.poll()


async def test_every_note_is_kept_and_a_todo_outlasts_its_incident_until_it_is_ticked_off(rig):
    await down(rig)
    for text in ("do NOT reboot n1", "vendor called", "TODO: order a disk"):
        await add_note(rig.ledger, KIM, 1, text)
    text = await rig.handover()
    assert all(words in text for words in ("do NOT reboot n1", "vendor called", "1.1 order a disk (kim"))
    await resume(rig)
    await rig.poll(1, days=3)
    since = rig.time - timedelta(hours=12)
    assert "1.1 order a disk (kim, 3 d ago)" in await rig.handover(since)
    await tick_off(rig.ledger, LEE, "1.1")
    assert "order a disk" not in await rig.handover(since)
    assert "Done: order a disk (kim)" in await rig.rca(1)
    with pytest.raises(BadInput, match="no open to-do"):
        await tick_off(rig.ledger, LEE, "1.1")


async def test_each_node_that_was_out_at_the_start_has_its_cause_and_next_step_and_old_data_its_age(ledger):
    rig = Rig(ledger)
    rig.system.fail("n1", MUNGE)
    rig.system.fail("n2", SLURMD)
    rig.system.drain("n3")
    await rig.poll(3)
    text = await rig.handover()
    for wanted in ("nobody has taken it", "munged is not running on n1.", "Next, as root on n2: Start it.", "ask kim"):
        assert wanted in text
    assert "as probed" not in text
    rig.system.node_access = False
    await rig.poll(3, hours=1)
    assert "slurmd is not running on n2. (as probed 3 h ago)" in await rig.handover()


async def test_silences_show_in_the_handover(rig):
    await down(rig)
    await silences.snooze(rig.ledger, KIM, 1, timedelta(hours=2))
    await silences.mute(rig.ledger, KIM, "hpc1", timedelta(hours=1), "")
    text = await rig.handover()
    assert "snoozed until 2026-03-01 05:01" in text
    assert "Muted until 2026-03-01 04:01" in text


async def test_the_handover_says_what_changed_and_hides_what_the_cluster_hides(rig):
    rig.system.settings = {"partition": {"gpu": {"MaxTime": "1-00:00:00"}}, "reservation": {}, "QOS": {"small": {}}}
    await record_changes(rig.ledger, rig.cluster)
    rig.system.settings = {"partition": {"gpu": {"MaxTime": "04:00:00"}}, "reservation": {"demo": {"Users": "bob"}}}
    await record_changes(rig.ledger, rig.cluster)  # slurmdbd is away, which deletes no QOS
    rig.system.settings["QOS"] = {"small": {"MaxJobsPerUser": "2"}}
    [found] = await handovers(rig.ledger, START, clusters={"hpc1": rig.cluster}, viewer=UNRESTRICTED)
    assert [change.text for change in found.changes] == [
        "Partition gpu: MaxTime 1-00:00:00 → 04:00:00.",
        "Reservation demo is new: Users=bob.",
        "QOS small: MaxJobsPerUser unset → 2.",
    ]
    assert "bob" not in await rig.handover(viewer=Viewer(hidden=frozenset({Private.RESERVATIONS})))


async def test_the_handover_checks_its_warnings_again(rig):
    rig.system.warnings = [finding("munge.clock-drift", ["n1"]), finding("config.mismatch", ["n2"])]
    rig.system.stuck = [
        Finding(cause="job.x", subjects=(job,), summary=f"Job {job} never starts.", outlook=Outlook.NEVER)
        for job in "78"
    ]
    await sweep(rig.ledger, rig.cluster, 0)
    del rig.system.warnings[1], rig.system.stuck[1]
    [checked] = await handovers(rig.ledger, START, clusters={"hpc1": rig.cluster}, viewer=UNRESTRICTED)
    assert checked.warnings == ("Job 7 never starts.", "A clock is drifting toward MUNGE's limit on n1.")
    [unchecked] = await handovers(rig.ledger, START, viewer=UNRESTRICTED)
    assert ["not checked since" in warning for warning in unchecked.warnings] == [True] * 4
    assert "Job" not in await rig.handover(viewer=Viewer(hidden=frozenset({Private.JOBS})))


async def test_fixes_and_relapses_are_credited_to_their_own_nodes(rig):
    gate = gate_of(rig)
    await down(rig, "n[1-3]")
    await gate.carry_out(await gate.approved())
    await resume(rig, "n[1-3]")
    await rig.poll(1, hours=2)
    await down(rig, "n2")
    text = await rig.handover()
    assert "n2: failed 2 times in 30 days" in text
    assert "n2 failed again 2 h after a resume outside drainbot, which therefore did not hold." in text
    assert "2 of 3 resumes in this shift have held so far (67%)." in text
    assert await history(rig.ledger, "hpc1", ["n1", "n2", "n3"]) == [
        "n2: second time in 30 days, a relapse in incident 1.",
        'n1: failed once in 30 days, last fixed by alice\'s wake ("mended") (incident 1: munged is not running).',
        "n3: failed once in 30 days, last fixed by a resume outside drainbot (incident 1: munged is not running).",
    ]


async def test_a_resume_that_changes_nothing_is_no_fix(rig):
    await down(rig)
    rig.system.show("n1")
    await rig.poll(6)
    await resume(rig)
    assert (await rig.incidents())[0].fixes == {}
    assert "0 of 1 resume in this shift" in await rig.handover()


@pytest.mark.parametrize(("stays_silent", "planned"), [(False, 241 / 60), (True, 240.5 / 60)])
async def test_planned_hours_stay_planned_when_a_node_is_silent_on_its_way_back(rig, stays_silent, planned):
    rig.system.drain("n1")
    await rig.poll(2, hours=2)
    rig.system.show("n1")
    await rig.poll(1)
    if stays_silent:
        await rig.poll(2, minutes=30)
    await resume(rig)
    [found] = await handovers(rig.ledger, START, viewer=UNRESTRICTED)
    assert found.losses.deliberate_node_hours == pytest.approx(planned, abs=1e-3)
    assert (found.losses.node_hours, await rig.calls()) == (
        pytest.approx(241 / 60 + stays_silent, abs=1e-3),
        2 * stays_silent,
    )


async def test_a_new_cause_gets_a_thread_of_its_own_and_keeps_all_its_nodes_in_it(rig):
    rig.system.show("n1")  # the probes find no cause for this
    await rig.poll()
    await resume(rig)
    await down(rig, "n[1-2]")
    assert [(one.nodes, bool(one.resolved)) for one in await rig.incidents()] == [
        (("n1",), True),
        (("n1", "n2"), False),
    ]


async def test_an_incident_tells_nothing_of_what_its_node_went_through_in_another(rig):
    gate = gate_of(rig)
    await down(rig, "n[1-2]")
    await resume(rig)
    await down(rig, "n1", ECC)
    rig.system.lost = [LostJob("7", ("n1",), rig.time)]
    await gate.carry_out(await gate.approved())
    await rig.poll(1, minutes=10)
    await resume(rig, "n2")
    first, second = await rig.incidents()
    assert (first.resolution, second.resolved) == ("n[1-2]: back in service.", None)
    text = await rig.rca(1)
    assert not [words for words in (title_of(ECC), "wake", "incident 2") if words in text]
    assert "Jobs lost: none" in text


async def test_a_resolved_rca_adds_up_counts_lost_jobs_and_gives_no_advice(rig):
    for job in "78":
        rig.system.lost.append(LostJob(job, ("n1", "n9"), rig.time))
        await down(rig)
        await rig.poll(1, minutes=88, seconds=30)
        await resume(rig)
        await rig.poll(1, hours=5)
    await add_note(rig.ledger, KIM, 1, "going to bed")
    text = await rig.rca(1)
    summary = text.partition("## Impact")[0]
    assert "n1 was out of service for 3 hours in all, which cost 3.0 node-hours and 12.0 GPU-hours." in summary
    assert "going to bed" not in summary
    assert "Jobs lost: 2 (" in text
    assert not [words for words in ("Start it", "advises", "@drainbot") if words in text]


async def test_a_private_cluster_keeps_names_out_of_what_the_channel_reads(rig):
    rig.cluster.transport.replies["slurm.running-config"] = "PrivateData = jobs"
    rig.system.stuck = [
        Finding(cause="job.x", subjects=("7",), summary="bob's job never starts.", outlook=Outlook.NEVER)
    ]
    rig.system.general = [
        replace(finding("node.kill-task-failed", ["n1"]), summary="bob's job hangs on n1.", private=True)
    ]
    rig.system.warnings = [replace(finding("node.disk-full", ["n2"]), summary="bob has filled n2.", private=True)]
    rig.system.show("n1")
    await rig.poll()
    await sweep(rig.ledger, rig.cluster, 0)
    channel = Viewer(hidden=frozenset({Private.JOBS}))
    public = [await rig.handover(viewer=channel), await rig.rca(1, viewer=channel), *await rig.texts()]
    assert "bob" not in " ".join([*public, repr(await rig.incidents())])
    assert "bob's job hangs" in await rig.rca(1)


async def test_what_was_not_read_on_one_incidents_node_is_not_told_of_another(rig):
    rig.system.node_access = False
    rig.system.show("n1")
    rig.system.show("n2", "drained", "Epilog error", "slurm", "node.epilog-failed")
    await rig.poll()
    assert ["n2: permission denied" in await rig.rca(number) for number in (1, 2)] == [False, True]


async def test_a_probe_that_catches_a_node_coming_back_does_not_rename_its_incident(rig):
    await down(rig)
    rig.system.faults["n1"] = ECC  # what a daemon that is just starting may look like
    await rig.poll(1, minutes=5)
    await resume(rig)
    await down(rig)
    assert [(one.cause, one.reopenings) for one in await rig.incidents()] == [(MUNGE, 1)]
    assert title_of(ECC) not in await rig.rca(1)
