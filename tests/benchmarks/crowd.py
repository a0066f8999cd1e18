"""What fifty people who ask at once cost the controller, beside what one does."""

import asyncio
import re

from diagnostics.transport.shared import SHARE_SECONDS
from tests.benchmarks.rig import ask, bot_on, report


async def rpcs(cluster, slack, commands, expected):
    """How many the controller served, and the seconds that they took it."""
    await asyncio.sleep(SHARE_SECONDS)
    await asyncio.to_thread(cluster.run, "ctl", "sdiag --reset")
    answers = len(slack.messages(expected)) + len(commands)
    await asyncio.gather(*map(slack.alice.command, commands))
    await slack.until(lambda: len(slack.messages(expected)) == answers, within=120)
    sdiag = await asyncio.to_thread(cluster.run, "ctl", "sdiag")
    count, microseconds = re.search(r"oncall .*?count:(\d+).*?total_time:(\d+)", sdiag).groups()
    return int(count), int(microseconds) / 1e6


async def measure(cluster, job, nodes):
    crowds = {
        "/drain-report": (["/drain-report"] * 50, "nodes out"),
        "/why-pending on one job": ([f"/why-pending {job}"] * 50, "QOS capped"),
        "/why-pending on 50 different jobs": ([f"/why-pending {n}" for n in range(1, 51)], "Job "),
    }
    async with bot_on(cluster) as (slack, _):
        for work, (commands, expected) in crowds.items():
            await ask(slack, commands[0], expected)  # connects
            fifty, one = [await rpcs(cluster, slack, each, expected) for each in (commands, commands[:1])]
            report(f"{nodes:,} nodes, 50 people, {work}", fifty[0], one[0], "RPCs")
            report(f"{nodes:,} nodes, 50 people, {work}, the controller's time", fifty[1], one[1])
