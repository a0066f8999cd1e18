"""Polls one cluster, and runs the probes that its incidents need. It holds nothing that the next one would miss."""

import asyncio
from datetime import datetime, timedelta

import structlog

from bot.clusters import Cluster
from bot.incidents.alertmanager.inbound import LATEST
from bot.incidents.gauges import last_polls, mark_polled, mark_probed
from bot.incidents.records import Incident, Origin, absences
from bot.incidents.silences import announce_end_of_mute
from bot.incidents.watch import grouping, lifecycle, missed, suspects
from bot.incidents.watch.attribution import actions_on
from bot.incidents.watch.changes import maybe_resumed, observe
from bot.incidents.watch.lost_jobs import record_lost_jobs
from bot.incidents.watch.paging import page
from bot.incidents.watch.probes import Probe, probe, probe_controller
from bot.incidents.watch.relapses import blame_futile_returns
from bot.incidents.watch.state import ClusterState, read_state, store_state
from bot.incidents.watch.survey import READ_SECONDS, read_black_holes, read_survey
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.entries import Record
from bot.ledger.store import Conflict, Ledger
from bot.people.privacy import channel_viewer
from bot.settings.incidents import IncidentSettings
from diagnostics.findings import Finding
from diagnostics.system import PastReason, Survey
from diagnostics.viewer import UNRESTRICTED

