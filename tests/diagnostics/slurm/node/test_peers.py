"""Comparing nodes with their peers: what is a fault, and above all what is not."""

from dataclasses import replace

import pytest

from diagnostics.slurm.client.fleet import Fleet, NodeKind
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.node import sweep
from diagnostics.slurm.node.checks.link_errors import COUNTERS, COUNTERS_AGAIN
from diagnostics.slurm.node.health import probe_nodes
from diagnostics.slurm.node.peers import choose_peers
from diagnostics.slurm.system import Slurm
from diagnostics.transport.commands import Barrier, Unreachable
from tests.diagnostics.slurm.node.simulated import Simulated

ODD = "n00000"
UP, DOWN = "net/{}/operstate:up\n".format, "net/{}/operstate:down\n".format
NFS = "{} nfs4 filer:/export\n".format


async def found(probe, ours, theirs, odd=(ODD,), size=5):
    """What is found when a probe prints more: `ours` on the odd nodes, and `theirs` on the rest."""

    def edit(host, asked, stdout):
        return stdout + (ours if host in odd else theirs) if asked == probe else stdout

    cluster = Simulated(size, edit=edit)
    return (await probe_nodes(cluster, cluster.names)).findings


@pytest.mark.parametrize(
    ("probe", "ours", "theirs"),
    [
        ("node.links", DOWN("ib0") + UP("ib1"), UP("ib0") + DOWN("ib1")),  # cabled the other way round
        ("node.links", UP("ib0"), DOWN("ib0")),
        ("node.links", DOWN("docker0"), UP("docker0") + UP("veth12")),
        ("node.links", UP("ib0") + "net/ib0/speed:200000\n", UP("ib0") + "net/ib0/speed:100000\n"),
        ("node.mount-table", "/net autofs auto.net\n", "/net autofs auto.net\n" + NFS("/net/data")),
        ("node.mount-table", "/data autofs systemd-1\n", "/data autofs systemd-1\n" + NFS("/data")),
        ("node.mount-table", NFS("/lab"), NFS("/lab") + NFS("/lab/sub")),
        ("node.mount-table", "", "/local/4711/.ns nsfs nsfs\n/local/4711 xfs /dev/sdb\n/mnt/beeond beegfs ondemand\n"),
        ("node.mount-table", "", "/mnt/mine fuse.sshfs me@x: user_id=1001\n"),
        ("node.mount-table", NFS("/extra"), ""),
        ("node.mount-table", "/apps nfs4 filer:/apps ro\n", "/apps nfs4 filer:/apps ro\n"),
        ("node.memory", "/sys/devices/system/edac/mc/mc0/ce_count:12\n", ""),
        ("node.link-counters", "infiniband/mlx5_0/ports/1/counters/link_downed:255\n", ""),
    ],
)
async def test_an_ordinary_difference_accuses_nobody(probe, ours, theirs):
    assert await found(probe, ours, theirs) == ()


@pytest.mark.parametrize(
    ("probe", "ours", "theirs", "cause"),
    [
        ("node.links", "", UP("ib0"), "node.link-down"),
        ("node.mount-table", "/data tmpfs none\n", NFS("/data"), "node.mount-missing"),
        ("node.mount-table", "", "/net autofs auto.net\n", "node.mount-missing"),
        ("node.mount-table", "/apps nfs4 filer:/apps noexec\n", NFS("/apps"), "node.mount-options"),
        ("node.memory", "/sys/devices/system/edac/mc/mc0/ce_count:40000\n", "", "node.memory-errors"),
        ("node.memory", "", "/proc/meminfo:MemTotal: 16000000 kB\n", "node.low-memory"),
    ],
)
async def test_a_node_that_lacks_what_its_peers_have_is_named(probe, ours, theirs, cause):
    assert [(each.cause, each.subjects) for each in await found(probe, ours, theirs)] == [(cause, (ODD,))]


