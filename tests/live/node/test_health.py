"""node-health on a site with the usual equipment: each silent fault is named, and no sound node is accused."""

import pytest

from deploy.sandbox.cluster import Cluster
from diagnostics.errors import BadInput
from diagnostics.slurm.node.health import probe_nodes
from diagnostics.slurm.system import Slurm
from diagnostics.transport.script import LOW_PRIORITY
from tests.diagnostics.transport.scripts import call
from tests.live.node.silent import FAULTS, FLAP, HOG, LATER_FAULTS, equip, rounds, staged
from tests.live.node.staging import drained

ROUNDS = [*rounds(FAULTS), *rounds(LATER_FAULTS)]


@pytest.fixture(scope="module")
def cluster(slurm_version):
    with Cluster(slurm_version, nodes=8) as booted:
        equip(booted)
        yield booted


@pytest.fixture
def health(cluster, connect):
    async def health(scope=""):
        async with connect(cluster) as transport:
            return await Slurm(transport).node_health(scope)

    return health


def accused(report):
    told = {}
    for finding in report.findings:
        for node in finding.subjects:
            told.setdefault(node, []).append(finding)
    return told


def causes(report):
    return {node: [finding.cause for finding in findings] for node, findings in accused(report).items()}


async def test_a_busy_sound_cluster_gives_no_finding_and_says_what_was_looked_at(cluster, health):
    job = cluster.sbatch("-w node05 --mem 400", "bob", HOG)
    cluster.wait_for("node05", "ps -u bob -o rss= | grep -E '[0-9]{6}'")
    report = await health()
    cluster.run("ctl", f"scancel {job}")
    assert (report.findings, report.unread) == ((), ())
    assert report.headline == "No fault found on the 8 nodes in service."
    assert report.detail.startswith("Logged in to 8 nodes")
    assert report.detail.endswith("Not tested: a job with its prolog and epilog.")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(names, id=" ".join(names.values()), marks=[pytest.mark.long] if n else [])
        for n, names in enumerate(ROUNDS)
    ],
)
async def test_each_silent_fault_is_named_and_no_sound_node_is_accused(cluster, health, names):
    faults = {node: (FAULTS | LATER_FAULTS)[name] for node, name in names.items()}
    with staged(cluster, faults):
        report = await health()
    assert causes(report) == {node: [fault.cause] for node, fault in faults.items()}
    for node, [finding] in accused(report).items():
        assert faults[node].says in finding.summary
        assert finding.evidence
        assert finding.next_steps
        assert (finding.actions, bool(finding.drain_reason)) == (
            (("drain",), True) if finding.severity == "fault" else ((), False)
        )
    assert set(report.passed) == set(cluster.nodes) - set(faults)


@pytest.mark.long
async def test_nodes_that_share_a_fault_are_compared_with_those_that_were_not_named(cluster, health, connect):
    with staged(cluster, dict.fromkeys(["node05", "node06"], FAULTS["mount-not-in-fstab"])):
        assert causes(await health("node[05-06]")) == {name: ["node.mount-missing"] for name in ("node05", "node06")}
        async with connect(cluster) as transport:
            assert causes(await probe_nodes(transport, ["node05"])) == {"node05": ["node.mount-missing"]}


@pytest.mark.long
async def test_a_scope_leaves_out_what_is_not_in_service(cluster, health):
    with drained(cluster, "node02", "fans"):
        report = await health("short")
    assert report.passed == ("node01",)
    assert "not checked: node02" in report.detail
    with pytest.raises(BadInput, match="nonesuch"):
        await health("nonesuch")


async def test_with_home_gone_nobody_is_told_to_add_a_key(cluster, ask):
    with staged(cluster, {"node07": FAULTS["home-gone"]}):
        report = await ask(cluster, "node07")
    assert report.findings[0].summary == "/home is probably not mounted on node07."
    assert "authorized_keys" not in repr(report)


@pytest.mark.long
async def test_a_sweep_sees_errors_rise_between_two_visits(cluster, connect):
    async with connect(cluster) as transport:
        system = Slurm(transport)
        assert (await system.early_warnings(0)).findings == ()
        cluster.run("node08", f"{FLAP}; {FLAP}")
        [finding] = (await system.early_warnings(1)).findings
    assert (finding.summary, finding.actions) == ("The link eth1 on node08 keeps going down.", ("drain",))


async def test_a_sweeps_probes_run_at_a_low_priority(cluster, connect):
    async with connect(cluster) as transport:
        [usual] = await transport.run([call("nice")], "node05")
        low, _ = await transport.run([call("nice"), LOW_PRIORITY()], "node05")
    assert (usual.stdout, low.stdout) == ("0\n", "10\n")
