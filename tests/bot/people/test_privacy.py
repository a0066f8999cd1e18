"""Who is shown what. tests/live/privacy/ tries the same rules on a real Slurm."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from bot.clusters import Cluster
from bot.people.directory import CHANNEL, Asker
from bot.people.privacy import Shows, admit, channel_viewer, same_for_channel, screen
from diagnostics.findings import Evidence, Finding, Outlook, Report, Resume, Step
from diagnostics.slurm.client import privacy
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Output
from diagnostics.viewer import Hidden, Private

ALICE, BOB = Asker(id="U0ALICE", account="alice"), Asker(id="U0BOB", account="bob")
STRANGER, OPERATOR = Asker(id="U0NEW"), Asker(id="U0KIM", operator=True)


class Replies(dict):
    async def run(self, calls, host=None):
        found = [self.get(call.command.id) for call in calls]
        now = datetime.now(UTC)
        return [Output(source="", at=now, status=int(text is None), stdout=text or "") for text in found]


def cluster_with(controller="none", dbd="none", on_file="none", accounting="slurmdbd"):
    """None stands for a daemon that does not answer, or a file that cannot be read."""
    config = f"AccountingStorageType = accounting_storage/{accounting}\nPrivateData  = {controller}\n"
    local = f"PrivateData  = {on_file}\n" if on_file else ""
    replies = {
        "slurm.running-config": controller and config,
        "slurm.dbd-private-data": local + (f"SlurmDBD configuration:\nPrivateData  = {dbd}\n" if dbd else ""),
        "slurm.user-rights": "bob|None|physics,optics\n",
    }
    return Cluster("hpc1", SlurmSite(), Replies(replies))


@pytest.mark.parametrize(
    ("setup", "hidden"),
    [
        ({}, set()),
        ({"controller": "cloud"}, set()),
        ({"controller": "jobs,usage"}, {"jobs", "past jobs", "usage"}),
        ({"dbd": "events,jobs"}, {"events", "past jobs"}),
        ({"dbd": None, "accounting": "none"}, set()),
        ({"dbd": None}, {"past jobs", "users", "accounts", "events"}),
        ({"controller": None, "on_file": "reservations"}, {"reservations"}),
        ({"controller": None, "on_file": None}, set(Private) - {"nodes", "partitions"}),
    ],
)
async def test_what_cannot_be_read_is_taken_as_hidden(setup, hidden):
    assert (await channel_viewer(cluster_with(**setup))).hidden == hidden


@pytest.mark.parametrize("shows", [Shows.ANYTHING, Shows.NODES, Shows.JOBS])
async def test_where_nothing_is_hidden_everybody_shares_one_answer(shows):
    cluster = cluster_with()
    [viewer] = {await admit(cluster, asker, shows) for asker in (ALICE, STRANGER, OPERATOR, CHANNEL)}
    assert not viewer.hidden


@pytest.mark.parametrize("hides", ["jobs", "usage", "events", "users", "accounts", "reservations"])
async def test_a_question_that_declares_nothing_is_for_operators_alone(hides):
    cluster = cluster_with(hides)
    for asker in (ALICE, STRANGER, CHANNEL):
        with pytest.raises(Hidden, match=f"hpc1 keeps {hides}"):
            await admit(cluster, asker, Shows.ANYTHING)
    assert not await same_for_channel(cluster, await admit(cluster, OPERATOR, Shows.ANYTHING), Shows.ANYTHING)


async def test_a_user_sees_their_own_jobs_and_a_coordinator_those_of_their_accounts():
    cluster = cluster_with("jobs")
    viewers = [
        *[await admit(cluster, asker, Shows.JOBS) for asker in (ALICE, BOB, OPERATOR)],
        await channel_viewer(cluster),
    ]
    jobs = [("alice", "chemistry"), ("carol", "optics"), ("", "")]
    seen = [[viewer.sees_job(*job) for job in jobs] for viewer in viewers]
    assert seen == [[True, False, False], [False, True, False], [True] * 3, [False] * 3]
    with pytest.raises(Hidden, match="I do not post this in a channel"):
        await admit(cluster, CHANNEL, Shows.JOBS)
    with pytest.raises(Hidden, match=r"ask drainbot's administrator .* U0NEW"):
        await admit(cluster, STRANGER, Shows.JOBS)


@pytest.mark.parametrize("hides", ["none", "jobs"])
async def test_a_log_is_for_its_owner_and_operators_and_never_for_a_channel(hides):
    cluster = cluster_with(hides)
    viewers = [await admit(cluster, asker, Shows.JOB_LOGS) for asker in (ALICE, OPERATOR, BOB)]
    viewers.append(await channel_viewer(cluster))
    assert [viewer.reads_logs_of("alice") for viewer in viewers] == [True, True, False, False]
    assert not any([await same_for_channel(cluster, viewer, Shows.JOB_LOGS) for viewer in viewers[:2]])
    assert not (await admit(cluster, OPERATOR, Shows.JOBS)).reads_logs_of("alice")


@pytest.mark.parametrize("hides", ["jobs", "events", "reservations"])
async def test_an_answer_about_nodes_keeps_its_verdict_and_loses_what_may_name_a_job(hides):
    plain = Finding(
        cause="node.admin-drain",
        subjects=("node01",),
        summary="node01 is drained.",
        resume=Resume.WILL_FAIL,
        evidence=(Evidence("journal of job 4790", "JobId=4790 uid=carol"),),
    )
    naming = replace(plain, private=True, summary="4790", detail="4790", next_steps=(Step("End it.", "scancel 4790"),))
    draining = replace(plain, detail="Job 4790 runs.", public_detail="1 job runs.")
    report, cluster = Report(findings=(plain, naming, draining)), cluster_with(hides)
    shown = screen(report, await admit(cluster, STRANGER, Shows.NODES), Shows.NODES)
    assert "4790" not in repr(shown)
    assert [(found.summary[:6], found.resume) for found in shown.findings] == [("node01", Resume.WILL_FAIL)] * 3
    assert shown.findings[2].detail == "1 job runs."
    assert screen(report, await admit(cluster, OPERATOR, Shows.NODES), Shows.NODES) == report


async def test_hidden_nodes_are_for_operators_and_a_job_still_gets_its_verdict():
    cluster = cluster_with("nodes")
    with pytest.raises(Hidden, match="keeps nodes private"):
        await admit(cluster, ALICE, Shows.NODES)
    blocked = Finding(
        cause="job.nodes-unavailable", subjects=("7",), summary="gpu03", outlook=Outlook.BLOCKED, diagnose=("gpu03",)
    )
    shown = screen(Report(findings=(blocked,)), await admit(cluster, ALICE, Shows.JOBS), Shows.JOBS)
    assert "gpu03" not in repr(shown)
    assert shown.findings[0].summary.startswith("Job 7 (blocked): ")


async def test_a_controller_that_hangs_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(privacy, "PATIENCE_SECONDS", 0.01)
    cluster = cluster_with(on_file="usage")
    run = cluster.transport.run

    async def hanging(calls, host=None):
        return await (asyncio.Event().wait() if calls[0].command.id == "slurm.running-config" else run(calls))

    cluster.transport.run = hanging
    assert (await channel_viewer(cluster)).hidden == {"usage"}
