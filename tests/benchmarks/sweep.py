"""The sweep: on 32 real nodes beside clush, and over 10,000 simulated ones with the default settings.

In the simulation the bot's own work takes real time, and waiting is skipped.
"""

import asyncio
import os
import random
import selectors
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.node.sweep import NODES_AT_ONCE, SWEEPS_TO_COVER
from diagnostics.slurm.site import SlurmSite
from diagnostics.slurm.system import Slurm
from tests.benchmarks.probing import NODES, beside_clush
from tests.benchmarks.rig import megabytes, report
from tests.diagnostics.slurm.node.simulated import Simulated

SIMULATED_NODES = 10_000
LOGIN_AND_PROBES_SECONDS = (1.0, 3.0)  # drawn evenly
HANGING_SHARE, HANGING_SECONDS = 0.01, 37  # the deadlines of a login and of the slowest probe
CONTROLLER_SECONDS = 1.0


class SkipsWaiting(asyncio.SelectorEventLoop):
    def __init__(self):
        self.skipped = self.computing = 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout and not loop.computing:
                    loop.skipped += timeout
                    timeout = 0
                return super().select(timeout)

        super().__init__(Selector())

    def time(self):
        return super().time() + self.skipped

    def run_in_executor(self, *args):
        def done(_):
            self.computing -= 1

        self.computing += 1
        future = super().run_in_executor(*args)
        future.add_done_callback(done)
        return future


async def one_hour():
    chance = random.Random(1)

    def seconds(host):
        if host is None:
            return CONTROLLER_SECONDS
        return HANGING_SECONDS if chance.random() < HANGING_SHARE else chance.uniform(*LOGIN_AND_PROBES_SECONDS)

    cluster, clock = Simulated(SIMULATED_NODES, seconds), asyncio.get_running_loop().time
    system, passed, took = Slurm(cluster), set(), []
    for number in range(SWEEPS_TO_COVER):
        began = clock()
        passed.update((await system.early_warnings(number)).passed)
        took.append(clock() - began)
    assert passed == set(cluster.names)
    return (
        f"Sweep of {SIMULATED_NODES:,} simulated nodes: {SWEEPS_TO_COVER} sweeps, "
        f"the longest {max(took):.0f} s of its 600; "
        f"{cluster.visits.total():,} logins, {cluster.most_at_once} at once; "
        f"{cluster.asked_of_login.total():,} commands on the login host; {time.process_time():.0f} s of CPU, "
        f"{megabytes(os.getpid()):.0f} MB at most"
    )


def simulate():
    with asyncio.Runner(loop_factory=SkipsWaiting) as runner:
        return runner.run(one_hour())


async def sweep(system):
    assert not (await system.early_warnings(0)).findings


def main(version):
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that the memory is the sweep's alone
        print(fresh.submit(simulate).result(), flush=True)
    with Cluster(version, nodes=NODES) as cluster:
        site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config)
        first, _, clush, _ = asyncio.run(beside_clush(site, sweep, fan_out=NODES_AT_ONCE))
    report(f"Sweep of {NODES} nodes, logging in to each", first, clush)
