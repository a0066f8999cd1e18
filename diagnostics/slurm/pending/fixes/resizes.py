"""Smaller and larger versions of a request, each with the `scontrol update` settings that bring it about.

scontrol exits 0 for an update that changes one number and leaves the others that Slurm derived from it, so NumTasks,
NumCPUs and NumNodes always change together.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from diagnostics import hostlist
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Gres, Request
from diagnostics.slurm.pending.model.placement import Placement, ceil_div
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity, time_limit
from diagnostics.words import count

_GRES_SETTINGS = {"node": "Gres", "job": "TresPerJob", "task": "TresPerTask", "socket": "TresPerSocket"}
_YEAR_MINUTES = 365 * 1440


@dataclass(frozen=True, slots=True)
class Resize:
    """One number of a request, and the update that sets it to another."""

    now: int
    most: int
    to: Callable[[int], JobUpdate]


def resizes(quantity: Quantity, place: Placement) -> Iterator[Resize]:
    request, groups = place.request, place.suitable or place.all_nodes
    if quantity is Quantity.TIME:
        minutes = min(request.minutes, _YEAR_MINUTES)
        yield Resize(minutes, minutes, partial(time_limit, request))
    elif quantity is Quantity.CPUS:
        most = sum(group.count * group.cpus for group in groups)
        yield Resize(
            max(request.cpus, request.cpus_per_node, place.tasks * request.cpus_per_task), most, partial(_cpus, place)
        )
    elif quantity is Quantity.NODES:
        yield Resize(place.nodes, sum(group.count for group in groups), partial(_nodes, place))
    elif quantity is Quantity.MEMORY:
        most = max((group.memory_mb for group in groups), default=request.memory_mb)
        yield Resize(request.memory_mb or most, most, partial(_memory, place))
    elif quantity is Quantity.GRES:
        for gres in request.gres or (Gres("gpu", 0, "job"),):
            most = max((group.gres.get(gres.name, 0) for group in place.all_nodes), default=0)
            yield Resize(gres.count, most, partial(_gres, place, gres))
    else:
        yield from (Resize(asked, asked, partial(_licences, request, name)) for name, asked in request.licences)


def _cpus(place: Placement, cpus: int) -> JobUpdate:
    request = place.request
    step = min(request.tasks_per_node, request.tasks) or 1  # only an operator may change TasksPerNode
    if request.tasks == step or cpus < step * request.cpus_per_task:
        return _reshape(place, nodes=1, tasks=step, cpus_per_task=max(cpus // step, 1))
    tasks = cpus // (step * request.cpus_per_task) * step
    nodes = max(min(request.nodes, tasks // step), ceil_div(tasks, _tasks_per_node(place)))
    return _reshape(place, nodes, tasks, request.cpus_per_task)


def _nodes(place: Placement, nodes: int) -> JobUpdate:
    """As many of its tasks as these nodes hold, or as many on each as it had asked for."""
    request = place.request
    each = request.tasks_per_node or int(request.tasks == request.nodes)
    tasks = nodes * each or min(request.tasks, nodes * _tasks_per_node(place))
    return _reshape(place, nodes, max(tasks, nodes), request.cpus_per_task)


def _tasks_per_node(place: Placement) -> int:
    return max([1, *map(place.tasks_on, place.suitable or place.all_nodes)])


def _reshape(place: Placement, nodes: int, tasks: int, cpus_per_task: int) -> JobUpdate:
    request, cpus = place.request, tasks * cpus_per_task
    settings: dict[str, object] = {"NumNodes": f"{nodes}-{nodes}", "NumTasks": tasks, "NumCPUs": cpus}
    edits: dict[str, object] = {"nodes": nodes, "max_nodes": nodes, "tasks": tasks, "cpus": cpus}
    if cpus_per_task != request.cpus_per_task:
        settings["CPUsPerTask"] = edits["cpus_per_task"] = cpus_per_task
    if request.cpus_per_node > cpus // nodes or cpus_per_task > request.cpus_per_node:
        settings["MinCPUsNode"] = edits["cpus_per_node"] = cpus_per_task
    if len(place.required) > nodes:
        settings["ReqNodeList"] = edits["required"] = hostlist.fold(sorted(place.required)[:nodes])
    if (
        cpus_per_task < request.cpus_per_task
        and request.memory_per == "cpu"
        and place.facts.max_memory_per_cpu(request)
    ):
        # Slurm may have added the CPUs for a larger --mem-per-cpu, which it forgets only when that changes.
        settings["MinMemoryCPU"] = edits["memory_mb"] = request.memory_mb - 1
    settings |= _gres_totals(place, request.gres, tasks)
    shape = f" in {count(tasks, 'task')}" if tasks not in (1, cpus) else ""
    return JobUpdate(f"ask for {count(cpus, 'CPU')}{shape} on {count(nodes, 'node')}", settings, edits)


def _memory(place: Placement, memory_mb: int) -> JobUpdate:
    request, per = place.request, place.request.memory_per
    edits = {"memory_mb": memory_mb}
    if per == "gpu":
        settings = {"MemPerTres": f"gres:gpu:{memory_mb}", **_gres_settings(request.gres)}  # 22.05 wants both
    else:
        settings = {"MinMemoryCPU" if per == "cpu" else "MinMemoryNode": str(memory_mb)}
    if request.cpus_per_node == place.cpus_for_memory:  # Slurm takes back the CPUs that it added
        edits |= {"cpus_per_node": 1, "cpus": request.tasks * request.cpus_per_task}
    text = f"ask for {units.amount(memory_mb, 'mem')} per {per if per == 'node' else per.upper()}"
    return JobUpdate(text, settings, edits)


def _gres(place: Placement, old: Gres, number: int) -> JobUpdate:
    kept = (*(gres for gres in place.request.gres if gres != old), replace(old, count=number))
    settings = _gres_settings(gres for gres in kept if gres.per == old.per) | _gres_totals(
        place, kept, place.request.tasks
    )
    text = f"ask for {units.amount(number, f'gres/{old.name}')}" + ("" if old.per == "job" else f" per {old.per}")
    return JobUpdate(text, settings, {"gres": kept})


def _gres_settings(wanted: Iterable[Gres]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for gres in wanted:
        prefix = "" if gres.per == "node" else "gres:"  # 26.05 reads this too, while 22.05 misreads gres/
        values.setdefault(_GRES_SETTINGS[gres.per], []).append(f"{prefix}{gres.name}:{gres.count}")
    return {setting: ",".join(items) for setting, items in values.items()}


def _gres_totals(place: Placement, wanted: Iterable[Gres], tasks: int) -> dict[str, str]:
    """22.05 keeps the total that it once worked out from the count per task."""
    totals = [Gres(gres.name, gres.count * tasks, "job") for gres in wanted if gres.per == "task"]
    return _gres_settings(totals) if place.facts.release < "24.11" else {}


def _licences(request: Request, name: str, number: int) -> JobUpdate:
    licences = tuple((other, number if other == name else asked) for other, asked in request.licences)
    value = ",".join(f"{other}:{asked}" for other, asked in licences)
    return JobUpdate(f"ask for {units.amount(number, f'license/{name}')}", {"Licenses": value}, {"licences": licences})
