"""Tell me when: follows jobs for people, and says when each starts and when it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from bot.clusters import Cluster, Clusters
from bot.ledger import follows
from bot.ledger.follows import Follow
from bot.ledger.store import Ledger
from diagnostics.errors import BadInput, Refusal
from diagnostics.system import JobPhase

POLL_SECONDS = 30.0
MOST_FOR_ONE = 50
MOST_IN_ALL = 2000

Tell = Callable[[Follow, JobPhase], Awaitable[None]]  # if it raises a Refusal, the next poll calls it again

log = structlog.get_logger()


async def start_following(ledger: Ledger, follow: Follow) -> None:
    others = [each for each in await follows.all_follows(ledger) if each.field != follow.field]
    if sum(each.user == follow.user for each in others) >= MOST_FOR_ONE:
        raise BadInput(f"You already follow {MOST_FOR_ONE} jobs; unfollow some first.")
    if len(others) >= MOST_IN_ALL:
        raise BadInput(f"I already follow {MOST_IN_ALL:,} jobs; use sbatch --mail-type for this one.")
    await follows.add(ledger, follow)


async def keep_following(ledger: Ledger, clusters: Clusters, tell: Tell) -> None:
    """Each cluster has a loop of its own, so that one that hangs delays no other."""

    async def keep_polling(cluster: Cluster) -> None:
        while True:
            try:
                await poll(ledger, cluster, tell)
            except Refusal as refusal:
                log.warning("followed jobs not read", cluster=cluster.name, why=str(refusal))
            await asyncio.sleep(POLL_SECONDS)

    async with asyncio.TaskGroup() as loops:
        for cluster in clusters.values():
            loops.create_task(keep_polling(cluster))


async def poll(ledger: Ledger, cluster: Cluster, tell: Tell) -> None:
    """One query for all followers. A message is sent before it is recorded, so a crash repeats it and loses none."""
    here = [follow for follow in await follows.all_follows(ledger) if follow.cluster == cluster.name]
    phases = await cluster.system.job_phases({follow.job for follow in here}) if here else {}
    for follow in here:
        phase = phases[follow.job]
        if phase is JobPhase.PENDING or (phase is JobPhase.RUNNING and follow.started):
            continue
        try:
            await tell(follow, phase)
        except Refusal as refusal:
            log.warning("follower not told yet", user=follow.user, why=str(refusal))
            continue
        except Exception:  # one job that cannot be worded must not silence the rest
            log.exception("follower not told yet", user=follow.user)
            continue
        if phase is JobPhase.ENDED:
            await follows.remove(ledger, follow)
        else:
            await follows.update(ledger, replace(follow, started=True))
