"""Whether a node runs the same kernel as its peers."""

from collections.abc import Iterator, Sequence

from diagnostics.findings import Evidence, Resume
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, norm
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.transport.commands import Command, Output

KERNEL_RELEASE = Command("node.kernel-release", "uname -r", label="uname -r")


def _parse(output: Output) -> str:
    return output.stdout.strip()


def differs_from_peers(what: str, ours: str, theirs: Sequence[str], source: str) -> Iterator[Observation]:
    if (theirs_is := norm(theirs)) and ours != theirs_is:
        values = {"what": what, "found": ours, "usual": theirs_is}
        evidence = (Evidence(source, ours),)
        yield Observation("node.software-differs", "measured", values, evidence, Resume.READY, role=Role.ASIDE)


def _rule(case: Case) -> Iterator[Observation]:
    if ours := case.host.read(KERNEL_RELEASE, _parse):
        theirs = read_all(case.peers, KERNEL_RELEASE, _parse)
        yield from differs_from_peers("kernel", ours, theirs, f"uname -r on {case.node.name}")


KERNEL = NodeCheck(
    subject="kernel",
    probes=lambda case: [KERNEL_RELEASE()],
    rule=_rule,
    needed_for=(),
    asks_peers=True,
    needs_peers=True,
)
