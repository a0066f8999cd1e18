"""What a failed login says of a node. sshd reads the account's key from its home, so storage can keep drainbot out."""

from collections.abc import Iterator

from diagnostics.findings import Confidence, Evidence, Resume, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.mounts import neighbours_tables
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import Barrier


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if not (barrier := case.host.barrier):
        return
    only_here = usual(bool(host.outputs) for host in case.neighbours)
    home = usual(table.home_mount for table in neighbours_tables(case))
    why, evidence = str(barrier), (Evidence("ssh", str(barrier)),)
    if barrier.barrier is Barrier.LOGIN_HANGS and case.job_would_not_end:
        yield Observation("node.kill-task-failed", "login-hangs", {}, evidence, Resume.UNKNOWN, Confidence.POSSIBLE)
    elif barrier.barrier is Barrier.LOGIN_HANGS and only_here:
        yield Observation("node.hung-mount", "login-hangs", {}, evidence, Resume.UNKNOWN, Confidence.POSSIBLE)
    elif barrier.barrier is Barrier.KEY_REFUSED and only_here:
        why = f"{case.node.name} refused the SSH key that its peers accept."
        if home:
            evidence = (Evidence("ssh", why),)
            yield Observation("node.mount-missing", "home", {"path": home}, evidence, Resume.UNKNOWN, Confidence.LIKELY)
    yield Unread("SSH", why)


LOGIN = NodeCheck(subject="login", applies=lambda case: not case.entered, rule=_rule, without_login=True)
