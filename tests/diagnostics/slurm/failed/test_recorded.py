"""The staged failures, as Slurm answered them."""

import json
from pathlib import Path

import pytest

from diagnostics.slurm.failed.answer import why_failed
from diagnostics.transport.replay import Replay
from diagnostics.viewer import UNRESTRICTED, Hidden, Private, Viewer
from tests.live.failed import cases, stage

RECORDINGS = Path(__file__).parents[3] / "recordings" / "failed"
VERSIONS = sorted(folder.name for folder in RECORDINGS.iterdir())


def recorded(version):
    ids = json.loads((RECORDINGS / version / "cases-jobs.json").read_text())
    return Replay.load(RECORDINGS / version / "cases.json.gz"), ids


@pytest.mark.parametrize("version", VERSIONS)
async def test_each_cause_and_blame_is_right(version):
    assert stage.wrong_answers(cases.CASES, await stage.ask_all(*recorded(version))) == []


async def test_a_users_failures_are_grouped_by_cause():
    replay, ids = recorded(VERSIONS[0])
    report = await why_failed(replay, "alice", UNRESTRICTED)
    [memory] = [each for each in report.findings if each.cause == "failure.out-of-memory"]
    assert set(memory.subjects) == {ids[name] for name in ("memory", "memory-per-cpu", "memory-hidden")}
    assert ids["passes"] not in {job for each in report.findings for job in each.subjects}


async def test_private_jobs_stay_private():
    replay, ids = recorded(VERSIONS[0])
    hidden = frozenset({Private.JOBS, Private.PAST_JOBS})
    with pytest.raises(Hidden):
        await why_failed(replay, ids["typo"], Viewer(hidden=hidden, user="bob", own_logs=True))
    report = await why_failed(replay, ids["preempted"], Viewer(hidden=hidden, user="alice", own_logs=True))
    assert "Another user's job took its place" in report.findings[0].detail
    assert "bob" not in str(report)
