"""What a check of a node is, and how it ends: passed, failed or unread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from diagnostics.findings import Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import Call, Command

Value = TypeVar("Value", bound=Hashable)

_CLEAR_MAJORITY = 3 / 4


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeCheck:
    subject: str  # as it reads in a list of what passed; related checks share one
    applies: Callable[[Case], bool] = lambda case: True
    probes: Callable[[Case], Iterable[Call]] = lambda case: ()
    follow_up: Callable[[Case], Iterable[Call]] = lambda case: ()  # what the first outputs call for
    # Yields nothing if the node passes, and an Unread if the outputs prove neither a fault nor its absence.
    rule: Callable[[Case], Iterable[Observation | Unread]] = lambda case: ()
    # For nodes that have to be judged together, such as those that share a line of slurm.conf.
    joint_rule: Callable[[Sequence[Case]], Iterable[tuple[str, Observation]]] = lambda cases: ()
    # Left unread, a check keeps a node from being ready. With this, only a node that is out for one of these causes.
    needed_for: Collection[str] | None = None
    asks_peers: bool = False  # its probes run on the node's peers too
    needs_peers: bool = False  # and without peers it proves nothing
    without_login: bool = False  # its rule also judges a node that could not be entered
    in_sweep: bool = True
    remembers: Command | None = None  # the probe whose output a sweep keeps until its next visit


@dataclass(frozen=True, slots=True)
class Result:
    check: NodeCheck
    faults: tuple[Observation, ...]
    unread: tuple[Unread, ...]  # named without the node
    tested: bool
    needed: bool  # for the node to be ready

    @property
    def passed(self) -> bool:
        return self.tested and not self.faults

    @property
    def leaves_doubt(self) -> bool:
        return self.needed and not self.tested and not self.faults


def run_checks(checks: Sequence[NodeCheck], cases: Sequence[Case]) -> dict[str, list[Result]]:
    """For each node, the result of every check that applies to it."""
    results: dict[str, list[Result]] = {case.node.name: [] for case in cases}
    for check in checks:
        concerned = [case for case in cases if check.applies(case)]
        joint: dict[str, list[Observation]] = defaultdict(list)
        for name, seen in check.joint_rule([case for case in concerned if case.entered]):
            joint[name].append(seen)
        for case in concerned:
            results[case.node.name].append(_run(check, case, joint[case.node.name]))
    return results


def _run(check: NodeCheck, case: Case, joint: Sequence[Observation]) -> Result:
    said = [*joint, *check.rule(case)] if case.entered or check.without_login else []
    outputs = [output for call in check.probes(case) if (output := case.host.outputs.get(call))]
    unread = tuple(each for each in said if isinstance(each, Unread))
    compared = not check.needs_peers or len([peer for peer in case.peers if peer.outputs]) > 1
    tested = case.entered and compared and not unread and all(output.ok for output in outputs)
    # A tool that is missing is no fault, but one that hangs may be.
    hung = any(output.status is None for output in outputs)
    needed = check.needed_for is None or hung or any(cause in check.needed_for for cause in case.causes)
    return Result(check, tuple(each for each in said if isinstance(each, Observation)), unread, tested, needed)


def usual(values: Iterable[Value], share: float = 2 / 3) -> Value | None:
    """The value that at least two peers have, and at least this share of them."""
    counts = Counter(values)
    for value, peers in counts.most_common(1):
        if peers >= max(2, share * counts.total()):
            return value
    return None


def norm(values: Iterable[Value]) -> Value | None:
    """For a value of which any other is wrong. It takes a clearer majority, or each half would accuse the other."""
    return usual(values, _CLEAR_MAJORITY)
