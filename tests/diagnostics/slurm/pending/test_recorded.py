"""The staged jobs of tests/live/pending, replayed from each Slurm version. The live test is what proves the labels."""

import asyncio
import json
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest

from deploy.sandbox.cluster import VERSIONS
from diagnostics.slurm.pending.answer import why_pending
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.transport.replay import Replay
from tests.live.pending import cases, habits
from tests.live.pending.cases import is_right

TESTS = Path(__file__).parents[3]


def replayed(version, scene):
    folder = TESTS / "recordings" / "pending" / version
    ids = json.loads((folder / f"{scene.NAME}-ids.json").read_text())
    replay = Replay.load(folder / f"{scene.NAME}.json.gz")
    assert {case.name for case in scene.CASES} - ids.keys() <= scene.REFUSED
    queued = [case for case in scene.CASES if case.name in ids]

    async def ask_all():
        return {case.name: (await why_pending(replay, ids[case.name])).findings for case in queued}

    return SimpleNamespace(version=version, ids=ids, replay=replay, cases=queued, findings=asyncio.run(ask_all()))


@pytest.fixture(scope="module", params=VERSIONS)
def staged(request):
    return replayed(request.param, cases)


@pytest.fixture(scope="module")
def usual(staged):
    return replayed(staged.version, habits)


@pytest.fixture(scope="module")
def answers(staged, usual):
    """Each case of both scenes with its first finding."""
    return [(case, scene.findings[case.name][0]) for scene in (staged, usual) for case in scene.cases]


def test_outlook_and_cause(answers):
    assert [case.name for case, first in answers if not is_right(case, first)] == []


def test_no_table_of_reasons_could_do_as_well(staged, answers):
    """With -s it prints the figures of docs/accuracy.md."""
    by_reason = defaultdict(Counter)
    ours = plain = 0
    for case, first in answers:
        text = first.evidence[0].text.partition(" reason ")[2].partition(", last tested")[0]
        by_reason[text][case.outlook] += 1
        ours += is_right(case, first)
        plain += (look_up(text).outlook or "waiting") == case.outlook
    best = sum(max(outlooks.values()) for outlooks in by_reason.values())
    print(f"\n| {staged.version} | {len(answers)} | {ours} | {plain} | {best} |")
    assert plain <= best < 0.9 * ours


def test_a_job_that_cannot_start_has_its_owners_command_and_no_estimate(answers):
    for case, first in answers:
        if case.outlook == "never":
            owners = next(step for step in first.next_steps if step.run_as == case.user)
            assert owners.command.startswith("scontrol update JobId="), case.name
        assert case.outlook == "waiting" or "estimate" not in first.detail


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("time_over", "it asks for 31 minutes, and partition short allows 30 minutes."),
        ("partition_qos_wins", "partition capped's QOS cpujob allows 1 CPU per job"),
        ("parent_over", "it asks for 3 CPUs, and account parent allows 2 CPUs at once."),
        ("parent_in_use", "In use by bob's job {group_holder} (1 CPU"),
        ("inherited_doubled_over", "LimitFactor of 2"),
        ("gpus_over", "it asks for 2 GPUs, and QOS gpuuser allows 1 GPU per user."),
        ("names_drained", 'node05 (drain: "fan, OPS-7")'),
        ("into_maintenance", "its 3 hours would run into maintenance upgrade"),
        ("after_chain", "which waits for job {time_over}, and that can never start."),
        ("after_failed", "it needs job {failed} to succeed, and that ended as FAILED."),
        ("after_waiting_and_over", 'Slurm shows "Dependency", which hides this.'),
        ("het_second_over", "in part {het_second_over}+1"),
        ("array_task_held", "2 tasks left: 1 blocked and 1 waiting"),
        ("held_by_admin", "an administrator held it"),
        ("whole_cluster", "jobs ready to run in partition batch"),
    ],
)
def test_the_numbers_are_told(staged, name, words):
    first = staged.findings[name][0]
    assert words.format(**staged.ids) in f"{first.summary} {first.detail}"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("default_gpu_cpus_over", "It gets 2 CPUs for each GPU."),
        ("threads_round_up", "It gets whole cores, and each counts as 2 CPUs."),
        ("more_than_half_a_node", "The limit is MaxCPUsPerNode."),
        ("colleague_holds_account_limit", "In use by bob's job {lab_holder} (2 CPUs"),
        ("licence_reserved", "reservations keep 1 of the cluster's 2. Reserved by vendor"),
        ("forgot_the_reservation", "scontrol update JobId={forgot_the_reservation} ReservationName=course"),
        ("outlasts_reservation", "it may be killed early: it asks for 10 hours, and reservation course ends"),
        ("after_a_delay", "it may start 10 hours after job {lab_holder} did, at "),
        ("after_all_tasks", "scontrol release {third_task_held}_3"),
        ("niced", "Its nice value holds it back most"),
    ],
)
def test_what_the_owner_would_not_guess_is_told(usual, name, words):
    texts = [
        (found.summary, found.detail, *(step.command or "" for step in found.next_steps))
        for found in usual.findings[name]
    ]
    assert words.format(**usual.ids) in " ".join(chain(*texts))


