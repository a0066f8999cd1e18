from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from bot.incidents.records import IncidentEvent
from bot.incidents.reports.handover import call_if_due
from bot.incidents.watch.sweep import sweep
from bot.settings.incidents import IncidentSettings
from tests.bot.incidents.rig import SLURMD, finding
from tests.bot.ledger.servers import eventually


async def open_incident(rig, slack, nodes="n[1-3]"):
    rig.system.fail(nodes)
    await rig.poll()
    await slack.message("munged is not running", top_level=True)
    incident = slack.messages("munged is not running", top_level=True)[0]  # later ones are direct messages
    await slack.message("inactive (dead)", thread=incident)
    return incident


async def test_one_message_is_edited_from_the_alarm_to_the_rca(rig, slack):
    incident = await open_incident(rig, slack)
    assert "S0ONCALL" in incident.notified
    assert incident.notification == "🔴 n[1-3]: munged is not running"
    rig.system.show("n[1-2]", "down*", "Not <!channel> responding", "slurm")
    rig.system.mend("n3")
    await rig.poll()
    await slack.until(lambda: 'n[1-2] down*: "Not <!channel>' in incident.text and "n3 back in" in incident.text)
    assert incident.pings == {"S0ONCALL"}

    await slack.kim.mention("why-node", thread=incident)
    await slack.message("munged is not running on n[1-2]", thread=incident, button="Check again")
    await slack.kim.mention("note it was the config push", thread=incident)
    await slack.message("Noted", thread=incident)
    rig.system.mend("n[1-2]")
    await rig.poll()
    await slack.bob.click(await slack.message("🟢 Resolved · n[1-3]", button="Write RCA"), "Write RCA")
    [file] = (await slack.message(thread=incident, file="incident-1-rca.md")).files
    assert "kim noted: it was the config push" in file.content.decode()
    assert len(slack.messages(top_level=True, public=True)) == 2


@pytest.mark.long
async def test_only_responders_silence_an_incident_and_a_large_one_gets_a_channel(rig, slack):
    incident = await open_incident(rig, slack)
    await slack.bob.click(incident, "Resolve")
    await slack.message("Only those who are on call", only_for=slack.bob)
    await slack.alice.click(incident, "Acknowledge")
    await slack.until(lambda: "alice is on it" in incident.text)
    await slack.kim.click(incident, "Snooze 1 h")
    await slack.until(lambda: "Snoozed until" in incident.text)

    await slack.kim.click(incident, "Open a channel")
    await slack.message("#incident-1-hpc1", thread=incident)
    await slack.until(lambda: "Its own channel" in incident.text)
    [channel] = [one for one in slack.workspace.channels.values() if one.name == "incident-1-hpc1"]
    await slack.until(lambda: channel.members == {"U0DRAINBOT", "U0ALICE", "U0KIM", "U0LEE"})
    [copy] = slack.messages(channel=channel)
    assert any(incident.ts in link for link in copy.links)
    await slack.lee.command("/why-node", channel=channel)
    await slack.message("munged is not running on n[1-3]", only_for=slack.lee)
    await slack.lee.click(copy, "Resolve")
    await slack.until(lambda: "lee closed this" in incident.text and "Closed, not mended" in copy.text)


async def test_a_number_after_snooze_in_a_thread_silences_no_other_incident(rig, slack):
    incident = await open_incident(rig, slack)
    rig.system.fail("n9", SLURMD)
    await rig.poll()
    await slack.kim.mention("snooze 2", thread=incident)
    await slack.message("Say for how long", thread=incident)
    await slack.kim.mention("ack on my way", thread=incident)
    await slack.message("kim is on it", thread=incident)
    await slack.kim.command("/drainbot snooze 2")
    await slack.message("Incident 2: kim snoozed this", only_for=slack.kim)
    assert len(await rig.texts(IncidentEvent.SNOOZED)) == 1


@pytest.mark.long
async def test_under_a_mute_an_incident_mentions_nobody_until_it_is_lifted(rig, slack):
    await slack.kim.command("/drainbot mute 2h rack move")
    await slack.message("kim muted all of hpc1 until", public=True)
    incident = await open_incident(rig, slack)
    assert ("Muted until" in incident.text, bool(incident.notified)) == (True, False)
    await slack.kim.command("/drainbot unmute")
    await slack.message("kim unmuted hpc1", only_for=slack.kim)
    await rig.poll(1)
    assert "S0ONCALL" in (await slack.message("Still open", thread=incident)).notified


@pytest.mark.parametrize(
    ("attribute", "value", "logged"),
    [("is_archived", True, "is archived"), ("members", set(), "/invite"), ("is_ext_shared", True, "is shared")],
)
async def test_an_announcement_waits_for_a_channel_that_cannot_be_used(rig, slack, attribute, value, logged):
    good = getattr(slack.ops, attribute)
    setattr(slack.ops, attribute, value)
    with capture_logs() as log:
        rig.system.fail("n1")
        await rig.poll()
        await eventually(lambda: any("C0OPS" in line.get("why", "") and logged in line["why"] for line in log))
    assert slack.messages("munged", channel=slack.ops) == []
    setattr(slack.ops, attribute, good)
    await slack.message("inactive (dead)", thread=await slack.message("munged", channel=slack.ops, top_level=True))
    assert [len(slack.messages("I cannot post in #ops", direct_to=one)) for one in (slack.kim, slack.lee)] == [1, 1]


async def test_announcements_outlast_an_outage_and_a_429(rig, slack):
    with slack.outage(), capture_logs() as log:
        rig.system.fail("n1")
        await rig.poll()
        await eventually(lambda: any(line["event"] == "will try again" for line in log))
        slack.rate_limit("chat.postMessage", retry_after=0)
    await slack.message("inactive (dead)")
    [incident] = slack.messages("munged", top_level=True)
    assert (len(incident.replies), "S0ONCALL" in incident.notified) == (1, True)


async def test_a_post_whose_reply_was_lost_is_found_and_not_made_again(rig, slack):
    slack.lose_reply("chat.postMessage")
    incident = await open_incident(rig, slack)
    assert slack.messages("munged", top_level=True) == [incident]


async def test_bulletins_mention_nobody(rig, slack):
    for node in ("n1", "n2"):
        rig.system.warnings = [finding("munge.clock-drift", [node])]
        await sweep(rig.ledger, rig.cluster, 0)
    await slack.message("limit on n2", thread=await slack.message("limit on n1", top_level=True))
    rig.time += timedelta(hours=5)
    await call_if_due(rig.ledger, IncidentSettings(handover_at="08:00"))
    handover = await slack.message("Handover for hpc1: no node out", public=True)
    assert "This may be out of date" in handover.text
    assert not any(message.notified for message in slack.messages())


async def test_a_handover_is_private_until_it_is_shared(slack):
    await slack.kim.command("/drainbot handover 3h", channel=slack.ops)
    await slack.kim.click(await slack.message("Handover for hpc1", only_for=slack.kim), "Share to channel")
    assert not (await slack.message("Handover for hpc1", public=True)).buttons


async def test_bad_input_is_refused_in_a_sentence(rig, slack):
    for words, answer in (
        ("mute", "Say for how long"),
        ("note hello", "A note belongs to an incident"),
        ("rca", "no incident yet"),
        ("rca 7", "no incident 7"),
        ("handover ages", "is not a time"),
    ):
        await slack.kim.command(f"/drainbot {words}")
        await slack.message(answer, only_for=slack.kim)
    assert await rig.texts(IncidentEvent.MUTED, IncidentEvent.NOTED) == []
