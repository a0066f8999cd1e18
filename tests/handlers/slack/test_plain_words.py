"""Plain questions, the Home tab and several clusters, on the recording of the demo's cluster."""

import asyncio
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from bot.ledger.follows import all_follows
from bot.people import privacy
from deploy.docs import DOCS
from deploy.sandbox.demo.scene import RECORDING
from deploy.sandbox.mesos import LocalMesos
from diagnostics.findings import Finding, Report
from diagnostics.mesos.site import MarathonSite
from diagnostics.slurm.site import SlurmSite
from diagnostics.slurm.system import Slurm
from diagnostics.system import JobPhase
from diagnostics.transport.replay import Replay
from diagnostics.viewer import Private, Viewer
from handlers.slack import answers
from handlers.slack.dispatcher import Dispatcher
from tests.handlers.slack.rig import MUNGE_LOG, Counted, bot_on

SETTINGS = {"people": {"email_domain": "example.org"}, "approvals": {"approvers": "S0ONCALL"}}


@pytest.fixture
def hpc1():
    return Counted(Replay.load(RECORDING))


@pytest.fixture
async def slack(ledger, hpc1):
    async with LocalMesos() as mesos:
        dcos = MarathonSite(kind="marathon", url=mesos.url, probe_nodes=False, actions="reactivate")
        sites = {"hpc1": SlurmSite(channels="C0OPS", actions="resume"), "dcos": dcos}
        transports = {"hpc1": hpc1, "dcos": dcos.transport()}
        async with bot_on(ledger, transports, sites, **SETTINGS) as slack:
            yield slack
        await transports["dcos"].close()


@pytest.fixture
def converse(slack, monkeypatch):
    """Says something in #ops, and returns the questions that it led to and all the replies."""
    asked, served = [], []
    answer, serve = answers.answer, Dispatcher._serve

    async def answering(question, cluster, subject, **options):
        asked.append(f"{question.name} {subject}".strip())
        return await answer(question, cluster, subject, **options)

    async def serving(*arguments):
        await serve(*arguments)
        served.append(arguments[2].message)

    async def converse(text):
        asked.clear()
        served.clear()
        slack.skip(60)
        question = await slack.alice.mention(text)
        await slack.until(lambda: question.ts in served)  # an earlier request may only now be ending
        replies = slack.messages(after=question)
        return " + ".join(asked), "\n".join(line for reply in replies for line in [reply.text, *reply.buttons])

    monkeypatch.setattr(answers, "answer", answering)
    monkeypatch.setattr(Dispatcher, "_serve", serving)
    return converse


@pytest.mark.long
async def test_questions_as_people_type_them(converse):
    lines = Path(__file__).with_name("questions.tsv").read_text().splitlines()
    wrong = []
    for question, expected in (line.split("\t") for line in lines if not line.startswith("#")):
        asked, reply = await converse(question.replace("\\n", "\n"))
        right = expected.removeprefix("says: ") in reply if expected.startswith("says: ") else asked == expected
        if not right or not reply or "no known cause" in reply or "failed inside" in reply:
            wrong.append(f"{question} -> {asked}: {reply[:200]!r}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    "text",
    [
        f"Resume failed on node03\n{MUNGE_LOG}",
        f"why is node03 down?\n```{MUNGE_LOG}```",
        f"drain {MUNGE_LOG}",
    ],
)
async def test_output_is_explained_whatever_its_first_word(converse, text):
    asked, reply = await converse(text)
    assert (asked, "chown" in reply) == ("", True)


async def test_explain_this_reads_the_message_above(slack):
    root = await slack.bob.say(f"any idea?\n{MUNGE_LOG}")
    await slack.alice.mention("explain this", thread=root)
    await slack.message("chown", thread=root)
    await slack.bob.say("", files={"munged.log": MUNGE_LOG})
    question = await slack.alice.mention("what does this mean?")
    await slack.message("chown", thread=question)


async def test_prose_changes_nothing_and_offers_the_button(slack, converse):
    await slack.kim.command("/drainbot pin node05 waiting for the vendor")
    await slack.message("node05", only_for=slack.kim)
    for text in ("could you unpin node05", "unpin node05?"):
        assert "I have changed nothing" in (await converse(text))[1]
    assert "waiting for the vendor" in (await converse("what is pinned?"))[1]


async def test_a_near_name_is_one_press_away(slack):
    await slack.alice.command("/why-node node2")
    await slack.alice.click(await slack.message("Did you mean node02?"), "why-node node02")
    await slack.message("chown munge")


