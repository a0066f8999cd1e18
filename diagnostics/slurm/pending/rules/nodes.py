"""Whether enough suitable nodes exist, are in service, and are free of reservations."""

from collections.abc import Iterator
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.findings import Evidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.inventory import NodeGroup, node_count, within
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.placement import Placement, least_per_node
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity, exact_nodes
from diagnostics.slurm.pending.rules.reservations import others_reservations, own_reservation
from diagnostics.words import clip, count, listed

_SIZES = (Quantity.NODES, Quantity.CPUS, Quantity.GRES, Quantity.MEMORY)
_ANY_FEATURES = JobUpdate("drop its constraint", {"Features": ""}, {"features": ""})


def node_obstacles(place: Placement) -> Iterator[Obstacle]:
    if place.request.partition not in (place.facts.inventory or {}):
        return
    if not place.fits(place.suitable):
        yield _misfit(place)
        return
    groups, found = own_reservation(place)
    yield from found
    if not place.fits(groups):
        return
    in_service = [group for group in groups if not group.out]
    if place.fits(in_service):
        yield from others_reservations(place, in_service)
    else:
        yield _nodes_out(place, groups)


def _misfit(place: Placement) -> Obstacle:
    """The first demand that leaves too few nodes."""
    request, partition = place.request, place.request.partition
    if not place.all_nodes:
        return Obstacle("job.nodes-unavailable", "empty", Outlook.BLOCKED, {"partition": partition})
    present = {name for group in within(place.all_nodes, place.required) for name in group.names}
    if len(present) < min(len(place.required), request.nodes):
        values = {"partition": partition, "nodes": hostlist.brief(place.required - present)}
        elsewhere = any(within(groups, place.required - present) for groups in (place.facts.inventory or {}).values())
        doubt = "" if elsewhere else "sinfo lists no such node, so the name may stand for a NodeSet"
        return Obstacle("job.bad-constraints", "outside", Outlook.NEVER, values, updates=_any_nodes(place), doubt=doubt)
    if request.nodes > node_count(place.all_nodes):
        return _too_large(place, place.all_nodes)
    if _fits_but_for_the_cpu_cap(place):
        values = {"partition": partition, "cap": count(place.facts.partition(request).max_cpus_per_node, "CPU")}
        return Obstacle(
            "job.partition-config", "cpus", Outlook.NEVER, values, "", _SIZES, _spread(place, place.suitable)
        )
    if Placement(replace(request, features=""), place.facts).fits(place.suitable) and "*" not in request.features:
        values = {"partition": partition, "features": clip(request.features, 80), "needed": count(place.nodes, "node")}
        return Obstacle(
            "job.bad-constraints", "unalike", Outlook.NEVER, values, "", (Quantity.NODES,), (_ANY_FEATURES,)
        )
    groups = place.allowed
    for demand, test in place.tests.items():
        passed = list(filter(test, groups))
        if len(passed) < len(groups) and (not passed or (place.fits(groups) and not place.fits(passed))):
            return _unsuitable(place, demand, groups, passed)
        groups = passed
    if (request.excluded or request.required) and place.fits(list(filter(place.suits, place.all_nodes))):
        return Obstacle(
            "job.bad-constraints", "lists", Outlook.NEVER, {"partition": partition}, "", (), _any_nodes(place)
        )
    return _too_large(place, groups)


def _fits_but_for_the_cpu_cap(place: Placement) -> bool:
    uncapped = replace(place.facts.partition(place.request), max_cpus_per_node=units.UNLIMITED)
    freed = Placement(place.request, replace(place.facts, partitions={uncapped.name: uncapped}))
    return freed.fits(freed.suitable)


def _spread(place: Placement, groups: list[NodeGroup]) -> tuple[JobUpdate, ...]:
    needed = place.nodes_needed(groups)
    return (exact_nodes(needed),) if needed and needed <= place.request.tasks else ()


