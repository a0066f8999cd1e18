"""Fifty people ask about fifty jobs at once. And a cluster in a federation."""

import asyncio
import re

import pytest

from diagnostics.slurm.pending.answer import why_pending
from diagnostics.slurm.system import Slurm
from diagnostics.transport.shared import SharedReads
from tests.live.connection import connected
from tests.live.pending import stage

pytestmark = pytest.mark.long

KINDS = (
    "alice",
    "bob -p short -t 20",
    "alice -p gpu --gres=gpu:1",
    "bob -p short -t 60",
    "alice -H",
    "bob -L matlab:2",
    "alice -d afterok:$job0",
    "bob -a 1-9 -x node01",
    "alice -N2 --mem-per-cpu=200",
    "bob -n1 : -n1",
)


def rpcs(cluster):
    return int(re.search(r"oncall .*?count:(\d+)", cluster.run("ctl", "sdiag; sdiag --reset"))[1])


async def test_a_crowd_costs_little_more_than_one_and_gets_the_same_answers(cluster, slurm_version):
    stage.configure(cluster, "$a SlurmctldParameters=rl_enable" if slurm_version >= "23.02" else "")
    cluster.run("ctl", "runuser -u bob -- salloc -Q --no-shell -J filler -N4 --exclusive -L matlab -t 60")
    ids = stage.stage(cluster, "\n".join(f"submit job{n} {KINDS[n % len(KINDS)]}" for n in range(50)))
    stage.await_passes(cluster)
    async with connected(cluster) as transport:
        cluster.run("ctl", "sdiag --reset")
        await Slurm(SharedReads(transport)).why_pending(ids["job0"])
        one = rpcs(cluster)

        async def ask(job, delay):
            await asyncio.sleep(delay)
            return await slurm.why_pending(job)

        slurm = Slurm(SharedReads(transport))
        together = await asyncio.gather(*(ask(job, n / 100) for n, job in enumerate(ids.values())))
        fifty = rpcs(cluster)
        await asyncio.gather(*(slurm.job_phases([job]) for job in ids.values()))  # as a plain question begins
        assert rpcs(cluster) <= one
        stage.configure(cluster, "/rl_enable/d")
        alone = [await why_pending(transport, job) for job in list(ids.values())[-len(KINDS) :]]
    print(f"\nSlurm {slurm_version}: {fifty} RPCs for fifty jobs, and {one} for one")
    assert len(together) == 50
    assert all(report.findings and not report.unread for report in together)
    assert fifty <= 3 * one
    assert [report.findings[0].summary for report in together[-len(KINDS) :]] == [
        report.findings[0].summary for report in alone
    ]


async def test_a_federation_is_asked_about_this_cluster_alone(cluster):
    cluster.run("ctl", "scancel -u alice; scancel -u bob; sacctmgr -Qi add federation all clusters=lab")
    stage.configure(cluster, "$a FederationParameters=fed_display")
    cluster.wait_for("ctl", "scontrol show federation | grep -q lab")
    cluster.run("ctl", "scontrol update NodeName=node04 State=DRAIN Reason=fan")
    job = stage.stage(cluster, "submit job alice -p gpu")["job"]
    async with connected(cluster) as transport:
        slurm = Slurm(transport)
        assert int(job) > 2**26
        assert (await slurm.why_pending(job)).findings[0].diagnose == ("node04",)
        assert (await slurm.drain_report("gpu")).findings[0].subjects == ("node04",)
