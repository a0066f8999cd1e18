"""Which nodes could hold a request on an empty cluster, and what it would then be charged.

Every estimate leans the job's way, so that what does not fit here does not fit in Slurm either.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import groupby
from typing import Any

from diagnostics import hostlist
from diagnostics.slurm.client.inventory import NodeGroup, names_in, node_count, within, without
from diagnostics.slurm.client.jobs import Gres, Request, gres_totals
from diagnostics.slurm.client.units import UNLIMITED, size
from diagnostics.slurm.pending.model import features
from diagnostics.slurm.pending.model.facts import Facts

YEAR = timedelta(days=365)  # what Slurm makes of an unlimited time


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@dataclass(frozen=True)
class Placement:
    """A request in one partition, under one QOS."""

    request: Request
    facts: Facts

    @cached_property
    def all_nodes(self) -> list[NodeGroup]:
        return (self.facts.inventory or {}).get(self.request.partition, [])

    @cached_property
    def required(self) -> frozenset[str]:
        return names_in(self.request.required)

    @cached_property
    def allowed(self) -> list[NodeGroup]:
        """The partition's nodes, less those that the job's own lists rule out."""
        groups = without(self.all_nodes, names_in(self.request.excluded))
        only_these = self.required and len(self.required) >= self.request.nodes and not self._may_add_nodes
        return within(groups, self.required) if only_these else groups

    @cached_property
    def suitable(self) -> list[NodeGroup]:
        return list(filter(self.suits, self.allowed))

    def suits(self, group: NodeGroup) -> bool:
        return all(test(group) for test in self.tests.values())

    @cached_property
    def tests(self) -> dict[str, Callable[[NodeGroup], bool]]:
        """What each of the job's nodes must pass."""
        request = self.request
        return {
            "features": lambda group: features.matches(request.features, group.features),
            "gres": lambda group: all(group.gres.get(gres.name, 0) >= least_per_node(gres) for gres in request.gres),
            "cpus": lambda group: self.cpus_of(group) >= self.cpus_per_node,
            "memory": lambda group: group.memory_mb >= self.memory_per_node,
            "disk": lambda group: group.tmp_disk_mb >= request.tmp_disk_mb,
        }

    @property
    def tasks(self) -> int:
        """Under --overcommit the tasks share one CPU a node."""
        return self.request.nodes if self.overcommitted else self.request.tasks

    @property
    def least_minutes(self) -> int:
        """Given --time-min, backfill cuts the time limit down to fit."""
        backfill = self.facts.has("SchedulerType", "sched/backfill")
        return self.request.min_minutes if self.request.min_minutes and backfill else self.request.minutes

    @property
    def length(self) -> timedelta:
        return min(timedelta(minutes=self.least_minutes), YEAR)

    @property
    def overcommitted(self) -> bool:
        return self.request.cpus <= self.request.nodes < self.request.tasks

    @property
    def gpus_per_node(self) -> int:
        gpus = (gres for gres in self.request.gres if gres.name.partition(":")[0] == "gpu")
        return max(map(least_per_node, gpus), default=0)

    @property
    def cpus_per_node(self) -> int:
        request = self.request
        asked = max(request.cpus_per_node, request.cpus_per_task, request.cpus_per_gpu * self.gpus_per_node)
        return max(asked, self.cpus_for_memory)

    @property
    def cpus_for_memory(self) -> int:
        """The CPUs per node that MaxMemPerCPU forces on it."""
        most = self.facts.max_memory_per_cpu(self.request)
        memory_mb = self.request.memory_mb or min((group.memory_mb for group in self.all_nodes), default=0)
        return ceil_div(memory_mb, most) if most and self.request.memory_per == "node" else 0

    @property
    def why_cpus_for_memory(self) -> str:
        most = size(self.facts.max_memory_per_cpu(self.request))
        return f"Slurm adds CPUs to cover its memory, at {most} for each (MaxMemPerCPU)."

    @property
    def memory_per_node(self) -> int:
        times = {"node": 1, "cpu": self.cpus_per_node, "gpu": self.gpus_per_node}
        return self.request.memory_mb * times[self.request.memory_per]

    def cpus_of(self, group: NodeGroup) -> int:
        return min(group.cpus, self.facts.partition(self.request).max_cpus_per_node)

    def tasks_on(self, group: NodeGroup) -> int:
        request = self.request
        cpus = min(self.cpus_of(group), group.cpus // group.threads * (request.threads_per_core or group.threads))
        if request.memory_per == "cpu" and request.memory_mb and self.facts.selects("MEMORY"):
            cpus = min(cpus, group.memory_mb // request.memory_mb)
        by_gres = [group.gres.get(gres.name, 0) // gres.count for gres in request.gres if gres.per == "task"]
        return min(cpus // request.cpus_per_task, request.tasks_per_node or UNLIMITED, *by_gres)

    def nodes_needed(self, groups: list[NodeGroup]) -> int | None:
        """The fewest of these nodes that hold the job; None if all of them together do not."""
        request = self.request
        needs = [
            _fewest(groups, max(request.nodes, 1), lambda _: 1),
            _fewest(groups, self.tasks, self.tasks_on),
            _fewest(groups, request.cpus, self.cpus_of),
            *(_fewest(groups, gres.count, _gres_on(gres.name)) for gres in request.gres if gres.per == "job"),
            *(_fewest(groups, count, _having(name)) for name, count in features.counts(request.features).items()),
        ]
        return None if UNLIMITED in needs else max(needs)

    def fits(self, groups: list[NodeGroup]) -> bool:
        choices = features.all_alike(self.request.features)
        return any(
            self._hold([group for group in run if features.matches(choice, group.features)])
            for run in (self._contiguous_runs(groups) if self.request.contiguous else [groups])
            for choice in choices
        )

    def _contiguous_runs(self, groups: list[NodeGroup]) -> Iterator[list[NodeGroup]]:
        """Slurm numbers its nodes in the order of their names."""
        usable = {name for group in groups for name in group.names}
        for is_usable, names in groupby(self._node_order, usable.__contains__):
            if is_usable and len(run := frozenset(names)) >= self.request.nodes:
                yield within(groups, run)

    @cached_property
    def _node_order(self) -> list[str]:
        return hostlist.expand(hostlist.fold(name for group in self.all_nodes for name in group.names))

    def changed(self, **fields: Any) -> "Placement":
        """The same, for a request that differs in these fields."""
        return Placement(replace(self.request, **fields), self.facts)

    def _hold(self, groups: list[NodeGroup]) -> bool:
        needed = self.nodes_needed(groups)
        if needed is None or needed > self.request.max_nodes:
            return False
        # With more names than nodes asked for, Slurm chooses among them.
        must_have = min(len(self.required), self.request.nodes)
        return not must_have or node_count(within(groups, self.required)) >= must_have

    @cached_property
    def nodes(self) -> int:
        return self.nodes_needed(self.suitable) or self.request.nodes

    @cached_property
    def charge(self) -> dict[str, int]:
        """The least of each TRES that limits would count."""
        request = self.request
        charge = {"node": self.nodes, **self._gres_charge(), **{f"license/{n}": c for n, c in request.licences}}
        gpus = charge.get("gres/gpu", 0)
        cpus = max(request.cpus, self.tasks * request.cpus_per_task, self.nodes * self.cpus_per_node)
        cpus = max(cpus, gpus * request.cpus_per_gpu)
        if self.whole_nodes:
            cpus = max(cpus, self._smallest_sum(self.cpus_of))
        usable = min(request.threads_per_core or self.threads, self.threads)
        cores = max(self.nodes, ceil_div(cpus, self.threads), ceil_div(self.tasks * request.cpus_per_task, usable))
        memory_mb = request.memory_mb * {"node": self.nodes, "cpu": cores * usable, "gpu": gpus}[request.memory_per]
        charge |= {"cpu": cores * self.threads, "mem": memory_mb or self._smallest_sum(lambda group: group.memory_mb)}
        return charge | {"billing": self._billing(charge)}

    @property
    def threads(self) -> int:
        """The fewest CPUs that it is charged for each core that it touches."""
        return min((group.threads for group in self.suitable), default=1) if self.facts.selects("CORE") else 1

    @property
    def has_max_nodes(self) -> bool:
        """26.05 shows the number of tasks as the maximum where none was given."""
        implied = self.request.max_nodes == self.request.tasks and self.facts.release >= "26.05"
        return self.request.max_nodes < UNLIMITED and not implied

    @cached_property
    def stretched(self) -> "Placement | None":
        """Given a range of nodes, Slurm takes as many as are free."""
        request = self.request
        if not self.has_max_nodes:
            return None
        nodes = min(request.max_nodes, node_count(self.suitable), self.facts.partition(request).max_nodes)
        if nodes <= self.nodes:
            return None
        tasks = max(request.tasks, nodes * (request.tasks_per_node or 1))
        return self.changed(nodes=nodes, max_nodes=nodes, tasks=tasks, cpus=tasks * request.cpus_per_task)

    @property
    def whole_nodes(self) -> bool:
        partition = self.facts.partition(self.request)
        return self.request.exclusive or partition.exclusive or self.facts.has("SelectType", "select/linear")

    @property
    def charge_is_exact(self) -> bool:
        """Whether Slurm would charge no more than `charge`, whichever nodes it chose."""
        request = self.request
        shapes = {(group.cpus, group.memory_mb, tuple(group.gres.items())) for group in self.suitable}
        by_node = self.whole_nodes or not request.memory_mb or self.nodes > request.nodes
        return (
            bool(shapes)
            and not (by_node and len(shapes) > 1)
            and not (self.overcommitted or self.facts.selects("SOCKET"))
            and not self.stretched
            and all(group.threads == 1 for group in self.suitable)
        )

    @property
    def _may_add_nodes(self) -> bool:
        if self.has_max_nodes and self.request.max_nodes > len(self.required):
            return True
        named = within(self.all_nodes, self.required)
        return len(self.required) == self.request.nodes and self.nodes_needed(named) is None

    def _gres_charge(self) -> dict[str, int]:
        charge = gres_totals(self.request.gres, self.nodes, self.request.tasks)
        for name in sorted({name for group in self.suitable for name in group.gres}) if self.whole_nodes else ():
            if total := self._smallest_sum(_gres_on(name)):
                charge[f"gres/{name}"] = max(total, charge.get(f"gres/{name}", 0))
        return charge

    def _smallest_sum(self, each: Callable[[NodeGroup], int]) -> int:
        """Over as many suitable nodes as the job needs."""
        total, left = 0, self.nodes
        for share, count in sorted((each(group), group.count) for group in self.suitable):
            total, left = total + share * min(count, left), max(left - count, 0)
        return total

    def _billing(self, charge: dict[str, int]) -> int:
        weights = self.facts.partition(self.request).billing_weights
        if not weights:
            return charge["cpu"]
        costs = {name: weight * charge.get(name, 0) for name, weight in weights.items()}
        if "MAX_TRES" not in self.facts.config.get("PriorityFlags", ""):
            return int(sum(costs.values()))
        licences = sum(cost for name, cost in costs.items() if name.startswith("license/"))
        return int(licences + max((cost for name, cost in costs.items() if "license/" not in name), default=0))


def least_per_node(gres: Gres) -> int:
    return 1 if gres.per == "job" else gres.count


def _gres_on(name: str) -> Callable[[NodeGroup], int]:
    return lambda group: group.gres.get(name, 0)


def _having(feature: str) -> Callable[[NodeGroup], int]:
    return lambda group: int(feature in group.features)


def _fewest(groups: list[NodeGroup], wanted: int, each: Callable[[NodeGroup], int]) -> int:
    """How many nodes add up to `wanted`, the largest first. UNLIMITED if all of them fall short."""
    taken = 0
    for share, count in sorted(((each(group), group.count) for group in groups), reverse=True):
        if share and share * count >= wanted:
            return taken + ceil_div(wanted, share)
        taken, wanted = taken + count, wanted - share * count
    return UNLIMITED
