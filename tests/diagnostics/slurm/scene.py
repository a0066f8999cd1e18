"""One cluster with every kind of outage, and what must be read from it, live or recorded."""

import shlex
from datetime import timedelta
from pathlib import Path

import pytest

from diagnostics.errors import BadInput
from diagnostics.slurm.client.nodes import read_nodes
from diagnostics.slurm.system import Slurm

REASON = '디스크 교체 "bay 3" | a=b it\'s State=IDLE [eve@1]\n   State=IDLE\nNodeName=node08 x\nReason=none'
EXTRA_NODES = """
NodeName=cloud[1-2] CPUs=2 State=CLOUD
NodeName=ghost NodeAddr=127.0.0.9 CPUs=8 Gres=gpu:a100:2,gpu:v100:1
NodeName=spare NodeAddr=127.0.0.10 CPUs=2 State=DOWN Reason="in no partition"
PartitionName=hidden Nodes=cloud[1-2],ghost Hidden=YES
NodeSet=everything Nodes=node[01-08]
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=100000
PrivateData=cloud
"""


def recording_of(version):
    return Path(__file__).parents[2] / "recordings" / "readers" / version / "outages.json"


def stage(cluster):
    for host in ["ctl", *cluster.nodes]:
        extra = EXTRA_NODES if cluster.version == "22.05" else EXTRA_NODES.replace("PrivateData=cloud\n", "")
        edit = "sed -i 's/^SlurmdTimeout=.*/SlurmdTimeout=90/' /etc/slurm/slurm.conf"
        cluster.run(host, f"{edit}; printf %s {shlex.quote(extra)} >>/etc/slurm/slurm.conf")
    cluster.run("ctl", "systemctl restart slurmctld")
    for node in cluster.nodes:
        cluster.run(node, "systemctl restart slurmd")
    cluster.wait_for("ctl", "[ $(sinfo -hNp batch -o %t | grep -cx idle) = 8 ]")
    cluster.break_("slurmd-stopped", "node07")
    cluster.break_("epilog-hang", "node06")
    cluster.break_("gres-conf", "node04")
    cluster.sbatch("-w node03")
    cluster.wait_for("ctl", "sinfo -hn node03 -o %t | grep -E 'mix|alloc'")
    cluster.run("ctl", f"scontrol update NodeName=node01 State=DRAIN Reason={shlex.quote(REASON)}")
    cluster.run("ctl", "scontrol update NodeName=node02 State=FAIL Reason=fan")
    cluster.run("ctl", "scontrol update NodeName=node03 State=DRAIN Reason='Kill task failed'")
    cluster.run("ctl", "scontrol update NodeName=node05 State=DOWN Reason=fan")
    cluster.run("ctl", "scontrol update NodeName=node08 Comment=$'x\\n   Reason=forged\\n   State=DOWN '")
    completing_for = "$(($(date +%s) - $(SLURM_TIME_FORMAT=%s squeue -ht CG -o %e)))"
    cluster.wait_for("ctl", f"[ {completing_for} -gt 31 ] && sinfo -hn node07 -o %t | grep -F 'idle*'")
    cluster.wait_for("ctl", "scontrol -a show node ghost | grep NOT_RESPONDING")


async def check_scene(transport):
    slurm = Slurm(transport)
    report = await slurm.drain_report("")
    found = {name: finding for finding in report.findings for name in finding.subjects}
    assert {name: (finding.cause, finding.resume) for name, finding in found.items()} == {
        "node01": ("node.admin-drain", "ask-owner"),
        "node02": ("node.admin-drain", "ask-owner"),
        "node03": ("node.kill-task-failed", "unknown"),
        "node04": ("node.gres-count", "will-fail"),
        "node05": ("node.admin-drain", "ask-owner"),
        "node06": ("node.stuck-completing", "unknown"),
        "node07": ("node.not-responding", "unknown"),
        "ghost": ("node.not-responding", "unknown"),
        "spare": ("node.admin-drain", "ask-owner"),
    }
    assert report.headline.startswith("9 of 12 nodes out · 24 CPUs · 5 GPUs")
    assert report.findings[0].cause == "node.not-responding"
    assert report.findings[-1].severity == "notice"
    assert found["node02"].subjects == ("node02", "node05")
    assert (found["node01"].outage.reason, found["node01"].outage.reason_by) == (REASON, "root")
    assert timedelta(0) <= report.read_at - found["node01"].outage.since < timedelta(minutes=10)
    assert found["spare"].outage.reason == "in no partition"

    nodes = await read_nodes(transport, "node[01-08],cloud1")
    states = ["drained", "fail", "draining", "inval", "down", "completing", "idle*", "idle", "idle~"]
    assert [node.state for node in nodes] == states
    assert nodes[7].reason == ""

    assert (await slurm.drain_report("short")).headline.startswith("2 of 2 nodes out")
    assert (await slurm.drain_report("hidden")).headline.startswith("1 of 3 nodes out")
    assert (await slurm.drain_report("node08")).findings == ()
    assert await slurm.listed(["node01", "ghost", "nope"]) == {"node01", "ghost"}
    for name in ["ALL", "everything", "node01,node99"]:
        with pytest.raises(BadInput, match=f"no node named {name.rpartition(',')[2]};"):
            await read_nodes(transport, name)
