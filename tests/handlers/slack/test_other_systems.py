"""Marathon and ParallelCluster, asked through the same Slack commands as Slurm."""

import pytest

from deploy.sandbox.mesos import LocalMesos
from diagnostics.mesos.site import MarathonSite
from diagnostics.parallelcluster.site import SlurmOrParallelClusterSite
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401
from tests.diagnostics.parallelcluster.configs import TARGET, config
from tests.diagnostics.parallelcluster.head_node import Canned
from tests.diagnostics.parallelcluster.loopback_aws import LoopbackAws
from tests.handlers.slack.rig import Controller, bot_on


@pytest.fixture
async def local():
    async with LocalMesos() as server:
        yield server


@pytest.fixture
async def slack(ledger, local):  # noqa: F811
    site = MarathonSite(kind="marathon", url=local.url, actions="reactivate", probe_nodes=False)
    controllers = {"hpc1": Controller(), "shop": site.transport()}
    async with bot_on(ledger, controllers, {"shop": site}, loops=True, approvals={"approvers": ["U0KIM"]}) as slack:
        yield slack


async def test_a_stuck_app_leads_to_an_approved_reactivation(slack, local):
    await slack.alice.command("/why-pending /shop/web")
    await slack.alice.click(await slack.message("80 short", only_for=slack.alice), "Diagnose")
    diagnosis = await slack.message("ask them before a reactivation")
    await slack.alice.click(diagnosis, "Reactivate…")
    assert await slack.alice.submit(await slack.alice.modal("agent04"), note="The disk is back") == {}

    card = await slack.message("alice asks to reactivate agent04", button="Approve", public=True)
    assert "REACTIVATE_AGENT" in card.text
    assert local.scene.agents[3].fields["deactivated"]
    await slack.kim.click(card, "Approve")
    await slack.until(lambda: "Done: reactivate agent04" in card.text)
    assert [path for method, path, _ in local.requests if method == "POST"] == ["/api/v1"]


async def test_agents_are_not_called_nodes(slack):
    await slack.alice.command("/drain-report shop")
    assert "node" not in (await slack.message("1 agent,")).text


async def test_pcluster_check_gives_the_verdict_and_each_condition(ledger, monkeypatch):  # noqa: F811
    head = Canned(
        {
            "slurm.running-config": "PrivateData = none",
            "pcluster.version": "aws-parallelcluster-cookbook-3.13.1",
            "pcluster.settings": "stack_name=hpc1\ncfn_region=eu-west-1",
            "pcluster.config": config(TARGET).decode(),
        }
    )
    with LoopbackAws() as aws:
        async with bot_on(ledger, {"hpc1": head}, {"hpc1": SlurmOrParallelClusterSite()}) as slack:
            aws.install(monkeypatch)  # only now, or Slack's client would take its proxy too
            await slack.alice.command("/drainbot pcluster-check")
            await slack.alice.click(await slack.message("Affected by the capacity-reservation fault"), "Evidence")
            assert (await slack.message("4. The lookup fails")).text.count("Holds") == 4

            await slack.alice.command("/drainbot pcluster-check other.yaml")
            await slack.message("I check only a configured cluster")