async def test_a_name_is_found_in_the_cluster_that_has_it_in_any_case(slack):
    await slack.alice.command("/drain-report Agent04")
    await slack.message("1 of 1 agent out")
    await slack.alice.direct("drain-report NODE05")
    await slack.message("PSU swap", direct_to=slack.alice)
    await slack.alice.direct("what's down?")
    await slack.alice.click(await slack.message("Which cluster"), "dcos")
    await slack.message("agents out", direct_to=slack.alice)


async def test_no_subject_in_a_direct_message_means_ones_own_jobs(slack):
    await slack.alice.direct("why-pending hpc1")
    await slack.message("alice has", direct_to=slack.alice)
    await slack.alice.direct("why-pending hpc1 all")
    await slack.message("The cluster has", direct_to=slack.alice)


async def test_the_help_and_the_manual_name_every_verb(slack):
    await slack.alice.command("/drainbot help")
    text = (await slack.message("What you can ask me")).text
    verbs = slack.routes.verbs.keys()
    assert [verb for verb in verbs - {"ack"} if not re.search(rf"\n{verb}\b|Not switched on.* {verb}\b", text)] == []
    manual = (DOCS / "commands.md").read_text()
    assert [verb for verb in verbs if not re.search(rf"`/?{verb}[ `]", manual)] == []


async def test_home_shows_each_cluster_and_ones_own_jobs_and_reads_nothing_twice(slack, hpc1):
    await slack.alice.open_home()
    home = await slack.alice.home("Your jobs on hpc1")
    for words in ("Job 2 will never start", "4 of 8 nodes out", "agents out"):
        assert words in home.text
    before = hpc1.reads.copy()
    for person in (slack.kim, slack.lee):
        await person.open_home()
        assert "Your jobs" not in (await person.home("4 of 8 nodes out")).text
    assert hpc1.reads == before
    await slack.alice.click(home, "Job 2")
    await slack.message("will never start", direct_to=slack.alice, button="Tell me when")


async def test_home_refuses_in_the_tab_and_sends_no_message(start):
    async with start(slack={"askers": ["S0ONCALL"]}) as slack:
        await slack.alice.open_home()
        await slack.alice.home("not among those who may use")
        assert slack.messages() == []


async def test_a_cluster_whose_names_cannot_be_read_is_still_asked_about_the_node(start):
    async with start() as slack:  # this controller cannot list its partitions
        await slack.alice.mention("is node9 all right?")
        await slack.message("Slurm has no node named node9")


async def test_home_shows_an_approver_what_waits_for_them(start):
    async with start(loops=True, approvals={"approvers": "S0ONCALL"}) as slack:
        await slack.alice.command("/drainbot resume n2")
        await slack.alice.submit(await slack.alice.modal("PSU"), note="PSU replaced")
        await slack.message(button="Approve")
        for person in (slack.kim, slack.bob):
            await person.open_home()
        assert "Waiting for your approval\n• resume n2" in (await slack.kim.home("hpc1")).text
        assert "your approval" not in (await slack.bob.home("hpc1")).text


async def test_a_follower_is_told_no_more_than_they_may_see_by_then(slack, ledger, monkeypatch):
    for person in (slack.alice, slack.bob):
        await person.command("/drainbot follow 2")
        await slack.message("when job 2 starts", only_for=person)
    cluster = slack.routes.services.clusters["hpc1"]
    monkeypatch.setattr(privacy, "channel_viewer", AsyncMock(return_value=Viewer(hidden=frozenset({Private.JOBS}))))
    monkeypatch.setattr(cluster.system, "job_phases", AsyncMock(return_value={"2": JobPhase.RUNNING}))
    polling = asyncio.create_task(slack.routes.loops["following"]())
    await slack.message("Job 2 has started", direct_to=slack.alice)
    told = await slack.message("stopped following job 2", direct_to=slack.bob)
    polling.cancel()
    await asyncio.wait([polling])
    assert "started" not in told.text
    assert [follow.user for follow in await all_follows(ledger)] == [slack.alice.id]


async def test_a_node_with_two_findings_has_one_resume_button(slack, monkeypatch):
    finding = Finding(cause="unknown", subjects=("node05",), summary="One.", actions=("resume",))
    report = Report(findings=(replace(finding, subjects=("node05", "node06")), finding))
    monkeypatch.setattr(answers, "answer", AsyncMock(return_value=report))
    await slack.alice.command("/why-node node[05-06]")
    assert (await slack.message("One.")).buttons.count("Resume…") == 1


async def test_the_button_under_a_pending_job_costs_the_controller_no_read(slack, monkeypatch):
    monkeypatch.setattr(Slurm, "job_phases", phases := AsyncMock())
    await slack.alice.command("/why-pending hpc1 2")
    await slack.message("will never start", button="Tell me when")
    phases.assert_not_called()
