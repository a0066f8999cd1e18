"""What `jobs` says of a user's jobs. tests/live/test_status.py tries it on real ones."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from diagnostics.findings import Report
from diagnostics.slurm import status
from diagnostics.viewer import UNRESTRICTED, Private, Viewer
from tests.diagnostics.slurm.pending.made_up import NOW, job


@pytest.fixture
def jobs_of(monkeypatch):
    def ask(*jobs, viewer=UNRESTRICTED):
        monkeypatch.setattr(status, "_read_jobs", AsyncMock(return_value=list(jobs)))
        system = SimpleNamespace(why_pending=AsyncMock(return_value=Report(read_at=NOW)))
        return status.jobs_of(system, None, "alice", viewer)

    return ask


async def test_a_coordinator_is_not_told_that_hidden_jobs_are_none(jobs_of):
    viewer = Viewer(hidden=frozenset(Private), user="kim", coordinates=frozenset({"physics"}))
    assert (await jobs_of(job(), viewer=viewer)).headline == "alice has no job in the queue that you may see."
    seen = replace(job(8, account="physics"), state="RUNNING")
    assert (await jobs_of(job(), seen, viewer=viewer)).headline.endswith("none pending that you may see.")


async def test_one_task_that_is_ending_does_not_speak_for_its_array(jobs_of):
    tasks = [replace(job(), id=f"7_{n}", state=state) for n, state in enumerate(["RUNNING", "COMPLETING"])]
    assert "has tasks running" in (await jobs_of(*tasks)).detail


async def test_one_part_does_not_say_where_and_until_when_a_heterogeneous_job_runs(jobs_of):
    parts = [replace(job(), id=f"7+{n}", state="RUNNING", node_list=f"c{n}", end=NOW) for n in range(2)]
    assert (await jobs_of(*parts)).detail == 'Job 7 ("x") is heterogeneous, and has parts running.'


async def test_a_suspended_job_is_not_counted_as_running(jobs_of):
    states = ["RUNNING", "SUSPENDED", "STOPPED", "RUNNING", "RUNNING", "SUSPENDED", "RUNNING"]
    report = await jobs_of(*(replace(job(number), state=state) for number, state in enumerate(states, 1)), job(8))
    assert report.headline == "alice has 4 jobs running, 3 suspended, and 1 pending."
    assert report.detail.endswith("Also running: 7. Also suspended: 6.")
