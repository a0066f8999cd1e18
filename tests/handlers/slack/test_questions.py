import asyncio

import pytest

from bot.people import privacy
from diagnostics.viewer import Private, Viewer
from handlers.slack import answers, conversation, dispatcher
from tests.handlers.slack.rig import MUNGE_LOG, Controller, node_record


async def test_an_answer_is_private_until_it_is_shared(slack):
    await slack.alice.command("/drain-report")
    answer = await slack.message("1 of 2 nodes out · 64 CPUs · 4 GPUs", only_for=slack.alice)
    assert not slack.messages("nodes out", public=True)
    await slack.alice.click(answer, "Share to channel")
    shared = await slack.message("<!channel> PSU *swap*", public=True)
    assert "Share to channel" not in shared.buttons
    assert shared.pings <= {slack.alice.id}
    await slack.until(lambda: answer.deleted)


async def test_evidence_is_a_click_away_even_on_a_replica_that_never_gave_the_answer(start, monkeypatch):
    monkeypatch.setattr(answers, "MOST_KEPT", 1)
    async with start() as slack:
        await slack.alice.command("/drain-report")
        answer = await slack.message("nodes out")
        await slack.bob.command("/drain-report n1")
        await slack.message("No node is out")
        await slack.alice.click(answer, "Evidence")
        await slack.message("Slurm shows n2 drained", only_for=slack.alice)


async def test_a_thousand_drained_nodes_make_one_message_with_the_rest_a_click_away(start):
    records = [node_record(f"s{number * 7:05}", "IDLE+DRAIN", f"ticket {number % 12}") for number in range(1000)]
    async with start({"hpc1": Controller(*records)}) as slack:
        await slack.alice.command("/drain-report")
        page = await slack.message("1,000 of 1,000 nodes out")
        assert len(slack.messages("nodes out")) == 1
        text = page.text
        while more := [label for label in page.buttons if label.startswith("Show more")]:
            await slack.alice.click(page, more[0])
            page = await slack.message("1,000 of 1,000 nodes out", after=page)
            text += page.text
        assert sorted(line for line in text.splitlines() if "ticket" in line) == sorted(
            f"ticket {n}" for n in range(12)
        )


async def test_a_mention_is_answered_in_its_thread(slack):
    root = await slack.bob.say("Is anything out?")
    await slack.alice.mention("Drain-Report\u00a0`n2`", thread=root)
    await slack.message("1 of 1 node out", thread=root, public=True)


async def test_a_private_answer_lands_where_the_reader_is_looking(slack):
    root = await slack.bob.say(MUNGE_LOG)
    await slack.alice.mention("drain-report n2", thread=root)
    await slack.alice.click(await slack.message("1 of 1 node out", thread=root), "Evidence")
    assert (await slack.message("Slurm shows n2", only_for=slack.alice)).thread_ts == root.ts
    await slack.alice.shortcut("explain", root)
    assert (await slack.message("chown", only_for=slack.alice)).thread_ts is None


@pytest.mark.parametrize(
    ("typed", "sentence"),
    [
        ("/drain-report n9", "Slurm has no node, or partition with nodes, named n9"),
        ("/drain-report n1;id", '"n1;id" is not a node name'),
        ("/why-node", "Name the nodes"),
        ("/drainbot drain-reprot", "did you mean drain-report?"),
        ("/drainbot frobnicate", "What would you like to know?"),
        ("/drainbot", "What would you like to know?"),
    ],
)
async def test_a_slip_gets_a_sentence(slack, typed, sentence):
    await slack.alice.command(typed)
    await slack.message(sentence, only_for=slack.alice)


async def test_a_bug_is_not_silence(slack, controller):
    controller.records = None
    await slack.alice.command("/drain-report")
    await slack.message("That failed inside drainbot")


async def test_the_ack_comes_first_and_the_answer_replaces_the_placeholder(slack, controller, monkeypatch):
    monkeypatch.setattr(conversation, "PATIENCE_SECONDS", 0.01)
    controller.answering.clear()
    await slack.alice.mention("drain-report")
    placeholder = await slack.message("Reading hpc1")
    controller.answering.set()
    assert await slack.message("nodes out") is placeholder


async def test_fifty_askers_share_one_read_and_one_who_waits_too_long_is_refused(start, controller, monkeypatch):
    monkeypatch.setattr(dispatcher, "MOST_AT_ONCE", 50)
    monkeypatch.setattr(dispatcher, "QUEUE_SECONDS", 0.01)
    async with start() as slack:
        controller.answering.clear()
        await asyncio.gather(*(slack.alice.command("/drain-report") for _ in range(51)))
        await slack.message("too many questions")
        controller.answering.set()
        await slack.until(lambda: len(slack.messages("nodes out")) == 50)
    assert controller.reads == 1


