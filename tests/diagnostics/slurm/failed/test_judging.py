"""The verdicts that the sandbox cannot stage, and above all those in which a sound node must not be accused."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from diagnostics.findings import Evidence, Finding
from diagnostics.signatures.first_error import first_error
from diagnostics.slurm.client.runs import Exit, JobStep, Run, latest_runs
from diagnostics.slurm.failed import fixes
from diagnostics.slurm.failed.case import Case, Ceilings, Context, KernelEvent
from diagnostics.slurm.failed.last_words import last_words
from diagnostics.slurm.failed.record import judge
from diagnostics.slurm.failed.witnesses import weigh
from diagnostics.system import PastReason

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
MISSING = "FileNotFoundError: [Errno 2] No such file or directory: '/data/train.csv'"
STALE = "OSError: [Errno 116] Stale file handle: '/data/train.csv'"
WAITED = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=8, OpType=ALLREDUCE) ran for 600011 ms"


def at(minute):
    return NOON + timedelta(minutes=minute)


def run(job="1", node="n1", minute=0, state="FAILED", **fields):
    """It is submitted and starts at that minute, and runs for one."""
    usual = {"user": "ann", "uid": "7", "work_dir": "/home/ann", "submit_line": "sbatch a.sh", "partition": "cpu"}
    times = {"submitted": at(minute), "start": at(minute), "end": at(minute + 1), "elapsed": timedelta(minutes=1)}
    ending = Exit(1) if state == "FAILED" else Exit()
    return Run(id=job, node_list=node, state=state, **{"exit": ending} | usual | times | fields)


def passed(job, node, minute, **fields):
    return run(job, node, minute, "COMPLETED", **fields)


def verdict(failed, log="", **context):
    case = Case(failed, error=first_error(log))
    found = weigh([case], judge(case), Context(**context))
    return found.cause.removeprefix("failure."), found.blame, found.nodes


def test_a_script_that_was_broken_and_mended_accuses_no_node():
    runs = (passed("0", "n2", -30), run("2", "n1", 5), passed("3", "n2", 20))
    assert verdict(run(), MISSING, runs=runs) == ("not-found", "job", ())


def test_a_pass_elsewhere_between_two_failures_does():
    assert verdict(run(), MISSING, runs=(passed("2", "n2", 5), run("3", "n1", 10))) == ("not-found", "node", ("n1",))


def test_a_later_pass_on_the_node_clears_it():
    runs = (passed("2", "n2", 5), run("3", "n1", 10), passed("4", "n1", 15))
    assert verdict(run(), MISSING, runs=runs) == ("not-found", "job", ())


def test_other_arguments_are_other_work():
    runs = (passed("2", "n2", 5, submit_line="sbatch a.sh small"), run("3", "n1", 10))
    assert verdict(run(), MISSING, runs=runs)[1] == "job"


def test_bad_tasks_that_one_free_node_took_do_not_accuse_it():
    good = [passed(f"9_{task}", f"n{task}", 0) for task in (2, 3, 4)]
    bad = [Case(run(f"9_{task}"), error=first_error(f"ValueError: sample {task} is empty")) for task in range(5, 20)]
    context = Context(runs=(*good, *(case.run for case in bad)))
    assert weigh(bad, judge(bad[0]), context).blame == "job"


def test_two_users_who_both_fail_on_a_node_are_no_witness_until_one_passes_elsewhere():
    bobs = tuple(run(str(job), "n1", job - 10, user="bob") for job in (2, 3, 5))
    assert verdict(run(), MISSING, runs=bobs)[1] == "job"
    assert verdict(run(), MISSING, runs=(*bobs, passed("4", "n2", -6, user="bob")))[1:] == ("node", ("n1",))


@pytest.mark.parametrize(("mount", "blame"), [("/data", "node"), ("/dat", "job"), ("/apps", "job")])
def test_a_probe_counts_only_for_the_path_that_failed(mount, blame):
    fault = Finding(
        cause="node.mount-missing", subjects=("n1",), summary="", evidence=(Evidence("", f"{mount} (nfs)"),)
    )
    assert verdict(run(), MISSING, faults=(fault,))[1] == blame


def test_the_kernel_log_names_the_node_that_the_other_ranks_waited_for():
    xid = KernelEvent("n3", at(0), "failure.gpu-fault", "NVRM: Xid 79")
    assert verdict(run(node="n[1-4]", gpus=4), WAITED, kernel=(xid,)) == ("gpu-fault", "node", ("n3",))
    assert verdict(run(node="n[1-4]", gpus=0), WAITED, kernel=(xid,)) == ("network", "unknown", ())
    assert verdict(run(node="n3", gpus=4), "KeyError: 'lr'", kernel=(xid,)) == ("program-error", "job", ())


@pytest.mark.parametrize(("uid", "cause"), [("7", "out-of-memory"), ("8", "killed")])
def test_sigkill_is_for_memory_only_if_the_kernel_killed_a_process_of_the_owner(uid, cause):
    killer = KernelEvent("n1", at(1), "failure.out-of-memory", "Killed process 5", uid)
    assert verdict(run(exit=Exit(137)), kernel=(killer,))[0] == cause


@pytest.mark.parametrize(
    ("reason", "blame"),
    [
        ("NHC: check_hw_ib: no IB port is ACTIVE", "node"),
        ("kernel upgrade", "unknown"),
        ("Kill task failed", "unknown"),
    ],
)
def test_a_drain_at_the_jobs_end_counts_only_if_a_check_found_a_fault(reason, blame):
    outage = PastReason(node="n2", state="DRAIN", reason=reason, reason_by="root", start=at(2))
    assert verdict(run(node="n[1-2]"), WAITED, outages=(outage,))[1] == blame


def test_the_same_storage_error_for_another_user_elsewhere_is_the_clusters():
    other = Case(run("2", "n9", user="bob"), error=first_error(STALE))
    assert verdict(run(), STALE) == ("filesystem", "unknown", ())
    assert verdict(run(), STALE, simultaneous=(other,)) == ("filesystem", "cluster", ())


def test_the_survivor_that_printed_the_cancellation_is_not_the_node_that_failed():
    log = (
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-02T12:01:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG ***"
    )
    assert verdict(run(node="n[1-2]", state="NODE_FAIL"), log) == ("node-failure", "node", ())


def test_a_cgroup_kill_explains_the_timeout_that_followed():
    step = JobStep(id="0", state="OUT_OF_MEMORY", exit=Exit(0, 125))
    assert verdict(run(state="TIMEOUT", steps=(step,)))[0] == "out-of-memory"


def test_memory_near_the_limit_proves_nothing_as_it_includes_the_file_cache():
    step = JobStep(id="batch", state="FAILED", exit=Exit(1), peak_mb=1000)
    assert verdict(run(memory_mb=1000, steps=(step,)), "KeyError: 'lr'")[0] == "program-error"


@pytest.mark.parametrize(("line", "blame"), [("sbatch -d afterok:3 a.sh", "job"), ("sbatch -H a.sh", "person")])
def test_a_cancellation_without_a_name_is_slurms_only_if_the_job_had_a_dependency(line, blame):
    assert verdict(run(node="", state="CANCELLED", start=None, submit_line=line))[1] == blame


def test_a_step_that_gave_up_waiting_asked_for_more_than_was_free():
    log = "srun: error: Unable to create step for job 16: Requested nodes are busy"
    assert judge(Case(run(), None, first_error(log), *last_words(log))).cause == "failure.step-request"


def test_an_id_that_was_used_again_has_no_earlier_run():
    [latest] = latest_runs([run(minute=-500_000), run(state="NODE_FAIL"), passed("1", "n2", 1)], [])
    assert [each.state for each in latest.earlier] == ["NODE_FAIL"]


@pytest.mark.parametrize(
    ("submitted", "again"),
    [
        ("sbatch -t 60 -p gpu a.sh -t 5", "sbatch --time=02:00:00 -p gpu a.sh -t 5"),
        ("/usr/bin/sbatch --exclusive --time=1:00:00 -d afterok:3 a.sh", "sbatch --time=02:00:00 --exclusive a.sh"),
        ("sbatch --wrap sleep 9", None),
        ("sbatch a.sh two;words", None),
        ("sbatch --export=API_TOKEN=abc123def456 a.sh", None),
        ("sbatch -t 60", None),
        ("srun -t 60 a.sh", None),
    ],
)
def test_a_command_is_offered_only_if_it_is_surely_the_same_submission(submitted, again):
    step = fixes.more_time([Case(run(submit_line=submitted, minutes=60))], Ceilings())
    assert step.text == "Submit it again with --time=02:00:00."
    assert step.command == (again and f"cd /home/ann && {again}")


def test_a_fix_stays_within_the_limits():
    job = run(minutes=60, memory_mb=4096)
    assert "--time=01:30:00" in fixes.more_time([Case(job)], Ceilings(minutes=90)).text
    assert "--mem=6G" in fixes.more_memory([Case(job)], Ceilings(memory_mb=6144)).text
    assert fixes.more_memory([Case(replace(job, memory_mb=6144))], Ceilings(memory_mb=6144)).command is None
    outgrown = replace(job, steps=(JobStep(id="0", state="CANCELLED", exit=Exit(0, 9), peak_mb=7000),))
    assert fixes.more_memory([Case(outgrown)], Ceilings(memory_mb=6144)).command is None


@pytest.mark.parametrize(
    ("log", "cause", "confidence"),
    [
        ("ssh: connect to host db port 22: Connection refused", "failure.network", None),
        ('Can\'t call method "run" on an undefined value at -e line 1.', "failure.program-error", None),
        ("job.sh: line 2: bwa: command not found", "failure.not-found", None),
        ("", "failure.not-found", "possible"),
    ],
)
def test_the_127_that_sacct_shows_may_have_been_255(log, cause, confidence):
    found = judge(Case(run(exit=Exit(127)), None, first_error(log), *last_words(log)))
    assert found.cause == cause
    assert confidence in (None, found.confidence)
