"""Many faults at once, one to a node: the cause, the repair as printed, and whether a resume then holds."""

import time

import pytest

from deploy.sandbox.cluster import Cluster
from diagnostics import hostlist
from tests.diagnostics.slurm.node.scenes import WAVES, about, staged, wrong_once_mended, wrong_while_broken
from tests.live.node.staging import install_nvidia_smi, run_as_printed, side_by_side, wait_for_state

RESTART_THE_CONTROLLER = {"low-memory", "low-cpus"}
SLURMD_TIMEOUT = 30


def stage(cluster, scenes):
    def break_(node):
        for fault in scenes[node].faults.split():
            cluster.break_(fault, node)

    first = [node for node, scene in scenes.items() if RESTART_THE_CONTROLLER & set(scene.faults.split())]
    for node in first:
        break_(node)
    rest = [node for node in scenes if node not in first]
    for node in rest:
        wait_for_state(cluster, node, "^idle$")
    side_by_side(break_, rest)
    for node, scene in scenes.items():
        wait_for_state(cluster, node, scene.shows)
        if scene.faults == "epilog-hang":
            cluster.wait_for(node, "pgrep --older 60 -x epilog")


def mend(cluster, scenes, report):
    def by_hand(node):
        for fault in scenes[node].faults.split():
            cluster.mend(fault, node)

    side_by_side(by_hand, [node for node, scene in scenes.items() if not scene.printed])
    # The faults on a node first, as those of slurm.conf need the controller to reach it.
    printed = [finding for finding in report.findings if scenes[finding.subjects[0]].printed]
    for finding in sorted(printed, key=lambda finding: finding.cause in ("node.low-memory", "node.cpu-topology")):
        run_as_printed(cluster, finding)
    for node in scenes:
        cluster.wait_for(node, "scontrol show slurmd")
    cluster.wait_for("ctl", "sinfo && ! sinfo -ho %t | grep -E 'inval|comp|drng|unk'")


@pytest.mark.long
@pytest.mark.records
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("wave", WAVES)
async def test_each_fault_is_named_and_a_ready_node_stays_up(slurm_version, wave, ask):
    scenes = staged(wave)
    nodes = hostlist.fold(scenes)
    with Cluster(slurm_version, nodes=len(scenes)) as cluster:
        install_nvidia_smi(cluster, "node04")
        stage(cluster, scenes)
        plain = await ask(cluster, nodes, f"{wave}-plain")
        cluster.grant_journal()
        broken = await ask(cluster, nodes, f"{wave}-broken")
        assert wrong_while_broken(broken, wave) == {}
        assert wrong_while_broken(plain, wave, plain=True) == {}

        mend(cluster, scenes, broken)
        mended = await ask(cluster, nodes, f"{wave}-mended")
        still_out = set(cluster.run("ctl", "sinfo -hNR -o %N").split())
        assert wrong_once_mended(mended, wave, still_out) == {}

        ready = [node for node in sorted(still_out) if about(mended, node)[0].resume == "ready"]
        for finding in mended.findings:
            if finding.resume == "ready" and "resume" in finding.actions:
                resume = finding.next_steps[-1]
                cluster.run(resume.host, resume.command, resume.run_as)
        resumed = time.monotonic()
        for node in ready:
            wait_for_state(cluster, node, "^idle$")
        assert set(cluster.run("ctl", f"srun -w {','.join(ready)} -N {len(ready)} hostname", "alice").split()) == set(
            ready
        )
        time.sleep(max(0, resumed + SLURMD_TIMEOUT * 1.5 - time.monotonic()))  # a futile resume shows only after this
        assert {node: cluster.node_state(node) for node in ready} == dict.fromkeys(ready, "idle")
