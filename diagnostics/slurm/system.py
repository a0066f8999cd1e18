"""A Slurm cluster behind the common questions."""

from collections.abc import Collection, Sequence
from datetime import datetime

from diagnostics.findings import Check, Report
from diagnostics.slurm.client.census import listed_nodes, read_census
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config, seconds
from diagnostics.slurm.drain_report import drain_report, nodes_out
from diagnostics.slurm.setup_check import check_slurm
from diagnostics.system import PastReason, Progress, Survey, System
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport


class Slurm(System):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._slurmd_timeout: int | None = None

    async def why_pending(self, subject: str) -> Report:
        from diagnostics.slurm.pending.answer import why_pending

        return await why_pending(self.transport, subject)

    async def drain_report(self, scope: str) -> Report:
        return await compute(drain_report, await read_census(self.transport, scope))

    async def why_node(
        self, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
    ) -> Report:
        from diagnostics.slurm.node.answer import why_node

        return await why_node(self.transport, nodes, remembered, progress)

    async def survey(self) -> Survey:
        census = await read_census(self.transport)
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

    async def early_warnings(self, sweep: int) -> Report:
        from diagnostics.slurm.node.early import early_warnings

        return await early_warnings(self.transport, sweep)

    async def _quiet_seconds(self) -> int:
        """A full SlurmdTimeout: on 26.05 a node with a MUNGE fault looks healthy for a third of it at a time."""
        if self._slurmd_timeout is None:
            [output] = await self.transport.run([RUNNING_CONFIG()])
            if output.ok:
                self._slurmd_timeout = seconds(parse_running_config(output), "SlurmdTimeout", 300)
        return 300 if self._slurmd_timeout is None else self._slurmd_timeout
