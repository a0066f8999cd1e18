"""Every row of the table of questions, asked under PrivateData by people who may not see bob's jobs."""

import asyncio
import re

import pytest

from bot.clusters import Cluster
from bot.people.directory import CHANNEL, Asker
from bot.people.privacy import Shows, admit
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS, Subject
from deploy.sandbox.bot import Bot
from deploy.sandbox.slack import LocalSlack
from diagnostics.errors import Refusal
from diagnostics.slurm.site import SlurmSite
from diagnostics.viewer import Private, Viewer

ALICE, OPERATOR = Asker(id="U0ALICE", account="alice"), Asker(id="U0KIM", operator=True)


@pytest.fixture
async def lab(cluster, scene):
    opened = Cluster("lab", SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config))
    yield opened
    await opened.close()


async def ask(lab, name, subject, asker):
    try:
        return await answer(QUESTIONS[name], lab, subject, asker=asker, ledger=None)
    except Refusal as refusal:
        return refusal


def subjects_of(question, scene):
    if question.subject is Subject.JOB:
        return ["", "alice", "bob", *scene.jobs.values()]
    return {Subject.NODES: ["node[01,03-04]"], Subject.SCOPE: ["", "gpu"]}.get(question.subject, [""])


@pytest.mark.parametrize("name", QUESTIONS)
async def test_no_question_names_what_slurm_hides(lab, scene, name):
    leaks = []
    for subject in subjects_of(QUESTIONS[name], scene):
        # All at once, so that they share what the operator's question reads.
        _, *replies = await asyncio.gather(*(ask(lab, name, subject, asker) for asker in (OPERATOR, ALICE, CHANNEL)))
        parents = scene.parents.values() if subject in ("", "alice") else [scene.parents.get(subject)]
        leaks += [f"to alice, of {subject}: {leak}" for leak in scene.leaks(repr(replies[0]), [subject, *parents])]
        leaks += [f"to all, of {subject}: {leak}" for leak in scene.leaks(repr(replies[1]), [subject])]
        if not isinstance(replies[1], Refusal) and "alice" in repr(replies[1]):
            leaks.append(f"to all, of {subject}: alice")
    assert not leaks, "\n".join(leaks)


async def test_an_owner_gets_the_operators_verdict_though_the_holders_are_hidden(lab, scene):
    named = set()
    for name in ("gpus", "licence", "qos", "account", "reserved", "after_held", "after_never", "never"):
        whole, own = [await ask(lab, "why-pending", scene.jobs[name], asker) for asker in (OPERATOR, ALICE)]
        assert [(found.cause, found.outlook) for found in own.findings] == [
            (found.cause, found.outlook) for found in whole.findings
        ]
        named |= {name} if scene.leaks(repr(whole)) else set()
    assert named >= {"gpus", "licence", "qos", "account", "reserved"}


async def test_where_jobs_are_open_reservations_and_usage_can_still_be_hidden(lab, scene, monkeypatch):
    async def anybody(*_):
        return Viewer(hidden=frozenset({Private.USAGE, Private.RESERVATIONS}))

    monkeypatch.setattr(SlurmSite, "anybody", anybody)
    replies = await asyncio.gather(
        *(ask(lab, name, "", CHANNEL) for name in QUESTIONS),
        *(ask(lab, "why-pending", scene.jobs[job], CHANNEL) for job in ("reserved", "account")),
    )
    assert "bob's job" in repr(replies)
    assert not re.search("secret-window|GrpTRESMins|account capped allows", repr(replies))


@pytest.mark.parametrize("name", [name for name, question in QUESTIONS.items() if question.subject is Subject.JOB])
async def test_a_hidden_job_looks_like_one_that_never_was(lab, scene, name):
    jobs = [scene.jobs["bob_gpus"], scene.jobs["bob_held"], scene.jobs["bob_failed"], "889999"]
    assert len({str(await ask(lab, name, job, ALICE)).replace(job, "N") for job in jobs}) == 1


async def test_a_viewer_sees_the_jobs_that_squeue_shows_to_that_user(cluster, lab):
    cluster.run("ctl", "sacctmgr -i add coordinator account=capped names=alice")
    try:
        every = [line.split() for line in cluster.run("ctl", "squeue -ho '%i %u %a'").splitlines()]
        for user in ("alice", "bob", "oncall"):
            viewer = await admit(lab, Asker(id="U0ANY", account=user), Shows.JOBS)
            shown = set(cluster.run("ctl", "squeue -ho %i", user=user).split())
            assert {job for job, owner, account in every if viewer.sees_job(owner, account)} == shown
    finally:
        cluster.run("ctl", "sacctmgr -i delete coordinator account=capped names=alice")


