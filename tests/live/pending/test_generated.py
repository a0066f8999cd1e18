"""Random jobs under random limits, judged by Slurm as the staged ones are. PENDING_JOBS=500 makes the long run."""

import os
from collections import Counter

import pytest

from tests.live.connection import connected
from tests.live.pending import stage
from tests.live.pending.generator import generate

JOBS = int(os.environ.get("PENDING_JOBS", "25"))
FIRST_SEED = int(os.environ.get("PENDING_SEED", "1"))
PER_WORLD = min(JOBS, 50)
MOST_UNKNOWN = 0.1  # of the answers: "unknown" is never wrong, so it must be rare


@pytest.fixture(scope="module")
def tally(cluster, slurm_version):
    stage.configure(cluster)
    counts = Counter()
    yield counts
    print(f"\nSlurm {slurm_version}: {dict(sorted(counts.items()))}")


def submit(cluster, world):
    lines = [
        f"((n < {PER_WORLD})) && submit {name} alice {options} 2>/dev/null && ((++n))"
        for name, options in world.jobs.items()
    ]
    cluster.run("ctl", world.before)
    stage.fill(cluster)
    ids = stage.stage(cluster, "\n".join(["n=0", *lines, world.after, "true"]))
    stage.await_passes(cluster)
    return ids


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + JOBS // PER_WORLD))
async def test_no_false_never(cluster, tally, seed):
    cluster.run("ctl", "scancel -u alice; scancel -u oncall")
    stage.run_dry(cluster)
    world = generate(seed, PER_WORLD)
    ids = submit(cluster, world)
    assert len(ids) == PER_WORLD
    async with connected(cluster) as transport:
        reports = await stage.ask_all(transport, ids)
    said = {name: report.findings[0] for name, report in reports.items()}

    stage.empty(cluster)
    left = stage.run_dry(cluster)
    unknown = [name for name, finding in said.items() if finding.outlook == "unknown"]
    faults = [said[name].summary for name in unknown] if len(unknown) > MOST_UNKNOWN * len(said) else []
    for name, finding in said.items():
        ran = ids[name] not in left
        tally[f"{finding.outlook}, {'ran' if ran else 'stayed'}"] += 1
        if finding.outlook != "unknown" and ran != (finding.outlook == "waiting"):
            faults.append(f"{world.jobs[name]}: {finding.summary} Slurm: {left.get(ids[name], 'ran')}")

    # An administrator's command changes a limit for the other jobs too, so only the owner's are run.
    steps = {name: stage.first_step(reports[name], "alice") for name in said if said[name].outlook == "never"}
    steps = {name: step for name, step in steps.items() if step and "scancel" not in step.command}
    faults += stage.run_steps(cluster, steps.values())
    left = stage.run_dry(cluster)
    for name, step in steps.items():
        tally["fix failed" if ids[name] in left else "fix worked"] += 1
        if ids[name] in left:
            faults.append(f"{world.jobs[name]}: {said[name].summary} After {step.command}: {left[ids[name]]}")
    assert not faults, "\n".join(faults)
