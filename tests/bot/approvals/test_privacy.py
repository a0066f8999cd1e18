"""Requests about jobs, on a cluster that keeps jobs private."""

from dataclasses import replace

import pytest

from diagnostics.actions import Target
from diagnostics.viewer import Hidden, Private, Viewer
from tests.bot.approvals.rig import ALICE, KIM, service


@pytest.fixture
def jobs(rig):
    async def viewer(transport, anybody, user):
        return Viewer(hidden=anybody.hidden, user=user)

    rig.cluster.hidden, rig.cluster.site.viewer = frozenset({Private.JOBS}), viewer
    rig.cluster.actions["wake"] = replace(rig.cluster.actions["wake"], subject="job", returns_to_service=False)
    owners = {"j1": "alice", "j2": "bob"}
    rig.scheduler.nodes = {j: Target(name=j, state="out", owner=user, job_name="merger") for j, user in owners.items()}
    rig.approvals = service(rig.ledger, approvals={"approvers": [KIM.id]}, people={"accounts": {ALICE.id: "alice"}})
    return rig


async def test_somebody_elses_job_is_refused_like_a_missing_one(jobs):
    refusals = []
    for job in ("j2", "j3"):
        with pytest.raises(Hidden) as refusal:
            await jobs.ask(job)
        refusals.append(str(refusal.value).replace(job, "ID"))
    assert refusals[0] == refusals[1]


@pytest.mark.parametrize(("job", "person"), [("j1", ALICE), ("j2", KIM)])
async def test_a_request_holds_no_owner_or_name_for_its_card(jobs, job, person):
    request = await jobs.ask(job, by=person)
    assert (request.proposal.names, "merger" in request.made.line) == ((job,), False)
