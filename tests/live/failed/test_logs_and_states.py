"""A job's log is read safely whatever its owner has made of it, and a job gets an answer in every state."""

import re
import time
from dataclasses import replace

import pytest

from diagnostics.errors import BadInput
from diagnostics.slurm.client.job_logs import JOB_LOG, Access, parse_job_log
from diagnostics.slurm.site import SlurmSite
from diagnostics.viewer import UNRESTRICTED, Viewer
from tests.live.connection import connected
from tests.live.failed import cases, stage
from tests.live.failed.stage import Staged

SECRET = "hunter2-Zq81"
RAISES = f"""python3 -c 'raise ValueError("no rows in patients.csv, password={SECRET}")'"""
SWAPS = {
    "to-shadow": "ln -sf /etc/shadow log",
    "to-the-bots-file": "ln -sf /home/oncall/.profile log",
    "to-a-fifo": "rm log; mkfifo log",
    "to-a-device": "ln -sf /dev/zero log",
}
QUICK = [case for case in cases.CASES if case.name in ("passes", "memory-hidden", "output-folder", "array-input")]
JOBS = [
    *QUICK,
    Staged("raises", "program-error", "job", RAISES),
    Staged("huge", "program-error", "job", "truncate -s 10G log; python3 -c '1/0' 2>>log", "-p sound -o log"),
    *(Staged(name, "unknown", "unknown", f"{swap}; exit 1", "-p sound -o log") for name, swap in SWAPS.items()),
    Staged("to-a-dead-mount", "unknown", "unknown", "ln -sf /project/x log; exit 1", "-p sound -o log"),
]


@pytest.fixture(scope="module")
def ids(cluster):
    stage.configure(cluster)
    return stage.submit(cluster, JOBS)


@pytest.fixture
async def system(cluster, ids):
    async with connected(cluster) as transport:
        yield SlurmSite().system(transport)


async def test_failures_are_told_apart(system, ids):
    asked = [*QUICK, *(case for case in JOBS if case.name in ("raises", "huge"))]
    reports = await stage.ask_all(system.transport, {case.name: ids[case.name] for case in asked})
    assert stage.wrong_answers(asked, reports) == []


async def test_only_a_regular_file_of_the_owners_is_read(system, ids):
    for output in await system.transport.run([JOB_LOG(job=ids[name]) for name in SWAPS]):
        assert [(file.access, file.text) for file in parse_job_log(output).files] == [(Access.FOREIGN, "")]


async def test_only_the_owner_and_operators_are_quoted_the_log(system, ids):
    bob = Viewer(hidden=frozenset(), user="bob", own_logs=True)
    for_bob, for_alice = [await system.why_failed(ids["raises"], each) for each in (bob, replace(bob, user="alice"))]
    assert for_bob.findings[0].cause == for_alice.findings[0].cause == "failure.program-error"
    assert "patients.csv" not in str(for_bob)
    assert "patients.csv" in for_alice.findings[0].detail
    assert SECRET not in str(for_alice)


async def test_the_suggested_command_runs_as_printed(cluster, system, ids):
    [step] = (await system.why_failed(ids["memory-hidden"], UNRESTRICTED)).findings[0].next_steps
    again = cluster.run("ctl", step.command, user=step.run_as).split()[-1]
    asked = cluster.run("ctl", f"squeue -hj {again} -t all -o %m; scancel {again}").strip()  # it may have ended
    assert f"--mem={asked} " in step.command
    assert int(asked.removesuffix("M")) >= 100


async def test_a_job_that_has_not_ended(cluster, system):
    held = cluster.sbatch("-H")
    idle = cluster.sbatch("-o /home/alice/idle.log -t 60")
    busy = cluster.sbatch("-o /home/alice/busy.log -t 1", script="while :; do :; done")
    cluster.wait_for("ctl", "cd /home/alice && ls idle.log busy.log && touch -d '-150 seconds' idle.log busy.log")
    first = [(await system.why_failed(job, UNRESTRICTED)).findings[0] for job in (held, idle, busy)]
    cluster.run("ctl", f"scancel {held} {idle} {busy}")
    assert [each.cause.partition("-")[0] for each in first] == ["job.held", "failure.stalled", "failure.time"]


