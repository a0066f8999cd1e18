import asyncio

from diagnostics.findings import Report
from diagnostics.parallelcluster import reports
from diagnostics.parallelcluster.system import SlurmOrParallelCluster
from tests.diagnostics.parallelcluster.head_node import Canned, head_with, node, status

HEALTHY = {"slurm.reservations": "", "slurm.unwell-nodes": "Total=4\n"}


async def test_a_plain_cluster_is_asked_once_and_beside_the_question():
    class Meeting(Canned):
        both_under_way = asyncio.Barrier(2)

        async def run(self, calls, host=None):
            if not self.asked:
                await asyncio.wait_for(self.both_under_way.wait(), 30)
            return await super().run(calls, host)

    transport = Meeting(HEALTHY | {"pcluster.version": ""})
    system = SlurmOrParallelCluster(transport)

    for _ in range(3):
        await system.drain_report("")

    assert sorted(transport.asked) == ["pcluster.version", *["slurm.reservations"] * 3, *["slurm.unwell-nodes"] * 3]


async def test_a_failed_recognition_spoils_no_answer_and_is_tried_again():
    transport = Canned(HEALTHY | {"clustermgtd": status(1, "STOPPED")})
    system = SlurmOrParallelCluster(transport)

    before = await system.drain_report("")
    transport.replies["pcluster.version"] = "aws-parallelcluster-cookbook-3.13.1"
    after = await system.drain_report("")

    assert (before.findings, before.unread) == ((), ())
    assert after.headline.startswith("The compute fleet is stopped")
    assert [finding.cause for finding in after.findings] == ["pcluster.fleet-stopped"]


async def test_a_node_that_passed_its_probe_still_has_and_says_what_was_not_tested():
    """The watcher closes an incident by `passed`."""
    well = node("IDLE")
    probed = Report(headline="No fault found.", detail="Not tested: a job.", passed=(well.name,))

    report = reports.why_node(probed, [well], await head_with({}))

    assert (report.headline, report.detail, report.passed) == (probed.headline, probed.detail, probed.passed)