def _unsuitable(place: Placement, demand: str, groups: list[NodeGroup], passed: list[NodeGroup]) -> Obstacle:
    request = place.request
    gres = [units.amount(least_per_node(gres), f"gres/{gres.name}") for gres in request.gres]
    largest = {
        "cpus": units.amount(max(map(place.cpus_of, groups)), "cpu"),
        "memory": units.size(max(group.memory_mb for group in groups)),
    }
    wanted, quantities = {
        "features": (f"the features {clip(request.features, 80)}", ()),
        "gres": (listed(gres), (Quantity.GRES,)),
        "cpus": (units.amount(place.cpus_per_node, "cpu"), (Quantity.CPUS, Quantity.MEMORY, Quantity.GRES)),
        "memory": (units.amount(place.memory_per_node, "mem"), (Quantity.MEMORY,)),
        "disk": (f"{units.size(request.tmp_disk_mb)} of temporary disk", ()),
    }[demand]
    drops = {
        "features": (_ANY_FEATURES,),
        "disk": (JobUpdate("drop its demand for temporary disk", {"MinTmpDiskNode": 0}, {"tmp_disk_mb": 0}),),
    }
    values = {
        "wanted": wanted,
        "partition": request.partition,
        "found": f"only {node_count(passed):,}" if passed else "none",
        "among": " that it may use" if request.required or request.excluded else "",
        "largest": f"The largest has {largest[demand]}." if demand in largest and not passed else "",
        "why": place.why_cpus_for_memory if demand == "cpus" and place.cpus_per_node == place.cpus_for_memory else "",
    }
    updates = _any_nodes(place) + drops.get(demand, ())
    quantities += (Quantity.NODES,) if passed else ()
    return Obstacle("job.bad-constraints", "unsuitable", Outlook.NEVER, values, demand, quantities, updates)


def _too_large(place: Placement, groups: list[NodeGroup]) -> Obstacle:
    request = place.request
    asked = [units.amount(value, name) for name, value in place.charge.items() if name == "cpu" or "gres/" in name]
    values = {
        "partition": request.partition,
        "asked": listed(([count(request.nodes, "node")] if request.nodes > 1 else []) + sorted(asked)),
        "nodes": count(node_count(groups), "suitable node" if len(groups) < len(place.all_nodes) else "node"),
        "cpus": count(sum(group.count * place.cpus_of(group) for group in groups), "CPU"),
        "most": count(request.max_nodes, "node"),
    }
    if place.nodes_needed(groups) is None:
        return Obstacle("job.partition-node-limit", "too-large", Outlook.NEVER, values, quantities=_SIZES)
    return Obstacle("job.bad-constraints", "cramped", Outlook.NEVER, values, "", _SIZES, _spread(place, groups))


def _nodes_out(place: Placement, groups: list[NodeGroup]) -> Obstacle:
    out = [group for group in groups if group.out]
    named = within(out, place.required)
    wording = "out"
    if named and place.fits([group for group in groups if not group.out] + named):
        out, wording = named, "named"
    out.sort(key=lambda group: -group.count)
    names = sorted(name for group in out for name in group.names)
    reasons = [f"{hostlist.brief(group.names)} ({_why(group)})" for group in out]
    values = {
        "partition": place.request.partition,
        "nodes": hostlist.brief(names),
        "verb": "is" if len(names) == 1 else "are",
        "needed": count(place.nodes, "node")
        + (f" with the features {clip(place.request.features, 80)}" if place.request.features else ""),
        "up": node_count([group for group in groups if not group.out]),
        "suitable": node_count(groups),
        "reasons": listed(reasons, most=4),
    }
    evidence = tuple(Evidence("sinfo", reason) for reason in reasons[:20])
    found = Obstacle(
        "job.nodes-unavailable", wording, Outlook.BLOCKED, values, "", (Quantity.NODES,), _any_nodes(place)
    )
    return replace(found, evidence=evidence, diagnose=tuple(names))


def _why(group: NodeGroup) -> str:
    state = group.state.replace("+", ", ").replace("_", " ").removeprefix("idle, ")
    return f'{state}: "{clip(group.reason, 80)}"' if group.reason else state


def _any_nodes(place: Placement) -> tuple[JobUpdate, ...]:
    """Ways to stop insisting on particular nodes."""
    required = JobUpdate("let it run on other nodes", {"ReqNodeList": ""}, {"required": ""})
    excluded = JobUpdate("let it use the nodes that it excludes", {"ExcNodeList": ""}, {"excluded": ""})
    return ((required,) if place.request.required else ()) + ((excluded,) if place.request.excluded else ())
