"""Whether enough suitable nodes exist, are in service, and are free of reservations."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.findings import Evidence, Outlook, Step
from diagnostics.slurm.client import units
from diagnostics.slurm.client.inventory import NodeGroup, node_count, within
from diagnostics.slurm.pending.model import features
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.placement import Placement, least_per_node
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity, exact_nodes
from diagnostics.slurm.pending.rules.reservations import others_reservations, own_reservation
from diagnostics.words import clip, count, listed

_SIZES = (Quantity.NODES, Quantity.CPUS, Quantity.GRES, Quantity.MEMORY)
_MOST_QUOTED = 20
_ANY_FEATURES = JobUpdate("drop its constraint", {"Features": ""}, {"features": ""})


def node_obstacles(place: Placement) -> Iterator[Obstacle]:
    if place.request.partition not in (place.facts.inventory or {}):
        return
    if not place.fits(place.suitable):
        yield _inactive_features(place) or replace(_misfit(place), evidence=_quoted_shapes(place))
        return
    if crowded := _parts_collide(place):
        yield crowded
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


def quoted_states(groups: list[NodeGroup]) -> tuple[Evidence, ...]:
    rows = (f"{hostlist.brief(group.names)} {group.state} {clip(group.reason, 200)}" for group in groups[:_MOST_QUOTED])
    return tuple(Evidence("sinfo", row.strip()) for row in rows)


def _quoted_shapes(place: Placement) -> tuple[Evidence, ...]:
    shapes: dict[str, list[str]] = {}
    for group in place.all_nodes:
        gres = "".join(f" Gres={name}:{number}" for name, number in group.gres.items())
        active = f" Features={','.join(sorted(group.features))}" if group.features else ""
        shapes.setdefault(f"CPUs={group.cpus} RealMemory={group.memory_mb}{gres}{active}", []).extend(group.names)
    rows = [f"{hostlist.brief(names)} {shape}" for shape, names in shapes.items()]
    return tuple(Evidence("sinfo", row) for row in rows[:_MOST_QUOTED])


def _inactive_features(place: Placement) -> Obstacle | None:
    switched_on = [replace(group, features=group.features | group.inactive_features) for group in place.allowed]
    if not place.fits(suitable := list(filter(place.suits, switched_on))):
        return None
    groups = [
        group
        for group in suitable
        if not place.suits(replace(group, features=group.features - group.inactive_features))
    ]
    names = sorted(name for group in groups for name in group.names)
    inactive = {name for group in groups for name in group.inactive_features} & features.named(place.request.features)
    settings: dict[str, list[str]] = {}
    for group in groups:
        wanted = group.features - (group.inactive_features - inactive)
        settings.setdefault(",".join(sorted(wanted)), []).extend(group.names)
    commands = [
        shlex.join(["scontrol", "update", f"NodeName={hostlist.fold(nodes)}", f"ActiveFeatures={active}"])
        for active, nodes in settings.items()
    ]
    text = "Have an administrator make it active again, if whatever it was switched off for is over."
    return Obstacle(
        "job.bad-constraints",
        "inactive",
        Outlook.BLOCKED,
        {"features": listed(sorted(inactive)), "nodes": hostlist.brief(names)},
        updates=(_ANY_FEATURES,),
        evidence=_quoted_shapes(place),
        steps=(Step(text, " && ".join(commands), run_as="root"),),
    )


def _parts_collide(place: Placement) -> Obstacle | None:
    """Backfill alone starts a heterogeneous job, and only if it can plan each part on nodes of its own."""
    if not place.request.earlier_parts:
        return None
    earlier = [Placement(part, place.facts) for part in place.request.earlier_parts]
    parts = [part for part in (*earlier, place) if part.suitable]
    for outlook in (Outlook.NEVER, Outlook.BLOCKED):
        out = [group for part in parts for group in part.suitable if group.out and outlook is Outlook.BLOCKED]
        pools = [
            frozenset(name for group in part.suitable if group not in out for name in group.names) for part in parts
        ]
        for pool in (pools[-1], *(pools[-1] | other for other in pools), frozenset().union(*pools)):
            needs = [part.nodes for part, nodes in zip(parts, pools, strict=True) if nodes <= pool]
            if len(needs) > 1 and sum(needs) > len(pool) and len(pools[-1]) >= place.nodes:
                values = {"needed": count(sum(needs), "node"), "found": len(pool), "needs": " + ".join(map(str, needs))}
                values["state"] = " in service" if out else ""
                cause = "job.nodes-unavailable" if out else "job.bad-constraints"
                diagnose = tuple(sorted({name for group in out for name in group.names}))
                found = Obstacle(cause, "job.bad-constraints/parts", outlook, values, "", _SIZES, diagnose=diagnose)
                return replace(found, evidence=quoted_states(out) or _quoted_shapes(place))
    return None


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
    if request.contiguous and place.changed(contiguous=False).fits(place.suitable):
        values = {"partition": partition, "needed": count(place.nodes, "contiguous node")}
        return Obstacle("job.bad-constraints", "contiguous", Outlook.NEVER, values, updates=_any_nodes(place))
    if _fits_but_for_the_cpu_cap(place):
        values = {"partition": partition, "cap": count(place.facts.partition(request).max_cpus_per_node, "CPU")}
        return Obstacle(
            "job.partition-config", "cpus", Outlook.NEVER, values, "", _SIZES, _spread(place, place.suitable)
        )
    if place.changed(features="").fits(place.suitable) and "*" not in request.features:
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
    elif place.request.contiguous and place.changed(contiguous=False).fits([one for one in groups if not one.out]):
        wording = "contiguous"
    out.sort(key=lambda group: -group.count)
    names = sorted(name for group in out for name in group.names)
    by_reason: dict[str, list[str]] = {}
    for group in out:
        by_reason.setdefault(_why(group), []).extend(group.names)
    reasons = [f"{hostlist.brief(nodes)} ({why})" for why, nodes in by_reason.items()]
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
    found = Obstacle(
        "job.nodes-unavailable", wording, Outlook.BLOCKED, values, "", (Quantity.NODES,), _any_nodes(place)
    )
    return replace(found, evidence=quoted_states(out), diagnose=tuple(names))


def _why(group: NodeGroup) -> str:
    state = group.state.replace("+", ", ").replace("_", " ").removeprefix("idle, ")
    return f'{state}: "{clip(group.reason, 80)}"' if group.reason else state


def _any_nodes(place: Placement) -> tuple[JobUpdate, ...]:
    """Ways to stop insisting on particular nodes."""
    ways = {
        "contiguous": JobUpdate(
            "let it run on nodes that are not contiguous", {"Contiguous": "no"}, {"contiguous": False}
        ),
        "required": JobUpdate("let it run on other nodes", {"ReqNodeList": ""}, {"required": ""}),
        "excluded": JobUpdate("let it use the nodes that it excludes", {"ExcNodeList": ""}, {"excluded": ""}),
    }
    return tuple(update for field, update in ways.items() if getattr(place.request, field))
