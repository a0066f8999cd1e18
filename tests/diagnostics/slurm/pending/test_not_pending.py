from types import SimpleNamespace

import pytest

from diagnostics.errors import CannotAnswer
from diagnostics.slurm.pending.not_pending import not_in_queue
from diagnostics.transport.commands import Output
from tests.diagnostics.slurm.pending.made_up import NOW


async def test_a_job_that_accounting_never_saw_end_is_not_said_to_be_unknown_to_it():
    async def run(calls):
        texts = "7|RUNNING|0:0|Unknown|sbatch a|\n".replace("|", "\0"), "PrivateData = none\n"
        return [Output(source="", at=NOW, status=0, stdout=text) for text in texts]

    with pytest.raises(CannotAnswer, match="accounting shows it as RUNNING"):
        await not_in_queue(SimpleNamespace(run=run), "7")
