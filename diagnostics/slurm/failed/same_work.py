"""Whether the same work fails on some nodes and passes on others.

That is weak evidence unless it is taken with care. People fix a script and submit it again, and an array's bad tasks
end at once, so that the one node with a free slot takes them all.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from diagnostics.slurm.client.runs import FAILURES, Run

_PLACEMENT = re.compile(
    r" (?:--parsable|-[wxoeJ] ?\S+|--(?:nodelist|exclude|output|error|job-name|array|dependency)[= ]\S+|-[ad] ?\S+)"
)
_TOGETHER = timedelta(seconds=60)
_MOST_STRAY = 0.2  # the share of the failures that may have happened on other nodes


@dataclass(frozen=True, slots=True)
class Pattern:
    nodes: tuple[str, ...]
    failures: int  # on those nodes
    strays: int  # failures of the same kind elsewhere
    passes: int  # elsewhere


def work_of(run: Run) -> tuple[str, ...]:
    """Equal for runs of the same script with the same arguments, wherever each was told to run."""
    if run.task or not run.submit_line:
        return (run.family,)
    options, wrap, script = run.submit_line.partition(" --wrap")
    if wrap:  # its quotes are lost, so only what is surely an option of sbatch is taken out
        script = re.sub(r" (?:-[wx] ?|--(?:nodelist|exclude)[= ])\S+", "", script)
    return run.user, run.work_dir, _PLACEMENT.sub("", options) + wrap + script


def runs_like(run: Run, others: Iterable[Run]) -> list[Run]:
    work = work_of(run)
    found = {(each.id, each.start): each for each in (*others, run) if each.user == run.user and work_of(each) == work}
    return [each for each in found.values() if each.start and each.end]


def pattern(run: Run, others: Iterable[Run], least: int, never_passed: bool = False) -> Pattern | None:
    """The nodes of this run on which its work failed `least` times in the same way, while it passed on others."""
    alike = runs_like(run, others)
    failures = [each for each in alike if each is run or fails_alike(each, run)]
    passes = [each for each in alike if each.state == "COMPLETED" and not (each is run or fails_alike(each, run))]
    counts = Counter(node for each in failures for node in each.nodes)
    bad = {
        node
        for node, times in counts.items()
        if times >= least and not _passed_on(node, failures, passes, ever=never_passed)
    }
    if len(run.nodes) > 1:  # only a node that every failure shares can be told from the rest
        bad = {node for node in bad if counts[node] == len(failures)}
        bad = bad if len(bad) == 1 else set()
    there = [each for each in failures if not bad.isdisjoint(each.nodes)]
    elsewhere = [each for each in passes if bad.isdisjoint(each.nodes)]
    strays = len(failures) - len(there)
    if bad.isdisjoint(run.nodes) or strays > _MOST_STRAY * len(failures):
        return None
    if not _any_comparable(elsewhere, there) or len(bad) > len({node for each in elsewhere for node in each.nodes}):
        return None
    return Pattern(tuple(sorted(bad)), len(there), strays, len(elsewhere))


def fails_alike(other: Run, run: Run) -> bool:
    """sacct may have taken 128 off one status and not the other."""
    failed = other.state in FAILURES or bool(other.step_exit)
    same_exit = (other.exit.status % 128, other.exit.signal) == (run.exit.status % 128, run.exit.signal)
    return failed and other.state == run.state and same_exit


def _passed_on(node: str, failures: Sequence[Run], passes: Sequence[Run], ever: bool) -> bool:
    """A node may break partway through, so an earlier pass clears it only where `ever` is asked for."""
    since = min(each.start for each in failures if node in each.nodes and each.start)
    return any(node in each.nodes and each.start and (ever or each.start >= since) for each in passes)


def _any_comparable(passes: Sequence[Run], failures: Sequence[Run]) -> bool:
    """Whether a pass ran the same script as the failures: nobody can have broken or mended it in between."""
    first = min(failures, key=lambda each: each.start.timestamp() if each.start else 0)
    submitted = [each.submitted for each in failures if each.submitted]
    if not (submitted and first.start and first.end):
        return False
    if first.task:
        return any(each.end and each.end >= first.start for each in passes)
    earliest, latest = min(submitted), max(first.end, *submitted)
    return any(
        earliest - _TOGETHER <= each.submitted <= latest and (each.end >= earliest or len(failures) > 1)
        for each in passes
        if each.submitted and each.end
    )
