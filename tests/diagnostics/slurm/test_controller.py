import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.clusters import Cluster
from diagnostics.errors import CannotAnswer
from diagnostics.slurm.client import controller
from diagnostics.slurm.client.census import NODE_NAMES
from diagnostics.slurm.client.controller import CircuitBreaker
from diagnostics.slurm.client.outcomes import STARTED_JOBS
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Output

DRAINED = "NodeName=n1,n2\n   State=IDLE+DRAIN\n   CPUTot=2\n   Reason=Kill task failed [root@1700000000]\n\nTotal=4"


class Controller:
    """Frozen, it times out once, and leaves later calls waiting."""

    def __init__(self):
        self.asked, self.times_out, self.awake = [], False, asyncio.Event()
        self.awake.set()

    async def run(self, calls, host=None):
        self.asked += [call.command.id for call in calls]
        now = datetime.now(UTC)
        if self.times_out:
            self.times_out = False
            self.awake.clear()
            return [Output(source="", at=now, status=1, stderr="Socket timed out on send/recv") for _ in calls]
        if calls != [STARTED_JOBS()]:
            await self.awake.wait()
        return [Output(source="", at=now, status=0, stdout=DRAINED) for _ in calls]


@pytest.fixture(autouse=True)
def _short_trial(monkeypatch):
    monkeypatch.setattr(controller, "TRIAL_SECONDS", 0.01)


async def test_a_silent_controller_gets_one_call_at_a_time_until_it_answers():
    frozen = Controller()
    breaker, frozen.times_out = CircuitBreaker(frozen), True
    await breaker.run([NODE_NAMES()])
    replies = await asyncio.gather(*(breaker.run([NODE_NAMES()]) for _ in range(50)))
    assert {output.why for [output] in replies} == {"Socket timed out on send/recv"}
    assert frozen.asked == ["slurm.node-names", "slurm.running-config"]
    assert [output.ok for output in await breaker.run([NODE_NAMES(), STARTED_JOBS()])] == [False, True]
    frozen.awake.set()
    assert (await breaker.run([NODE_NAMES()]))[0].ok


async def test_nobody_waits_for_a_trial_that_has_gone_unanswered():
    frozen = Controller()
    breaker, frozen.times_out = CircuitBreaker(frozen), True
    await breaker.run([NODE_NAMES()])
    await breaker.run([NODE_NAMES()])
    asking = asyncio.create_task(breaker.run([NODE_NAMES()]))
    for _ in range(10):  # turns of the loop, in which no timer of TRIAL_SECONDS is due
        await asyncio.sleep(0)
    assert not asking.result()[0].ok
    frozen.awake.set()


async def test_an_old_failure_is_not_repeated_to_somebody_whose_login_is_slow():
    class Recovered(Controller):
        async def run(self, calls, host=None):
            if self.times_out:
                return [replace(each, at=each.at - timedelta(hours=6)) for each in await super().run(calls)]
            await asyncio.sleep(3 * controller.TRIAL_SECONDS)
            self.awake.set()
            return await super().run(calls)

    recovered = Recovered()
    breaker, recovered.times_out = CircuitBreaker(recovered), True
    assert not (await breaker.run([NODE_NAMES()]))[0].ok
    assert (await breaker.run([NODE_NAMES()]))[0].ok


async def test_the_drain_report_gives_the_watchers_last_read_with_its_age_and_no_action():
    frozen = Controller()
    cluster = Cluster("lab", SlurmSite(), frozen)
    assert (await cluster.fresh.drain_report("")).findings[0].actions == ("resume",)
    frozen.times_out = True
    with pytest.raises(CannotAnswer, match="not answering"):
        await cluster.fresh.survey()
    report = await cluster.system.drain_report("")
    assert report.headline.startswith("slurmctld is not answering")
    assert " s ago: 2 of 4 nodes out" in report.headline
    assert [(finding.subjects, finding.actions) for finding in report.findings] == [(("n1", "n2"), ())]
    frozen.awake.set()
