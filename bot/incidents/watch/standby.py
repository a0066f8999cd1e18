"""Announces outages while the audit log cannot be written, when the watcher can open no incident.

It runs on every replica, because without Redis there is no lease, and it remembers only what it has seen itself.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from bot.clusters import Cluster
from bot.incidents.alertmanager.client import Alert, open_alertmanager
from bot.incidents.alertmanager.outbound import step_in_words
from bot.incidents.records import absences, load_many, mute_end, watch_of
from bot.incidents.watch.changes import absence_of
from bot.incidents.watch.probes import probe
from bot.incidents.watch.survey import read_survey
from bot.incidents.watch.watcher import FAILURES_TO_BLIND, FIRST_PROBE_SECONDS
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.store import Ledger
from bot.people.privacy import channel_viewer, screen
from bot.settings import Settings
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Finding, Severity
from diagnostics.hostlist import brief, fold
from diagnostics.system import Survey
from diagnostics.viewer import Shows

ALERT_NAME = "DrainbotUnrecordedOutage"
LOOKS_TO_BE_SURE = 2  # a restart of Redis, or a node's moment of silence, is no news

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    text: str
    since: datetime  # another replica may have said the same after this
    findings: tuple[Finding, ...] = ()
    calls: bool = False  # it mentions the people on call


@dataclass(slots=True)
class _Memory:
    announced: set[str] = field(default_factory=set)  # nodes; the cluster's own name, if it cannot be seen
    held_back: set[str] = field(default_factory=set)  # those of them for which a mute kept the call back
    out: set[str] = field(default_factory=set)  # at the last look
    failures: int = 0
    mute_until: datetime | None = None
    alerts: dict[frozenset[str], Alert] = field(default_factory=dict)  # by their nodes


class Standby:
    def __init__(
        self, ledger: Ledger, clusters: Iterable[Cluster], settings: Settings, say: Callable[[Notice], Awaitable[None]]
    ) -> None:
        """`say` raises CannotAnswer if it should be tried again."""
        self._ledger, self._urls, self._say = ledger, settings.alertmanager.url, say
        self._has_channel = bool(settings.slack.incident_channel)
        self._clusters = {cluster: _Memory() for cluster in clusters if cluster.site.watch_seconds}
        self._unsaid: list[Notice] = []
        self._writable: list[bool] = []  # at the latest looks
        self._standing_in = False
        self._alerts_ended = False  # also those that a replica left behind

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            await self.look()
            await asyncio.sleep(min((cluster.site.watch_seconds or 0 for cluster in self._clusters), default=30))

    async def look(self) -> None:
        trouble, now = await self._trouble(), self._ledger.now()
        self._writable = [*self._writable, not trouble][-LOOKS_TO_BE_SURE:]
        if not self._standing_in and self._writable == [False] * LOOKS_TO_BE_SURE:
            self._standing_in, self._alerts_ended = True, False
            still = " I still announce outages here, but keep no record of them." if self._clusters else ""
            self._unsaid.append(Notice(text=f"{trouble}{still}", since=now, calls=True))
        elif self._standing_in and self._writable == [True] * LOOKS_TO_BE_SURE:
            self._standing_in = False
            self._clusters = {cluster: _Memory() for cluster in self._clusters}
            self._unsaid.append(
                Notice(text="The audit log works again. What is still out gets an incident.", since=now)
            )
        await self._speak()
        if self._standing_in:
            await asyncio.gather(*(self._watch(cluster, memory) for cluster, memory in self._clusters.items()))
        if self._standing_in or (not trouble and not self._alerts_ended):
            self._alerts_ended = await self._send_alerts() and not self._standing_in
        await self._speak()

    async def _trouble(self) -> str:
        """While all is well, it also notes what the channel has been told."""
        try:
            if not self._standing_in:
                for cluster, memory in self._clusters.items():
                    await self._remember(cluster.name, memory)
            await self._ledger.head()
            await self._ledger.first_time("writable", 1)
        except LedgerUnavailable as error:
            return str(error)
        return ""

    async def _remember(self, name: str, memory: _Memory) -> None:
        known = {node: a.incident for node, a in (await absences(self._ledger, name)).items() if not a.back_at}
        incidents = await load_many(self._ledger, filter(None, known.values()))
        told = {number for number, incident in incidents.items() if incident.place or not self._has_channel}
        memory.announced = {node for node, number in known.items() if number in told}
        if (await watch_of(self._ledger, name)).blind_now:
            memory.announced.add(name)
        memory.mute_until = await mute_end(self._ledger, name)

    async def _watch(self, cluster: Cluster, memory: _Memory) -> None:
        survey, name = await read_survey(cluster, {}), cluster.name
        if memory.mute_until and memory.mute_until <= self._ledger.now():
            memory.announced, memory.held_back = memory.announced - memory.held_back, set()
        if isinstance(survey, str):
            memory.failures += 1
            if memory.failures >= FAILURES_TO_BLIND and name not in memory.announced:
                self._announce(name, memory, {name}, f"I cannot see {name}. {survey}", ())
            return
        out = {node.name for node in survey.out}
        unplanned = {node.name for node in survey.out if node.severity is not Severity.NOTICE}
        new, back = (unplanned & memory.out) - memory.announced, memory.announced - out
        memory.out, memory.failures, memory.announced = unplanned, 0, memory.announced & out
        memory.alerts = {nodes: alert for nodes, alert in memory.alerts.items() if nodes & out}
        if back:
            text = f"I can see {name} again." if name in back else f"{brief(back)} came back into service on {name}."
            self._unsaid.append(Notice(text=text, since=self._ledger.now()))
        if new:
            findings = await self._diagnose(cluster, survey, new)
            self._announce(name, memory, new, f"{brief(new)} went out of service on {name}.", findings)

    async def _diagnose(self, cluster: Cluster, survey: Survey, nodes: set[str]) -> tuple[Finding, ...]:
        now = self._ledger.now()
        wanted = {node.name: absence_of(node, now, now, 1, None) for node in survey.out if node.name in nodes}
        result = await probe(self._ledger, cluster, wanted, FIRST_PROBE_SECONDS)
        return screen(result.report, await channel_viewer(cluster), Shows.NODES).findings

    def _announce(self, name: str, memory: _Memory, nodes: set[str], text: str, findings: tuple[Finding, ...]) -> None:
        now = self._ledger.now()
        memory.announced |= nodes
        muted = bool(memory.mute_until and now < memory.mute_until)
        self._unsaid.append(Notice(text=text, since=now, findings=findings, calls=not muted))
        if muted:
            memory.held_back |= nodes
        else:
            fix = "\n".join(step_in_words(step) for finding in findings[:1] for step in finding.next_steps)
            about = {"summary": text, "description": " ".join(finding.summary for finding in findings[:3]), "fix": fix}
            labels = {"alertname": ALERT_NAME, "cluster": name, "severity": "critical", "nodes": fold(nodes)[:200]}
            memory.alerts[frozenset(nodes)] = Alert(labels=labels, annotations=about, starts=now)

    async def _speak(self) -> None:
        with suppress(CannotAnswer):
            while self._unsaid:
                await self._say(self._unsaid[0])
                del self._unsaid[0]

    async def _send_alerts(self) -> bool:
        names = [cluster.name for cluster in self._clusters]
        alerts = [alert for memory in self._clusters.values() for alert in memory.alerts.values()]
        delivered = True
        for url in self._urls:
            try:
                async with open_alertmanager(url) as alertmanager:
                    await alertmanager.set_alerts(ALERT_NAME, names, alerts, self._ledger.now())
            except CannotAnswer as error:
                log.error("cannot update Alertmanager", why=str(error))
                delivered = False
        return delivered
