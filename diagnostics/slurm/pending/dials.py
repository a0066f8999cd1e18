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
from diagnostics.slurm.pending.obstacles import Change, Dial
from diagnostics.slurm.pending.placement import Placement, ceil_div
from diagnostics.words import count

_GRES_SETTINGS = {"node": "Gres", "job": "TresPerJob", "task": "TresPerTask", "socket": "TresPerSocket"}
_YEAR_MINUTES = 365 * 1440


@dataclass(frozen=True, slots=True)
class Knob:
    now: int
    most: int
    turn: Callable[[int], Change]


def knobs(dial: Dial, place: Placement) -> Iterator[Knob]:
    request, groups = place.request, place.suitable or place.all_nodes
    if dial is Dial.TIME:
        minutes = min(request.minutes, _YEAR_MINUTES)
        yield Knob(minutes, minutes, partial(time_limit, request))
    elif dial is Dial.CPUS:
        most = sum(group.count * group.cpus for group in groups)
        yield Knob(
            max(request.cpus, request.cpus_per_node, place.tasks * request.cpus_per_task), most, partial(_cpus, place)
        )
    elif dial is Dial.NODES:
        yield Knob(place.nodes, sum(group.count for group in groups), partial(_nodes, place))
    elif dial is Dial.MEMORY:
        most = max((group.memory_mb for group in groups), default=request.memory_mb)
        yield Knob(request.memory_mb or most, most, partial(_memory, place))
    elif dial is Dial.GRES:
        for gres in request.gres or (Gres("gpu", 0, "job"),):
            most = max((group.gres.get(gres.name, 0) for group in place.all_nodes), default=0)
            yield Knob(gres.count, most, partial(_gres, place, gres))
    else:
        yield from (Knob(asked, asked, partial(_licences, request, name)) for name, asked in request.licences)


def time_limit(request: Request, minutes: int) -> Change:
    settings = {"TimeLimit": units.clock(minutes)}
    if request.min_minutes > minutes:
        settings["TimeMin"] = settings["TimeLimit"]
    edits = {"minutes": minutes, "min_minutes": min(request.min_minutes, minutes)}
    return Change(f"lower its time limit to {units.span(minutes)}", settings, edits)


def exact_nodes(nodes: int) -> Change:
    edits = {"nodes": nodes, "max_nodes": nodes}
    return Change(f"run it on {count(nodes, 'node')}", {"NumNodes": f"{nodes}-{nodes}"}, edits)


def _cpus(place: Placement, cpus: int) -> Change:
    request = place.request
    step = min(request.tasks_per_node, request.tasks) or 1  # only an operator may change TasksPerNode
    if request.tasks == step or cpus < step * request.cpus_per_task:
        return _reshape(place, nodes=1, tasks=step, cpus_per_task=max(cpus // step, 1))
    tasks = cpus // (step * request.cpus_per_task) * step
    nodes = max(min(request.nodes, tasks // step), ceil_div(tasks, _tasks_per_node(place)))
    return _reshape(place, nodes, tasks, request.cpus_per_task)


def _nodes(place: Placement, nodes: int) -> Change:
    """As many of its tasks as these nodes hold, or as many on each as it had asked for."""
    request = place.request
    each = request.tasks_per_node or int(request.tasks == request.nodes)
    tasks = nodes * each or min(request.tasks, nodes * _tasks_per_node(place))
    return _reshape(place, nodes, max(tasks, nodes), request.cpus_per_task)


def _tasks_per_node(place: Placement) -> int:
    return max([1, *map(place.tasks_on, place.suitable or place.all_nodes)])


def _reshape(place: Placement, nodes: int, tasks: int, cpus_per_task: int) -> Change:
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
    return Change(f"ask for {count(cpus, 'CPU')}{shape} on {count(nodes, 'node')}", settings, edits)


def _memory(place: Placement, memory_mb: int) -> Change:
    request, per = place.request, place.request.memory_per
    edits = {"memory_mb": memory_mb}
    if per == "gpu":
        settings = {"MemPerTres": f"gres:gpu:{memory_mb}", **_gres_settings(request.gres)}  # 22.05 wants both
    else:
        settings = {"MinMemoryCPU" if per == "cpu" else "MinMemoryNode": str(memory_mb)}
    if request.cpus_per_node == place.cpus_for_memory:  # Slurm takes back the CPUs that it added
        edits |= {"cpus_per_node": 1, "cpus": request.tasks * request.cpus_per_task}
    text = f"ask for {units.amount(memory_mb, 'mem')} per {per if per == 'node' else per.upper()}"
    return Change(text, settings, edits)


def _gres(place: Placement, old: Gres, number: int) -> Change:
    kept = (*(gres for gres in place.request.gres if gres != old), replace(old, count=number))
    settings = _gres_settings(gres for gres in kept if gres.per == old.per) | _gres_totals(
        place, kept, place.request.tasks
    )
    text = f"ask for {units.amount(number, f'gres/{old.name}')}" + f" per {old.per}" * (old.per != "job")
    return Change(text, settings, {"gres": kept})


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


def _licences(request: Request, name: str, number: int) -> Change:
    licences = tuple((other, number if other == name else asked) for other, asked in request.licences)
    value = ",".join(f"{other}:{asked}" for other, asked in licences)
    return Change(f"ask for {units.amount(number, f'license/{name}')}", {"Licenses": value}, {"licences": licences})
