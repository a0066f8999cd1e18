"""The nodes that job outcomes accuse when two of eight are black holes, beside `slurmpast --nodes` on the same jobs."""

import asyncio
import json

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.system import Slurm
from tests.benchmarks.failed import SLURMPAST, install_slurmpast
from tests.live.connection import connected
from tests.live.failed import stage

FAULTS = {"node02": "chmod 755 /tmp", "node05": "rm /usr/lib/*/libsqlite3.so.0"}
WORK = "mktemp && python3 -c 'import sqlite3' && sleep 2"
TASKS = (15, 60)  # for each of two users, in a first and a second round


async def accused_by_drainbot(cluster):
    async with connected(cluster) as transport:
        return {node for finding in (await Slurm(transport).black_holes()).findings for node in finding.subjects}


def accused_by_slurmpast(cluster, options):
    printed = cluster.run("ctl", f"{SLURMPAST} --all-users --nodes --metric failure {options}")
    return {row["node"] for row in json.loads(printed)["nodes"]["rows"] if row["verdict"] == "worse"}


def main(version):
    with Cluster(version, nodes=stage.NODES) as cluster:
        install_slurmpast(cluster)
        stage.configure(cluster)
        for node, fault in FAULTS.items():
            cluster.run(node, fault)
        cluster.sbatch("-J broken -a 1-20 -w node07", "alice", "exit 1")  # which must accuse no node
        jobs = 20
        for tasks in TASKS:
            for user in ("alice", "bob"):
                cluster.sbatch(f"-J work -a 1-{tasks}", user, WORK)
            jobs += 2 * tasks
            cluster.wait_for("ctl", f"[ $(sacct -anXP -o End | grep -vc Unknown) = {jobs} ]", seconds=300)
            print(f"After {jobs} jobs, with {', '.join(FAULTS)} broken:")
            print(f"  drainbot accuses {sorted(asyncio.run(accused_by_drainbot(cluster)))}")
            for options in ("", "--all-workloads"):
                print(f"  slurmpast {options} accuses {sorted(accused_by_slurmpast(cluster, options))}", flush=True)
