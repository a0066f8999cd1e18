"""Ten minutes of mixed questions at 10,000 nodes, with slurmctld frozen from the third minute to the eighth.

The watcher and its sweep are on, 500 jobs are followed, and accounting holds a million jobs.
"""

import asyncio
import random
import statistics
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from bot.ledger import follows
from bot.ledger.follows import Follow
from bot.services import ledger_of
from bot.settings import load_settings
from diagnostics.slurm.node.outcomes.history import DAY, DAYS
from handlers.slack.dispatcher import MOST_AT_ONCE
from tests.benchmarks import outcomes
from tests.benchmarks.rig import bot_on, large_cluster, megabytes, timed

MINUTES, FROZEN, BURST, A_SECOND = 10, range(2, 8), 4, 3
NOTICE_SECONDS = 20  # Slurm's own commands wait this long before they give up on a frozen controller
FOLLOWED = 500
UNASKED_SECONDS = 120
PASTE = "slurmd: error: Munge decode failed: Expired credential\n" * 50


def question(chance, job):
    return chance.choices(
        [
            "/drain-report",
            f"/why-pending {job}",
            f"/why-pending {chance.randint(1, 20_000)}",
            f"/why-node node0{chance.randint(1, 4)}",
            f"/drainbot explain {PASTE}",
            "/drainbot audit",
            "/why-pending alice",
        ],
        weights=[30, 20, 20, 10, 10, 9, 1],
    )[0]


async def measure(cluster, job):
    chance, acks, began = random.Random(1), [], []
    async with bot_on(cluster, "watch_seconds = 30") as (slack, bot):
        async with ledger_of(load_settings(bot.settings)) as ledger:
            for number in range(1, FOLLOWED + 1):
                await follows.add(ledger, Follow(user=slack.alice.id, cluster="lab", job=str(number)))
        await asyncio.sleep(UNASKED_SECONDS)
        print(f"Before any question: peak {megabytes(bot.process.pid):.0f} MB", flush=True)

        def send():
            acks.append(asyncio.create_task(timed(slack.alice.command(question(chance, job)))))

        for minute in range(MINUTES):
            frozen = minute in FROZEN
            await asyncio.to_thread(cluster.run, "ctl", f"systemctl kill -s {'STOP' if frozen else 'CONT'} slurmctld")
            began.append(time.time())
            for _ in range(2 * MOST_AT_ONCE if minute == BURST else 0):  # more than the bot works on at once
                send()
            for _ in range(60 * A_SECOND):
                send()
                await asyncio.sleep(1 / A_SECOND)
            files = len(list(Path(f"/proc/{bot.process.pid}/fd").iterdir()))
            state = "frozen" if frozen else "answering"
            memory = megabytes(bot.process.pid, "VmRSS")
            print(f"Minute {minute + 1}, {state}: {memory:.0f} MB, {files} open files", flush=True)
        slowest = max(await asyncio.gather(*acks))
        peak = megabytes(bot.process.pid)
        await bot.stop()
        print(f"{len(acks):,} commands; slowest ack {slowest:.2f} s; peak {peak:.0f} MB; violations {slack.violations}")
        frozen_from, thawed_at = began[FROZEN.start], began[FROZEN.stop]
        ends = defaultdict(list)
        for name in ("answered", "refused", "failed"):
            for event in bot.events(name):
                asked = datetime.fromisoformat(event["timestamp"]).timestamp() - event["seconds"]
                state = "Frozen" if frozen_from <= asked < thawed_at else "Answering"
                state = "Just frozen" if frozen_from <= asked < frozen_from + NOTICE_SECONDS else state
                ends[f"{state}: {event['wish'].split()[0]} {name} {event.get('why', '')[:40]}"].append(event["seconds"])
        for end, seconds in sorted(ends.items()):
            median, late = statistics.median(seconds), sum(taken > 3 for taken in seconds)
            print(f"{end}: {len(seconds):,}, median {median:.2f} s, slowest {max(seconds):.1f} s, {late} over 3 s")


def main(version):
    with large_cluster(version, 10_000) as (cluster, job):
        outcomes.add_jobs(cluster, 100_000, outcomes.JOBS, DAYS * DAY)
        asyncio.run(measure(cluster, job))
