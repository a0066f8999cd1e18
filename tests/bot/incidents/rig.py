"""A watcher on a scripted cluster, with real Redis and a clock that a test moves."""

import asyncio
from datetime import UTC, datetime, timedelta

from bot.clusters import Cluster
from bot.incidents.records import INCIDENTS, load_many
from bot.incidents.reports.handover import handovers
from bot.incidents.reports.rca import rca
from bot.incidents.watch.watcher import Watcher
from bot.ledger.store import Query
from bot.people.groups import Person
from bot.settings.incidents import IncidentSettings
from diagnostics.causes import cause
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Evidence, Finding, Report, Resume, Step, Unread
from diagnostics.hostlist import brief, expand
from diagnostics.slurm.site import SlurmSite
from diagnostics.system import NodeOut, Survey, System
from diagnostics.viewer import UNRESTRICTED
from templates.document import document
from templates.markdown import markdown
from tests.diagnostics.parallelcluster.head_node import Canned

START = datetime(2026, 3, 1, 3, tzinfo=UTC)
KIM, LEE = Person("U0KIM", "kim"), Person("U0LEE", "lee")
MUNGE, SLURMD, SILENT = "munge.not-running", "node.slurmd-down", "node.not-responding"


class Scripted(System):
    """`out` is what the scheduler shows, and `faults` is what a probe would find."""

    def __init__(self, now):
        self.now = now
        self.out, self.faults, self.events, self.probed = {}, {}, [], []
        self.warnings, self.stuck, self.general = [], [], []
        self.holes, self.lost, self.settings = [], [], {}
        self.unlisted, self.quiet_seconds = set(), 300
        self.node_access, self.error, self.probe_error = True, None, None

    def show(self, nodes, state="idle*", reason="", by=None, cause_id=SILENT, severity=None):
        for name in expand(nodes):
            self.out[name] = NodeOut(
                name=name,
                state=state,
                reason=reason,
                reason_by=by,
                since=self.now() if reason else None,
                cause=cause_id,
                severity=severity or cause(cause_id).severity,
                cpus=64,
                gpus=4,
            )

    def fail(self, nodes, fault=MUNGE):
        self.show(nodes)
        self.faults |= dict.fromkeys(expand(nodes), fault)

    def drain(self, nodes, reason="PSU swap"):
        self.show(nodes, "drained", reason, "kim", "node.admin-drain")

    def hide(self, nodes):
        for name in expand(nodes):
            del self.out[name]

    def mend(self, nodes):
        for name in expand(nodes):
            self.out.pop(name, None)
            self.faults.pop(name, None)

    def forget(self, nodes):
        self.hide(nodes)
        self.unlisted.update(expand(nodes))

    async def listed(self, names):
        return set(names) - self.unlisted

    async def survey(self):
        if self.error:
            raise CannotAnswer(self.error)
        return Survey(total=2000, out=tuple(self.out.values()), read_at=self.now(), quiet_seconds=self.quiet_seconds)

    async def why_node(self, nodes, remembered=(), progress=None):
        self.probed.append(names := expand(nodes))
        if self.probe_error:
            raise self.probe_error
        if not self.node_access:
            return Report(unread=(*(Unread(name, "permission denied", (name,)) for name in names),))
        faults = dict.fromkeys(self.faults[name] for name in names if name in self.faults)
        findings = [finding(fault, [name for name in names if self.faults.get(name) == fault]) for fault in faults]
        passed = tuple(name for name in names if name not in self.faults)
        return Report(findings=(*self.general, *findings), passed=passed)

    async def past_reasons(self, since):
        return [event for event in self.events if (event.end or event.start) >= since]

    async def black_holes(self):
        holes = [finding("node.black-hole", [name], actions=("drain",)) for name in self.holes if name not in self.out]
        return Report(findings=tuple(holes))

    async def lost_jobs(self, since):
        return [job for job in self.lost if job.ended >= since]

    async def configuration(self):
        return self.settings

    async def node_health(self, scope="", progress=None):
        found = [one for one in self.warnings if set(one.subjects) & set(expand(scope))]
        return Report(findings=tuple(found), passed=tuple(set(expand(scope)) - {n for f in found for n in f.subjects}))

    async def drain_report(self, scope):
        return Report()

    async def check(self):
        return []

    async def early_warnings(self, sweep):
        return Report(findings=tuple(self.warnings))

    async def why_pending(self, subject, viewer=None):
        return Report(findings=tuple(self.stuck))


def finding(cause_id, nodes, **fields):
    return Finding(
        cause=cause_id,
        subjects=tuple(nodes),
        summary=f"{cause(cause_id).title} on {brief(nodes)}.",
        resume=Resume.READY if cause_id == "node.recovered" else Resume.WILL_FAIL,
        evidence=(Evidence("systemctl status", "inactive (dead)"),),
        next_steps=(Step("Start it.", "systemctl start it", brief(nodes), "root"),),
        **fields,
    )


class Rig:
    def __init__(self, ledger, name="hpc1", **settings):
        self.ledger, self.settings, self.time = ledger, IncidentSettings(**settings), START
        ledger.now = lambda: self.time
        self.system = system = Scripted(ledger.now)
        self.cluster = Cluster(
            name, SlurmSite(watch_seconds=30), Canned({"slurm.running-config": "PrivateData = none"})
        )
        self.cluster.fresh = self.cluster.system = system
        self.restart()

    def restart(self):
        self.watcher = Watcher(self.ledger, self.cluster, self.settings)

    async def poll(self, times=2, **step):
        """Twice is enough for a change to be seen, probed and judged."""
        for _ in range(times):
            self.time += timedelta(**step or {"seconds": 30})
            await self.watcher.poll()
            await asyncio.gather(*self.watcher.probes.values())

    async def incidents(self):
        return list((await load_many(self.ledger, await self.ledger.table(INCIDENTS))).values())

    async def texts(self, *kinds):
        return [entry.text for entry in await self.ledger.entries(Query(kinds=kinds))]

    async def calls(self):
        """How often the people on call were mentioned."""
        entries = await self.ledger.entries(Query())
        return sum(entry.kind == "incident.paged" or bool(entry.data.get("paged")) for entry in entries)

    async def handover(self, since=START, viewer=UNRESTRICTED):
        """As a reader sees it."""
        [found] = await handovers(self.ledger, since, clusters={self.cluster.name: self.cluster}, viewer=viewer)
        return _read(document("incidents/handover", handover=found, most=12))

    async def rca(self, number, viewer=UNRESTRICTED):
        return _read(document("incidents/rca", rca=await rca(self.ledger, number, viewer)))


def _read(layout):
    return markdown(layout).replace("\\", "").replace("**", "")
