"""Answers when part of the evidence is out of reach, and for settings that the staged cluster does not have."""

import pytest

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.slurm.pending.answer import why_pending
from tests.live.connection import connected
from tests.live.pending import stage

pytestmark = pytest.mark.long

ACCOUNTING = """sacctmgr -Qi <<END
add qos one MaxTRESPerJob=cpu=1
add qos longer Flags=PartitionTimeLimit
add qos gone
add account budget GrpTRESMins=cpu=30
add user alice account=budget
modify user alice set qos+=one,longer,gone
END"""


@pytest.fixture(scope="module", autouse=True)
def accounts(cluster):
    cluster.run("ctl", ACCOUNTING)
    stage.configure(cluster)


@pytest.fixture
async def ask(cluster):
    async with connected(cluster) as transport:
        yield lambda subject: why_pending(transport, subject)
    cluster.run("ctl", "scancel -u alice; scancel -u oncall")


def verdict(report):
    return report.findings[0].outlook, report.findings[0].cause


def starts_after_its_first_step(cluster, report):
    assert stage.run_steps(cluster, [stage.first_step(report)]) == []
    return report.findings[0].subjects[0] not in stage.run_dry(cluster)


async def test_unknown_jobs_and_users(ask):
    with pytest.raises(BadInput, match="accounting has a job 99999"):
        await ask("99999")
    with pytest.raises(BadInput, match="no user named nosuch"):
        await ask("nosuch")
    assert (await ask("bob")).headline == "bob has no pending jobs."


async def test_a_long_chain_is_followed_to_its_root(cluster, ask):
    lines = (
        "submit root alice -p short -t 60; last=$root; for n in {1..12}; do submit last alice -d afterok:$last; done"
    )
    ids = stage.stage(cluster, lines)
    report = await ask(ids["last"])
    assert verdict(report) == ("never", "job.dependency-never")
    assert f"job {ids['root']}, and that can never start" in report.findings[0].summary
    assert starts_after_its_first_step(cluster, report)


async def test_a_qos_that_was_withdrawn(cluster, ask):
    stage.fill(cluster)
    job = stage.stage(cluster, "submit job alice -q gone; sacctmgr -Qi modify user alice set qos-=gone")["job"]
    cluster.wait_for("ctl", f"squeue -hj {job} -o %r | grep -x InvalidQOS")
    report = await ask(job)
    assert verdict(report) == ("blocked", "job.invalid-qos")
    stage.empty(cluster)
    assert starts_after_its_first_step(cluster, report)


async def test_a_deleted_reservation(cluster, ask):
    cluster.run("ctl", "scontrol create ReservationName=r StartTime=now Duration=10 Nodes=node01 Users=alice")
    job = stage.stage(cluster, "submit job alice --reservation=r --begin=now+20")["job"]
    cluster.run("ctl", "scontrol update ReservationName=r EndTime=now+2")
    cluster.wait_for("ctl", f"squeue -hj {job} -o %Q | grep -x 0")
    report = await ask(job)
    assert verdict(report) == ("blocked", "job.reservation")
    assert starts_after_its_first_step(cluster, report)


async def test_a_shorter_job_starts_before_maintenance(cluster, ask):
    cluster.run(
        "ctl", "scontrol create ReservationName=m StartTime=now+1hour Duration=60 Nodes=ALL Users=root Flags=MAINT"
    )
    report = await ask(stage.stage(cluster, "submit job alice -t 120")["job"])
    try:
        assert verdict(report) == ("waiting", "job.maintenance")
        assert starts_after_its_first_step(cluster, report)
    finally:
        cluster.run("ctl", "scontrol delete ReservationName=m")


async def test_a_launch_that_failed(cluster, ask):
    job = stage.stage(cluster, "script='sleep 300' submit job alice")["job"]
    cluster.wait_for("ctl", f"squeue -hj {job} -o %t | grep -x R")
    cluster.run("ctl", f"scontrol requeuehold {job}")
    cluster.wait_for("ctl", f"squeue -hj {job} -o %t | grep -vx CG")
    report = await ask(job)
    assert verdict(report) == ("blocked", "job.held")
    assert stage.run_steps(cluster, [stage.first_step(report)]) == []
    assert (await ask(job)).findings[0].outlook == "waiting"


async def test_safe_limits_need_the_whole_job_to_fit_the_budget(cluster, ask):
    stage.configure(cluster, "/^AccountingStorageEnforce=/s/$/,safe/")
    report = await ask(stage.stage(cluster, "submit job alice -A budget -t 31")["job"])
    assert verdict(report) == ("never", "job.assoc-limit")
    assert starts_after_its_first_step(cluster, report)


async def test_a_parent_that_has_left_the_queue(cluster, ask):
    stage.configure(cluster, "/^MinJobAge=/d; $a MinJobAge=2")
    ids = stage.stage(cluster, "script='sleep 1; false' submit parent alice; submit child alice -d afterok:$parent")
    cluster.wait_for("ctl", f"! scontrol show job {ids['parent']} && sacct -nXj {ids['parent']} | grep FAILED")
    assert "has left the queue: it ended as FAILED" in (await ask(ids["parent"])).headline
    assert "and that ended as FAILED" in (await ask(ids["child"])).findings[0].summary


async def test_private_data(cluster, ask):
    stage.configure(cluster, "$a PrivateData=jobs,usage")
    job = stage.stage(cluster, "submit job alice -H")["job"]
    try:
        for subject in (job, "alice"):
            with pytest.raises(CannotAnswer, match="PrivateData"):
                await ask(subject)
        assert "PrivateData" in (await ask("")).unread[0].why
    finally:
        stage.configure(cluster, "/^PrivateData=/d")


async def test_slurmdbd_down(cluster, ask):
    stage.fill(cluster)
    lines = (
        "submit over alice -q one -n2; submit lifted alice -q longer -p short -t 60; submit long alice -p short -t 60"
    )
    ids = stage.stage(cluster, lines)
    stage.await_passes(cluster)  # with the QOS flags unread, only a pass shows that a limit is lifted
    cluster.run("ctl", "systemctl stop slurmdbd")
    try:
        reports = {name: await ask(job) for name, job in ids.items()}
    finally:
        cluster.run("ctl", "systemctl start slurmdbd")
    assert verdict(reports["over"]) == ("never", "job.qos-limit")
    assert verdict(reports["long"]) == ("never", "job.partition-time-limit")
    assert reports["lifted"].findings[0].outlook == "waiting"
    assert all("slurmdbd" in report.unread[0].source for report in reports.values())


async def test_no_accounting_at_all(cluster, ask):
    stage.configure(cluster, "/^AccountingStorage/d; /^Priority/d")
    stage.fill(cluster)
    ids = stage.stage(cluster, "submit long alice -p short -t 60; submit plain alice")
    long, plain = await ask(ids["long"]), await ask(ids["plain"])
    assert verdict(long) == ("never", "job.partition-time-limit")
    assert plain.findings[0].outlook == "waiting"
    assert long.unread == plain.unread == ()
    with pytest.raises(BadInput, match="accounting is not kept"):
        await ask("99999")
    stage.empty(cluster)
    move, shorten, *_ = long.findings[0].next_steps
    if refusals := stage.run_steps(cluster, [move]):
        # Slurm's own fault: for a job with no association, it returns whatever errno its thread last had.
        assert "Resource temporarily unavailable" in refusals[0]
        assert stage.run_steps(cluster, [shorten]) == []
    assert ids["long"] not in stage.run_dry(cluster)
