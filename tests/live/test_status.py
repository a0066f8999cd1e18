"""`status`, `jobs` and Tell me when, on a real cluster."""

import asyncio
from functools import partial

import pytest

from bot import clusters, following
from diagnostics.slurm.site import SlurmSite
from diagnostics.status import Usage, UserLoad
from diagnostics.transport.shared import SharedReads
from diagnostics.viewer import UNRESTRICTED, Private, Viewer
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401
from tests.handlers.slack.rig import Counted, bot_on


@pytest.fixture
async def transport(cluster):
    opened = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config).transport()
    yield opened
    await opened.close()
    cluster.run("ctl", "scancel --user alice; scancel --user bob")


async def test_status_counts_what_slurm_does_and_hides_what_it_would(cluster, transport):
    slurm = SlurmSite().system(transport)
    well = await slurm.status("", UNRESTRICTED)
    assert (well.headline, well.nodes, well.gpus) == (
        "none of 4 nodes out, no job found stuck",
        Usage(idle=4),
        Usage(idle=2),
    )

    holder = cluster.sbatch("-J train -p gpu --gres=gpu:1 -t 30", "bob")
    stuck = cluster.sbatch("-p short -t 3:00:00 -a 1-9", "alice")
    cluster.wait_for("ctl", f"squeue -hj {holder} -t R | grep .")
    cluster.run(
        "ctl",
        """scontrol update NodeName=node02 State=DRAIN Reason=fan
        scontrol create reservation ReservationName=bios Users=root Flags=MAINT StartTime=now+2days \
            Duration=60 Nodes=node03
        scontrol create PartitionName=old Nodes=node01 State=DOWN""",
    )
    status = await slurm.status("", UNRESTRICTED)
    assert status.headline == "1 of 4 nodes out, 1 partition closed, 1 job stuck"
    assert (status.nodes, status.gpus) == (Usage(in_use=1, idle=2, out=1), Usage(in_use=1, idle=1))
    bob = UserLoad(user="bob", running=1, suspended=0, pending=0, gpus=1)
    assert status.users == (bob, UserLoad(user="alice", running=0, suspended=0, pending=1, gpus=0))
    assert ([each.subjects for each in status.findings], status.unread) == ([(stuck,)], ())
    assert [(each.name, each.nodes) for each in status.maintenance] == [("bios", "node03")]

    gpu = await slurm.status("gpu", UNRESTRICTED)
    assert (gpu.nodes, gpu.users, gpu.findings, gpu.maintenance) == (Usage(in_use=1), (bob,), (), ())
    assert f'Job {holder} ("train") is running on node04' in (await slurm.jobs_of("bob", UNRESTRICTED)).detail

    hidden = await slurm.status("", Viewer(hidden=frozenset({Private.JOBS, Private.RESERVATIONS}), user="alice"))
    assert (hidden.gpus, len(hidden.maintenance)) == (status.gpus, 1)
    assert not any(name in repr(hidden) for name in ("bob", "train", "bios"))


async def test_followers_hear_once_of_a_start_and_an_end_across_a_restart(cluster, transport, ledger, monkeypatch):  # noqa: F811
    monkeypatch.setattr(following, "POLL_SECONDS", 0.2)
    monkeypatch.setattr(clusters, "SharedReads", partial(SharedReads, seconds=0.1))
    counted = Counted(transport)

    script = "until [ -e ~/go ]; do sleep 0.2; done; exit 3"
    array, other = cluster.sbatch("-H -t 5 -a 1-2", "alice", script), cluster.sbatch("-H -t 5", "bob")
    async with bot_on(ledger, {"hpc1": counted}, loops=True) as slack:
        for person, job in ((slack.alice, array), (slack.bob, array), (slack.bob, other)):
            await person.command(f"/why-pending {job}")
            await person.click(
                await slack.message(f"Job {job} is", only_for=person, button="Tell me when"), "Tell me when"
            )
            promise = await slack.message(f"when job {job} starts", only_for=person)
        await slack.until(lambda: any(dict(call.args).get("job") == f"{array},{other}" for call in counted.reads))
        await slack.bob.click(promise, "Stop following")
        await slack.message(f"no longer follow job {other}")

    async with bot_on(ledger, {"hpc1": counted}, loops=True) as slack:
        await asyncio.to_thread(cluster.run, "ctl", f"scontrol release {array}; scancel {other}")
        for person in (slack.alice, slack.bob):
            started = await slack.message(f"Job {array} has started", direct_to=person, within=90)
        await asyncio.to_thread(cluster.run, "ctl", "touch ~/go", "alice")
        for person in (slack.alice, slack.bob):
            await slack.message("failed", direct_to=person, after=started, within=90)
        assert len(slack.messages()) == 4
