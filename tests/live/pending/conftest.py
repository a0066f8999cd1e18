import pytest

from deploy.sandbox.cluster import Cluster
from tests.live.connection import connected
from tests.live.pending import busy, stage


@pytest.fixture(scope="module")
def six_nodes(slurm_version):
    with Cluster(slurm_version, nodes=6) as cluster:
        stage.configure(cluster, busy.CONFIG)
        yield cluster


@pytest.fixture
async def site(six_nodes):
    async with connected(six_nodes) as transport:
        staged = busy.BusySite(six_nodes, transport)
        yield staged
    staged.clear()
