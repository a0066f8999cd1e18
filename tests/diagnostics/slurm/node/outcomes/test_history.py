import asyncio
from datetime import UTC, datetime

import pytest

from bot.clusters import Cluster
from diagnostics.slurm.client.outcomes import ENDED_JOBS
from diagnostics.slurm.node.outcomes import history
from diagnostics.slurm.node.outcomes.history import DAY, JobOutcomes
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Output
from tests.diagnostics.slurm.node.outcomes.jobs import NOON


class Accounting:
    """A job ends every hour. The live tests show that sacct picks jobs as this does."""

    def __init__(self):
        self.now, self.sent, self.down = NOON, [], False
        self.most, self.slow = 10_000, False

    async def run(self, calls, host=None):
        [call] = calls
        at = datetime.fromtimestamp(self.now, UTC)
        if self.down:
            return [Output(source="sacct", at=at, status=1, stderr="Problem talking to the database")]
        ends = []
        if call.command is ENDED_JOBS:
            start, end = (self._time(value) for _, value in call.args)
            ends = [time for time in range(NOON - 40 * DAY, end + 1, 3600) if time >= start]
            self.sent.append(len(ends))
        if len(ends) > self.most:
            if self.slow:
                await asyncio.Event().wait()
            return [Output(source="sacct", at=at, status=None, stderr="more than 60,000,000 bytes")]
        rows = (f"{end}|{end}|bob|COMPLETED|0:0|{end - 9}|{end - 9}|{end}|n1|a|sbatch a|\n" for end in ends)
        return [Output(source="sacct", at=at, status=0, stdout="".join(rows).replace("|", "\0"))]

    def _time(self, text):
        relative = {"now": self.now, "now-48hours": self.now - 2 * DAY, "now-1hours": self.now - 3600}
        return relative.get(text) or int(datetime.fromisoformat(f"{text}Z").timestamp())


async def test_each_job_is_counted_once_and_old_days_are_dropped():
    accounting = Accounting()
    outcomes = JobOutcomes(accounting)
    for _ in range(3):
        assert (await outcomes.judge()).headline == f"{28 * 24 + 13} jobs of the last 28 days"
        accounting.now += 2 * DAY
    assert accounting.sent[2:] == [49, 49]


async def test_a_busy_cluster_is_read_bit_by_bit_and_says_so(monkeypatch):
    monkeypatch.setattr(history, "JOBS_A_READ", 500)
    outcomes = JobOutcomes(Accounting())
    assert [unread.source for unread in (await outcomes.judge()).unread] == ["jobs that ended more than 21 days ago"]
    assert (await outcomes.judge()).unread == ()


async def test_a_crowd_shares_one_reading_but_none_that_began_before_it_asked():
    class Slow(Accounting):
        async def run(self, calls, host=None):
            await asyncio.sleep(0.001)
            return await super().run(calls, host)

    accounting = Slow()
    outcomes = JobOutcomes(accounting)
    await outcomes.judge()
    accounting.sent.clear()
    await asyncio.gather(*(outcomes.judge() for _ in range(50)))
    assert len(accounting.sent) == 2


async def test_questions_use_the_jobs_that_the_watcher_has_read():
    accounting = Accounting()
    cluster = Cluster("lab", SlurmSite(), accounting)
    await cluster.fresh.black_holes()
    await cluster.system.black_holes()
    assert accounting.sent == [49, 1]


async def test_no_accounting_is_unread_and_nothing_is_lost_meanwhile():
    accounting = Accounting()
    outcomes = JobOutcomes(accounting)
    before = (await outcomes.judge()).headline
    accounting.now, accounting.down = NOON + DAY, True
    assert "Problem talking to the database" in (await outcomes.black_holes()).unread[0].why
    accounting.down = False
    assert (await outcomes.judge()).headline == before


@pytest.mark.parametrize("known_before", [False, True])
async def test_a_read_that_is_too_large_is_not_made_again_at_every_poll(known_before):
    accounting = Accounting()
    outcomes = JobOutcomes(accounting)
    if known_before:
        await outcomes.black_holes()
    accounting.now, accounting.most, accounting.sent = NOON + 2 * DAY, 40, []
    assert [bool((await outcomes.black_holes()).unread) for _ in range(3)] == [True, False, False]
    assert accounting.sent == [49, 2, 1]
    assert (await outcomes.judge()).unread[0].source.startswith("some jobs that ended before ")


async def test_nor_is_one_that_the_asker_could_not_wait_for():
    accounting = Accounting()
    outcomes, accounting.most, accounting.slow = JobOutcomes(accounting), 40, True
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(outcomes.black_holes(), 0.01)
    accounting.slow = False
    assert (await outcomes.black_holes()).unread == ()
