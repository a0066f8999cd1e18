"""The real approvals, executor and ledger on a sandbox, without Slack."""

from dataclasses import replace
from itertools import count

import pytest

from bot.approvals.executor import Executor
from bot.approvals.requests import Place, load
from bot.clusters import Cluster
from bot.people.groups import NotAllowed, Person
from diagnostics.actions import Result
from diagnostics.errors import BadInput
from diagnostics.slurm.actions import ACTIONS
from diagnostics.slurm.client.nodes import read_nodes
from diagnostics.slurm.site import SlurmSite
from tests.bot.approvals.rig import service

ALICE, KIM = Person("U0ALICE", "alice"), Person("U0KIM", "kim")


class Link:
    """A transport that can lose the reply to an action."""

    def __init__(self, transport):
        self.transport, self.loses_replies = transport, False

    async def run(self, calls, host=None):
        outputs = await self.transport.run(calls, host)
        if self.loses_replies and calls[0].command.changes:
            return [replace(output, status=None, stdout="", stderr="the link was cut") for output in outputs]
        return outputs

    async def close(self):
        await self.transport.close()


class Oncall:
    def __init__(self, sandbox, store, ssh="ctl", **settings):
        site = SlurmSite(
            ssh=ssh, ssh_config=sandbox.ssh_config, action_key=sandbox.action_key, actions=list(ACTIONS), **settings
        )
        self.link = Link(site.transport())
        self.cluster, self.ledger = Cluster("lab", site, self.link), store
        self.approvals, self._forms = service(store, approvals={"approvers": [KIM.id]}), count()

    async def ask(self, action, text, note="OPS-42"):
        form = f"V{next(self._forms)}"
        return await self.approvals.request(
            ALICE, self.cluster, action, text, note=note, place=Place("C1"), form_id=form
        )

    async def approve(self, request):
        """Each target's outcome and text."""
        await self.approvals.approve(KIM, request.id, "all the same" if request.needs_reason else None)
        await Executor(self.ledger, {"lab": self.cluster}).carry_out(request.id)
        endings = (await load(self.ledger, request.id)).endings
        return {name: f"{ending.outcome}: {ending.text}" for name, ending in endings.items()}

    async def do(self, action, text, note="OPS-42"):
        """With the reply lost, so that the read-back alone has to tell a command that ran from one that did not."""
        request = await self.ask(action, text, note)
        unsent = await ACTIONS[action].verify(self.link, list(request.proposal.targets))
        assert Result.DONE not in {seen.result for seen in unsent.values()}
        self.link.loses_replies = True
        try:
            endings = await self.approve(request)
        finally:
            self.link.loses_replies = False
        return {name: ending.partition(" (no reply")[0] for name, ending in endings.items()}

    async def refusal(self, action, text):
        with pytest.raises((NotAllowed, BadInput)) as refused:
            await self.ask(action, text)
        return str(refused.value)

    async def node(self, name):
        return (await read_nodes(self.link, name))[0]

    async def checks(self):
        checks = await self.cluster.site.check_actions(self.link)
        return {check.name.removeprefix("Action "): check for check in checks}


def everywhere(cluster, line):
    for host in ("ctl", *cluster.nodes):
        cluster.run(host, line)


def update(cluster, words):
    cluster.run("ctl", f"scontrol update {words}")


def wait_until_idle(cluster):
    resume = "for n in $(sinfo -RNh -o %N); do scontrol update NodeName=$n State=RESUME; done"
    cluster.wait_for("ctl", f"{resume}; [ $(sinfo -hNp batch -o %t | grep -cx idle) = 4 ]")
