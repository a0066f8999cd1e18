"""Faults that are not the node's: the controller, slurmdbd, and the login host."""

import pytest

from tests.diagnostics.slurm.node.scenes import CONTROLLER_FAULTS
from tests.live.node.staging import broken, run_as_printed

pytestmark = pytest.mark.long  # each of Slurm's clients takes 9 s to give up on a controller


@pytest.fixture(autouse=True)
def _controller_answers(cluster):
    cluster.wait_for("ctl", "sinfo && sacctmgr -n show cluster")


@pytest.mark.records
@pytest.mark.parametrize(("fault", "cause"), CONTROLLER_FAULTS.items())
async def test_a_fault_of_the_controller_is_named_and_mended_as_printed(cluster, ask, fault, cause):
    cluster.break_(fault, "ctl")
    first = (await ask(cluster, "ctl,node02", f"ctl-{fault}")).findings[0]
    assert (first.cause, first.subjects[0]) == (cause, "ctl")
    run_as_printed(cluster, first)
    cluster.wait_for("ctl", "sinfo && sacctmgr -n show cluster")
    assert (await ask(cluster, "ctl")).findings == ()


@pytest.mark.parametrize(("fault", "cause"), [("munge-key", "munge.key-mismatch"), ("clock-ahead", "munge.clock-skew")])
@pytest.mark.parametrize("asked", ["node02", "ctl"])
async def test_a_node_is_not_blamed_when_the_controller_is_the_odd_one_out(cluster, ask, fault, cause, asked):
    with broken(cluster, fault, "ctl"):
        first = (await ask(cluster, asked)).findings[0]
    assert (first.cause, first.subjects) == (cause, (asked,))
    assert {step.host for step in first.next_steps if "RESUME" not in step.command} == {"ctl"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("munge-key", "munge.key-mismatch"),
        ("clock-behind", "munge.clock-skew"),
        ("munge-stopped", "munge.not-running"),
        ("controller-port-blocked", "net.port-blocked"),
    ],
)
async def test_the_controller_is_not_blamed_for_the_login_host(cluster, ask, fault, cause):
    with broken(cluster, fault, "node01"):
        first = (await ask(cluster, "node02", ssh="node01")).findings[0]
    assert (first.cause, first.subjects[0]) == (cause, "node01")
    assert {step.host for step in first.next_steps} == {"node01"}