@pytest.mark.parametrize("status", [0, 1])
async def test_links_with_errors_pass_only_on_a_second_reading(status):
    class Erring(Simulated):
        async def _answer(self, call, host):
            if call.command not in (COUNTERS, COUNTERS_AGAIN):
                return await super()._answer(call, host)
            output = replace(await super()._answer(COUNTERS(), host), stdout="net/eth0/statistics/rx_crc_errors:50\n")
            return replace(output, status=status) if call.command is COUNTERS_AGAIN else output

    report = await probe_nodes(Erring(3), [ODD])
    assert ("a rise cannot be ruled out" in str(report.unread)) == bool(status)


async def test_a_node_whose_peers_cannot_be_read_has_not_passed():
    class Closed(Simulated):
        async def run(self, calls, host=None):
            if host == "n00001":
                raise Unreachable(Barrier.PORT_CLOSED, "SSH was refused.")
            return await super().run(calls, host)

    assert (await probe_nodes(Simulated(3), [ODD])).passed == (ODD,)
    report = await probe_nodes(Closed(3), [ODD])
    assert not report.passed
    assert [each.source for each in report.unread] == [f"its peers' mounts on {ODD}"]


async def test_two_halves_do_not_accuse_each_other():
    assert await found("node.kernel-release", "-new", "-old", odd=("n00000", "n00001"), size=4) == ()


async def test_a_fault_of_most_nodes_offers_no_drain():
    hung = "/data nfs4 filer:/export no answer\n"
    [finding] = await found("node.mounts", hung, hung, size=8)
    assert (finding.cause, len(finding.subjects), finding.actions) == ("node.hung-mount", 8, ())
    assert "what they share" in finding.detail


def peers_of(node, others):
    kinds = {}
    for other in others:
        kinds.setdefault(NodeKind.of(other), []).append(other.name)
    [peers] = choose_peers(Fleet(kinds, (), None), [node], sampled=False).values()
    return peers.names, peers.alike


def node(name, features="", cpus=64, partition="batch"):
    return Node(name=name, base="IDLE", cpus=cpus, features=tuple(features.split()), partitions=(partition,))


def test_the_closest_likeness_that_gives_two_peers_is_taken():
    same, elsewhere = [node("a"), node("b")], [node("c", partition="lab"), node("d", partition="lab")]
    assert peers_of(node("x"), same + elsewhere) == (["a", "b"], True)
    assert peers_of(node("x"), same[:1] + elsewhere) == (["a", "c", "d"], True)
    assert peers_of(node("x", "rack1"), [node("a", "rack2"), node("b", "rack3")]) == (["a", "b"], True)


def test_other_hardware_or_a_feature_that_the_node_lacks_makes_only_neighbours():
    assert peers_of(node("x"), [node("a", "ib"), node("b", "ib")]) == (["a", "b"], False)
    assert peers_of(node("x", cpus=8), [node("a"), node("b"), node("c", partition="lab")]) == (["a", "b"], False)


async def test_successive_sweeps_visit_each_node_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(sweep, "SMALLEST_SWEEP", 25)
    cluster = Simulated(48)
    system = Slurm(cluster)
    first, second = [set((await system.early_warnings(number)).passed) for number in (7, 8)]
    assert (first | second, first & second) == (set(cluster.names), set())
    assert cluster.most_at_once <= sweep.NODES_AT_ONCE


@pytest.mark.parametrize(("kind", "passes"), [("xfs", False), ("nfs4", True)])
async def test_a_local_disk_that_is_mounted_and_gives_no_status_has_not_passed(kind, passes):
    def edit(host, probe, stdout):
        more = {
            "node.mount-table": f"/scratch {kind if host == ODD else 'xfs'} /dev/nvme0n1\n",
            "node.scratch": "on /scratch /scratch\nmode /scratch 1777\nspace /scratch 4096 9000 8000 90 80\n",
        }
        return stdout if (host, probe) == (ODD, "node.scratch") else stdout + more.get(probe, "")

    cluster = Simulated(5, edit=edit)
    report = await probe_nodes(cluster, cluster.names)
    assert (ODD in report.passed) == passes
    assert (f"/scratch on {ODD}" in [unread.source for unread in report.unread]) != passes