def test_a_budget_that_would_run_out_is_told_and_not_offered(staged):
    assert "it may be killed early" in staged.findings["budget_not_safe"][1].summary
    assert all("Account=budget" not in step.command for step in staged.findings["parent_over"][0].next_steps)


async def test_a_job_that_only_waits_costs_no_read_of_other_partitions_or_of_the_whole_queue(staged):
    calls = set()

    async def run(batch):
        calls.update((call.command.id, *dict(call.args).values()) for call in batch)
        return await staged.replay.run(batch)

    await why_pending(SimpleNamespace(run=run), staged.ids["group_cpus_in_use"])
    assert {call for call in calls if call[0].endswith(("inventory", "jobs", "grants"))} == {
        ("slurm.partition-inventory", "batch"),
        ("slurm.running-jobs", "1002"),
    }


def test_the_other_obstacles_follow_the_worst(staged):
    found = staged.findings["held_and_over"]
    assert [(one.cause, one.actions) for one in found] == [("job.partition-time-limit", ()), ("job.held", ("release",))]
    assert staged.findings["needs_drained"][0].diagnose == ("node05",)


def test_only_what_the_owner_may_use_is_offered(staged):
    commands = " ".join(step.command for step in staged.findings["cpus_over_only_qos"][0].next_steps)
    assert "NumNodes=1-1 NumTasks=1 NumCPUs=1" in commands
    assert "QOS=" not in commands


async def test_jobs_that_are_not_pending(staged):
    running = await why_pending(staged.replay, staged.ids["holder"])
    failed = await why_pending(staged.replay, f"JobId={staged.ids['failed']}")
    assert running.findings == failed.findings == ()
    assert "it is running on node01" in running.headline
    assert "it ended as FAILED" in failed.headline


async def test_one_task_or_part_can_be_asked_about(staged):
    for subject in (staged.ids["throttled"] + "_2", staged.ids["het"] + "+1"):
        [first] = (await why_pending(staged.replay, subject)).findings
        assert (first.subjects, first.outlook) == ((subject,), "waiting")


@pytest.mark.parametrize("user", ["alice", ""])
async def test_summaries_agree_with_the_single_answers(staged, user):
    report = await why_pending(staged.replay, user)
    said = {job: finding.outlook for finding in report.findings for job in finding.subjects}
    cases = [case for case in staged.cases if (case.user == user if user else case.outlook != "waiting")]
    expected = {staged.ids[case.name]: case.outlook for case in cases}
    differing = {job for job in said.keys() | expected.keys() if said.get(job) != expected.get(job)}
    differing &= set(staged.ids.values())  # 26.05 keeps the first part of a heterogeneous job that it refuses
    # An older squeue has no column for excluded nodes.
    assert differing == ({staged.ids["excludes_the_rest"]} if staged.version == "22.05" else set())
    assert "will never start" in report.headline
