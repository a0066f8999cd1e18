"""What running jobs leave free of each node, now and as they reach their time limits.

squeue gives only a job's total, so that is spread evenly over its nodes.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate

from diagnostics.slurm.client.inventory import NodeGroup, names_in
from diagnostics.slurm.client.queue import RunningJob
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import by_end
from diagnostics.slurm.pending.model.placement import ceil_div

Use = tuple[tuple[str, int], ...]  # of one node, by TRES


@dataclass(frozen=True, slots=True)
class Timeline:
    """Nodes that have the same jobs on them. `uses[n]` is in use of each once the first n `ends` have passed."""

    names: list[str]
    ends: list[datetime]
    uses: list[Use]


class Occupancy:
    """Results are kept by set of nodes, for the next job to be judged."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._timelines: dict[frozenset[str], list[Timeline]] = {}
        self._free: dict[tuple[frozenset[str], datetime, str], list[NodeGroup]] = {}

    def jobs_on(self, groups: Iterable[NodeGroup]) -> list[RunningJob]:
        if not self._by_node:
            return []
        return list({job for group in groups for name in group.names for job in self._by_node.get(name, ())})

    def is_unused(self, groups: Iterable[NodeGroup]) -> bool:
        return all(self._by_node.keys().isdisjoint(group.names) for group in groups)

    def free(self, groups: Iterable[NodeGroup], at: datetime, only: str = "") -> list[NodeGroup]:
        """The nodes, each with what is left of it then. `only` counts the use of cpu, mem or gres alone.

        With `only` set to "node", a node that has a job on it is left out.
        """
        found = []
        for group in groups:
            if (key := (group.names, at, only)) not in self._free:
                self._free[key] = self._left_of(group, at, only)
            found += self._free[key]
        return found

    def end_of(self, job: RunningJob) -> datetime | None:
        """A job that is suspended or has run over its time limit may end at any time, like one without a limit."""
        return job.end if job.end and job.end > self._facts.now and job.state != "SUSPENDED" else None

    @cached_property
    def ends(self) -> list[datetime]:
        running = self._facts.load.running if self._facts.load else ()
        return sorted({end for job in running if (end := self.end_of(job))})

    def _left_of(self, group: NodeGroup, at: datetime, only: str) -> list[NodeGroup]:
        if group.names not in self._timelines:
            self._timelines[group.names] = list(self._timelines_of(group))
        names_by_use: dict[Use, list[str]] = defaultdict(list)
        for timeline in self._timelines[group.names]:
            names_by_use[timeline.uses[bisect_right(timeline.ends, at)]] += timeline.names
        return [
            _less(group, {name: count for name, count in use if name.startswith(only)}, frozenset(names))
            for use, names in names_by_use.items()
            if not (use and only == "node")
        ]

    def _timelines_of(self, group: NodeGroup) -> Iterator[Timeline]:
        names_by_jobs: dict[tuple[RunningJob, ...], list[str]] = defaultdict(list)
        for name in group.names:
            names_by_jobs[tuple(self._by_node.get(name, ()))].append(name)
        for jobs, names in names_by_jobs.items():
            ending = by_end(filter(self.end_of, jobs))
            staying = [job for job in jobs if not self.end_of(job)]
            uses = list(accumulate(([job] for job in reversed(ending)), self._plus, initial=self._plus({}, staying)))
            uses.reverse()
            # Full, whatever an even spread suggests. But the sinfo of 22.05 calls any draining node allocated.
            if jobs and group.state.startswith("allocated") and "drain" not in group.state:
                uses[0]["cpu"] = group.cpus
            yield Timeline(names, [job.end for job in ending if job.end], [tuple(sorted(use.items())) for use in uses])

    def _plus(self, before: dict[str, int], jobs: Iterable[RunningJob]) -> dict[str, int]:
        use = defaultdict(int, before)
        for job in jobs:
            for name, total in job.tres.items():
                if name.startswith(self._counted) and not (name == "cpu" and job.state == "SUSPENDED"):
                    use[name] += ceil_div(total, job.tres.get("node") or 1)
        return use

    @cached_property
    def _counted(self) -> tuple[str, ...]:
        return ("cpu", "gres/", "mem") if self._facts.selects("MEMORY") else ("cpu", "gres/")

    @cached_property
    def _by_node(self) -> dict[str, list[RunningJob]]:
        by_node = defaultdict(list)
        for job in self._facts.load.running if self._facts.load else ():
            for name in names_in(job.node_list) if job.state != "COMPLETING" else ():
                by_node[name].append(job)
        return by_node


def _less(group: NodeGroup, used: dict[str, int], names: frozenset[str]) -> NodeGroup:
    """A job that names no type of GPU takes from those of every type."""
    left = {name: count - used.get(f"gres/{name}", 0) for name, count in group.gres.items()}
    left |= {name: group.gres[name] for name in group.no_consume}
    return replace(
        group,
        subset=names,
        count=len(names),
        cpus=max(group.cpus - used.get("cpu", 0), 0),
        memory_mb=max(group.memory_mb - used.get("mem", 0), 0),
        gres={name: max(min(count, left.get(name.partition(":")[0], count)), 0) for name, count in left.items()},
    )
