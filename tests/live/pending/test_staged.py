"""Slurm is the judge: emptied, it runs every "waiting" job and no other, and the first command frees the rest."""

import json
from pathlib import Path

import pytest

from deploy.sandbox.cluster import Cluster
from diagnostics.slurm.pending.answer import why_pending
from diagnostics.transport.replay import Recorder
from tests.live.connection import connected
from tests.live.pending import cases, habits, stage
from tests.live.pending.cases import is_right

RECORDINGS = Path(__file__).parents[2] / "recordings" / "pending"


def set_the_scene(cluster, scene):
    cluster.run("ctl", scene.ACCOUNTING)
    for host in ("ctl", *cluster.nodes) if scene.GRES else ():
        cluster.write(host, "/etc/slurm/gres.conf", scene.GRES + "\n")
    stage.configure(cluster, scene.CONFIG)
    ids = stage.stage(cluster, scene.SCENE)
    cluster.wait_for("ctl", scene.READY.format(**ids))
    stage.fill(cluster)
    lines = ["set -e", 'as() { runuser -u "$1" -- "${@:2}"; }', *(f"{name}={job}" for name, job in ids.items())]
    for case in scene.CASES:
        if case.options is not None:
            lines += [f"submit {case.name} {case.user} {case.options} || true", f"id=${case.name}", case.then]
    ids |= stage.stage(cluster, "\n".join(lines))
    stage.await_passes(cluster)
    return ids


@pytest.mark.records
@pytest.mark.parametrize("scene", [cases, pytest.param(habits, marks=pytest.mark.long)], ids=lambda scene: scene.NAME)
async def test_staged_jobs(scene, slurm_version, recording):
    with Cluster(slurm_version, nodes=6) as cluster:
        ids = set_the_scene(cluster, scene)
        assert {case.name for case in scene.CASES} - ids.keys() <= scene.REFUSED
        async with connected(cluster) as transport:
            recorder = Recorder(transport, "slurm")
            reports = await stage.ask_all(recorder, {c.name: ids[c.name] for c in scene.CASES if c.name in ids})
            for subject in scene.OTHER_QUESTIONS:
                await why_pending(recorder, subject.format(**ids))
        if recording:
            recorder.save(RECORDINGS / slurm_version / f"{scene.NAME}.json.gz")
            (RECORDINGS / slurm_version / f"{scene.NAME}-ids.json").write_text(json.dumps(ids) + "\n")
        faults = faults_found_by_slurm(cluster, scene, ids, reports)
    assert not faults, "\n".join(faults)


def faults_found_by_slurm(cluster, scene, ids, reports):
    staged = [case for case in scene.CASES if case.name in ids]
    faults = [
        f"{case.name}: {reports[case.name].findings[:1] or reports[case.name].headline}"
        for case in staged
        if not (reports[case.name].findings and is_right(case, reports[case.name].findings[0]))
    ]

    stage.empty(cluster, [ids[name] for name in scene.HOLDERS])
    for line in scene.LATER:
        cluster.wait_for("ctl", line.format(**ids), seconds=300)
    left = stage.run_dry(cluster)
    stuck = [case for case in staged if case.outlook != "waiting"]
    faults += [f"{c.name} ran" for c in stuck if ids[c.name] not in left]
    faults += [f"{c.name} did not run: {left[ids[c.name]]}" for c in staged if c not in stuck and ids[c.name] in left]

    steps = {
        case.name: stage.first_step(reports[case.name], case.user if case.outlook == "never" else None)
        for case in stuck
        if reports[case.name].findings
    }
    faults += [f"{c.name} has no command" for c in stuck if c.outlook == "never" and not steps.get(c.name)]
    faults += stage.run_steps(cluster, filter(None, steps.values()))
    left = stage.run_dry(cluster)
    faults += [
        f"{name} is stuck after {step.command}: {left[ids[name]]}"
        for name, step in steps.items()
        if step and ids[name] in left
    ]
    return faults
