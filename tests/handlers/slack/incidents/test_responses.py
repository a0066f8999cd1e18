"""What people type and press in an incident's thread."""

from dataclasses import replace

import pytest

from bot.approvals import pins
from bot.incidents.notes import add_note
from bot.incidents.records import IncidentEvent
from bot.incidents.watch.sweep import sweep
from bot.ledger.entries import Draft
from bot.people.privacy import channel_viewer
from diagnostics.findings import Finding, Outlook
from tests.bot.incidents.rig import KIM, MUNGE, finding
from tests.handlers.slack.incidents.test_threads import open_incident


async def test_unmute_in_a_thread_ends_what_mute_began_there(rig, slack):
    incident = await open_incident(rig, slack)
    await slack.kim.mention("mute 2h rack move", thread=incident)
    await slack.message("rack move", thread=incident)
    await slack.lee.command("/drainbot unmute")
    await slack.message("hpc1 is not muted. Still snoozed", only_for=slack.lee, button="End snooze of 1")
    await slack.kim.mention("unmute", thread=incident)
    await slack.message("kim ended the snooze", thread=incident)
    await rig.poll(1)
    assert (await slack.message("now that the snooze is over", thread=incident)).woke == {"U0KIM", "U0LEE"}
    assert "Snoozed" not in incident.text


async def test_a_card_says_muted_only_while_that_is_so(rig, slack):
    incident = await open_incident(rig, slack)
    await slack.kim.command("/drainbot mute 1h")
    await slack.until(lambda: "Muted until" in incident.text)
    await rig.poll(1, hours=1)
    await slack.message("The mute of hpc1 has ended", top_level=True)
    await slack.until(lambda: "Muted" not in incident.text)


async def test_resolve_takes_a_reason_and_asks_before_closing_what_is_broken(rig, slack):
    incident = await open_incident(rig, slack)
    await slack.kim.mention("resolve waiting for the vendor", thread=incident)
    question = await slack.message("n[1-3]: not yet mended. Close incident 1 anyway?", thread=incident)
    assert await rig.texts(IncidentEvent.RESOLVED) == []
    await slack.kim.click(question, "Close anyway")
    await slack.until(lambda: 'kim closed this before it was mended: "waiting for the vendor".' in incident.text)
    assert incident.notification.startswith("🟠 Closed, not mended")


async def test_a_todo_is_ticked_off_from_the_handover(rig, slack):
    incident = await open_incident(rig, slack)
    await slack.kim.mention("todo: order a disk", thread=incident)
    await slack.message("Noted as to-do 1.1", thread=incident)
    await slack.lee.command("/drainbot handover")
    await slack.lee.click(await slack.message("order a disk", only_for=slack.lee), "Done: 1.1")
    await slack.message("lee ticked off to-do 1.1", only_for=slack.lee)


@pytest.mark.long
async def test_a_long_handover_loses_no_note(rig, slack):
    await open_incident(rig, slack)
    for number in range(12):
        await add_note(rig.ledger, KIM, 1, f"note {number} " + "word " * 300)
    await slack.lee.command("/drainbot handover")
    page = await slack.message("Handover for", only_for=slack.lee)
    pages = [page]
    while more := [label for label in page.buttons if label.startswith("Show more")]:
        await slack.lee.click(page, more[0])
        pages.append(page := await slack.message("Handover for", only_for=slack.lee, after=page))
    assert [sum(f"note {number} " in page.text for page in pages) for number in range(12)] == [1] * 12


async def test_an_rca_names_people_and_channels_and_a_double_tap_uploads_one(rig, slack):
    incident = await open_incident(rig, slack)
    await add_note(rig.ledger, KIM, 1, "<@U0LEE> swapped it, see <#C0GENERAL|>")
    rig.system.mend("n[1-3]")
    await rig.poll()
    await slack.until(lambda: "Write RCA" in incident.buttons)
    for _ in range(2):
        await slack.kim.click(incident, "Write RCA")
    await slack.message("a moment ago", only_for=slack.kim)
    await slack.message(file="rca")
    [upload] = slack.messages(file="rca")
    assert "@lee swapped it, see #general" in upload.files[0].content.decode()


async def test_a_card_that_shows_one_step_of_several_says_so(rig, slack):
    [step] = (found := finding(MUNGE, ["n1"])).next_steps
    rig.system.general = [replace(found, next_steps=(step, step, step))]
    incident = await open_incident(rig, slack, "n1")
    assert "Step 1 of 3, as root on n1: Start it. (the thread has all)" in incident.text


async def test_a_pin_leads_on_the_card_and_in_the_handover_and_no_fault_found_is_not_said(rig, slack):
    incident = await open_incident(rig, slack, "n1")
    rig.system.faults["n1"] = "node.recovered"
    await rig.poll(2, minutes=5)
    await slack.until(lambda: "No fault found now" in incident.notification)
    pin = pins.record("hpc1", "n1", (pins.Pin("keep it for the vendor", "alice", rig.time),))
    await rig.ledger.append(Draft(kind=pins.SET, text="Pinned n1.", cluster="hpc1", nodes=("n1",), writes=(pin,)))
    await slack.until(lambda: "keep it for the vendor" in incident.text)
    assert "No fault found now" not in incident.notification
    assert "keep it for the vendor" in (await rig.handover()).partition("## Pinned")[0]


async def test_on_a_private_cluster_a_handover_is_for_operators_and_is_shared_without_jobs(rig, slack):
    rig.system.stuck = [Finding(cause="job.x", subjects=("7",), summary="bob's job is stuck.", outlook=Outlook.NEVER)]
    await sweep(rig.ledger, rig.cluster, 0)
    await slack.message("bob's job is stuck")
    rig.cluster.transport.replies["slurm.running-config"] = "PrivateData = jobs"
    channel_viewer.cache_clear()
    await slack.alice.command("/drainbot handover")
    await slack.message("only operators get this answer", only_for=slack.alice)
    await slack.kim.command("/drainbot handover")
    await slack.kim.click(await slack.message("bob's job is stuck", only_for=slack.kim), "Share to channel")
    assert "bob" not in (await slack.message("Handover for", public=True)).text
