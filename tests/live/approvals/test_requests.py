"""The story of a resume, and each rule of the gate, as people meet them in Slack."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from bot.incidents.records import IncidentEvent
from bot.incidents.threads import PLACES
from bot.ledger import keys
from deploy.sandbox.bot import DRAINBOT
from deploy.sandbox.slack.workspace import BOT
from tests.live.approvals.site import SECONDS

REASON = 'PSU swap | 전원 <!channel> "OPS-42" State=IDLE'


async def audit(site, *words):
    settings = site.folder / "bot0.toml"
    process = await asyncio.create_subprocess_exec(DRAINBOT, "audit", *words, "--config", settings, stdout=-1)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode()


async def test_a_node_returns_and_its_erased_reason_is_kept(site):
    slack, site.redis_url = site.slack, None
    first = await site.start()
    await site.drain("node01", REASON)
    await slack.alice.command("/drain-report")
    await slack.alice.click(await site.message(button="Resume…"), "Resume…")
    form = await slack.alice.modal(REASON, within=SECONDS)
    assert (list(form.fields), "What was fixed?" in form.text) == (["note"], True)
    assert "A reason is required" in (await slack.alice.submit(form, note=" "))["note"]
    card = await site.fill_in(slack.alice, "new PSU @here")
    assert (card.channel, card.only_for, set(card.notified)) == (slack.ops, None, {"S0ONCALL", slack.alice.id})
    for shown in ("alice asks to resume node01", REASON, "ask the owner", "NodeName=node01 State=RESUME"):
        assert shown in card.text
    await site.told(slack.bob, slack.bob.click(card, "Details"), REASON)

    assert await first.stop() == 0  # the card outlives the bot and its private Redis
    await site.start()
    await slack.kim.click(card, "Approve")
    outcome = await site.message("Done: resume node01", thread=card)
    assert (set(outcome.notified), list(card.buttons)) == ({slack.alice.id}, ["Details"])
    assert "back in service (idle)\n" in card.text
    assert (await site.state("node01"), await site.resumed()) == ("idle", ["node01"])

    await site.told(slack.bob, slack.bob.command("/drainbot audit node01 1h"), REASON)
    assert REASON in await audit(site, "node01")
    await site.bots[-1].stop()
    entries = json.loads(await audit(site, "--json"))["entries"]
    assert [entry["data"]["before"]["reason"] for entry in entries if entry["kind"] == "action.attempted"] == [REASON]
    assert [line["entry"] for bot in site.bots for line in bot.events("audit")] == entries
    assert "The audit log is whole" in await audit(site, "--verify")


async def test_refusals(site):
    slack, alice, kim = site.slack, site.slack.alice, site.slack.kim
    await site.start(most_nodes=2, requesters=[alice.id])
    await site.drain("node[01-03]")
    refusals = [
        (alice, "resume ALL", "no node named ALL"),
        (alice, "resume node01;reboot", "not a node name"),
        (alice, "resume $(id)", "not a node name"),
        (alice, "resume", "Name a node"),
        (alice, "resume node04", "nothing to resume"),
        (alice, "resume node[01-03]", "a request may name 2"),
        (slack.bob, "resume node01", "not among those who may request"),
        (alice, "reboot node01", "lab allows only resume and drain"),
        (alice, "unpin node01", "is pinned"),
    ]
    for user, words, why in refusals:
        await site.told(user, user.command(f"/drainbot {words}"), why)
    await site.told(alice, alice.command("/drainbot resume node01", channel=slack.general), "/invite")
    await site.told(kim, kim.command("/drainbot resume node01", channel=slack.partners), "another organisation")

    card = await site.ask("node01", kim)
    approve = card.button("Approve")
    await site.refused(kim, card, approve, "your own request")
    assert "Ask an approver: @oncall" in (await site.refused(alice, card, approve, "Only an approver")).text
    await site.refused(alice, card, "Withdraw", "Only the person who asked")
    slack.ops.members.add(slack.outsider.id)
    await site.told(slack.outsider, slack.outsider.click(card, approve), "only to people of the organisation")
    await site.told(slack.outsider, slack.outsider.click(card, "Details"), "only to people of the organisation")
    await slack.lee.click(card, "Deny")
    await slack.lee.submit(await slack.lee.modal("Why?", within=SECONDS), note="wait for the vendor")
    assert "wait for the vendor" in (await site.message("Denied, nothing was changed", thread=card)).text
    await site.refused(slack.lee, card, approve, "already denied by lee")

    assert await site.resumed() == []
    assert len(await site.entries(kinds={"refused"})) == len(refusals) + 6


async def test_a_batch_honours_pins_and_changed_reasons(site):
    slack, bob = site.slack, site.slack.bob
    await site.start()
    await site.drain("node[01-04]", "Kill task failed")
    await site.told(bob, bob.command("/drainbot pin `node01` waiting for an RMA from lab"), "RMA from lab")
    await site.told(bob, bob.command("/drain-report"), 'node01 is pinned "do not resume" by bob')
    card = await site.ask("node[01-04]")
    assert "Left out: node01: pinned" in card.text
    await site.told(bob, bob.command("/drainbot pin node02 mine"), "pinned node02")
    await site.shows(card, 'node02 is pinned "do not resume" by bob')
    answer = await site.told(bob, bob.command("/why-node node01"), "Do not resume node01: bob pinned it")
    assert ("RESUME" in answer.text, [label for label in answer.buttons if "Resume" in label]) == (False, [])
    await site.drain("node03", "kim is testing")
    await slack.kim.click(card, "Approve")
    await site.shows(card, "2 skipped, 1 done")
    assert 'Skipped, node03: its reason changed after the request; it is now drained, "kim is testing"' in card.text
    assert await site.resumed() == ["node04"]
    await site.told(slack.kim, slack.kim.command("/drainbot unpin node01"), "unpinned node01")
    assert "node01" not in (await site.told(bob, bob.command("/drainbot pin"), "node02 is pinned")).text


async def test_another_action_goes_through_the_same_gate(site):
    slack, note = site.slack, "ib0 fan $(id) & 'noise', OPS-77"
    await site.start(approvers=[slack.kim.id, slack.lee.id])
    slack.ops.members.remove(slack.lee.id)
    await slack.alice.command(f"/drainbot drain LAB node04 {note}")
    await slack.alice.submit(await slack.alice.modal("idle", within=SECONDS))
    card = await site.message(button="Deny")
    await site.message("alice asks to drain node04", direct_to=slack.lee)
    await slack.kim.click(card, "Approve")
    await site.shows(card, "Done: drain node04")
    assert (await site.shell("sinfo -hN -n node04 -o %E")).splitlines()[0] == note
    assert not slack.messages(direct_to=slack.kim)
    await site.told(slack.bob, slack.bob.command("/why-node node04"), "Ask alice before you resume it")
    await site.told(slack.bob, slack.bob.command("/drainbot audit Alice"), "alice asked to drain node04")


async def test_a_reason_set_just_before_the_resume_is_recorded_and_shown(site):
    await site.start()
    await site.drain("node01", "fan")
    card = await site.ask("node01")
    await site.hold("command")
    await site.slack.kim.click(card, "Approve")
    await site.held("command")
    await site.shell("sleep 1; scontrol update NodeName=node01 State=DRAIN Reason='smoke, hands off'")
    await site.release()
    await site.shows(card, 'ERASED a reason set just before it: "smoke, hands off" by root')
    assert "smoke, hands off" in (await site.entries(kinds={"action.verified"}))[0].text


async def test_an_override_in_a_thread_against_a_will_fail_verdict(site):
    kim = site.slack.kim
    await site.start(self_approval=True)
    await site.drain("node02", "Kill task failed")
    await asyncio.to_thread(site.cluster.run, "node02", "systemctl stop slurmd")
    try:
        talk = await kim.say("node02 again")
        await kim.mention("resume node02", thread=talk)
        await kim.click(await site.message(thread=talk, button="Resume…"), "Resume…")
        card = await site.fill_in(kim, "I want to see it fail", seeing="Why go on all the same?")
        assert (card.thread_ts, "THIS WILL FAIL on node02" in card.text) == (talk.ts, True)
    finally:
        await asyncio.to_thread(site.cluster.run, "node02", "systemctl start slurmd")
    await kim.click(card, "Approve")
    assert await kim.submit(await kim.modal("Why can nobody else", within=SECONDS), note="alone tonight") == {}
    announcement = await site.message("OVERRIDE: kim approved their own request", top_level=True)
    assert ("alone tonight" in announcement.text, "S0ONCALL" in announcement.notified) == (True, True)
    await site.shows(card, "Done: resume node02")
    assert "request.overridden" in await site.kinds(node="node02")


async def test_a_card_goes_where_approvers_can_see_it_or_the_requester_hears_why_not(site):
    slack, alice = site.slack, site.slack.alice
    await site.start(slack_settings=f'incident_channel = "{slack.ops.id}"')
    await site.drain("node01")
    await alice.command("/drainbot resume node01", channel=slack.general)
    card = await site.fill_in(alice)
    await site.message("I cannot post the card here")
    await alice.click(card, "Withdraw")
    await site.shows(card, "Withdrawn, nothing was changed")
    assert card.channel is slack.ops

    await alice.command("/drainbot resume node01")
    slack.refuse("chat.postMessage", "restricted_action")
    await alice.submit(await alice.modal("drained", within=SECONDS), note="mended")
    await site.message("was withdrawn, as its card could not be posted")

    await alice.command("/drainbot resume node01")
    form = await alice.modal("drained", within=SECONDS)
    await site.reset()
    await site.told(alice, alice.submit(form, note="a long story"), 'Your note was: "a long story"')


async def test_a_card_is_seen_both_where_it_was_asked_and_in_its_incident(site):
    await site.start(slack_settings=f'incident_channel = "{site.slack.ops.id}"', cluster_settings="watch_seconds = 1")
    await site.until_recorded(IncidentEvent.STARTED)
    await site.drain("node03", "Kill task failed")
    incident = await site.message("node03", top_level=True, public=True)
    await site.until(lambda: site.redis.client.hlen(keys.table(PLACES)))
    card = await site.ask("node03")
    assert (card.thread_ts, card.broadcast) == (incident.ts, True)

    general = site.slack.general
    general.members.add(BOT.id)
    await site.slack.alice.command("/drainbot resume node03", channel=general)
    card = await site.fill_in(site.slack.alice)
    assert (card.channel, card.thread_ts) == (general, None)
    await site.message("The card is in #general", thread=incident)
    await site.slack.kim.click(card, "Approve")
    await site.message("Done: resume node03", thread=card)
    assert not (await site.message("Done: resume node03", thread=incident)).notified
    assert len(site.slack.messages("The card is in")) == 1


async def test_fifty_clicks_over_two_replicas_send_one_command(site):
    slack = site.slack
    replicas = [await site.start(), await site.start()]
    await site.drain("node01")
    card = await site.ask("node01")
    approve = card.button("Approve")
    await asyncio.gather(*(user.click(card, approve) for user in (slack.kim, slack.lee) * 25))
    await site.message("Done: resume node01", thread=card)
    await site.until(lambda: sum(len(replica.events("answered")) for replica in replicas) == 52)
    assert all(replica.events("answered") for replica in replicas)
    assert (await site.resumed(), len(slack.messages(public=True))) == (["node01"], 2)
    assert (await site.kinds()).count("request.approved") == 1


async def test_replayed_and_badly_signed_requests_do_nothing(site):
    slack = site.slack
    replicas = [await site.start(http=True), await site.start(http=True)]
    await site.drain("node01")
    card = await site.ask("node01")
    submission = slack.last_request
    await site.refused(slack.bob, card, "Approve", "Only an approver")
    click = slack.last_request
    as_kim = replace(click, body=click.body.replace(slack.bob.id, slack.kim.id))
    secret = slack.env["SLACK_SIGNING_SECRET"]
    stale = replace(as_kim, timestamp=int(time.time()) - 600).signed(secret)
    for forged in (as_kim, as_kim.signed("a guess"), replace(as_kim, signature=""), stale):
        assert (await forged.send())[0] == 401

    slack.oncall.append(slack.bob.id)  # a replay of his click would now pass, were it heard
    for request in (submission, click):
        for url in (submission.url, click.url):
            await replace(request, url=url).send()

    def ignored():
        return sum(len(replica.events("repeated request ignored")) for replica in replicas)

    await site.until(lambda: ignored() == 4)
    assert (submission.url != click.url, await site.resumed()) == (True, [])
    assert await site.kinds() == ["request.made", "request.shown", "refused"]


async def refusal_somewhere(site, card, text):
    """Over the card or, if that came too late for a form, in a message."""
    kim = site.slack.kim
    await kim.click(card, "Approve")
    ways = [asyncio.create_task(way) for way in (kim.modal(text, within=SECONDS), site.message(text, only_for=kim))]
    done, waiting = await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
    for way in waiting:
        way.cancel()
    assert done.pop().result()


@pytest.mark.parametrize("trouble", ["is full", "cannot be reached", "did not answer"])
async def test_without_redis_changes_are_refused_and_diagnosis_goes_on(site, trouble):
    slack, redis = site.slack, site.redis
    await site.start()
    await site.drain("node01")
    card = await site.ask("node01")
    await site.until_recorded("request.shown")
    cause, mend = {
        "is full": (lambda: redis.client.config_set("maxmemory", 1), lambda: redis.client.config_set("maxmemory", 0)),
        "cannot be reached": (redis.kill, redis.start),
        "did not answer": (redis.freeze, redis.thaw),
    }[trouble]
    cause()
    await asyncio.gather(
        refusal_somewhere(site, card, f"Redis {trouble}"),
        site.told(slack.bob, slack.bob.command("/drain-report"), "PSU swap"),
    )
    mend()
    assert ("request.approved" in await site.kinds(), await site.resumed()) == (False, [])
    await slack.kim.click(card, "Approve")
    await site.shows(card, "Done: resume node01")
    assert await site.resumed() == ["node01"]


@pytest.mark.long
async def test_a_request_reminds_once_and_expires(site):
    slack = site.slack
    await site.start(expire_minutes=0.5)
    await site.drain("node01")
    card = await site.ask("node01")
    approve = card.button("Approve")
    await site.message("Expired, nothing was changed", thread=card)
    reminder, outcome = slack.messages(thread=card)
    assert (set(reminder.notified), set(outcome.notified)) == ({"S0ONCALL"}, {slack.alice.id})
    await site.refused(slack.kim, card, approve, "expired at")
    assert await site.resumed() == []
