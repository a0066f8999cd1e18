"""A Mesos agent goes through the same approvals, executor and ledger as a Slurm node."""

import pytest

from bot.approvals.executor import Executor
from bot.clusters import Cluster
from bot.ledger.store import Query
from diagnostics.mesos.site import MarathonSite
from tests.bot.approvals.rig import KIM, Rig
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401


@pytest.fixture
async def rig(local, ledger):  # noqa: F811
    site = MarathonSite(kind="marathon", url=local.url, actions="reactivate", probe_nodes=False)
    rig = Rig(ledger)
    rig.cluster = Cluster("shop", site, site.transport())
    rig.executor = Executor(ledger, {"shop": rig.cluster})
    yield rig
    await rig.cluster.close()


async def approved(rig):
    request = await rig.ask("agent04", action="reactivate")
    await rig.approvals.approve(KIM, request.id)
    return request


def changes(local):
    return [path for method, path, _ in local.requests if method == "POST"]


async def test_an_approved_reactivation_is_sent_once_and_recorded(rig, local):
    request = await approved(rig)
    assert changes(local) == []
    for _ in range(2):
        assert await rig.carry_out(request) == {"agent04": "done: active"}
    assert changes(local) == ["/api/v1"]
    texts = [entry.text for entry in await rig.ledger.entries(Query(node="agent04"))]
    assert any("REACTIVATE_AGENT" in text and "deactivated" in text for text in texts)


async def test_a_drain_begun_after_the_approval_stops_it(rig, local):
    request = await approved(rig)
    local.scene.agents[3].fields["drain_info"] = {"state": "DRAINING"}
    assert "still draining" in (await rig.carry_out(request))["agent04"]
    assert changes(local) == []
