"""Black holes: nodes that fail job after job within seconds, and so are always free to take the next.

A user's broken job does the same to whichever node is free. So a run of failures accuses a node only if chance does not
explain it, and only with a witness: a second user, or the same work running elsewhere at the same time.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from diagnostics.slurm.client.outcomes import Outcome

QUICK_SECONDS = 60
LEAST_FAILURES = 4
USUAL_FAILURE_RATE = 0.005  # assumed of work that has not failed anywhere else
CHANCE = 1e-9  # so small because a large cluster starts a million jobs a month
EDIT_SECONDS = 10  # nobody breaks or mends a script faster than this
TOGETHER_SECONDS = 1800  # two users' failures further apart than this are taken for two accidents
RETRY_WEIGHT = 0.25  # somebody who debugs a script fails several times in a row on any node
OUTPUT_FILE_FAILED = "0:53"


@dataclass(frozen=True, slots=True)
class Streak:
    node: str
    failures: tuple[Outcome, ...]  # oldest first
    passes: int  # jobs of other work that ran well among them
    elsewhere: tuple[Outcome, ...]  # the same work, running well on other nodes at the same time
    several_users: bool  # their jobs failed in turn, and nothing passed between

    @property
    def witnessed(self) -> bool:
        return self.several_users or bool(self.elsewhere)


def failed_quickly(job: Outcome) -> bool:
    return job.state == "FAILED" and job.end - job.start <= QUICK_SECONDS


def got_going(job: Outcome) -> bool:
    return job.state == "COMPLETED" or job.end - job.start > QUICK_SECONDS


def find_streaks(jobs: Collection[Outcome], returned: Mapping[str, int]) -> list[Streak]:
    """The runs of failures that chance does not explain. `returned` is when each node last came back into service."""
    failing = {node for job in jobs if failed_quickly(job) for node in job.nodes}
    on_node: defaultdict[str, list[Outcome]] = defaultdict(list)
    of_work: defaultdict[int, list[Outcome]] = defaultdict(list)
    last_good: dict[str, int] = {}
    for job in sorted(jobs, key=lambda job: (job.start, job.job, job.task or 0)):
        if got_going(job):
            last_good.update(dict.fromkeys(job.nodes, job.start))
        elif not failed_quickly(job):
            continue
        of_work[job.work].append(job)
        for node in failing.intersection(job.nodes):
            if job.start >= returned.get(node, 0):
                on_node[node].append(job)

    runs = {node: _latest_run(node, there, last_good) for node, there in on_node.items()}
    runs = {node: run for node, run in runs.items() if sum(map(failed_quickly, run)) >= LEAST_FAILURES}
    suspect = {job for run in runs.values() for job in run if failed_quickly(job)}
    rates = {work: _failure_rate(of_work[work], suspect) for work in {job.work for job in suspect}}
    streaks = []
    for node, run in runs.items():
        failures = [job for job in run if failed_quickly(job)]
        if prod(rates[job.work] for job in failures) < CHANCE:
            sound = [job for job in run if got_going(job) or rates[job.work] < 0.5]
            elsewhere = _passing_elsewhere(node, [job for job in sound if failed_quickly(job)], of_work)
            streaks.append(Streak(node, tuple(failures), len(run) - len(failures), elsewhere, _several_users(sound)))
    return streaks


def _latest_run(node: str, jobs: Sequence[Outcome], last_good: Mapping[str, int]) -> list[Outcome]:
    """The node's latest jobs, back to where it was last seen to work.

    A stray pass does not end the run, as `hostname` works on many a broken node. Two in a row do, and so does a pass
    of work that also failed.
    """
    run: list[Outcome] = []
    passed: set[int] = set()
    failed: set[int] = set()
    for job in reversed(jobs):
        if got_going(job):
            if job.work in failed or (run and got_going(run[-1])):
                break
            passed.add(job.work)
        elif job.work in passed:
            break
        elif all(last_good.get(other, 0) >= job.start for other in job.nodes if other != node):
            failed.add(job.work)
        else:
            continue  # another of its nodes has not passed a job since, and may be the one at fault
        run.append(job)
    while run and got_going(run[-1]):
        run.pop()
    return run[::-1]


def _failure_rate(jobs: Sequence[Outcome], suspect: Collection[Outcome]) -> float:
    """How often some work fails quickly, apart from the runs of failures that are in question."""
    others = [job for job in jobs if job not in suspect]
    return max(USUAL_FAILURE_RATE, sum(map(failed_quickly, others)) / (len(others) or 1))


def _passing_elsewhere(
    node: str, failures: Sequence[Outcome], of_work: Mapping[int, Sequence[Outcome]]
) -> tuple[Outcome, ...]:
    """A pass from before the failures may predate a bad edit, and one submitted after them may follow a fix."""
    passes: list[Outcome] = []
    for work in dict.fromkeys(job.work for job in failures):
        failed = [job for job in failures if job.work == work]
        passes += [
            job
            for job in of_work[work]
            if got_going(job)
            and node not in job.nodes
            and job.start >= failed[0].start - EDIT_SECONDS
            and job.submit <= failed[-1].end + EDIT_SECONDS
            and _same_inputs(job, failed)
        ]
    vouched = {job.work for job in passes}
    return tuple(passes) if sum(job.work in vouched for job in failures) >= LEAST_FAILURES else ()


def _same_inputs(passed: Outcome, failed: Sequence[Outcome]) -> bool:
    """An array whose inputs run out fails from some task on, so only a task between failed ones is a witness."""
    if passed.task is None or failed[-1].exit_code == OUTPUT_FILE_FAILED:
        return True
    return any(job.task is not None and job.task <= passed.task for job in failed) and any(
        job.task is not None and job.task >= passed.task for job in failed
    )


def _several_users(run: Sequence[Outcome]) -> bool:
    """Whether two users each failed twice, close together, with no pass between."""
    failures: list[Outcome] = []
    for job in run:
        failures = [*failures[-200:], job] if failed_quickly(job) else []
        tries = _tries(other for other in failures if job.start - other.start <= TOGETHER_SECONDS)
        if len(tries) >= LEAST_FAILURES or sum(times >= 2 for times in tries.values()) > 1:
            return True
    return False


def _tries(failures: Iterable[Outcome]) -> dict[str, float]:
    """By user. A job counts for less if it was submitted after its user had time to see the last one fail."""
    tries: defaultdict[str, float] = defaultdict(float)
    last_end: dict[str, int] = {}
    for job in failures:
        is_retry = job.user in last_end and job.submit > last_end[job.user] + EDIT_SECONDS
        tries[job.user] += RETRY_WEIGHT if is_retry else 1
        last_end[job.user] = job.end
    return tries