@pytest.mark.parametrize(("hidden", "reply"), [((), "1 of 2 nodes out"), ((Private.NODES,), "only operators")])
async def test_nodes_are_read_beside_the_rules_and_shown_only_by_them(slack, controller, monkeypatch, hidden, reply):
    async def slow_rules(cluster):
        await slack.until(lambda: controller.reads)
        return Viewer(hidden=frozenset(hidden))

    monkeypatch.setattr(privacy, "channel_viewer", slow_rules)
    await slack.alice.command("/drain-report")
    await slack.message(reply)
    assert (bool(slack.messages("PSU")), controller.reads) == (not hidden, 1)


async def test_askers_past_the_limit_wait_their_turn(start, controller, monkeypatch):
    monkeypatch.setattr(dispatcher, "MOST_AT_ONCE", 2)
    async with start() as slack:
        controller.answering.clear()
        await asyncio.gather(*(slack.alice.command("/drain-report") for _ in range(10)))
        controller.answering.set()
        await slack.until(lambda: len(slack.messages("nodes out")) == 10)


async def test_a_stalled_cluster_does_not_hold_up_another(start, controller):
    stalled = Controller()
    stalled.answering.clear()
    async with start({"dead": stalled, "hpc1": controller}) as slack:
        await slack.alice.command("/drain-report")
        await slack.message("Which cluster do you mean: dead or hpc1")
        await slack.alice.command("/drain-report dead")
        await slack.alice.command("/drain-report hpc1")
        await slack.message("1 of 2 nodes out")
        stalled.answering.set()


async def test_an_outsider_can_neither_ask_nor_see(slack):
    await slack.outsider.mention("drain-report", channel=slack.partners)
    await slack.message("only to people of the organisation", only_for=slack.outsider)
    await slack.alice.mention("drain-report", channel=slack.partners)
    answer = await slack.message("nodes out", only_for=slack.alice)
    await slack.alice.click(answer, "Share to channel")
    await slack.message("I share no cluster details here")
    assert not slack.messages("PSU", public=True)


async def test_a_site_can_limit_who_asks(start):
    async with start(slack={"askers": ["S0ONCALL"]}) as slack:
        await slack.alice.command("/drain-report")
        await slack.message("not among those who may use", only_for=slack.alice)
        await slack.kim.command("/drain-report")
        await slack.message("nodes out", only_for=slack.kim)


async def test_commands_can_be_renamed(start):
    async with start(slack={"command_prefix": "hpc-"}) as slack:
        await slack.alice.command("/hpc-drain-report")
        await slack.message("nodes out")
        await slack.alice.command("/hpc-drainbot help")
        await slack.message("/hpc-why-node")


async def test_a_repeated_event_is_answered_once(slack):
    await slack.alice.mention("drain-report")
    await slack.message("nodes out")
    await slack.repeat_event()
    await slack.alice.mention("help")
    await slack.message("What you can ask me")
    assert len(slack.messages("nodes out")) == 1


async def test_a_paste_is_explained_by_mention_file_and_shortcut(slack):
    root = await slack.bob.say(f"any idea?\n```{MUNGE_LOG}```")
    await slack.alice.shortcut("explain", root)
    await slack.message("chown", only_for=slack.alice)
    await slack.alice.mention(MUNGE_LOG, thread=root)
    first = await slack.message("chown", thread=root, public=True)
    await slack.alice.mention("", thread=root, files={"munged.log": MUNGE_LOG})
    await slack.message("chown", thread=root, public=True, after=first)


@pytest.mark.parametrize(("nodes", "offered"), [("n2", 1), ("elsewhere7", 0), ("n2,elsewhere7", 1)])
async def test_a_paste_offers_to_diagnose_only_nodes_of_a_cluster(slack, nodes, offered):
    await slack.alice.mention(f"slurmctld: error: Nodes {nodes} not responding, setting DOWN")
    answer = await slack.message(button="Evidence")
    assert answer.buttons.count("Diagnose") == offered


@pytest.mark.parametrize(
    "alert",
    [
        {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": MUNGE_LOG}}]},
        {"attachments": [{"fields": [{"title": "Output", "value": MUNGE_LOG}]}]},
        {"attachments": [{"blocks": [{"type": "context", "elements": [{"type": "plain_text", "text": MUNGE_LOG}]}]}]},
    ],
)
async def test_the_shortcut_reads_an_apps_alert_wherever_its_words_are(slack, monkeypatch, alert):
    root = await slack.bob.say("[FIRING] munged")
    as_posted = type(root).to_json
    monkeypatch.setattr(type(root), "to_json", lambda message: as_posted(message) | {"bot_id": "B0ALERTS"} | alert)
    await slack.alice.shortcut("explain", root)
    await slack.message("chown", only_for=slack.alice)


async def test_an_answer_whose_blocks_slack_refuses_arrives_as_text(slack):
    slack.refuse("chat.postMessage", "msg_blocks_too_long")
    await slack.alice.mention("drain-report")
    answer = await slack.message("<!channel> PSU", public=True)
    assert (answer.buttons, answer.pings) == ([], set())


async def test_the_bots_name_many_times_over_is_not_silence(slack):
    await slack.alice.command("/drainbot " + "drainbot Drainbot " * 1000)
    await slack.message("no known cause")
