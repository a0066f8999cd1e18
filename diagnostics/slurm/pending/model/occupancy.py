"""What running jobs leave free of each node, now and as they reach their time limits.

squeue gives only a job's total, so that is spread evenly over its nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from diagnostics.slurm.client.inventory import NodeGroup, names_in
from diagnostics.slurm.client.queue import RunningJob
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.placement import ceil_div

Tenants = tuple[RunningJob, ...]  # the jobs on one node


class Occupancy:
    """Nodes with the same jobs on them are dealt with once, and results are kept for the next job to be judged."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tenants: dict[frozenset[str], dict[Tenants, list[str]]] = {}
        self._free: dict[tuple[frozenset[str], datetime, str], list[NodeGroup]] = {}

    def jobs_on(self, groups: Iterable[NodeGroup]) -> list[RunningJob]:
        return list(dict.fromkeys(job for group in groups for jobs in self._by_tenants(group) for job in jobs))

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

    def ends(self, job: RunningJob) -> datetime | None:
        """A job that is suspended or has run over its time limit may end at any time, like one without a limit."""
        return job.end if job.end and job.end > self._facts.now and job.state != "SUSPENDED" else None

    def _left_of(self, group: NodeGroup, at: datetime, only: str) -> list[NodeGroup]:
        names_by_use: dict[tuple[tuple[str, int], ...], list[str]] = defaultdict(list)
        for tenants, names in self._by_tenants(group).items():
            staying = [job for job in tenants if (end := self.ends(job)) is None or end > at]
            if not (staying and only == "node"):
                full = bool(staying) and len(staying) == len(tenants) and group.state.startswith("allocated")
                used = {**self._used(staying), **({"cpu": group.cpus} if full else {})}
                names_by_use[tuple(sorted(item for item in used.items() if item[0].startswith(only)))] += names
        return [_less(group, dict(used), frozenset(names)) for used, names in names_by_use.items()]

    def _used(self, jobs: Iterable[RunningJob]) -> Counter[str]:
        used: Counter[str] = Counter()
        for job in jobs:
            for name, total in job.tres.items():
                if name == "cpu" and job.state == "SUSPENDED":
                    continue
                if name == "cpu" or name.startswith("gres/") or (name == "mem" and self._facts.selects("MEMORY")):
                    used[name] += ceil_div(total, job.tres.get("node") or 1)
        return used

    def _by_tenants(self, group: NodeGroup) -> dict[Tenants, list[str]]:
        if group.names not in self._tenants:
            names: dict[Tenants, list[str]] = defaultdict(list)
            for name in group.names:
                names[tuple(self._by_node.get(name, ()))].append(name)
            self._tenants[group.names] = names
        return self._tenants[group.names]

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
    return replace(
        group,
        subset=names,
        count=len(names),
        cpus=max(group.cpus - used.get("cpu", 0), 0),
        memory_mb=max(group.memory_mb - used.get("mem", 0), 0),
        gres={name: max(min(count, left.get(name.partition(":")[0], count)), 0) for name, count in left.items()},
    )
