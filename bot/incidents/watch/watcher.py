"""Polls one cluster, and runs the probes that its incidents need. It holds nothing that the next one would miss."""

import asyncio
from dataclasses import replace
from datetime import datetime, timedelta

import structlog

from bot.clusters import Cluster
from bot.incidents.gauges import last_polls, mark_polled
from bot.incidents.records import Incident, Origin, absences
from bot.incidents.watch import grouping, lifecycle, missed
from bot.incidents.watch.attribution import actions_on
from bot.incidents.watch.changes import as_unlisted, leaving, observe
from bot.incidents.watch.paging import page
from bot.incidents.watch.probes import Probe, probe
from bot.incidents.watch.state import ClusterState, read_state, store_state
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.store import Conflict, Ledger
from bot.settings.incidents import IncidentSettings
from diagnostics.errors import Refusal
from diagnostics.system import PastReason, Survey

SETTLE = timedelta(seconds=5)  # for stragglers, and for the moment of silence that follows a good resume
FAILURES_TO_BLIND = 3
READ_SECONDS = 60
FIRST_PROBE_SECONDS, PROBE_SECONDS = 45, 240  # the first one holds up the announcement
MOST_PROBES = 3
LONGEST_BETWEEN_PROBES = timedelta(hours=1)
BETWEEN_LOOKS_BACK = timedelta(minutes=5)
FURTHEST_BACK = timedelta(days=30)

log = structlog.get_logger()


