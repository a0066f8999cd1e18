"""A Slurm cluster behind the common questions."""

from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING

from diagnostics.errors import CannotAnswer, Refusal
from diagnostics.findings import Check, Report
from diagnostics.names import Names
from diagnostics.slurm.client.census import Census, listed_nodes, read_census
from diagnostics.slurm.client.configuration import read_configuration
from diagnostics.slurm.client.lost_jobs import read_lost_jobs
from diagnostics.slurm.client.phases import read_phases
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config, seconds
from diagnostics.slurm.client.usage import read_names, read_users
from diagnostics.slurm.drain_report import as_last_read, drain_report, nodes_out
from diagnostics.slurm.draining import with_occupants
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.outcomes.history import JobOutcomes
from diagnostics.slurm.setup_check import check_slurm
from diagnostics.slurm.status import jobs_of, status
from diagnostics.status import Status
from diagnostics.system import Configuration, JobPhase, LostJob, PastReason, Progress, Survey, System
from diagnostics.threads import compute
from diagnostics.transport.batches import Batches
from diagnostics.transport.commands import Transport
from diagnostics.viewer import UNRESTRICTED, Viewer

if TYPE_CHECKING:
    from diagnostics.slurm.pending.answer import JudgedJobs

OLDEST_READ = timedelta(hours=1)


class Slurm(System):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.outcomes = JobOutcomes(self.transport)
        self._phase_batches = Batches(partial(read_phases, self.transport))
        self._swept: dict[str, Host] = {}
        self._last_census = deque[Census](maxlen=1)
        self._slurmd_timeout: int | None = None

    def share_history(self, other: System) -> None:
        assert isinstance(other, Slurm)
        self.outcomes, self._last_census = other.outcomes, other._last_census

    async def why_pending(self, subject: str, viewer: Viewer = UNRESTRICTED) -> Report:
        from diagnostics.slurm.pending.answer import NotInSight, why_pending
        from diagnostics.slurm.pending.subject import parse_subject

        try:
            report = await why_pending(self.transport, subject, viewer, self._job_batches)
        except NotInSight:
            return await self.why_failed(subject, viewer)
        if not report.findings and parse_subject(subject).job:  # it runs or has ended
            with suppress(Refusal):  # such as a recording that holds no runs
                return await self.why_failed(subject, viewer)
        return report

    @cached_property
    def _job_batches(self) -> Batches["JudgedJobs"]:
        from diagnostics.slurm.pending.answer import job_batches

        return job_batches(self.transport)

    async def why_failed(self, subject: str, viewer: Viewer = UNRESTRICTED) -> Report:
        from diagnostics.slurm.failed.answer import why_failed

        return await why_failed(self.transport, subject, viewer)

    async def drain_report(self, scope: str) -> Report:
        census, report = await self._nodes_out(scope)
        if census.stale:
            return as_last_read(report, census.stale)
        return await with_occupants(self.transport, report, census.out, census.maintenance)

    async def why_node(
        self, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
    ) -> Report:
        from diagnostics.slurm.node.answer import why_node

        return await why_node(self.transport, nodes, remembered, progress, self.outcomes)

    async def node_health(self, scope: str = "", progress: Progress | None = None) -> Report:
        from diagnostics.slurm.node.health import node_health

        return await node_health(self.transport, self.outcomes, scope, progress)

    async def status(self, partition: str, viewer: Viewer) -> Status:
        return await status(self, self.transport, partition, viewer)

    async def jobs_of(self, user: str, viewer: Viewer) -> Report:
        return await jobs_of(self, self.transport, user, viewer)

    async def job_phases(self, job_ids: Collection[str]) -> dict[str, JobPhase]:
        if len(job_ids) == 1:  # somebody's question, and perhaps one of many
            [job] = job_ids
            return {job: (await self._phase_batches.read(job))[job]}
        return await read_phases(self.transport, job_ids)

    async def names(self) -> Names:
        return await read_names(self.transport)

    async def users(self) -> frozenset[str]:
        return await read_users(self.transport)

    async def survey(self) -> Survey:
        self._last_census.append(census := await read_census(self.transport))
        return Survey(
            total=census.total,
            out=await compute(tuple, nodes_out(census)),
            read_at=census.read_at,
            quiet_seconds=await self._quiet_seconds(),
            unread=census.unread,
        )

    async def check(self) -> list[Check]:
        from diagnostics.slurm.node.setup_check import check_nodes

        checks = await check_slurm(self.transport)
        reached = all(check.passed or not check.required for check in checks)
        return checks + await check_nodes(self.transport) if reached else checks

    async def listed(self, names: Collection[str]) -> set[str]:
        return await listed_nodes(self.transport) & set(names)

    async def past_reasons(self, since: datetime) -> list[PastReason]:
        from diagnostics.slurm.client.events import past_reasons

        return await past_reasons(self.transport, since)

    async def lost_jobs(self, since: datetime) -> list[LostJob] | None:
        return await read_lost_jobs(self.transport, since)

    async def configuration(self) -> Configuration:
        return await read_configuration(self.transport)

    async def early_warnings(self, sweep: int) -> Report:
        from diagnostics.slurm.node.sweep import run_sweep

        return await run_sweep(self.transport, sweep, self._swept)

    async def black_holes(self) -> Report:
        report = await self.outcomes.black_holes()
        out = {node.name for node in (await read_census(self.transport)).out} if report.findings else set()
        return replace(report, findings=tuple(each for each in report.findings if out.isdisjoint(each.subjects)))

    async def _nodes_out(self, scope: str) -> tuple[Census, Report]:
        census = await self._census_or_last(scope)
        return census, await compute(drain_report, census)

    async def _census_or_last(self, scope: str) -> Census:
        """For people to read. Neither the watcher nor an action is ever given an earlier read."""
        if scope:
            return await read_census(self.transport, scope)
        try:
            self._last_census.append(census := await read_census(self.transport))
        except CannotAnswer as error:
            if not self._last_census or datetime.now(UTC) - self._last_census[0].read_at > OLDEST_READ:
                raise
            return replace(self._last_census[0], stale=str(error))
        return census

    async def _quiet_seconds(self) -> int:
        """A full SlurmdTimeout: on 26.05 a node with a MUNGE fault looks healthy for a third of it at a time."""
        if self._slurmd_timeout is None:
            [output] = await self.transport.run([RUNNING_CONFIG()])
            if output.ok:
                self._slurmd_timeout = seconds(parse_running_config(output), "SlurmdTimeout", 300)
        return 300 if self._slurmd_timeout is None else self._slurmd_timeout
