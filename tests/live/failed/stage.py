"""Stages jobs that fail, on a cluster that measures their use and kills for memory."""

import asyncio
import shlex
import subprocess
from dataclasses import dataclass

from deploy.sandbox.cluster.cluster import CLUSTERCTL
from diagnostics.slurm.failed.answer import why_failed
from diagnostics.viewer import UNRESTRICTED

# The sandbox has no memory cgroup to give to Slurm, so OverMemoryKill stands in for ConstrainRAMSpace.
SETTINGS = """
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
PreemptType=preempt/qos
PreemptMode=CANCEL
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=200000
"""
NODES = 8
# `again OPTION...` submits the case's script once more, and `running` and `ended` wait for the job in $id.
HELPERS = r"""set -e
as() { runuser -u "$1" -- "${@:2}"; }
again() { as "$user" sbatch --parsable "$@" job.sh | cut -d';' -f1; }
running() { until squeue -hj "${1:-$id}" -t R | grep -q .; do sleep 0.2; done; sleep 1; }
ended() { while squeue -hj "${1:-$id}" | grep -q .; do sleep 0.2; done; }
"""


@dataclass(frozen=True)
class Staged:
    name: str
    cause: str | None  # without `failure.`; None: no finding
    blame: str | None
    script: str
    options: str = "-p sound"
    nodes: str = ""  # those that are to be blamed
    then: str = ""  # bash, run as root in the job's folder
    says: str = ""  # in the summary, the detail or the first step
    user: str = "alice"

    def is_right(self, report):
        if not report.findings:
            return self.cause is None
        first = report.findings[0]
        accused = {node for finding in report.findings for node in finding.blamed_nodes}
        words = " ".join([first.summary, first.detail, *(f"{s.text} {s.command}" for s in first.next_steps)])
        expected = (f"failure.{self.cause}", self.blame, set(self.nodes.split()))
        return (first.cause, first.blame, accused) == expected and self.says in words


def configure(cluster, settings=SETTINGS):
    """Opens the homes, and adds the partition `sound`, whose nodes no case breaks."""
    text = (
        cluster.run("ctl", "cat /etc/slurm/slurm.conf")
        + settings
        + "PartitionName=sound Nodes=node[01-04] MaxTime=60\n"
    )
    for host in ("ctl", *cluster.nodes):
        cluster.write(host, "/etc/slurm/slurm.conf", text)
        cluster.run(host, "usermod -aG adm,systemd-journal oncall")
    cluster.run(
        "ctl",
        """chmod 755 /home/alice /home/bob
        sacctmgr -i add qos urgent Preempt=normal Priority=100; sacctmgr -i modify user bob set qos+=urgent
        systemctl restart slurmctld""",
    )
    for node in cluster.nodes:
        cluster.run(node, "systemctl restart slurmd")
    cluster.wait_for("ctl", "states=$(sinfo -hN -o %t) && ! grep -qE 'unk|\\*' <<<\"$states\"")


def copy_in(cluster, folder, target):
    with subprocess.Popen(["tar", "-C", folder, "-c", "."], stdout=subprocess.PIPE) as tar:
        unpack = [CLUSTERCTL, "exec", "ctl", f"mkdir {target}; tar -C {target} -x; chmod 755 {target}"]
        subprocess.run(["env", f"SANDBOX_NAME={cluster.name}", *unpack], stdin=tar.stdout, check=True)


def submit(cluster, cases):
    """Each job has a folder of its own. Returns their ids by name, once accounting has seen them all end."""
    lines = [HELPERS]
    for case in cases:
        folder, script = f"/home/{case.user}/{case.name}", shlex.quote(f"#!/bin/bash\n{case.script}\n")
        lines.append(
            f"""(user={case.user}; as $user mkdir {folder}; cd {folder}; as $user tee job.sh <<<{script} >/dev/null
            id=$(again {case.options}); {case.then or ":"}
            echo "staged {case.name} $id") &
            {"" if case.then else "wait $!"}"""
        )
    cluster.write("ctl", "/root/stage.sh", "\n".join([*lines, "wait"]))
    output = cluster.run("ctl", "timeout 300 bash /root/stage.sh >/root/staged 2>&1; cat /root/staged")
    ids = dict(line.split()[1:] for line in output.splitlines() if line.startswith("staged "))
    assert ids.keys() == {case.name for case in cases}, output
    # On 22.05, accounting has only a stub of a short job until the controller sends the rest, every 5 seconds.
    cluster.wait_for("ctl", f"sacct -nXPj {max(ids.values(), key=int)} -o SubmitLine | grep sbatch")
    settle(cluster)
    return ids


def settle(cluster):
    held = "squeue -h -t R,CG,PD -o %r | grep -vE 'Held|held|BeginTime|ReqNodeNotAvail|DOWN'"
    cluster.wait_for("ctl", f"! {held} && ! sacct -an -o State | grep RUNNING", seconds=150)
    cluster.wait_for("ctl", "sdiag | grep 'DBD Agent queue size: 0'")


async def ask(transport, job):
    """Again if the log came too late, as it can while other tests' clusters keep this machine busy."""
    for _ in range(3):
        report = await why_failed(transport, job, UNRESTRICTED)
        if not any("did not answer" in unread.why for unread in report.unread):
            break
    return report


async def ask_all(transport, ids):
    reports, names = {}, list(ids)
    for start in range(0, len(names), 4):
        batch = names[start : start + 4]
        reports |= zip(batch, await asyncio.gather(*(ask(transport, ids[name]) for name in batch)), strict=True)
    return reports


def wrong_answers(cases, reports):
    return [
        f"{case.name}: {[(f.cause, f.blame, f.blamed_nodes, f.summary, f.detail) for f in report.findings]}"
        f" {report.unread}"
        for case in cases
        if not case.is_right(report := reports[case.name])
    ]


def forget(cluster):
    """Makes the controller drop the jobs that have ended, as it does after five minutes."""
    for host in ("ctl", *cluster.nodes):
        cluster.run(host, "echo MinJobAge=2 >>/etc/slurm/slurm.conf")
    cluster.run("ctl", "scontrol reconfigure")
    cluster.wait_for("ctl", 'ended=$(squeue -h -t F,CD,CA,TO,NF,PR) && [ -z "$ended" ]')
