"""A Slurm cluster that knows more if its login host turns out to be a ParallelCluster head node."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.errors import CannotAnswer, Refusal
from diagnostics.findings import Check, Report, Severity, Unread
from diagnostics.parallelcluster import reports
from diagnostics.parallelcluster.head import BLOCK_RESERVATION, Head, read_head, read_version
from diagnostics.parallelcluster.troubles import fleet_troubles
from diagnostics.parallelcluster.version import Version
from diagnostics.slurm.client.census import Census
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.drain_report import drain_report
from diagnostics.slurm.system import Slurm
from diagnostics.system import PastReason, Progress
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport
from diagnostics.viewer import UNRESTRICTED, Viewer

_AWS_INTERVAL = timedelta(minutes=10)  # between the watcher's looks at the reservations


class SlurmOrParallelCluster(Slurm):
    """The head node is read beside each question, never before it, so a plain Slurm cluster waits no longer."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._recognised = False
        self._version: Version | None = None
        self._reservation_warnings = Report()

    async def why_pending(self, subject: str, viewer: Viewer = UNRESTRICTED) -> Report:
        from diagnostics.parallelcluster import jobs  # slow to import, like the rest of why-pending

        report, head = await asyncio.gather(super().why_pending(subject, viewer), self._head())
        if not head:
            return report
        try:
            candidates = await jobs.read_candidates(self.transport, report)
        except Refusal as error:
            return replace(report, unread=(*report.unread, Unread("the job's ParallelCluster nodes", str(error))))
        report = await compute(jobs.link, report, candidates, head)
        if subject:
            return report
        # The cluster's summary leaves out jobs that Slurm takes to be waiting normally.
        told = {finding.cause for finding in report.findings}
        troubles = fleet_troubles(head)
        fleet = [trouble.finding(head) for trouble in troubles if trouble.cause not in told]
        return replace(report, findings=(*fleet, *report.findings), headline=reports.led_by(troubles, report.headline))

    async def why_node(
        self, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
    ) -> Report:
        probing = asyncio.create_task(super().why_node(nodes, remembered, progress))
        try:
            if not (head := await self._head()):
                return await probing
            asked = await read_nodes(self.transport, nodes)
            rest = await compute(reports.unexplained, asked, head)
            if len(rest) == len(asked):
                return reports.why_node(await probing, asked, head)
        finally:
            probing.cancel()
            await asyncio.gather(probing, return_exceptions=True)
        # The others have no instance to log in to, and a probe would only blame the network.
        names = hostlist.fold(node.name for node in rest)
        return reports.why_node(await super().why_node(names, remembered, progress) if rest else Report(), asked, head)

    async def early_warnings(self, sweep: int) -> Report:
        report, head = await asyncio.gather(super().early_warnings(sweep), self._head())
        if not head:
            return report
        fleet = [trouble.finding(head) for trouble in fleet_troubles(head)]
        reservations = await self._warn_of_reservations(head)
        return replace(
            report,
            findings=(*(f for f in fleet if f.severity != Severity.NOTICE), *reservations.findings, *report.findings),
            unread=report.unread + head.unread + reservations.unread,
        )

    async def pcluster_check(self) -> Report:
        from diagnostics.parallelcluster.reservations import check_cluster  # YAML is slow to import

        if not (version := await self._recognise()):
            return await super().pcluster_check()
        return await check_cluster(self.transport, await read_head(self.transport, version))

    async def check(self) -> list[Check]:
        checks, head = await asyncio.gather(super().check(), self._head())
        return [*checks, *_checks(head, await self._warn_of_reservations(head))] if head else checks

    async def _nodes_out(self, scope: str) -> tuple[Census, Report]:
        census, head = await asyncio.gather(self._census_or_last(scope), self._head())
        if not head:
            return census, await compute(drain_report, census)
        reserved = [] if census.stale else await self._reserved(head, scope)
        # A Capacity Block's reservation is flagged as maintenance, and has a finding of its own.
        maintenance = tuple(each for each in census.maintenance if not each.name.startswith(BLOCK_RESERVATION))
        return replace(census, maintenance=maintenance), await compute(reports.drain_report, census, reserved, head)

    async def _recognise(self) -> Version | None:
        if not self._recognised:
            self._version = await read_version(self.transport)
            self._recognised = True
        return self._version

    async def _head(self) -> Head | None:
        """None also when it cannot be told: Slurm's own answer stands, and the next question tries again."""
        try:
            version = await self._recognise()
            return await read_head(self.transport, version) if version else None
        except CannotAnswer:
            return None

    async def _reserved(self, head: Head, scope: str) -> list[Node]:
        """The nodes of inactive Capacity Blocks that lie in a partition or a hostlist."""
        if not head.blocks:
            return []
        named = set(hostlist.expand(scope))
        nodes = await read_nodes(self.transport, hostlist.fold(head.blocks))
        return [node for node in nodes if not scope or node.name in named or scope in node.partitions]

    async def _warn_of_reservations(self, head: Head) -> Report:
        from diagnostics.parallelcluster.reservations import reservation_warnings

        last = self._reservation_warnings.read_at
        if last is None or datetime.now(UTC) - last > _AWS_INTERVAL:
            self._reservation_warnings = await reservation_warnings(self.transport, head)
        return self._reservation_warnings


def _checks(head: Head, reservations: Report) -> list[Check]:
    status = head.fleet.status if head.fleet else "of unknown status"
    problems = [cause(trouble.cause).title for trouble in fleet_troubles(head)]
    text = "; ".join([f"version {head.version}, fleet {status}", *problems])
    access = (
        "Point ssh at the head node, not at a login node."
        if head.is_login_node
        else "Let drainbot's account read it on the head node."
    )
    in_aws = "docs/parallelcluster.md lists the files and the AWS permissions that this needs."
    return [
        Check("ParallelCluster", not problems, text, "Run drainbot drain-report." if problems else "", required=False),
        *(Check(unread.source, False, unread.why, access, required=False) for unread in head.unread),
        *(Check(unread.source, False, unread.why, in_aws, required=False) for unread in reservations.unread),
        *(
            Check("capacity reservation", False, finding.summary, "Run drainbot pcluster-check.", required=False)
            for finding in reservations.findings
        ),
    ]
