"""The demo's cluster: real faults, stuck and failed jobs, and a recording for machines that cannot boot one."""

from contextlib import suppress
from pathlib import Path

from bot import clusters
from bot.people.directory import TERMINAL
from bot.people.privacy import channel_viewer
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS, Subject
from deploy.sandbox.cluster import Cluster
from diagnostics.errors import Refusal
from diagnostics.hostlist import fold
from diagnostics.registry import KINDS
from diagnostics.transport.replay import Recorder

NODES = 8
PARTITIONS, USERS = ["batch", "short", "gpu"], ["alice", "bob"]
RECORDING = Path(__file__).with_name("cluster.json.gz")
# (owner, options). They are the cluster's first jobs, so their ids count from 1.
JOBS = [
    ("bob", "-J simulate -w node01,node06 -N2 --exclusive -t 8:00:00"),
    ("alice", "-J train -p short -t 3:00:00"),
    ("alice", "-J finetune -p gpu --gres=gpu:2"),
    ("alice", "-J evaluate --dependency=afterok:2"),
    ("bob", "-J sweep --qos=small -c 2"),
    ("bob", "-J plot -w node01"),
]
STUCK_JOB, FAILED_JOB = "2", "7"
BLACK_HOLE, BLACK_HOLE_FAULT = "node07", "tmp-mode"


def stage(cluster: Cluster) -> None:
    cluster.grant_admin()
    cluster.grant_journal()
    for node in ("node02", "node03"):
        cluster.break_("munge-log-owner", node)
    cluster.break_("gres-conf", "node04")
    cluster.run("ctl", "scontrol update NodeName=node05 State=DRAIN Reason='PSU swap, OPS-42'", user="oncall")
    cluster.run("ctl", "sacctmgr -i add qos small MaxTRESPerUser=cpu=1 && sacctmgr -i modify user bob set qos+=small")
    cluster.wait_for("ctl", r"[ $(sinfo -hNp batch -n node02,node03 -o %t | grep -c 'down\*') = 2 ]", seconds=300)
    for owner, options in JOBS:
        cluster.sbatch(options, owner, script="sleep 8h")
    cluster.wait_for("ctl", "squeue -hj 1 -o %T | grep RUNNING")
    cluster.sbatch("-J preprocess -w node08 -o /home/alice/slurm-%j.out", "alice", "echo Loading; tokenise train.csv")
    _make_a_black_hole(cluster)
    cluster.break_("failed-jobs", "node08")


def _make_a_black_hole(cluster: Cluster) -> None:
    """Slurm keeps the node in service, while two users' jobs fail there and pass on its neighbour."""
    cluster.break_(BLACK_HOLE_FAULT, BLACK_HOLE)
    for owner in ("alice", "bob"):
        for node in (BLACK_HOLE, "node08", BLACK_HOLE, BLACK_HOLE):
            cluster.sbatch(f"-J convert -w {node} -o /home/{owner}/slurm-%j.out", owner, "mktemp")
    cluster.wait_for("ctl", "[ $(sacct -anX -s CD,F -S now-1hour -E now --name convert | wc -l) = 8 ]")


async def record(cluster: Cluster, path: Path) -> None:
    """Asks what a visitor might."""
    site = KINDS["slurm"](kind="slurm", ssh=("ctl",), ssh_config=cluster.ssh_config)
    recorder = Recorder(site.transport(), site.kind)
    asked = clusters.Cluster("hpc1", site, recorder)
    try:
        groups = [fold(finding.subjects) for finding in (await asked.system.drain_report("")).findings]
        listed = cluster.run("ctl", "sacct -anXP -S now-1day -o JobID").split()
        jobs = [*dict.fromkeys(job.partition("_")[0] for job in listed), "99999"]
        subjects = {
            Subject.NODES: [*groups, *cluster.nodes, "node[02-04]", "node2", "node77"],
            Subject.SCOPE: ["", *PARTITIONS, *cluster.nodes],
            Subject.PARTITION: [""],
            Subject.JOB: ["", *USERS, *jobs],
            Subject.USER: USERS,
        }
        for question in QUESTIONS.values():
            for subject in subjects.get(question.subject, ()):
                with suppress(Refusal):
                    await answer(question, asked, subject, asker=TERMINAL, ledger=None)
        await channel_viewer(asked)
        await asked.system.listed(cluster.nodes)
        await asked.system.users()
    finally:
        await asked.close()
    recorder.save(path)
