"""Real failures get the right cause and blame, while the controller remembers them and after it has forgotten."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.failed.answer import why_failed
from diagnostics.transport.replay import Recorder
from diagnostics.viewer import UNRESTRICTED
from tests.live.connection import connected
from tests.live.failed import cases, habits, mixed, pipelines, stage

RECORDINGS = Path(__file__).parents[2] / "recordings" / "failed"


@pytest.mark.long
@pytest.mark.records
@pytest.mark.timeout(900)
@pytest.mark.parametrize("scene", [cases, habits, mixed, pipelines], ids=lambda scene: scene.NAME)
async def test_staged_failures(scene, slurm_version, recording):
    with Cluster(slurm_version, nodes=stage.NODES) as cluster:
        stage.configure(cluster)
        scene.prepare(cluster)
        ids = stage.submit(cluster, scene.CASES)
        async with connected(cluster) as transport:
            recorder = Recorder(transport, "slurm")
            remembered = await stage.ask_all(recorder, ids)
            await why_failed(recorder, "alice", UNRESTRICTED)
            stage.forget(cluster)
            forgotten = await stage.ask_all(transport, ids)
    if recording:
        recorder.save(RECORDINGS / slurm_version / f"{scene.NAME}.json.gz")
        (RECORDINGS / slurm_version / f"{scene.NAME}-jobs.json").write_text(json.dumps(ids) + "\n")
    assert stage.wrong_answers(scene.CASES, remembered) == []
    # On 26.05, the reconfigure that makes the controller forget also wipes out who cancelled a job.
    nameless = [replace(case, says="") if case.blame == "person" else case for case in scene.CASES]
    assert stage.wrong_answers(nameless, forgotten) == []
