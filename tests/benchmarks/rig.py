"""What the benchmarks share: a large cluster, a bot in front of it, and timing in turns."""

import asyncio
import re
import statistics
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from deploy.sandbox.bot import Bot
from deploy.sandbox.cluster import Cluster
from deploy.sandbox.slack import LocalSlack

ROUNDS = 7


@contextmanager
def large_cluster(version, nodes):
    """Yields it with the id of a job behind a limit."""
    with Cluster(version) as cluster:
        cluster.scale(nodes, 2 * nodes)
        cluster.run("ctl", "sacctmgr -i add qos capped GrpTRES=cpu=2 && sacctmgr -i modify user bob set qos+=capped")
        holder = cluster.sbatch("--qos=capped -c 2 -t 600", "bob", script="sleep 10h")
        cluster.wait_for("ctl", f"squeue -hj {holder} -o %T | grep RUNNING", seconds=300)
        yield cluster, cluster.sbatch("--qos=capped -c 2", "bob")


@asynccontextmanager
async def bot_on(cluster, extra_settings=""):
    with TemporaryDirectory() as folder:
        settings = Path(folder, "drainbot.toml")
        site = f'[clusters.lab]\nssh = "ctl"\nssh_config = "{cluster.ssh_config}"\n{extra_settings}'
        settings.write_text(f'state_dir = "{folder}/state"\n{site}')
        async with LocalSlack() as slack, Bot(settings, slack.env) as bot:
            await slack.connected()
            yield slack, bot


async def ask(slack, command, expected):
    slack.workspace.messages.clear()
    await slack.alice.command(command)
    async with asyncio.timeout(120):
        while not slack.messages(expected):
            await asyncio.sleep(0.002)  # the local Slack's own wait is too coarse to time by


async def shell(*words, stdin=b""):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*words, stdin=pipe, stdout=pipe, stderr=pipe)
    stdout, stderr = await process.communicate(stdin)
    assert process.returncode == 0, stderr.decode()
    return stdout


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def in_turns(*contenders, rounds=ROUNDS):
    """The median of the seconds that each returns. Taking turns spreads the controller's own work over all of them."""
    seconds = [[await contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*seconds, strict=True)]


def megabytes(pid, measure="VmHWM"):
    return int(re.search(rf"{measure}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def report(work, ours, baseline, unit="ms"):
    scale = 1000 if unit == "ms" else 1
    print(f"{work}: {ours * scale:,.0f} {unit} against {baseline * scale:,.0f}: {ours / baseline:.2f}x", flush=True)