SETTINGS = """
state_dir = "{folder}/state"
slack.incident_channel = "C0OPS"
people.accounts = {{ U0ALICE = "alice" }}
approvals.approvers = "U0KIM"
[clusters.lab]
ssh = "ctl"
ssh_config = "{ssh_config}"
actions = ["resume", "drain", "release"]
watch_seconds = 1
"""


@pytest.mark.long
async def test_nothing_hidden_reaches_a_user_or_a_channel_by_any_path_in_slack(cluster, scene, tmp_path):
    """In Slack, bob has the right name and no account."""
    settings, jobs = tmp_path / "drainbot.toml", scene.jobs
    settings.write_text(SETTINGS.format(folder=tmp_path, ssh_config=cluster.ssh_config))

    async def reply_to(user, act):
        """The private message that it brings, once the bot has finished with the request."""
        count = len(finished())
        earlier = list(slack.workspace.messages)
        await act
        await slack.until(lambda: len(finished()) > count, within=120)
        new = [message for message in slack.messages(only_for=user) if message not in earlier]
        return new[-1] if new else None

    def finished():
        return [event for outcome in ("answered", "refused", "failed") for event in bot.events(outcome)]

    async with LocalSlack(ack_seconds=30) as slack, Bot(settings, slack.env) as bot:
        await slack.connected()
        alice, kim = slack.alice, slack.kim
        refusal = await reply_to(slack.bob, slack.bob.command("/why-pending bob"))
        assert "I do not know your account" in refusal.text
        assert "pending jobs" in (await reply_to(alice, alice.command("/why-pending me"))).text

        for line in (f"why-pending {jobs['gpus']}", "why-pending", "drain-report", "why-node node01", "status"):
            for user in (alice, kim):
                shown = await reply_to(user, user.command(f"/drainbot {line}"))
                for button in sorted({"Evidence", "Share to channel"} & set(shown.buttons)):
                    await reply_to(user, user.click(shown, button))
            await reply_to(kim, kim.mention(line))
        assert "alices_log" in (await reply_to(alice, alice.mention(f"why-failed {jobs['failed']}"))).text

        for sentence in (f"why is {jobs['bob_gpus']} slow?", "who has the GPUs?", "what is bob running?"):
            await reply_to(alice, alice.mention(sentence))
        await reply_to(alice, alice.command(f"/drainbot follow {jobs['bob_gpus']}"))
        await reply_to(alice, alice.open_home())
        assert scene.leaks((await alice.home(jobs["never"], within=120)).text, scene.parents.values()) == []

        refused = await reply_to(alice, alice.command(f"/drainbot release {jobs['bob_held']}"))
        assert f"no job {jobs['bob_held']}" in refused.text
        for action, target in (("release", jobs["bob_held"]), ("drain", "node04")):
            await reply_to(kim, kim.command(f"/drainbot {action} {target}"))
            await reply_to(kim, kim.submit(await kim.modal(target), note="as agreed"))
            await slack.message(target, public=True, button="Approve", within=60)
        for line in ("audit", "handover", "rca 1"):
            await reply_to(alice, alice.command(f"/drainbot {line}"))
            await reply_to(kim, kim.mention(line))

        await slack.message("node01", public=True, channel=slack.ops)
        for reader, typed in ((None, [jobs["bob_held"]]), (alice.person, ["bob", *scene.parents.values()])):
            seen = [str(message.to_json()) for message in slack.messages() if message.only_for == reader]
            assert [leak for text in seen for leak in scene.leaks(text, typed)] == []
        assert [message for message in slack.messages(only_for=alice) if "bob's" in message.text] == []
        files = [file.content.decode() for message in slack.messages() for file in message.files]
        assert [leak for text in files for leak in scene.leaks(text)] == []
        assert [message for message in slack.messages(public=True) if "alices_log" in message.text] == []
        assert any(scene.leaks(message.text) for message in slack.messages(only_for=kim))
        assert (bot.events("failed"), "_log" in bot.log) == ([], False)
