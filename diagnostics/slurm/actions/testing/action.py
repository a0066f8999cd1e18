"""Which nodes can be tested, and the reads from which each test's next step is planned."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from diagnostics import hostlist
from diagnostics.actions import Action, NextStep, Procedure, Progress, Target, Verified
from diagnostics.slurm.actions import resume
from diagnostics.slurm.actions.erased import with_erased_reasons
from diagnostics.slurm.actions.nodes import read_back, target
from diagnostics.slurm.actions.testing import commands, plan
from diagnostics.slurm.actions.testing.plan import JobSettings, NodeTest
from diagnostics.slurm.actions.trials import check_scontrol
from diagnostics.slurm.client.daemons import read_settings
from diagnostics.slurm.client.fence import FENCE_PREFIX, read_fenced_jobs
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.reservations import RESERVATIONS, Reservation, parse_reservations
from diagnostics.slurm.client.running_config import seconds
from diagnostics.transport.commands import Output, Transport

LONGEST_HEALTH_CHECK_INTERVAL = timedelta(minutes=15)  # a test does not wait for a rarer one
_SOON = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class _Reservations:
    by_name: dict[str, Reservation]
    read_at: datetime

    def fence(self, node: Node) -> Reservation | None:
        return self.by_name.get(FENCE_PREFIX + node.name)

    def other_maintenance(self, node: Node, within: timedelta) -> str:
        """A job in another maintenance reservation ignores the fence."""
        others = (each for each in self.by_name.values() if each is not self.fence(node) and "MAINT" in each.flags)
        soon = (each for each in others if each.hosts and each.overlaps(self.read_at, within))
        return next((each.name for each in soon if node.name in hostlist.expand(each.hosts, 1_000_000)), "")


async def _read_reservations(transport: Transport) -> _Reservations:
    [output] = await transport.run([RESERVATIONS()])
    return _Reservations(parse_reservations(require(output)), output.at)


async def _precheck(transport: Transport, text: str) -> list[Target]:
    nodes, reservations = await asyncio.gather(read_nodes(transport, text), _read_reservations(transport))
    return [target(node, _refusal(node, reservations)) for node in nodes]


def _refusal(node: Node, reservations: _Reservations) -> str:
    if fence := reservations.fence(node):
        return f"a test is under way, or has left its fence {fence.name} behind; the drain report says which"
    if not node.taken_out:
        return f"it is {node.state}, so users can already have it; drain it first"
    if refusal := resume.refusal(node):
        return refusal
    if node.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"}:
        return "it is due to reboot; test it once it is back"
    if node.busy:
        return "it still runs jobs, and a test needs the whole node; ask again once it is drained"
    if not node.partitions:
        return "it is in no partition, so it can run no job"
    if reservations.other_maintenance(node, _SOON):
        return "it is, or within the hour will be, in a maintenance reservation, whose jobs no fence keeps off"
    return ""


@dataclass(frozen=True, slots=True)
class _Testing(Procedure):
    settings: JobSettings

    def describe(self, node: Target, note: str) -> str:
        name = node.name
        steps = (plan.fence_command(name), plan.submit_command(name, self.settings), plan.resume_command(name))
        return "\n".join([*steps, f"{plan.delete_command(name)}  # unless the job passed, after a new drain"])

    async def advance(self, transport: Transport, tests: Sequence[Progress]) -> dict[str, NextStep | Verified]:
        # Jobs are read first: one that is seen to have ended has then already had its effect on its node.
        jobs = await read_fenced_jobs(transport, [plan.job_name(test) for test in tests])
        before = [test.before for test in tests]
        nodes, reservations = await asyncio.gather(read_back(transport, before), _read_reservations(transport))
        passed = any(job.state == "COMPLETED" for job in jobs.values())
        interval = await _health_check_interval(transport) if passed else None
        moves = {
            node.name: NodeTest(
                progress=test,
                settings=self.settings,
                now=reservations.read_at,
                node=node,
                fence=reservations.fence(node),
                job=jobs.get(plan.job_name(test)),
                other_maintenance=reservations.other_maintenance(node, timedelta(minutes=1)),
                health_check_interval=interval,
            ).next()
            for test, node in zip(tests, nodes, strict=True)
        }
        done = {name: move for name, move in moves.items() if isinstance(move, Verified) and move.done}
        return {**moves, **await with_erased_reasons(transport, [each for each in before if each.name in done], done)}


async def _health_check_interval(transport: Transport) -> timedelta | None:
    settings = await read_settings(transport)
    interval = timedelta(seconds=seconds(settings, "HealthCheckInterval", 0))
    return interval if "HealthCheckProgram" in settings and interval <= LONGEST_HEALTH_CHECK_INTERVAL else None


async def _fence(transport: Transport, node: Target, note: str) -> Output:
    return (await transport.run([commands.FENCE(node=node.name)]))[0]


def configured(test: Action, settings: JobSettings) -> Action:
    """With a site's own script and time limit."""
    testing = _Testing(settings)
    return replace(test, describe=testing.describe, verify=testing, pinned_args={"site_script": settings.script})


TEST = configured(
    replace(
        resume.RESUME,
        id="test",
        title="Test, then resume",
        verb="test and resume",
        precheck=_precheck,
        send=_fence,
        check=partial(check_scontrol, "test", commands.TRIAL),
        commands=commands.ALL,
    ),
    JobSettings(),
)
