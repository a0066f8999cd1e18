from dataclasses import replace
from types import SimpleNamespace

import pytest

from diagnostics.errors import CannotAnswer
from diagnostics.slurm.pending.not_pending import not_in_queue, not_pending
from diagnostics.transport.commands import Output
from tests.diagnostics.slurm.pending.made_up import NOW, job


async def test_a_job_that_accounting_never_saw_end_is_not_said_to_be_unknown_to_it():
    async def run(calls):
        texts = "7|RUNNING|0:0|Unknown|sbatch a|\n".replace("|", "\0"), "PrivateData = none\n"
        return [Output(source="", at=NOW, status=0, stdout=text) for text in texts]

    with pytest.raises(CannotAnswer, match="accounting shows it as RUNNING"):
        await not_in_queue(SimpleNamespace(run=run), "7")


def test_one_part_of_a_heterogeneous_job_does_not_speak_for_the_others():
    parts = [replace(job(7), id="7+0", state="COMPLETED"), replace(job(8), id="7+1", state="FAILED")]
    assert not_pending("7", parts) == "Job 7 has no pending parts: 1 completed and 1 failed."
    assert not_pending("7+1", parts) == "Job 7+1 is not pending: it ended as FAILED."
