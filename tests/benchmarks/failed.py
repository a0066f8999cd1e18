"""why-failed beside slurmpast on the same staged jobs, and on a log of 1 GB beside a small one.

`python -m tests.benchmarks.failed ENVIRONMENT` stages real PyTorch and Open MPI jobs instead. Make the environment with
`micromamba create -p ENVIRONMENT -c conda-forge pytorch-cpu numpy openmpi mpi4py`.
"""

import asyncio
import json
import subprocess
import sys
from tempfile import TemporaryDirectory

from deploy.sandbox.cluster import VERSIONS, Cluster
from diagnostics.slurm.failed.answer import why_failed
from diagnostics.viewer import UNRESTRICTED
from tests.benchmarks.rig import in_turns, report, shell, timed
from tests.live.connection import connected
from tests.live.failed import cases, pytorch, stage
from tests.live.failed.stage import Staged

SLURMPAST = "PYTHONPATH=/home/slurmpast python3 -m slurmpast --json"
# The causes that each of its findings counts for. Any finding counts, not only the first, and a quoted traceback
# counts for whatever it shows.
CREDITED = {
    "host-oom": {"out-of-memory"},
    "rss-above-limit": {"out-of-memory"},
    "node-failed": {"node-failure"},
    "deadline": {"deadline"},
    "preempted": {"preempted"},
    "command-not-found": {"not-found"},
    "import-error": {"not-found"},
    "sigkill": {"killed"},
    "signal-kill": {"killed", "crash", "illegal-instruction"},
    "cuda-oom": {"gpu-out-of-memory"},
    "nccl": {"network"},
    "timeout-hang": {"time-limit"},
    "timeout-real": {"time-limit"},
    "cancelled": {"cancelled"},
    "cancelled-by-other": {"cancelled"},
    "log-tail": {"unknown"},
    "traceback": {"program-error", "not-found", "permission", "filesystem", "network", "disk-full"},
}
LOGS = [
    Staged(name, "program-error", "job", f"yes 'step 1234 loss 0.5678 lr 3e-4' | head -c {size}; echo; python3 -c 1/0")
    for name, size in (("small-log", "2K"), ("large-log", "1G"))
]


def install_slurmpast(cluster):
    with TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "-q", "--target", folder, "slurmpast==0.9.0"]
        subprocess.run(pip, check=True)
        stage.copy_in(cluster, folder, "/home/slurmpast")


def main(version, environment=None):
    scene = pytorch if environment else cases
    with Cluster(version, nodes=stage.NODES) as cluster:
        install_slurmpast(cluster)
        stage.configure(cluster)
        scene.prepare(cluster, *filter(None, [environment]))
        ids = stage.submit(cluster, scene.CASES)
        asyncio.run(compare_answers(cluster, scene.CASES, ids))
        asyncio.run(compare_times(cluster, stage.submit(cluster, LOGS)))


async def compare_answers(cluster, staged, ids):
    async with connected(cluster) as transport:
        reports = await stage.ask_all(transport, ids)
    failures = [case for case in staged if case.cause]
    theirs = {case.name: slurmpast_findings(cluster, case.user, ids[case.name]) for case in failures}
    firsts = {name: report.findings[0] for name, report in reports.items() if report.findings}
    ours = sum(case.name in firsts and firsts[case.name].cause == f"failure.{case.cause}" for case in failures)
    named = sum(any(case.cause in CREDITED.get(each["code"], ()) for each in theirs[case.name]) for case in failures)
    print(f"causes named, of {len(failures)}: {ours} against slurmpast's {named}")
    guilty = [case for case in failures if case.nodes]
    ours = sum(case.name in firsts and firsts[case.name].blamed_nodes == (case.nodes,) for case in guilty)
    named = sum(any(each["code"] in ("node-failed", "node-history") for each in theirs[case.name]) for case in guilty)
    print(f"guilty nodes named, of {len(guilty)}: {ours} against slurmpast's {named}")
    accused = sum(bool(set(firsts[c.name].blamed_nodes) - set(c.nodes.split())) for c in staged if c.name in firsts)
    print(f"answers that accuse a sound node: {accused}", *stage.wrong_answers(staged, reports), sep="\n", flush=True)


def slurmpast_findings(cluster, user, job):
    """It runs as the job's owner, as it is meant to."""
    printed = cluster.run("ctl", f"cd; {SLURMPAST} {job}", user=user, check=False)
    return [finding for each in json.loads(printed or "{}").get("jobs", []) for finding in each["findings"]]


async def compare_times(cluster, ids):
    async with connected(cluster) as transport:
        small, large = await in_turns(
            *(lambda job=ids[case.name]: timed(why_failed(transport, job, UNRESTRICTED)) for case in LOGS), rounds=11
        )
        assert not stage.wrong_answers(LOGS, await stage.ask_all(transport, ids))
        report("a job with a 1 GB log, against one with 2 kB", large, small)
        job, ssh = ids["small-log"], ["ssh", "-F", str(cluster.ssh_config), "ctl"]
        command = [sys.executable, "-c", "from handlers.cli.main import main; main()", "why-failed", job]
        bot, terminal, theirs = await in_turns(
            lambda: timed(why_failed(transport, job, UNRESTRICTED)),
            lambda: timed(shell(*command, "--ssh", "ctl", "--ssh-config", str(cluster.ssh_config))),
            lambda: timed(shell(*ssh, f"{SLURMPAST} -u alice {job} | grep traceback")),
        )
    report("one job in a running bot, against slurmpast over SSH", bot, theirs)
    report("one job with drainbot why-failed, against slurmpast over SSH", terminal, theirs)


if __name__ == "__main__":
    main(VERSIONS[1], sys.argv[1])
