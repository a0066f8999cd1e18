"""What people type after a verb, and who may read the audit log, through the real app."""

import re

import pytest

from bot.ledger.entries import Draft
from diagnostics.names import Names
from diagnostics.slurm.site import SlurmSite
from tests.handlers.slack.rig import Controller, bot_on, node_record

APPROVERS = {"approvers": ["S0ONCALL"]}


@pytest.fixture
def controllers(monkeypatch):
    async def names(cluster):
        return Names(frozenset(re.findall(r"NodeName=(\S+)", "".join(cluster.transport.records))))

    monkeypatch.setattr("bot.questions.names._names", names)
    return {
        "hpc1": Controller(*map(node_record, ("node05", "node06", "gpu07"))),
        "hpc2": Controller(node_record("big01")),
    }


@pytest.fixture
async def slack(ledger, controllers):
    sites = {"hpc1": SlurmSite(actions="drain", channels=["C0OPS"]), "hpc2": SlurmSite(actions="drain")}
    async with bot_on(ledger, controllers, sites, approvals=APPROVERS) as slack:
        yield slack


async def test_nodes_are_told_from_the_note(slack):
    typed = {
        "node06 bad DIMM, OPS-77": ("node06 ·", "hpc1", "bad DIMM, OPS-77"),
        "HPC1 Node05, NODE06: ib0 flaps": ("node[05-06] ·", "hpc1", "ib0 flaps"),
        'node06 gpu07 - "moving to hpc2"': ("gpu07,node06 ·", "hpc1", "moving to hpc2"),
        "node06 gpu07 hpc1": ("gpu07,node06 ·", "hpc1", ""),
        "big01 fan": ("big01 ·", "hpc2", "fan"),
    }
    for words, (nodes, cluster, note) in typed.items():
        await slack.alice.command(f"/drainbot drain {words}")
        form = await slack.alice.modal(nodes)
        assert (f"{cluster} ·" in form.text, form.view.inputs[0].element.initial_value) == (True, note)
        slack.alice.close(form)


async def test_a_near_name_is_suggested_and_a_pin_is_found_in_its_own_cluster(slack):
    await slack.alice.command("/drainbot drain node6 fan")
    await slack.message("Did you mean node06?", only_for=slack.alice)
    await slack.alice.command("/drainbot pin Big01 RMA")
    await slack.message("alice pinned big01")
    await slack.alice.command("/drainbot unpin big01")
    await slack.message("alice unpinned big01")


async def test_where_jobs_are_private_only_operators_read_the_audit_log(slack, controllers, ledger):
    controllers["hpc1"].private_data = "jobs"
    await ledger.append(
        *(Draft(kind="k", text=f"{name}: bob's job", cluster=name) for name in ("hpc1", "hpc2", "gone"))
    )
    await slack.alice.command("/drainbot audit")
    await slack.message("only operators", only_for=slack.alice)
    await slack.alice.command("/drainbot audit hpc2")
    await slack.message("hpc2: bob's job", only_for=slack.alice)
    await slack.kim.mention("audit")
    assert "gone: bob's job" in (await slack.message("hpc1: bob's job", only_for=slack.kim)).text
    assert not slack.messages("bob's job", public=True)
