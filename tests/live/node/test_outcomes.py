"""Black holes, draining nodes and maintenance, from real jobs."""

import pytest

from diagnostics.errors import CannotAnswer
from diagnostics.slurm.site import SlurmSite


@pytest.fixture
async def slurm(cluster):
    site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config)
    transport = site.transport()
    yield site.system(transport)
    await transport.close()


def run_all(cluster, *submissions):
    """Until accounting lists each among the ended jobs, with its command line."""
    ended = "sacct -anXP -s CD,F -S now-1hours -E now -o JobID,SubmitLine"
    for job in [cluster.sbatch(*submission) for submission in submissions]:
        cluster.wait_for("ctl", f"{ended} | grep -E '^{job}(_[0-9]+)?[|].'")
    cluster.wait_for("ctl", "! squeue -h | grep . && ! sacct -anXP -o SubmitLine,End | grep -E '^[|]|Unknown'")


async def test_a_black_hole_is_told_from_a_broken_array_and_ends_with_its_repair(cluster, slurm):
    run_all(cluster, ("-a 1-8 -w node01", "alice", "exit 3"))
    assert (await slurm.black_holes()).findings == ()

    cluster.run("node02", "chmod 755 /tmp")
    run_all(cluster, *((f"-w node0{node}", "bob", "mktemp") for node in (2, 3, 2, 4, 2, 2, 2)))
    report = await slurm.black_holes()
    assert not report.unread
    [finding] = report.findings
    assert finding.summary.startswith("node02 has failed 5 jobs of 1 user in ")
    assert "The same work runs well on node[03-04]." in finding.detail
    assert slurm.outcomes.failed_on("node02") == 5
    assert (await slurm.outcomes.judge()).headline == "15 jobs of the last 28 days"

    cluster.run("ctl", "scontrol update NodeName=node02 State=DRAIN Reason=tmp")
    assert (await slurm.black_holes()).findings == ()
    cluster.run("node02", "chmod 1777 /tmp")
    cluster.run("ctl", "sleep 1; scontrol update NodeName=node02 State=RESUME")
    cluster.wait_for("ctl", "sacctmgr -nP show event nodes=node02 format=TimeEnd | grep ^2")
    assert (await slurm.black_holes()).findings == ()


async def test_the_drain_report_names_what_keeps_a_node_and_what_overruns_a_maintenance(cluster, slurm):
    long, short = cluster.sbatch("-w node01 -t 600", "alice"), cluster.sbatch("-w node03 -t 10", "bob")
    cluster.wait_for("ctl", "[ $(squeue -ht R | wc -l) = 2 ]")
    reserve = "scontrol create reservation Users=root Flags=MAINT,IGNORE_JOBS Duration=60"
    cluster.run(
        "ctl",
        f"""scontrol update NodeName=node03 State=DRAIN Reason=fan
        {reserve} ReservationName=firmware StartTime=now+3hours Nodes=node[01-03]
        {reserve} ReservationName=drainbot-test-node04 StartTime=now Nodes=node04""",
    )
    cluster.wait_for("ctl", "scontrol show node node04 | grep MAINT")
    found = {finding.cause: finding for finding in (await slurm.drain_report("")).findings}
    assert f"bob's job {short} (until " in found["node.admin-drain"].detail
    assert "Empty by " in found["node.admin-drain"].detail
    assert found["cluster.maintenance"].summary == "Maintenance firmware takes 3 nodes in 2 h."
    assert f"Would run into it: alice's job {long} (until " in found["cluster.maintenance"].detail
    assert "bob" not in found["cluster.maintenance"].detail
    assert found["node.fenced"].subjects == ("node04",)
    assert {node.name: node.cause for node in (await slurm.survey()).out}["node04"] == "node.fenced"
    assert [finding.cause for finding in (await slurm.drain_report("gpu")).findings] == ["node.fenced"]


@pytest.mark.long
async def test_a_frozen_controller_leaves_the_last_read_and_is_asked_again_when_it_wakes(cluster, slurm):
    before = (await slurm.drain_report("")).headline
    cluster.run("ctl", "systemctl kill -s STOP slurmctld")
    try:
        assert (await slurm.drain_report("")).headline.startswith("slurmctld is not answering")
        with pytest.raises(CannotAnswer, match="not answering"):
            await slurm.why_pending("1")
    finally:
        cluster.run("ctl", "systemctl kill -s CONT slurmctld")
    cluster.wait_for("ctl", "sinfo")
    assert (await slurm.drain_report("")).headline.partition(" · ")[0] == before.partition(" · ")[0]
