"""Approvals for a made-up scheduler, which shows that they know nothing of Slurm and lets a test time any event."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

from bot.approvals.executor import Executor
from bot.approvals.requests import Place, load
from bot.approvals.service import ApprovalService
from bot.incidents.history import with_history
from bot.ledger.store import Query
from bot.people.directory import Directory
from bot.people.groups import Person
from bot.settings import Settings
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Evidence, Finding, Report, Resume
from diagnostics.hostlist import expand
from diagnostics.transport.commands import Output
from diagnostics.viewer import Viewer

ALICE, BOB, KIM, LEE = (Person(f"U0{name.upper()}", name) for name in ("alice", "bob", "kim", "lee"))
START = datetime(2026, 3, 1, 3, tzinfo=UTC)


class Scheduler:
    def __init__(self):
        self.nodes = {
            f"n{n}": Target(name=f"n{n}", state="out", reason=f"fault {n}", reason_by="root") for n in (1, 2, 3)
        }
        self.nodes["n4"] = Target(name="n4", state="idle", refusal="it is in service")
        self.verdicts = dict.fromkeys(self.nodes, Resume.READY)
        self.sent = []
        self.status = 0
        self.obeys = True

    def change(self, name, **fields):
        self.nodes[name] = replace(self.nodes[name], **fields)

    async def precheck(self, transport, text):
        if unknown := [name for name in expand(text) if name not in self.nodes]:
            raise BadInput(f"No node is named {unknown[0]}.")
        return [self.nodes[name] for name in expand(text)]

    async def send(self, transport, target, note):
        self.sent.append(target.name)
        if self.obeys:
            self.change(target.name, state="idle", reason="", refusal="it is in service")
        return Output(source="wake", at=START, status=self.status, stderr="" if self.status == 0 else "no luck")

    async def verify(self, transport, targets):
        states = {target.name: self.nodes[target.name].state for target in targets}
        results = {"idle": Result.DONE, "waking": Result.PENDING, "out": Result.FAILED}
        return {name: Verified(results[state], state) for name, state in states.items()}

    async def why_node(self, nodes, remembered):
        self.remembered = remembered
        evidence = (Evidence("probe", "seen"),)
        findings = [
            Finding(
                cause="c", subjects=(name,), summary=f"{name} judged", resume=self.verdicts[name], evidence=evidence
            )
            for name in expand(nodes)
        ]
        return Report(findings=tuple(findings))


class MadeUpCluster:
    def __init__(self, scheduler, action):
        self.name, self.fresh, self.actions = "c", scheduler, {action.id: action}
        self.transport = self.reads = None
        self.site = SimpleNamespace(offered_actions={action.id: action}, anybody=self._anybody)
        self.hidden = frozenset()

    async def _anybody(self, transport):
        return Viewer(hidden=self.hidden)


def service(ledger, members=None, **settings):
    return ApprovalService(ledger, Directory(Settings(**settings), members, None), with_history)


class Rig:
    def __init__(self, ledger):
        self.ledger, self.scheduler = ledger, Scheduler()
        self.groups = {"S0ONCALL": [LEE.id]}
        self.time, self._forms = START, count()
        ledger.now = lambda: self.time
        late = lambda name: lambda *args: getattr(self.scheduler, name)(*args)  # noqa: E731  a test may replace these
        action = Action(
            id="wake",
            title="Wake",
            question="Why?",
            precheck=late("precheck"),
            describe=lambda target, note: f"wake {target.name}",
            send=late("send"),
            verify=self._verify,
            returns_to_service=True,
        )
        self.cluster = MadeUpCluster(self.scheduler, action)
        self.executor = Executor(ledger, {"c": self.cluster})
        self.configure()

    def configure(self, **settings):
        self.approvals = service(self.ledger, self._members, approvals={"approvers": (KIM.id, "S0ONCALL")} | settings)

    def wait(self, **span):
        self.time += timedelta(**span)

    async def ask(self, nodes="n1", by=ALICE, action="wake", **fields):
        fields = {"note": "mended", "place": Place("C1"), "form_id": f"V{next(self._forms)}"} | fields
        return await self.approvals.request(by, self.cluster, action, nodes, **fields)

    async def approved(self, nodes="n1"):
        request = await self.ask(nodes)
        await self.approvals.approve(KIM, request.id)
        return request

    async def carry_out(self, request):
        """Each target's outcome and text."""
        await self.executor.carry_out(request.id)
        endings = (await load(self.ledger, request.id)).endings
        return {name: f"{ending.outcome}: {ending.text}" for name, ending in endings.items()}

    async def kinds(self, **query):
        return [entry.kind for entry in await self.ledger.entries(Query(**query))]

    async def _verify(self, *args):
        self.wait(seconds=25)
        return await self.scheduler.verify(*args)

    async def _members(self, group):
        if group not in self.groups:
            raise CannotAnswer("Slack did not list the group.")
        return self.groups[group]
