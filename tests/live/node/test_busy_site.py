"""why-node on an ordinary busy site. Each answer was written down (model-labelled) before the first run."""

import pytest

from deploy.sandbox.cluster import Cluster
from tests.live.node.silent import FAULTS, HELD, HOG, LATER_FAULTS, STOP, as_unit, equip, staged
from tests.live.node.staging import drained, wait_for_state

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def cluster(slurm_version):
    with Cluster(slurm_version, nodes=8) as booted:
        equip(booted)
        for node, user in (("node01", "alice"), ("node03", "bob"), ("node05", "alice")):
            booted.sbatch(f"-w {node} -t 120", user, "sleep 7000")
        booted.wait_for("ctl", "[ $(squeue -ht running | wc -l) = 3 ]")
        yield booted


@pytest.fixture
def told(cluster, ask):
    async def told(node):
        report = await ask(cluster, node)
        return [finding.cause for finding in report.findings], {finding.resume for finding in report.findings}, report

    return told


async def test_a_person_drains_a_node_that_still_runs_a_job(cluster, told):
    with drained(cluster, "node05", "kim: swap DIMM B2 on Friday"):
        causes, verdicts, report = await told("node05")
    assert (causes, verdicts) == (["node.admin-drain"], {"ask-owner"})
    assert "alice's job" in report.findings[0].detail


async def test_a_health_script_reported_an_xid_and_the_gpus_now_look_well(cluster, told):
    with drained(cluster, "node02", "gpu-health: Xid 79 GPU has fallen off the bus"):
        assert (await told("node02"))[:2] == (["gpu.fallen-off-bus"], {"unknown"})


async def test_one_slow_kill_beside_a_job_that_still_runs(cluster, told):
    with drained(cluster, "node03", "Kill task failed"):
        assert (await told("node03"))[:2] == (["node.recovered"], {"ready"})


async def test_a_job_has_left_a_process_that_holds_memory(cluster, told):
    with staged(cluster, {"node06": LATER_FAULTS["left-by-a-job"]}), drained(cluster, "node06", "Kill task failed"):
        assert (await told("node06"))[:2] == (["node.stray-processes"], {"will-fail"})


async def test_nhc_drained_a_node_whose_scratch_is_still_missing(cluster, told):
    reason = "NHC: check_fs_mount:  /scratch not mounted"
    with staged(cluster, {"node07": FAULTS["mount-not-in-fstab"]}), drained(cluster, "node07", reason):
        causes, verdicts, report = await told("node07")
    assert causes[0] in ("node.health-check", "node.mount-missing")
    assert (verdicts, "/scratch" in report.findings[0].summary) == ({"will-fail"}, True)


async def test_a_user_works_over_ssh_inside_an_allocation(cluster, told):
    cluster.run("ctl", "salloc --no-shell -J by-hand -w node06 --mem 400", "bob")
    cluster.run("node06", f"{as_unit(HOG, 'bob')}; {HELD}")
    try:
        causes, _, report = await told("node06")
    finally:
        cluster.run("node06", f"{STOP}; scancel -n by-hand")
    assert (causes, report.headline) == ([], "No fault found on node06.")


async def test_hyperpod_is_to_replace_a_node(cluster, told):
    cluster.run("ctl", "scontrol update NodeName=node04 State=FAIL Reason=Action:Replace")
    try:
        assert (await told("node04"))[:2] == (["node.being-replaced"], {"unknown"})
    finally:
        cluster.run("ctl", "scontrol update NodeName=node04 State=RESUME")


async def test_a_gpu_is_back_but_under_another_driver(cluster, told):
    reason = "gres/gpu count reported lower than configured (1 < 2)"
    with staged(cluster, {"node02": FAULTS["gpu-driver"]}), drained(cluster, "node02", reason):
        assert (await told("node02"))[:2] == (["node.recovered", "node.software-differs"], {"ready"})


async def test_a_black_hole_was_drained_by_hand_and_its_tmp_mended(cluster, told):
    def run_jobs(node, each):
        for user in ("alice", "bob"):
            cluster.run("ctl", each * f"sbatch -W -D / -o /dev/null -J work -w {node} --wrap mktemp & " + "wait", user)

    run_jobs("node06", 1)
    with staged(cluster, {"node07": FAULTS["tmp-mode"]}):
        run_jobs("node07", 4)
    cluster.wait_for("ctl", "[ $(sacct -anXP -s F -S now-1hours -E now -o SubmitLine | grep -c mktemp) = 8 ]")
    with drained(cluster, "node07", "eats jobs"):
        assert (await told("node07"))[:2] == (["node.black-hole", "node.admin-drain"], {"ask-owner"})


async def test_a_node_reboots_and_comes_back_without_its_mounts_and_links(cluster, told):
    cluster.reboot("node08")
    wait_for_state(cluster, "node08", "^down$")
    causes, verdicts, _ = await told("node08")
    assert (set(causes), verdicts) == (
        {"node.mount-missing", "node.link-down", "node.unexpected-reboot"},
        {"will-fail"},
    )
