"""How a request fares under each QOS and association limit that binds it."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Outlook, Step
from diagnostics.slurm.client import units
from diagnostics.slurm.client.accounting import Accounting, Association, Qos
from diagnostics.slurm.client.inventory import node_count
from diagnostics.slurm.pending.model.limits import Limit, LimitType, Measure, binding_limits
from diagnostics.slurm.pending.model.obstacles import Holders, Obstacle, Redaction
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.updates import Quantity, exact_nodes
from diagnostics.viewer import Private

_QUANTITIES = {
    "cpu": (Quantity.CPUS, Quantity.NODES, Quantity.MEMORY, Quantity.GRES),
    "node": (Quantity.NODES,),
    "mem": (Quantity.MEMORY, Quantity.NODES, Quantity.CPUS),
    "gres": (Quantity.GRES, Quantity.NODES, Quantity.CPUS),
    "billing": (Quantity.CPUS, Quantity.MEMORY, Quantity.GRES, Quantity.NODES),
    "license": (Quantity.LICENCES,),
}


def limit_obstacles(place: Placement) -> Iterator[Obstacle]:
    accounting = place.facts.accounting
    if not accounting or not place.facts.enforces("limits"):
        return
    for limit in binding_limits(place.request, place.facts, accounting):
        found = _check(place, accounting, limit)
        if place.stretched and limit.resource not in ("", "node"):  # under a limit on nodes Slurm takes fewer
            found = _across_range(place, found, _check(place.stretched, accounting, limit))
        if found:
            yield found


def _check(place: Placement, accounting: Accounting, limit: Limit) -> Obstacle | None:
    asked = _asked(place, limit) + _asked_by_earlier_parts(place, accounting, limit)
    outcome = _test(place, limit, asked)
    return _obstacle(place, accounting, limit, asked, *outcome) if outcome else None


def _across_range(place: Placement, fewest: Obstacle | None, most: Obstacle | None) -> Obstacle | None:
    """For a job that takes a range of nodes, from how it fares at both ends."""
    if not most or not most.stuck:
        return most if fewest and fewest.stuck else fewest
    if fewest and fewest.stuck:
        return fewest
    doubt = "Slurm gives it as many nodes of its range as are free, so it passes only when few are"
    return replace(most, outlook=Outlook.UNKNOWN, doubt=doubt, updates=(exact_nodes(place.nodes),), quantities=())


def _asked(place: Placement, limit: Limit) -> int:
    qos, charge = place.facts.qos(place.request.qos), place.charge.get(limit.resource, 0)
    # MaxWall and GrpWall are tested before backfill may shorten the job.
    minutes = place.request.minutes if limit.rule.measure is Measure.TIME else place.least_minutes
    if "UsageFactorSafe" in qos.flags and (minutes < units.UNLIMITED or qos.usage_factor < 1):
        minutes = int(minutes * qos.usage_factor)
    return {
        Measure.JOBS: 1,
        Measure.TIME: 0 if place.request.time_exempt else minutes,
        Measure.TRES: charge,
        Measure.TRES_PER_NODE: charge // place.nodes,
        Measure.TRES_MINUTES: charge * minutes,
    }[limit.rule.measure]


def _asked_by_earlier_parts(place: Placement, accounting: Accounting, limit: Limit) -> int:
    """The parts of a heterogeneous job start together, so they must fit under a shared limit together."""
    if limit.rule.kind is not LimitType.CONCURRENT or limit.resource in ("", "node"):  # parts may share a node
        return 0
    return sum(
        _asked(Placement(part, place.facts), limit)
        for part in place.request.earlier_parts
        for other in binding_limits(part, place.facts, accounting)
        if (other.name, other.resource) == (limit.name, limit.resource) and other.holder is limit.holder
    )


def _test(place: Placement, limit: Limit, asked: int) -> tuple[str, Outlook] | None:
    """The wording and the outlook, if the limit holds the job back."""
    most, used, kind = limit.cap.most, limit.cap.used, limit.rule.kind
    if kind is LimitType.MIN:
        return ("under", Outlook.NEVER) if asked < most else None
    if kind is LimitType.BUDGET:
        return _test_budget(place, limit, asked)
    if limit.rule.measure is Measure.JOBS and used >= most:
        return ("all-running", Outlook.WAITING) if most else ("closed", Outlook.BLOCKED)
    if asked > most:
        return "over", Outlook.NEVER
    return ("full", Outlook.WAITING) if kind is LimitType.CONCURRENT and asked and asked + used > most else None


def _test_budget(place: Placement, limit: Limit, asked: int) -> tuple[str, Outlook] | None:
    most, used = limit.cap.most, limit.cap.used
    safe = place.facts.enforces("safe")  # otherwise a job may start as long as anything is left
    if limit.resource and not place.facts.qos(place.request.qos).usage_factor:
        used = 0
    if safe and asked > most:
        return "over", Outlook.NEVER
    if asked and used >= most:
        return "spent", Outlook.BLOCKED
    if not asked or asked + used <= most:
        return None
    return ("short", Outlook.BLOCKED) if safe else ("tight", Outlook.WAITING)


def _obstacle(
    place: Placement, accounting: Accounting, limit: Limit, asked: int, wording: str, outlook: Outlook
) -> Obstacle:
    rule, cap, holder = limit.rule, limit.cap, limit.holder
    values = {
        "owner": limit.owner,
        "scope": rule.scope,
        "asked": _amount(limit, asked) + (" per node" if rule.measure is Measure.TRES_PER_NODE else ""),
        "cap": _amount(limit, cap.most),
        "used": _amount(limit, cap.used),
        "left": _amount(limit, max(cap.most - cap.used, 0)),
        "limit": _setting(limit, cap.most),
        "notes": _notes(place, limit),
    }
    in_use = wording in ("full", "all-running")
    quantities = (Quantity.TIME,) if rule.measure in (Measure.TIME, Measure.TRES_MINUTES) else ()
    return Obstacle(
        "job.qos-limit" if isinstance(holder, Qos) else "job.assoc-limit",
        f"job.qos-limit/{wording}",
        outlook,
        values,
        rule=f"{limit.name} {limit.resource} {limit.owner}",
        quantities=quantities + _QUANTITIES.get(limit.resource.partition("/")[0], ()),
        too_small=rule.kind is LimitType.MIN,
        doubt=limit.doubt or _doubt(place, limit),
        confidence=Confidence.LIKELY if rule.kind is LimitType.BUDGET else Confidence.CONFIRMED,  # usage decays
        evidence=(Evidence("scontrol show assoc_mgr", f"{limit.owner}: {values['limit']}, {cap.used} used"),),
        holders=_holders(place, accounting, limit, asked) if in_use else None,
        redaction=Redaction(Private.USAGE, wording="job.qos-limit/private") if _is_an_accounts(limit) else None,
        caveat=wording == "tight",
        steps=() if in_use else (_admin_step(place, limit, asked),),
    )


def _is_an_accounts(limit: Limit) -> bool:
    return limit.name.endswith("PA") or (isinstance(limit.holder, Association) and not limit.holder.user)


def _doubt(place: Placement, limit: Limit) -> str:
    if limit.rule.kind is LimitType.MIN and limit.resource in place.charge and not place.charge_is_exact:
        return "it may be given more than it asks for"
    most_nodes = min(place.request.max_nodes, place.request.tasks, node_count(place.suitable))
    spread = place.charge.get(limit.resource, 0) // max(most_nodes, 1)
    fixed = limit.resource not in ("cpu", "billing") and not (
        limit.resource == "mem" and place.request.memory_per == "cpu"
    )
    if limit.rule.measure is Measure.TRES_PER_NODE and spread <= limit.cap.most and not (fixed or place.whole_nodes):
        return "it would pass if Slurm happened to spread it over more nodes"
    return ""


def _notes(place: Placement, limit: Limit) -> str:
    notes = [f" That includes its QOS's LimitFactor of {limit.factor:g}."] if limit.factor != 1 else []
    if limit.resource not in ("", "node") and place.whole_nodes:
        notes.append(" It takes whole nodes, and is charged for all of each.")
    elif limit.resource == "cpu":
        notes.append(_why_more_cpus(place))
    elif limit.resource == "mem" and place.request.memory_per != "node":
        notes.append(f" That is {units.size(place.request.memory_mb)} for each {place.request.memory_per.upper()}.")
    if place.request.earlier_parts and limit.rule.kind is LimitType.CONCURRENT:
        notes.append(" That counts the job's earlier parts too, as all start together.")
    if isinstance(limit.holder, Association) and limit.holder.account != place.request.account:
        notes.append(f" The job's account, {place.request.account}, lies below {limit.holder.account}.")
    return "".join(notes)


def _why_more_cpus(place: Placement) -> str:
    """Explains a charge that is higher than the number of CPUs that the job asked for."""
    request = place.request
    if place.cpus_for_memory > request.cpus_per_task:
        return f" {place.why_cpus_for_memory}"
    if place.charge["cpu"] <= place.tasks * request.cpus_per_task:
        return ""
    if request.cpus_per_gpu:
        return f" It gets {units.amount(request.cpus_per_gpu, 'cpu')} for each GPU."
    return f" It gets whole cores, and each counts as {place.threads} CPUs." if place.threads > 1 else ""


def _amount(limit: Limit, value: int) -> str:
    measure = limit.rule.measure
    if measure is Measure.TRES_MINUTES:
        return f"{value:,} {units.noun(limit.resource)}-minutes"
    return units.amount(value, {Measure.JOBS: "job", Measure.TIME: "time"}.get(measure, limit.resource))


def _setting(limit: Limit, value: int) -> str:
    if limit.rule.measure is Measure.TIME:
        return f"{limit.rule.setting}={units.clock(value) if value < units.UNLIMITED else -1}"
    return "=".join(filter(None, (limit.rule.setting, limit.resource, str(value))))


def _admin_step(place: Placement, limit: Limit, asked: int) -> Step:
    holder = limit.holder
    if isinstance(holder, Qos):
        target = ["qos", holder.name]
    else:
        target = ["user", holder.user, f"account={holder.account}"] if holder.user else ["account", holder.account]
        target += [f"cluster={place.facts.config.get('ClusterName')}"]
        target += [f"partition={holder.partition}"] if holder.partition else []
    spent = limit.cap.used if limit.rule.kind is LimitType.BUDGET else 0
    enough = math.ceil((asked + spent) / limit.factor)
    command = shlex.join(["sacctmgr", "-i", "modify", *target, "set", _setting(limit, enough)])
    return Step("Have an administrator change the limit, for every job that it covers.", command, run_as="root")


def _holders(place: Placement, accounting: Accounting, limit: Limit, asked: int) -> Holders:
    holder, request = limit.holder, place.request
    # Run minutes are given back as jobs run, and not only when they end.
    excess = 0 if limit.rule.measure is Measure.TRES_MINUTES else limit.cap.used + asked - limit.cap.most
    found = Holders(resource=limit.resource, excess=excess)
    if isinstance(holder, Qos):
        owners = (request.user,) if limit.name.endswith("PU") else holder.running_uids
        accounts = frozenset([request.account] if limit.name.endswith("PA") else [])
        return replace(found, qos=holder.name, owners=owners, accounts=accounts)
    accounts = frozenset([holder.account]) if holder.user else accounting.below(holder.account)
    return replace(found, owners=(holder.user,) if holder.user else (), accounts=accounts)
