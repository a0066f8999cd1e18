"""Which nodes make one incident, when it ends, and who is woken."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.incidents import responses, silences
from bot.incidents.records import SEVERAL, IncidentEvent, Origin
from bot.incidents.resumes import returns_of
from bot.incidents.status import status_of
from bot.incidents.watch.probes import MOST_PROBED
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Confidence, Resume, Severity
from tests.bot.incidents.rig import KIM, MUNGE, SILENT, SLURMD, finding

HOUR = timedelta(hours=1)


async def test_nodes_that_fail_for_one_cause_are_one_incident_though_they_show_one_by_one(rig):
    for node in ("n1", "n2", "n3"):
        rig.system.fail(node)
        await rig.poll(1)
    rig.system.show("n[1-3]", "down*", "Not responding", "slurm")
    await rig.poll(3)
    [incident] = await rig.incidents()
    assert (incident.title, await rig.calls()) == ("n[1-3]: munged is not running", 1)
    assert incident.summary == "munged is not running on n[1-3]."


async def test_two_faults_that_the_scheduler_shows_alike_are_two_incidents(rig):
    rig.system.fail("n[1-2]", MUNGE)
    rig.system.fail("n3", SLURMD)
    await rig.poll()
    assert [(one.cause, one.nodes) for one in await rig.incidents()] == [(MUNGE, ("n1", "n2")), (SLURMD, ("n3",))]


async def test_the_same_cause_hours_later_is_a_new_incident(rig):
    rig.system.fail("n1")
    await rig.poll(2, hours=1)
    rig.system.fail("n2")
    await rig.poll(2, hours=1)
    assert [one.nodes for one in await rig.incidents()] == [("n1",), ("n2",)]


@pytest.mark.parametrize("node_access", [True, False])
@pytest.mark.parametrize(("seconds", "calls"), [(100, 0), (140, 1)])
async def test_the_silence_after_a_resume_calls_nobody_unless_it_lasts(rig, node_access, seconds, calls):
    rig.system.node_access = node_access
    rig.system.drain("n1")
    await rig.poll()
    rig.system.show("n1")
    await rig.poll(seconds // 10, seconds=10)
    rig.system.hide("n1")
    await rig.poll()
    assert await rig.calls() == calls


async def test_a_fault_that_is_found_after_a_resume_calls_at_once(rig):
    rig.system.drain("n1")
    await rig.poll()
    rig.system.fail("n1")
    await rig.poll(2, seconds=10)
    assert ((await rig.incidents())[-1].cause, await rig.calls()) == (MUNGE, 1)


@pytest.mark.parametrize("silent_polls", [1, 3])
@pytest.mark.parametrize("back_polls", [1, 2])
async def test_a_relapse_stays_in_its_incident_though_a_resume_comes_before_its_probe(rig, silent_polls, back_polls):
    for polls in (2, 1, 1, 1, 2):
        rig.system.show("n1", "drained", "Epilog error", "slurm", "node.epilog-failed")
        await rig.poll(polls, seconds=10)
        rig.system.show("n1")
        await rig.poll(silent_polls, seconds=10)
        rig.system.hide("n1")
        await rig.poll(back_polls, seconds=10)
    assert [one.cause for one in await rig.incidents()] == ["node.epilog-failed"]


async def resume_before_the_probe(rig, node_access):
    """n1 fails its epilog twice. The second time it is resumed before it has an incident, and is silent."""
    for _ in range(2):
        rig.system.out.clear()
        await rig.poll(2, seconds=10)
        rig.system.show("n1", "drained", "Epilog error", "slurm", "node.epilog-failed")
        await rig.poll(1 if await rig.incidents() else 2, seconds=10)
    rig.system.show("n1")
    if not node_access:  # as why-node answers for a silent node that it cannot enter
        unproven = replace(finding(SILENT, ["n1"]), resume=Resume.UNKNOWN, confidence=Confidence.POSSIBLE)
        rig.system.general = [unproven]


async def test_a_probe_that_only_repeats_the_silence_after_a_resume_opens_no_incident(rig):
    await resume_before_the_probe(rig, node_access=False)
    await rig.poll(6, seconds=10)
    rig.system.hide("n1")
    await rig.poll(2, seconds=10)
    assert ([one.cause for one in await rig.incidents()], await rig.calls()) == (["node.epilog-failed"], 1)


@pytest.mark.parametrize("silent_polls", [0, 3])
async def test_a_relapse_that_is_resumed_before_its_probe_counts_against_the_earlier_resume(rig, silent_polls):
    await resume_before_the_probe(rig, node_access=True)
    await rig.poll(silent_polls, seconds=10)
    rig.system.hide("n1")
    await rig.poll(3, seconds=10)
    [incident] = await rig.incidents()
    assert (incident.reopenings, bool(incident.resolved), await rig.calls()) == (1, True, 1)
    assert [one.held for one in (await returns_of(rig.ledger, "hpc1", ["n1"]))["n1"]] == [False, True]


@pytest.mark.parametrize(("dead", "told"), [("n[001-100]", 100), ("n001", 1)])
async def test_resumed_nodes_beyond_the_sample_go_with_most_of_it(rig, dead, told):
    rig.system.drain("n[001-100]")
    await rig.poll()
    rig.system.show("n[001-100]")
    rig.system.fail(dead, SILENT)
    await rig.poll(2, seconds=10)
    assert [(len(one.nodes), one.paging.size) for one in (await rig.incidents())[1:]] == [(told, told)]


@pytest.mark.parametrize("node_access", [True, False])
async def test_a_silence_that_lasts_is_not_named_after_the_reason_that_a_resume_erased(rig, node_access):
    await resume_before_the_probe(rig, node_access)
    await rig.poll(14, seconds=10)
    assert ([one.cause for one in await rig.incidents()], await rig.calls()) == (["node.epilog-failed", SILENT], 2)


async def test_one_moment_of_silence_is_no_incident_but_two_are(rig):
    for expected in (0, 1):
        rig.system.show("n1")
        await rig.poll(1)
        rig.system.hide("n1")
        await rig.poll(1)
        assert len(await rig.incidents()) == expected


@pytest.mark.parametrize("error", [CannotAnswer("SSH is down."), KeyError("a bug")])
async def test_a_failed_diagnosis_holds_back_no_incident_and_a_later_one_names_it(rig, error):
    rig.system.probe_error = error
    rig.system.fail("n1")
    await rig.poll()
    assert [(one.cause, one.summary) for one in await rig.incidents()] == [(SILENT, "")]
    rig.system.probe_error = None
    await rig.poll(6)
    assert [one.cause for one in await rig.incidents()] == [MUNGE]


async def test_a_node_that_looks_healthy_and_fails_its_probe_keeps_the_incident_open(rig):
    rig.system.fail("n1")
    await rig.poll()
    rig.system.hide("n1")
    await rig.poll(4, minutes=10)
    assert not (await rig.incidents())[0].resolved
    rig.system.mend("n1")
    await rig.poll(3, minutes=10)
    assert (await rig.incidents())[0].resolution == "n1: back in service, and passed a probe."


async def test_a_probe_that_catches_a_node_changing_overturns_no_diagnosis(rig):
    rig.system.fail("n1")
    await rig.poll()
    rig.system.show("n1", "down*", "Not responding", "slurm")
    rig.system.faults["n1"] = "gpu.ecc"
    for expected in (MUNGE, "gpu.ecc"):
        await rig.poll(1, minutes=5)
        await rig.poll(1)
        assert (await rig.incidents())[0].cause == expected


async def test_fault_gone_is_taken_back_when_the_node_goes_out_anew(rig):
    async def ready():
        return (await status_of(rig.ledger, (await rig.incidents())[0])).ready

    rig.system.fail("n1")
    await rig.poll()
    rig.system.faults["n1"] = "node.recovered"
    await rig.poll(2, minutes=5)
    assert await ready()
    rig.system.show("n1", "drained", "Epilog error", "slurm", "node.epilog-failed")
    await rig.poll(1)
    assert not await ready()


async def test_without_node_access_only_a_whole_quiet_period_is_proof(rig):
    rig.system.node_access = False
    for _ in range(3):
        rig.system.fail("n1")
        await rig.poll()
        rig.system.hide("n1")
        await rig.poll(2, seconds=100)
    assert await rig.texts(IncidentEvent.RESOLVED) == []
    rig.restart()  # the time before it was not watched
    await rig.poll(3, seconds=100)
    assert await rig.texts(IncidentEvent.RESOLVED) == []
    await rig.poll(1, seconds=100)
    [incident] = await rig.incidents()
    assert incident.resolution == "n1: in service for 5 min without a lapse."


@pytest.mark.parametrize("quiet_seconds", [300, 0])
async def test_ten_flaps_make_one_incident_and_two_calls(rig, quiet_seconds):
    rig.system.quiet_seconds = quiet_seconds
    for _ in range(10):
        rig.system.fail("n1", SLURMD)
        await rig.poll(2, seconds=10)
        rig.system.mend("n1")
        await rig.poll(2, seconds=10)
    [incident] = await rig.incidents()
    assert (incident.reopenings, incident.resolved, await rig.calls()) == (2, None, 2)
    await rig.poll(1, minutes=5)
    assert (await rig.incidents())[0].resolved


@pytest.mark.parametrize(("hours", "fault", "incidents"), [(2, MUNGE, 1), (25, MUNGE, 2), (2, "gpu.fallen-off-bus", 2)])
async def test_a_relapse_reopens_unless_it_is_late_or_another_fault(rig, hours, fault, incidents):
    rig.system.fail("n1")
    await rig.poll()
    rig.system.mend("n1")
    await rig.poll()
    await rig.poll(1, hours=hours)
    rig.system.fail("n1", fault)
    await rig.poll()
    found = await rig.incidents()
    assert (len(found), found[-1].resolved, await rig.calls()) == (incidents, None, 2)
    assert found[-1].advice.cause == fault


async def test_a_thousand_nodes_lost_at_once_are_one_incident_from_a_sample(rig):
    rig.system.fail("n[0001-0999]")
    rig.system.fail("n0001", SLURMD)
    await rig.poll()
    assert [len(names) for names in rig.system.probed] == [MOST_PROBED]
    rig.system.show("n1000")  # a straggler, on which the probes find nothing
    await rig.poll()
    [incident] = await rig.incidents()
    assert (incident.cause, len(incident.nodes)) == (MUNGE, 1000)


async def test_many_different_reasons_make_a_handful_of_incidents(rig):
    for wave in range(3):
        for number in range(20):
            rig.system.drain(f"n{wave}-{number}", f"ticket {wave}-{number}")
        await rig.poll()
    *_, rest = found = await rig.incidents()
    assert (len(found), rest.cause, len(rest.nodes)) == (5, SEVERAL, 56)


async def test_what_is_meant_wakes_nobody_until_it_outlasts_its_maintenance(rig):
    rig.system.drain("n1")
    rig.system.show("n2", "down*", "Not responding", "slurm", severity=Severity.NOTICE)
    await rig.poll(3, minutes=20)
    assert {one.origin for one in await rig.incidents()} == {Origin.DELIBERATE}
    assert (await rig.calls(), rig.system.probed) == (0, [])
    rig.system.show("n2", "down*", "Not responding", "slurm")
    await rig.poll()
    assert ((await rig.incidents())[-1].nodes, await rig.calls()) == (("n2",), 1)


@pytest.mark.parametrize(("acknowledged", "calls"), [(False, 2), (True, 1)])
async def test_one_reminder_if_nobody_acknowledges(rig, acknowledged, calls):
    rig.system.fail("n1")
    await rig.poll()
    if acknowledged:
        await responses.acknowledge(rig.ledger, KIM, 1)
    await rig.poll(1, minutes=14)
    assert await rig.calls() == 1
    await rig.poll(4, minutes=20)
    assert await rig.calls() == calls


async def test_an_incident_that_grows_much_calls_again(rig):
    rig.system.fail("n[1-2]")
    await rig.poll()
    await responses.acknowledge(rig.ledger, KIM, 1)
    for nodes, calls in (("n3", 1), ("n[4-9]", 2), ("n10", 2)):
        rig.system.fail(nodes)
        await rig.poll(2, minutes=3)
        assert await rig.calls() == calls
    assert await rig.texts(IncidentEvent.PAGED) == ["Worse, with 9 nodes out. n[1-9]: munged is not running."]


async def test_a_mute_and_a_snooze_hold_a_call_back_until_they_end(rig):
    await silences.mute(rig.ledger, KIM, "hpc1", HOUR, "")
    rig.system.fail("n1")
    await rig.poll(2, minutes=25)
    assert (len(await rig.incidents()), await rig.calls()) == (1, 0)
    await rig.poll(1, minutes=11)
    assert await rig.calls() == 1
    await silences.snooze(rig.ledger, KIM, 1, HOUR)
    await rig.poll(1, minutes=59)
    assert await rig.calls() == 1
    await rig.poll(1, minutes=2)
    assert await rig.calls() == 2


async def test_resolved_by_hand_stays_resolved_until_a_node_goes_out_again(rig):
    rig.system.fail("n1")
    await rig.poll()
    await responses.resolve(rig.ledger, KIM, 1, confirmed=True)
    await rig.poll(2, minutes=20)
    with pytest.raises(BadInput, match=r"already resolved\. kim closed this before it was mended"):
        await responses.acknowledge(rig.ledger, KIM, 1)
    rig.system.hide("n1")
    await rig.poll(1)
    rig.system.fail("n1")
    await rig.poll()
    assert [(one.resolved, one.reopenings) for one in await rig.incidents()] == [(None, 1)]


@pytest.mark.parametrize(
    ("text", "minutes", "rest"),
    [
        ("2h", 120, ""),
        ("1h30m", 90, ""),
        ("for 45 Minutes, rack move", 45, "rack move"),
        ("1.5 d dimms", 2160, "dimms"),
    ],
)
def test_durations(text, minutes, rest):
    assert silences.span_meant(text) == (timedelta(minutes=minutes), rest)


@pytest.mark.parametrize("text", ["", "soon", "30", "0m", "-1h", "8d", "999999d", "2 months"])
def test_durations_that_are_refused(text):
    with pytest.raises(BadInput):
        silences.span_meant(text)
