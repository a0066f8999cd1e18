"""/why-node on 32 nodes through a jump host, beside clush running the same probe over a shared jump connection."""

import asyncio
import subprocess
from collections import defaultdict

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.script import Batch
from tests.benchmarks.rig import ROUNDS, in_turns, report, shell, timed

NODES = 32
HOSTLIST = f"node[01-{NODES}]"


class Watching:
    """Keeps the calls that each host is sent."""

    def __init__(self, transport):
        self.transport, self.calls = transport, defaultdict(list)

    async def run(self, calls, host=None):
        self.calls[host].extend(calls)
        return await self.transport.run(calls, host)


async def settled(work):
    """The nodes first get time to end the sessions of the run before, which would count against this one."""
    await asyncio.sleep(2)
    return await timed(work)


async def why_node(system):
    report = await system.why_node(HOSTLIST)
    assert not report.findings
    assert len(report.passed) == NODES - 1  # the node with GPUs has no nvidia-smi


async def beside_clush(site, work, fan_out=64, rounds=ROUNDS):
    """The seconds for the work with new connections and with kept ones, and for its probes by hand: those that run on
    the nodes, and all of them."""

    async def first_question():
        transport = site.transport()
        try:
            await site.system(transport).survey()  # connects to the jump host
            return await settled(work(site.system(transport)))
        finally:
            await transport.close()

    async def clush():
        reply = await shell(
            "clush", "-S", "-f", str(fan_out), "-o", f"-F {shared}", "-w", HOSTLIST, "sh -s", stdin=script
        )
        assert len({line.partition(b":")[0] for line in reply.splitlines()}) == NODES

    async def all_by_hand():
        await asyncio.gather(clush(), shell("ssh", "-F", shared, "ctl", "sh -s", stdin=on_controller))

    shared = site.ssh_config.with_name("shared_config")
    shared.write_text(f"Host ctl\n ControlPath {shared}.socket\n{site.ssh_config.read_text()}")
    kept = Watching(site.transport())
    with subprocess.Popen(["ssh", "-F", shared, "-MN", "ctl"]) as master:
        try:
            await work(system := site.system(kept))
            script, on_controller = (Batch(kept.calls[host], host).script() for host in ("node01", None))
            return await in_turns(
                first_question,
                lambda: settled(work(system)),
                lambda: settled(clush()),
                lambda: settled(all_by_hand()),
                rounds=rounds,
            )
        finally:
            master.terminate()
            await kept.transport.close()


def main(version):
    with Cluster(version, nodes=NODES) as cluster:
        site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config)
        first, again, clush, everything = asyncio.run(beside_clush(site, why_node, rounds=15))
    for probes, baseline in {"the nodes' probes": clush, "all probes": everything}.items():
        report(f"/why-node on {NODES} nodes, logging in to each, beside {probes}", first, baseline)
        report(f"/why-node on {NODES} nodes, asked again, beside {probes}", again, baseline)