async def test_time_for_which_a_job_was_suspended_is_not_time_used(cluster, system):
    job = cluster.sbatch("-o /home/alice/paused.log -t 60")
    cluster.wait_for("ctl", "ls /home/alice/paused.log")
    cluster.run("ctl", f"scontrol suspend {job}; sleep 8; scontrol resume {job}")
    before = int(cluster.run("ctl", f"squeue -hj {job} -o %M").rpartition(":")[2])
    report = await system.why_failed(job, UNRESTRICTED)
    after = int(cluster.run("ctl", f"squeue -hj {job} -o %M; scancel {job}").rpartition(":")[2])
    assert before - 1 <= int(re.search(r"has used (\d+) s", report.headline)[1]) <= after + 1


async def test_a_secret_in_a_jobs_name_is_masked(cluster, system):
    job = cluster.sbatch("-o /home/alice/named.log -J password=hunter2")
    cluster.wait_for("ctl", "ls /home/alice/named.log")
    report = await system.jobs_of("alice", UNRESTRICTED)
    cluster.run("ctl", f"scancel {job}")
    assert f'Job {job} ("password=' in report.detail
    assert "hunter2" not in report.detail


async def test_why_pending_of_a_job_that_has_ended(system, ids):
    assert (await system.why_pending(ids["output-folder"], UNRESTRICTED)).findings[0].cause == "failure.output-file"


@pytest.mark.long
async def test_a_dead_mount_is_given_up_on(cluster, system, ids):
    cluster.break_("hung-mount", "ctl")
    report = await system.why_failed(ids["to-a-dead-mount"], UNRESTRICTED)
    cluster.mend("hung-mount", "ctl")
    assert any("did not answer" in unread.why for unread in report.unread)


@pytest.mark.long
async def test_a_requeue_does_not_hide_the_node_that_failed(cluster, system):
    job = cluster.sbatch("-w node[02-03]")
    cluster.wait_for("ctl", f"squeue -hj {job} -t R | grep .")
    cluster.run("ctl", "scontrol update NodeName=node03 State=DOWN Reason=fan")
    cluster.wait_for("ctl", f"squeue -hj {job} -t PD | grep . && sacct -DnXj {job} -o State | grep NODE_FAIL")
    lost, waits, *_ = (await system.why_failed(job, UNRESTRICTED)).findings
    cluster.run("ctl", f"scancel {job}; scontrol update NodeName=node03 State=RESUME")
    assert (lost.cause, lost.blamed_nodes) == ("failure.node-failure", ("node03",))
    assert waits.outlook


@pytest.mark.long
async def test_a_prolog_that_fails_and_one_that_hangs(cluster, system):
    cluster.write("node01", "/etc/slurm/prolog", "#!/bin/sh\nexit 1\n")
    cluster.write("node02", "/etc/slurm/prolog", "#!/bin/sh\nwhile grep -q sleep $0; do sleep 1; done\n")
    refused, stuck = cluster.sbatch("-w node01"), cluster.sbatch("-w node02")
    time.sleep(65)  # a prolog may take a minute
    first = [(await system.why_failed(job, UNRESTRICTED)).findings[0] for job in (refused, stuck)]
    for node in ("node01", "node02"):
        cluster.mend("prolog", node)
    cluster.run("ctl", f"scancel {refused} {stuck}")
    assert [(each.cause, each.blamed_nodes) for each in first] == [
        ("failure.node-failure", ("node01",)),
        ("failure.stalled", ("node02",)),
    ]


async def test_a_closed_home_is_read_as_its_owner_only_if_the_gate_says_so(cluster, ids):
    cluster.run("ctl", "chmod 700 /home/alice")
    roots = cluster.sbatch("-o /root/log -w node04", user="root", script="true")
    asked = [ids["raises"], ids["to-shadow"], roots]
    for job_logs, expected in ((False, [Access.DENIED, Access.DENIED]), (True, [Access.READ, Access.FOREIGN])):
        cluster.install_gate(job_logs=job_logs)
        async with connected(cluster) as transport:
            *alices, of_root = map(parse_job_log, await transport.run([JOB_LOG(job=job) for job in asked]))
        assert [log.files[0].access for log in alices] == expected
    assert of_root.problem == "the job is root's, and no log is read as root"


async def test_without_accounting(cluster, system):
    cluster.run("ctl", "chmod 755 /home/alice; cd /usr/bin; mv sacct sacct.gone")
    job = cluster.sbatch("-o /home/alice/plain.log -w node04", script="gromacs")
    cluster.wait_for("ctl", f"squeue -hj {job} -t F | grep .")
    report = await system.why_failed(job, UNRESTRICTED)
    assert (report.findings[0].cause, report.unread[0].source) == ("failure.not-found", "accounting")
    with pytest.raises(BadInput, match="not in the queue"):
        await system.why_failed("99999", UNRESTRICTED)