SETTLE = timedelta(seconds=5)  # for stragglers, and for a node that is just changing
FAILURES_TO_BLIND = 3
FIRST_PROBE_SECONDS, PROBE_SECONDS = 45, 240  # the first one holds up the announcement
WAIT_FOR_OUTCOMES_SECONDS = 3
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
        self._black_holes: dict[str, Finding] = {}
        self._outcomes: asyncio.Task[dict[str, Finding] | None] | None = None
        self._alerted: set[str] = set()  # nodes with a new alert, to be probed at once
        self._failures: list[datetime] = []
        self._watched_since: datetime | None = None  # without a gap
        self._looked_back: datetime | None = None

    async def run(self) -> None:
        """Until cancelled."""
        try:
            while True:
                try:
                    latest_alert = await self._ledger.record(LATEST, self._cluster.name)
                    await self.poll()
                    await self._wait(latest_alert)
                except LedgerUnavailable as error:
                    self._watched_since = None
                    log.warning("cannot record what the watcher sees", cluster=self._cluster.name, why=str(error))
                    await asyncio.sleep(self._every.total_seconds())
        finally:
            tasks = [task for task in (*self.probes.values(), self._outcomes) if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait(self, latest_alert: Record) -> None:
        """Until the next poll is due, or any replica has received an alert."""
        pause = min(self._every, SETTLE) if self.probes else self._every
        for _ in range(round(pause.total_seconds())):
            await asyncio.sleep(1)
            if await self._ledger.record(LATEST, self._cluster.name) != latest_alert:
                return

    async def poll(self) -> None:
        # Only probes that ended before the survey began, so that no node is judged by an older state than its probe.
        ended = {key: task.result() for key, task in self.probes.items() if task.done()}
        if None in ended and self._ledger.now() - ended[None].started < SETTLE:
            del ended[None]
        await announce_end_of_mute(self._ledger, self._cluster.name)
        while True:
            known = await absences(self._ledger, self._cluster.name)
            survey = await read_survey(self._cluster, known)
            try:
                return await (self._blind(survey, ended) if isinstance(survey, str) else self._see(survey, ended))
            except Conflict:
                log.info("a person or another watcher came between", cluster=self._cluster.name)

    async def _blind(self, why: str, ended: dict[int | None, Probe]) -> None:
        log.warning("cannot see the cluster", cluster=self._cluster.name, why=why)
        snapshot = await read_state(self._ledger, self._cluster.name, ())
        state, self._watched_since = snapshot.state, None
        self._failures = [*self._failures, state.now][:FAILURES_TO_BLIND]
        if len(self._failures) == FAILURES_TO_BLIND:
            lifecycle.open_blind(state, why, self._failures[0])
        number = state.watch.blind if state.watch.blind_now else None
        if number and number in ended:
            lifecycle.diagnose_blind(state, number, ended[number])
        page(state, self._remind_after)
        await store_state(self._ledger, snapshot)
        if number and number in ended and ended[number].report.findings:
            await mark_probed(self._ledger, number, ended[number].started)
        # The probes of nodes are stale by the time that they can be used.
        self.probes = {key: task for key, task in self.probes.items() if key not in ended}
        if number and number not in self.probes and self._has_waited(number, self._failures[0], state.now):
            self._probed[number] = state.now
            self.probes[number] = asyncio.create_task(probe_controller(self._cluster, state.now, PROBE_SECONDS))

    async def _see(self, survey: Survey, ended: dict[int | None, Probe]) -> None:
        ledger, name = self._ledger, self._cluster.name
        await self._read_outcomes()
        viewer = await channel_viewer(self._cluster) if ended else UNRESTRICTED
        snapshot = await read_state(ledger, name, [*(node.name for node in survey.out), *self._black_holes])
        state = snapshot.state
        state.viewer = viewer
        last_look = (await last_polls(ledger)).get(name) or state.watch.changed or state.now
        look_back = self._watched_since is None or state.now - (self._looked_back or state.now) >= BETWEEN_LOOKS_BACK
        past = await self._missed(state, last_look) if look_back else []
        actions = await actions_on(ledger, state, maybe_resumed(state.absences, survey), last_look)

        lifecycle.resolve_blind(state)
        observe(state, survey, actions, missed.returns(past))
        suspects.flag(state, self._black_holes)
        diagnosed = self._apply(state, ended)
        alerted = suspects.place_alerts(state)
        blame_futile_returns(state)
        awaited = [key for key in self.probes if key not in ended]
        awaited += [incident.number for incident in state.followed() if self._needs_proof(state, incident)]
        quiet = timedelta(seconds=survey.quiet_seconds)
        lifecycle.clear_by_time(state, quiet, self._watched_since or state.now, awaited)
        lifecycle.retire(state)
        lifecycle.resolve_finished(state)
        page(state, self._remind_after)
        await store_state(ledger, snapshot)

        await mark_polled(ledger, name, state.now)
        for number, started in diagnosed.items():
            await mark_probed(ledger, number, started)
        self._failures, self._watched_since = [], self._watched_since or state.now
        self._looked_back = state.now if look_back else self._looked_back
        self._alerted = (self._alerted | alerted) & state.absences.keys()
        self.probes = {key: task for key, task in self.probes.items() if key not in ended}
        self._start_probes(state)
        await record_lost_jobs(ledger, self._cluster, state)

    async def _read_outcomes(self) -> None:
        """Slow accounting must not hold up a page, so a read that takes long is left for a later poll."""
        self._outcomes = self._outcomes or asyncio.create_task(read_black_holes(self._cluster))
        if (await asyncio.wait([self._outcomes], timeout=WAIT_FOR_OUTCOMES_SECONDS))[0]:
            found, self._outcomes = self._outcomes.result(), None
            self._black_holes = self._black_holes if found is None else found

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

    def _apply(self, state: ClusterState, ended: dict[int | None, Probe]) -> dict[int, datetime]:
        """Returns the incidents whose diagnosis is now known to hold, and as of when."""
        diagnosed: dict[int, datetime] = {}
        for number, result in ((key, one.with_flags(state.flags)) for key, one in ended.items()):
            if number is None:
                grouping.group(state, result)
                diagnosed |= {one.number: result.started for one in state.open() if _just_diagnosed(state, one)}
            elif state.members(number):
                lifecycle.clear_by_probe(state, number, result)
                members = state.members(number)
                current = result.about([node for node in result.nodes if node in members])
                if _may_diagnose(state, state.incidents[number], current):
                    lifecycle.diagnose(state, number, current)
                    diagnosed |= {number: result.started} if current.leading() else {}
        return diagnosed

    def _start_probes(self, state: ClusterState) -> None:
        if None not in self.probes and (waiting := grouping.waiting(state)):
            self.probes[None] = asyncio.create_task(probe(self._ledger, self._cluster, waiting, FIRST_PROBE_SECONDS))
        incidents = state.followed()
        self._probed = {
            one.number: at
            for one in incidents
            if (at := self._probed.get(one.number, state.now if _just_diagnosed(state, one) else None))
        }
        for incident in incidents:
            number, members = incident.number, state.members(incident.number)
            alerted = self._alerted & members.keys()
            is_due = alerted or (len(self.probes) < MOST_PROBES and self._is_due(state, incident))
            if is_due and number not in self.probes:
                self._probed[number], self._alerted = state.now, self._alerted - alerted
                work = probe(self._ledger, self._cluster, members, PROBE_SECONDS, alerted)
                self.probes[number] = asyncio.create_task(work)

    def _needs_proof(self, state: ClusterState, incident: Incident) -> bool:
        """Whether a node has come back since the last probe began."""
        last = self._probed.get(incident.number)
        return any(a.back_at and (not last or a.back_at > last) for a in state.members(incident.number).values())

    def _is_due(self, state: ClusterState, incident: Incident) -> bool:
        if self._needs_proof(state, incident):
            return True
        if incident.origin is Origin.DELIBERATE:
            return False
        if self._probed.get(incident.number, incident.grew) < incident.grew:
            return True
        changed = max(absence.seen_at for absence in state.members(incident.number).values())
        return self._has_waited(incident.number, changed, state.now)

    def _has_waited(self, number: int, changed: datetime, now: datetime) -> bool:
        """The longer nothing has changed, the less often an incident is probed."""
        last = self._probed.get(number)
        return not last or now - last >= min(max(4 * self._every, (last - changed) / 4), LONGEST_BETWEEN_PROBES)


def _just_diagnosed(state: ClusterState, incident: Incident) -> bool:
    return incident.origin is Origin.FAULT and incident.opened == state.now and bool(incident.diagnosed)


def _may_diagnose(state: ClusterState, incident: Incident, result: Probe) -> bool:
    """A probe of a node that was just changing, as after a resume, does not overturn an earlier one."""
    changed = {node: state.absences[node].back_at or state.absences[node].seen_at for node in result.sample}
    changing = [node for node, at in changed.items() if result.started - at < SETTLE]
    found = {node: finding.cause for node, finding in result.leading().items()}
    overturns = any(incident.diagnosed.get(node, incident.cause) != found.get(node) for node in changing)
    if incident.origin is Origin.DELIBERATE:  # diagnosed only when an alert names a node that is still out
        return any(not state.absences[node].back_at for node in result.sample)
    return incident.origin is Origin.INHERITED or not overturns
