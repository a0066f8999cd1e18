"""A page arrives: outside the channel, past a refusal, and without Redis."""

import pytest
from structlog.testing import capture_logs

from bot.incidents.watch.standby import Standby
from handlers.slack.announcer import Announcer
from handlers.slack.incidents.bulletins import Bulletins
from handlers.slack.incidents.check import check_paging
from handlers.slack.incidents.incident_channel import IncidentChannel
from tests.bot.incidents.rig import SLURMD
from tests.handlers.slack.incidents.test_threads import open_incident


def woken(slack):
    return sorted(user for message in slack.messages() for user in message.woke)


async def test_whoever_is_on_call_outside_the_channel_gets_each_page_directly(rig, slack):
    slack.ops.members.remove("U0LEE")
    incident = await open_incident(rig, slack)
    direct = await slack.message("you are not in #ops", direct_to=slack.lee)
    assert ("systemctl start it" in direct.text, any(incident.ts in link for link in direct.links)) == (True, True)
    await rig.poll(1, minutes=15)
    await slack.message("Nobody has acknowledged", direct_to=slack.lee)
    assert woken(slack) == ["U0KIM", "U0KIM", "U0LEE", "U0LEE"]
    await slack.lee.click(direct, "Acknowledge")
    await slack.message("Incident 1: lee is on it", direct_to=slack.lee)
    await slack.until(lambda: "lee is on it" in incident.text)


@pytest.mark.parametrize("error", ["invalid_blocks", "invalid_blocks_format"])
async def test_a_card_whose_blocks_are_refused_goes_as_text_with_its_mention(rig, slack, error):
    slack.refuse("chat.postMessage", error)
    with capture_logs() as log:
        await open_incident(rig, slack)
    assert woken(slack) == ["U0KIM", "U0LEE"]
    assert [line["outcome"] for line in log if line["event"] == "announcement refused"] == ["plain-text"]


async def test_where_the_bot_may_not_post_those_on_call_are_told_directly_and_check_says_so(rig, slack):
    slack.ops.read_only = True
    slack.ops.members.remove("U0LEE")
    rig.system.fail("n1")
    await rig.poll()
    await slack.message("I cannot post in #ops (restricted_action", direct_to=slack.lee)
    await rig.poll(1, minutes=15)
    await slack.until(lambda: woken(slack) == ["U0KIM", "U0KIM", "U0LEE", "U0LEE"])
    posting, on_call = [check async for check in check_paging(slack.routes.workspace, slack.routes.services.settings)]
    assert (posting.passed, on_call.required, on_call.text.endswith(": @lee.")) == (False, False, True)


async def test_a_page_that_its_thread_refuses_is_posted_in_the_channel(rig, slack):
    await open_incident(rig, slack)
    slack.refuse("chat.postMessage", "cannot_reply_to_message")
    await rig.poll(1, minutes=15)
    assert (await slack.message("Nobody has acknowledged", top_level=True)).woke == {"U0KIM", "U0LEE"}


async def test_one_direct_message_that_is_refused_holds_up_nothing(rig, slack):
    slack.ops.members -= {"U0KIM", "U0LEE"}
    await open_incident(rig, slack)
    with capture_logs() as log:
        slack.refuse("chat.postMessage", "messages_tab_disabled", times=3)  # the thread, the channel, and kim
        await rig.poll(1, minutes=15)
        await slack.message("Nobody has acknowledged", direct_to=slack.lee)
    assert not [line for line in log if line["event"] == "will try again"]


@pytest.mark.parametrize("trouble", ["is full", pytest.param("cannot be reached", marks=pytest.mark.long)])
async def test_without_a_ledger_that_is_said_once_and_outages_are_still_announced(rig, slack, shared_redis, trouble):
    def replica():
        announcer = Announcer(slack.routes)
        say = Bulletins(slack.routes, announcer, IncidentChannel(slack.routes, announcer, "C0OPS")).say_unrecorded
        return Standby(rig.ledger, [rig.cluster], slack.routes.services.settings, say)

    async def look():
        for standby in replicas * 2:
            await standby.look()

    await open_incident(rig, slack, "n1")
    rig.cluster.site, replicas = rig.cluster.site.model_copy(update={"watch_seconds": 30}), []
    replicas += [replica(), replica()]
    await look()
    if trouble == "is full":
        shared_redis.client.config_set("maxmemory", 1)
    else:
        shared_redis.client.save()
        shared_redis.kill()
    try:
        rig.system.fail("n2", SLURMD)
        rig.system.drain("n3")
        await look()
        await look()
    finally:
        if shared_redis.process.returncode is not None:
            shared_redis.start()
        shared_redis.client.config_set("maxmemory", 0)
    await look()
    said, outage, over = slack.messages(top_level=True)[2:]
    assert (f"Redis {trouble}" in said.text, "works again" in over.text) == (True, True)
    assert "n2 went out of service on hpc1.\n🟠 slurmd is not running on n2." in outage.text
    assert outage.woke == {"U0KIM", "U0LEE"}
