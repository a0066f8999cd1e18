"""Processes that cannot be killed."""

from collections.abc import Iterator

from diagnostics.findings import Confidence, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.checks.mounts import dead_mounts
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import quote
from diagnostics.slurm.node.readings.processes import PROCESSES
from diagnostics.words import listed


def _rule(case: Case) -> Iterator[Observation | Unread]:
    host = case.host
    if not host.processes:
        if host.output(PROCESSES):
            yield Unread("ps", "/proc hides other users' processes; add the account to the group in its gid=")
        return
    # Waiting for a disk is normal. Outliving SIGKILL, or the end of one's job, is not.
    left_over = case.job_would_not_end and case.node.base in ("IDLE", "DOWN")
    stuck = [
        each
        for each in host.processes.notable
        if each.blocked and (each.killed or (left_over and each.user != "root" and each.seconds > 30))
    ]
    if not stuck:
        return
    evidence = (quote(f"processes in state D on {host.name}", map(str, stuck[:8])),)
    if paths := sorted(mount.path for mount in dead_mounts(host)):  # only root can see what a process waits for
        values = {"mounts": listed(paths, 3), "path": paths[0]}
        yield Observation("node.kill-task-failed", "storage", values, evidence, confidence=Confidence.LIKELY)
    else:
        yield Observation("node.kill-task-failed", "stuck", evidence=evidence, actions=("reboot",))


STUCK_PROCESSES = NodeCheck(
    subject="processes", probes=lambda case: [PROCESSES()], rule=_rule, needed_for={"node.kill-task-failed"}
)