class Watcher:
    def __init__(self, ledger: Ledger, cluster: Cluster, settings: IncidentSettings) -> None:
        self._ledger, self._cluster = ledger, cluster
        self._every = timedelta(seconds=cluster.site.watch_seconds or 30)
        self._remind_after = timedelta(minutes=settings.remind_minutes)
        self.probes: dict[int | None, asyncio.Task[Probe]] = {}  # by incident; None: of the nodes that have none
        self._probed: dict[int, datetime] = {}
        self._failures: list[datetime] = []
        self._watched_since: datetime | None = None  # without a gap
        self._looked_back: datetime | None = None

    async def run(self) -> None:
        """Until cancelled."""
        try:
            while True:
                try:
                    await self.poll()
                except LedgerUnavailable as error:
                    self._watched_since = None
                    log.warning("cannot record what the watcher sees", cluster=self._cluster.name, why=str(error))
                await asyncio.sleep((min(self._every, SETTLE) if self.probes else self._every).total_seconds())
        finally:
            for task in self.probes.values():
                task.cancel()
            await asyncio.gather(*self.probes.values(), return_exceptions=True)

    async def poll(self) -> None:
        # Only probes that ended before the survey began, so that no node is judged by an older state than its probe.
        ended = {key: task.result() for key, task in self.probes.items() if task.done()}
        if None in ended and self._ledger.now() - ended[None].started < SETTLE:
            del ended[None]
        survey = await self._survey()
        while True:
            try:
                return await (self._blind(survey) if isinstance(survey, str) else self._see(survey, ended))
            except Conflict:
                log.info("a person or another watcher came between", cluster=self._cluster.name)
                survey = await self._survey()

    async def _survey(self) -> Survey | str:
        """Or why there is none."""
        known = await absences(self._ledger, self._cluster.name)
        try:
            async with asyncio.timeout(READ_SECONDS):
                survey = await self._cluster.fresh.survey()
                if gone := known.keys() - {node.name for node in survey.out}:
                    gone -= await self._cluster.fresh.listed(gone)
                return replace(survey, out=(*survey.out, *(as_unlisted(name, known[name]) for name in sorted(gone))))
        except TimeoutError:
            return f"It did not answer within {READ_SECONDS} s."
        except Refusal as refusal:
            return str(refusal)
        except Exception:  # silence would pass for health
            log.exception("survey failed", cluster=self._cluster.name)
            return "Reading it failed inside drainbot; the log has the details for a bug report."

    async def _blind(self, why: str) -> None:
        log.warning("cannot see the cluster", cluster=self._cluster.name, why=why)
        snapshot = await read_state(self._ledger, self._cluster.name, ())
        self._watched_since = None
        self._failures = [*self._failures, snapshot.state.now][:FAILURES_TO_BLIND]
        if len(self._failures) == FAILURES_TO_BLIND:
            lifecycle.open_blind(snapshot.state, why, self._failures[0])
        page(snapshot.state, self._remind_after)
        await store_state(self._ledger, snapshot)
        for key in [key for key, task in self.probes.items() if task.done()]:
            del self.probes[key]  # stale by the time that they can be used

    async def _see(self, survey: Survey, ended: dict[int | None, Probe]) -> None:
        ledger, name = self._ledger, self._cluster.name
        snapshot = await read_state(ledger, name, (node.name for node in survey.out))
        state = snapshot.state
        last_look = (await last_polls(ledger)).get(name) or state.watch.changed or state.now
        look_back = self._watched_since is None or state.now - (self._looked_back or state.now) >= BETWEEN_LOOKS_BACK
        past = await self._missed(state, last_look) if look_back else []
        actions = await actions_on(ledger, state, leaving(state.absences, survey), last_look)

        lifecycle.resolve_blind(state)
        observe(state, survey, actions, missed.returns(past))
        self._apply(state, ended)
        awaited = [key for key in self.probes if key not in ended]
        awaited += [incident.number for incident in state.open() if self._needs_proof(state, incident)]
        lifecycle.clear_by_time(
            state, timedelta(seconds=survey.quiet_seconds), self._watched_since or state.now, awaited
        )
        lifecycle.retire(state)
        lifecycle.resolve_finished(state)
        page(state, self._remind_after)
        await store_state(ledger, snapshot)

        await mark_polled(ledger, name, state.now)
        self._failures, self._watched_since = [], self._watched_since or state.now
        self._looked_back = state.now if look_back else self._looked_back
        self.probes = {key: task for key, task in self.probes.items() if key not in ended}
        self._start_probes(state)

    async def _missed(self, state: ClusterState, last_look: datetime) -> list[PastReason]:
        if not state.watch.started:
            return []
        # With an overlap, because accounting runs behind, and another watcher may not have looked back for a while.
        since = max(last_look - 3 * BETWEEN_LOOKS_BACK, state.watch.started, state.now - FURTHEST_BACK)
        try:
            async with asyncio.timeout(READ_SECONDS / 4):
                past = await self._cluster.fresh.past_reasons(since)
        except Exception as error:  # many sites keep no accounting
            log.warning("cannot read past outages", cluster=state.cluster, why=str(error) or type(error).__name__)
            return []
        await missed.record_missed(self._ledger, state, past, since)
        return past

    def _apply(self, state: ClusterState, ended: dict[int | None, Probe]) -> None:
        for number, result in ended.items():
            if number is None:
                grouping.group(state, result)
            elif number in state.incidents and not state.incidents[number].resolved:
                lifecycle.clear_by_probe(state, number, result)
                members = state.members(number)
                current = result.about([node for node in result.nodes if node in members])
                if _may_diagnose(state, state.incidents[number], current):
                    lifecycle.diagnose(state, number, current)

    def _start_probes(self, state: ClusterState) -> None:
        if None not in self.probes and (waiting := grouping.waiting(state)):
            self.probes[None] = asyncio.create_task(probe(self._ledger, self._cluster, waiting, FIRST_PROBE_SECONDS))
        incidents = [incident for incident in state.open() if state.members(incident.number)]
        self._probed = {
            one.number: at
            for one in incidents
            if (at := self._probed.get(one.number, state.now if _just_diagnosed(state, one) else None))
        }
        for incident in incidents:
            number = incident.number
            if number not in self.probes and len(self.probes) < MOST_PROBES and self._is_due(state, incident):
                self._probed[number] = state.now
                members = state.members(number)
                self.probes[number] = asyncio.create_task(probe(self._ledger, self._cluster, members, PROBE_SECONDS))

    def _needs_proof(self, state: ClusterState, incident: Incident) -> bool:
        """Whether a node has come back since the last probe began."""
        last = self._probed.get(incident.number)
        return any(a.back_at and (not last or a.back_at > last) for a in state.members(incident.number).values())

    def _is_due(self, state: ClusterState, incident: Incident) -> bool:
        if self._needs_proof(state, incident):
            return True
        if incident.origin is Origin.DELIBERATE:
            return False
        last = self._probed.get(incident.number)
        if not last or last < incident.grew:
            return True
        # The longer nothing has changed, the less often it is probed.
        changed = max(absence.seen_at for absence in state.members(incident.number).values())
        return state.now - last >= min(max(4 * self._every, (last - changed) / 4), LONGEST_BETWEEN_PROBES)


def _just_diagnosed(state: ClusterState, incident: Incident) -> bool:
    return incident.origin is Origin.FAULT and incident.opened == state.now and bool(incident.diagnosed)


def _may_diagnose(state: ClusterState, incident: Incident, result: Probe) -> bool:
    """A probe of a node that was just changing, as after a resume, does not overturn an earlier one."""
    changing = [node for node in result.sample if result.started - state.absences[node].seen_at < SETTLE]
    found = {node: finding.cause for node, finding in result.leading().items()}
    overturns = any(incident.diagnosed.get(node, incident.cause) != found.get(node) for node in changing)
    return incident.origin is Origin.INHERITED or (incident.origin is Origin.FAULT and not overturns)
