"""What is made of a log that is not the run's own, and of a read that fails."""

from datetime import timedelta

import pytest

from diagnostics.findings import Report, Unread
from diagnostics.slurm.client.job_logs import Access
from diagnostics.slurm.client.runs import Exit, JobStep
from diagnostics.slurm.failed import answer, context
from diagnostics.slurm.failed.failures import find_failures, unread_of
from diagnostics.slurm.failed.logs import read_cases, unread_in
from diagnostics.slurm.failed.running import why_running
from diagnostics.transport.commands import Output
from diagnostics.viewer import UNRESTRICTED
from tests.diagnostics.slurm.failed.test_judging import at, passed, run

NOW = at(30)
IDLE = "0 2 0\n0 2 0\n"


class Replies(dict):
    """By command id, or by that and the host. Any other call fails."""

    async def run(self, calls, host=None):
        found = [(call.command, self.get((call.command.id, host), self.get(call.command.id))) for call in calls]
        return [
            Output(source=command.label, at=NOW, status=int(text is None), stdout=text or "") for command, text in found
        ]


def log(path, minute):
    return {"slurm.job-log": "\0".join(["", path, f"3 {at(minute).timestamp():.0f}", "hi\n", "", "", ""])}


@pytest.mark.parametrize(
    ("job", "number", "path", "access"),
    [
        ("4812_1", "4813", "/home/ann/slurm-4812_1.out", Access.READ),
        ("4812_1", "4813", "/home/ann/4812/task-001.out", Access.READ),
        ("4812_1", "4813", "/home/ann/slurm-4813.out", Access.READ),
        ("4812_1", "4813", "/home/ann/slurm-4812.out", Access.REWRITTEN),
        ("26", "26", "/home/ann/2026/train.log", Access.REWRITTEN),
    ],
)
async def test_a_log_that_changed_after_the_run_is_its_own_only_if_named_for_it(job, number, path, access):
    [case] = await read_cases(Replies(log(path, 20)), [run(job, number=number)])
    assert case.log.files[0].access is access


@pytest.mark.parametrize("both_answer", [True, False])
async def test_a_job_is_not_hung_for_idling_on_the_only_node_that_answers(both_answer):
    activity = {("failed.job-activity", node): IDLE for node in ["n1", "n2"][: 1 + both_answer]}
    replies = Replies({"slurm.nodes": "", **log("/home/ann/slurm-1.out", 0), **activity})
    report = await why_running(replies, run("1", "n[1-2]", state="RUNNING", number="1", end=None), UNRESTRICTED, NOW)
    assert [each.cause for each in report.findings] == ["failure.stalled"] * both_answer
    assert ("no CPU" in str(report)) == both_answer
    assert bool(report.unread) != both_answer


async def test_a_running_job_whose_nodes_were_not_read_says_so():
    replies = Replies({**log("/home/ann/slurm-1.out", 30), "failed.job-activity": IDLE})
    report = await why_running(replies, run(state="RUNNING", number="1", end=None), UNRESTRICTED, NOW)
    assert [each.source for each in report.unread] == ["scontrol show node"]


async def test_a_failure_that_is_not_explained_names_the_records_that_were_not_read():
    replies = Replies(log("/home/ann/slurm-1.out", 1))
    failures = await find_failures(replies, [run(number="1")], NOW + timedelta(days=2))
    assert {"scontrol show node", "sacctmgr show event"} <= {each.source for each in unread_of(failures, UNRESTRICTED)}


async def test_the_node_that_failed_need_not_be_among_the_jobs_any_more():
    step = JobStep(id="0", state="NODE_FAIL", exit=Exit(1))
    [failure] = await find_failures(Replies(), [run(node="n1", failed_node="n2", steps=(step,))], NOW)
    assert (failure.run.id, failure.verdict.nodes) == ("1", ("n2",))


@pytest.mark.parametrize(
    ("cells", "last_line", "noted"),
    [
        (["start\n"], "", True),
        (["start\n", "\nnear the end\n"], "", True),
        (["start\n", "\nend\n", ""], "end", True),
        (["start\n", "\nend\n", "", ""], "end", False),
    ],
    ids=["in the head", "in the tail", "in the search", "whole"],
)
async def test_a_log_whose_read_was_cut_short_does_not_pass_for_whole(cells, last_line, noted):
    said = "\0".join(["", "/home/ann/slurm-1.out", f"9000000 {at(1).timestamp():.0f}", *cells])
    [case] = await read_cases(Replies({"slurm.job-log": said}), [run(number="1")])
    assert (case.last_line, any(unread_in(case, UNRESTRICTED))) == (last_line, noted)


async def test_a_gap_in_the_probe_does_not_hide_that_the_kernel_log_was_not_read(monkeypatch):
    async def probe(*_):
        return Report(unread=(Unread("Prolog on n1", "Permission denied"),))

    monkeypatch.setattr(context, "probe_nodes", probe)
    failures = await find_failures(Replies(log("/home/ann/slurm-1.out", 1)), [run(number="1")], NOW)
    assert {"Prolog on n1", "kernel log"} <= {each.source for each in unread_of(failures, UNRESTRICTED)}


async def ask(monkeypatch, *runs):
    async def pending(*_):
        return Report()

    monkeypatch.setattr(answer, "latest_runs", lambda *_: runs)
    monkeypatch.setattr(answer, "why_pending", pending)
    return await answer.why_failed(Replies({"slurm.queued-runs": ""}), "1", UNRESTRICTED)


@pytest.mark.parametrize("restarts", [0, 1])
@pytest.mark.parametrize("ids", [["1"], ["1_1", "1_2"]], ids=["job", "array"])
async def test_a_job_that_was_requeued_is_not_said_never_to_have_started(monkeypatch, ids, restarts):
    waiting = [run(job, "", state="PENDING", start=None, end=None, restarts=restarts) for job in ids]
    assert ("has not failed" in (await ask(monkeypatch, *waiting)).headline) == (not restarts)


async def test_a_heterogeneous_job_has_not_succeeded_if_a_step_of_a_later_part_failed(monkeypatch):
    step = JobStep(id="0", state="FAILED", exit=Exit(3))
    report = await ask(monkeypatch, passed("1+0", "n1", 0), passed("1+1", "n2", 0, steps=(step,)))
    assert [finding.subjects for finding in report.findings] == [("1+1",)]
