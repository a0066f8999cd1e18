from datetime import UTC, datetime

from diagnostics.slurm.client.outcomes import ENDED_JOBS
from diagnostics.slurm.node.outcomes import history
from diagnostics.slurm.node.outcomes.history import DAY, JobOutcomes
from diagnostics.transport.commands import Output
from tests.diagnostics.slurm.node.outcomes.jobs import NOON


class Accounting:
    """A job ends every hour. The live tests show that sacct picks jobs as this does."""

    def __init__(self):
        self.now, self.sent, self.down = NOON, [], False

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
        rows = (f"{end}|{end}|bob|COMPLETED|0:0|{end - 9}|{end - 9}|{end}|n1|a|sbatch a|\n" for end in ends)
        return [Output(source="sacct", at=at, status=0, stdout="".join(rows).replace("|", "\0"))]

    def _time(self, text):
        relative = {"now": self.now, "now-48hours": self.now - 2 * DAY}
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


async def test_no_accounting_is_unread_and_nothing_is_lost_meanwhile():
    accounting = Accounting()
    outcomes = JobOutcomes(accounting)
    before = (await outcomes.judge()).headline
    accounting.now, accounting.down = NOON + DAY, True
    assert "Problem talking to the database" in (await outcomes.black_holes()).unread[0].why
    accounting.down = False
    assert (await outcomes.judge()).headline == before
