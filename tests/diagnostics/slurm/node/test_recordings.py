"""What real clusters answered, replayed."""

import gzip

import pytest

from diagnostics import hostlist
from diagnostics.slurm.client.nodes import read_nodes
from diagnostics.slurm.node.answer import why_node
from diagnostics.transport.replay import Replay
from tests.diagnostics.slurm.node.scenes import (
    CONTROLLER_FAULTS,
    RECORDINGS,
    WAVES,
    about,
    staged,
    wrong_once_mended,
    wrong_while_broken,
)

pytestmark = pytest.mark.parametrize("version", ["22.05", "26.05"])


async def replay(version, name, nodes):
    return await why_node(Replay.load(RECORDINGS / version / f"{name}.json.gz"), nodes)


@pytest.mark.parametrize("wave", WAVES)
@pytest.mark.parametrize("account", ["broken", "plain"])
async def test_each_fault_gets_its_cause(version, wave, account):
    report = await replay(version, f"{wave}-{account}", hostlist.fold(staged(wave)))
    assert wrong_while_broken(report, wave, plain=account == "plain") == {}
    hidden = [unread for unread in report.unread if "systemd-journal" in unread.why]
    assert bool(hidden) == (account == "plain")


@pytest.mark.parametrize("wave", WAVES)
async def test_a_mended_node_is_ready_unless_a_person_or_a_script_is_in_question(version, wave):
    scenes = staged(wave)
    report = await replay(version, f"{wave}-mended", hostlist.fold(scenes))
    nodes = await read_nodes(Replay.load(RECORDINGS / version / f"{wave}-mended.json.gz"), hostlist.fold(scenes))
    assert wrong_once_mended(report, wave, {node.name for node in nodes if node.taken_out}) == {}
    assert set(scenes) - set(report.passed) == {node for node in scenes if _is_in_doubt(about(report, node))}


def _is_in_doubt(findings):
    return any(finding.resume == "unknown" for finding in findings)


@pytest.mark.parametrize(("fault", "cause"), CONTROLLER_FAULTS.items())
async def test_a_fault_of_the_controller(version, fault, cause):
    assert (await replay(version, f"ctl-{fault}", "ctl,node02")).findings[0].cause == cause


async def test_no_credential_is_kept_or_shown(version):
    recorded = gzip.decompress((RECORDINGS / version / "first-broken.json.gz").read_bytes()).decode()
    assert "node.munge-decode" in recorded
    assert "MUNGE:Aw" not in recorded
    assert "MUNGE:" not in repr(await replay(version, "first-broken", hostlist.fold(staged("first"))))


async def test_healthy_nodes_have_no_finding(version):
    report = await replay(version, "healthy", "node[01-04]")
    assert (report.findings, report.headline) == ((), "No fault found on node[01-04].")
    assert report.detail.endswith("a job with its prolog and epilog.")


async def test_a_ready_node_shows_what_passed_and_the_command(version):
    [finding] = (await replay(version, "gpu-drained", "node04")).findings
    assert (finding.resume, finding.actions) == ("ready", ("resume",))
    assert finding.detail.startswith("Passed: authentication, slurmd, ")
    assert "Not tested: links, kernel and a job" in finding.detail  # no other node is like it
    assert [step.command for step in finding.next_steps] == ["scontrol update NodeName=node04 State=RESUME"]
