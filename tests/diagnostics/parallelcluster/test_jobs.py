from collections import Counter

import pytest

from diagnostics import hostlist
from diagnostics.findings import Finding, Outlook, PendingJobs, Report, Step
from diagnostics.parallelcluster.jobs import Candidates, link
from diagnostics.slurm.pending.wording.summaries import headline
from tests.diagnostics.parallelcluster.head_node import head_with, node, status

NO_CAPACITY = node("DOWN", "(Code:InsufficientInstanceCapacity)Failure when resuming nodes")
RESUME = Step("Resume it.")


async def linked(cause, outlook, *nodes):
    job = Finding(cause=cause, subjects=("7",), summary="Job 7 waits: why.", outlook=outlook, next_steps=(RESUME,))
    candidates = Candidates({"7": hostlist.fold(each.name for each in nodes)}, {each.name: each for each in nodes})
    return link(Report(findings=(job,)), candidates, await head_with({})).findings


async def test_a_job_that_lacks_only_capacity_is_waiting_rather_than_blocked():
    job, cause = await linked("job.nodes-unavailable", Outlook.BLOCKED, NO_CAPACITY)

    assert (job.outlook, job.next_steps) == ("waiting", ())
    assert "blocked" not in job.summary
    assert (cause.cause, cause.subjects, cause.resume) == ("pcluster.insufficient-capacity", ("7",), None)


async def test_slurms_verdict_stands_while_another_node_is_out_for_a_reason_of_its_own():
    job, cause = await linked("job.nodes-unavailable", Outlook.BLOCKED, NO_CAPACITY, node("DOWN", "PSU", "rack1"))

    assert (job.outlook, job.next_steps, cause.cause) == ("blocked", (RESUME,), "pcluster.insufficient-capacity")


async def test_one_failed_node_is_not_blamed_for_a_job_that_waits_on_something_else():
    findings = await linked("job.dependency", Outlook.WAITING, NO_CAPACITY, node("IDLE", name="gpu-dy-p4-2"))

    assert [finding.cause for finding in findings] == ["job.dependency"]


@pytest.mark.parametrize(
    ("reason", "fleet", "counted"),
    [
        (NO_CAPACITY.reason, "RUNNING", []),
        ("PSU", "RUNNING", [Outlook.BLOCKED, Outlook.WAITING, Outlook.WAITING]),
        ("PSU", "STOPPED", [Outlook.BLOCKED]),
    ],
)
async def test_the_headline_keeps_no_count_that_no_longer_holds(reason, fleet, counted):
    job = Finding(cause="job.nodes-unavailable", subjects=("7",), summary="Job 7 waits.", outlook=Outlook.BLOCKED)
    pending, by_slurm = PendingJobs("", 3), Counter({Outlook.BLOCKED: 1, Outlook.WAITING: 2})
    report = Report(findings=(job,), headline=headline(pending, by_slurm), pending_jobs=pending)
    down = node("DOWN", reason)
    head = await head_with({"clustermgtd": status(1, fleet)})

    linked_report = link(report, Candidates({"7": down.name}, {down.name: down}), head)
    assert linked_report.headline == headline(pending, Counter(counted))


async def test_a_stopped_fleet_leaves_the_headline_of_a_single_job_alone():
    report = Report(headline="Job 7 is not pending: it is running.")

    assert (
        link(report, Candidates(), await head_with({"clustermgtd": status(1, "STOPPED")})).headline == report.headline
    )
