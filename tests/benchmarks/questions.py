"""Questions in Slack at 1,000 and 10,000 nodes, beside the same by hand."""

import asyncio
import random
import statistics
from functools import partial

from diagnostics.transport.shared import SHARE_SECONDS
from tests.benchmarks import crowd
from tests.benchmarks.rig import ask, bot_on, in_turns, large_cluster, megabytes, report, shell, timed

SIZES = (1000, 10_000)
ROUNDS = 40
ALL_NODES = "scontrol show node -o"
# The job, its partition, the limits and their use, and the running jobs that hold them.
BY_HAND = (
    "scontrol show job {job}; scontrol show partition batch; scontrol show assoc_mgr qos=capped flags=qos;"
    " scontrol show assoc_mgr users=bob flags=assoc; squeue --qos=capped -t RUNNING"
)


async def measure(cluster, job, nodes):
    async def uncached(command, expected):
        await asyncio.sleep(SHARE_SECONDS)
        return await timed(ask(slack, command, expected))

    def by_hand(line):
        return timed(shell("ssh", "-F", ssh_config, "ctl", line.format(job=job)))

    ssh_config, chance = cluster.ssh_config, random.Random(1)
    questions = {"/drain-report": ("nodes out", ALL_NODES), f"/why-pending {job}": ("QOS capped", BY_HAND)}
    async with bot_on(cluster) as (slack, bot):
        pairs = {}
        for command, (expected, line) in questions.items():
            await ask(slack, command, expected)  # connects
            pairs[command.split()[0]] = lambda c=command, e=expected: timed(ask(slack, c, e)), partial(by_hand, line)
        sides = [side for pair in pairs.values() for side in pair]
        alone, together = {side: [] for side in sides}, {name: [] for name in pairs}
        for _ in range(ROUNDS):
            # In random order and at random times, so that neither side keeps meeting the backfill pass.
            await asyncio.sleep(SHARE_SECONDS + chance.random())
            for side in chance.sample(sides, len(sides)):
                alone[side].append(await side())
            # The slowest runs are those that meet a pass. Only sides that start together meet the same ones.
            await asyncio.sleep(SHARE_SECONDS)
            for name in chance.sample(list(pairs), len(pairs)):
                together[name].append(await asyncio.gather(*(side() for side in pairs[name])))
        for name, pair in pairs.items():
            report(f"{nodes:,} nodes, {name}, median", *(statistics.median(alone[side]) for side in pair))
            slow = (sorted(seconds)[ROUNDS * 95 // 100 - 1] for seconds in zip(*together[name], strict=True))
            report(f"{nodes:,} nodes, {name}, 95th percentile", *slow)
        [owner] = await in_turns(lambda: uncached("/why-pending alice", "alice has"), rounds=3)
        silent = f"scontrol update NodeName=s[00001-{nodes:05}] State=DOWN Reason='Not responding'"
        await asyncio.to_thread(cluster.wait_for, "ctl", silent)
        all_out = await in_turns(lambda: uncached("/drain-report", "nodes out"), partial(by_hand, ALL_NODES))
        report(f"{nodes:,} nodes, /drain-report with all of them not responding", *all_out)
        return owner, megabytes(bot.process.pid)


def main(version):
    results = []
    for nodes in SIZES:
        with large_cluster(version, nodes) as (cluster, job):
            asyncio.run(crowd.measure(cluster, job, nodes))
            results.append(asyncio.run(measure(cluster, job, nodes)))
    (small, small_memory), (large, memory) = results
    report("Ten times the nodes and jobs, /why-pending for the owner of every job", large, small)
    report("Ten times the nodes and jobs, the bot's peak memory", memory, small_memory, "MB")
