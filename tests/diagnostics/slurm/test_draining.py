"""What is said of the jobs on draining nodes and before a maintenance. tests/live/node/ tries it on real jobs."""

from datetime import UTC, datetime

import pytest

from diagnostics.slurm.system import Slurm
from diagnostics.transport.commands import Output

NOW = 1_800_000_000
NODES = "NodeName=n1\n   State=MIXED+DRAIN\n   CPUTot=2\n   Reason=fan [kim@1700000000]\n\nTotal=4"
MAINTENANCE = (
    f"ReservationName=bios StartTime={NOW + 7200} EndTime={NOW + 9000} Nodes=n[1-4] Flags=MAINT "
    "PartitionName=(null) Licenses=(null) TRES=cpu=8 Users=root Groups=(null) Accounts=(null) State=INACTIVE"
)
OWN_JOB = f"7|oncall|RUNNING|10:00|{NOW + 600}|(null)|n1|\n".replace("|", "\0")


class Replies(dict):
    async def run(self, calls, host=None):
        now = datetime.fromtimestamp(NOW, UTC)
        return [Output(source="", at=now, status=0, stdout=self[call.command.id]) for call in calls]


@pytest.mark.parametrize(("level", "sees_all"), [("Operator", True), ("None", False)])
async def test_hidden_jobs_are_not_taken_for_none(level, sees_all):
    replies = {
        "slurm.unwell-nodes": NODES,
        "slurm.reservations": MAINTENANCE,
        "slurm.occupants": OWN_JOB,
        "slurm.running-config": "PrivateData  = jobs\n",
        "slurm.own-rights": f"oncall\nUserName=oncall(900) AdminLevel={level}\n",
    }
    report = await Slurm(Replies(replies)).drain_report("")
    draining, maintenance = report.findings
    assert ("Empty by" in draining.detail) == sees_all
    assert ("No running job would run into it" in maintenance.detail) == sees_all
    assert any("PrivateData" in unread.why for unread in report.unread) != sees_all


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETING"])
async def test_a_job_that_has_outstayed_its_end_gives_no_time(state):
    replies = {
        "slurm.unwell-nodes": NODES,
        "slurm.reservations": MAINTENANCE,
        "slurm.occupants": OWN_JOB + f"8|bob|{state}|10:00|{NOW - 3600}|(null)|n1|\n".replace("|", "\0"),
        "slurm.running-config": "PrivateData  = none\n",
    }
    draining, maintenance = (await Slurm(Replies(replies)).drain_report("")).findings
    assert "No time can be given for it to be empty" in draining.detail
    assert "Would run into it: bob's job 8" in maintenance.detail
