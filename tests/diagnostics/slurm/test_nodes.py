import pytest

from deploy.sandbox.cluster import VERSIONS
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.table import epoch
from diagnostics.slurm.node_reasons import recognise
from diagnostics.transport.replay import Replay
from tests.diagnostics.slurm.scene import check_scene, recording_of


def node(state, **fields):
    base, *flags = state.split("+")
    return Node(name="n1", base=base, flags=frozenset(flags), **fields)


@pytest.mark.parametrize("version", VERSIONS)
async def test_every_kind_of_outage_is_read_rightly(version):
    await check_scene(Replay.load(recording_of(version)))


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [("", 0), ("gpu", 1), ("gpu:4(S:0,1)", 4), ("gpu:a100:2(S:0),gpu:1g.5gb:7,shard:8", 9), ("gpu_mem:4,mps:100", 0)],
)
def test_gpus_are_counted(gres, gpus):
    assert node("IDLE", gres=gres).gpus == gpus


@pytest.mark.parametrize(
    ("state", "out"),
    [
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", False),
        ("ALLOCATED+CLOUD+POWERING_UP+NOT_RESPONDING", False),
        ("IDLE+MAINTENANCE+RESERVED", False),
        ("MIXED+PLANNED", False),
        ("UNKNOWN+NOT_RESPONDING", True),
        ("DOWN+CLOUD+POWERED_DOWN", True),
        ("IDLE+DRAIN+POWERED_DOWN", True),
    ],
)
def test_sleeping_nodes_are_not_out_unless_somebody_took_them_out(state, out):
    assert node(state).out == out


@pytest.mark.parametrize(
    ("reason", "by", "cause"),
    [
        ("Not responding", "slurm", "node.not-responding"),
        ("ticket-42 : Not responding", "root", "node.admin-drain"),
        ("ticket-42 : Not responding", "slurm", "node.admin-drain"),
        ("was not responding, do not resume", "kim", "node.admin-drain"),
    ],
)
def test_a_persons_words_are_told_from_slurms(reason, by, cause):
    assert recognise(node("DOWN+DRAIN", reason=reason, reason_by=by))[0].id == cause


def test_a_time_that_no_calendar_holds_is_no_time():
    assert [epoch(value) for value in ("9" * 20, "0", "None")] == [None] * 3
