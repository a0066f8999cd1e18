"""The partition's own state, access lists and limits."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from diagnostics.findings import Confidence, Evidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.partitions import AccessList, Partition
from diagnostics.slurm.pending.model.facts import ACCOUNTS_UNREAD, FLAGS_UNREAD
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.updates import JobUpdate, Quantity
from diagnostics.words import clip, count, listed


def partition_obstacles(place: Placement) -> Iterator[Obstacle]:
    partition = place.facts.partition(place.request)
    if partition.state in ("DOWN", "INACTIVE"):  # a draining partition still starts what it has queued
        values = {"partition": partition.name, "state": partition.state.lower()}
        yield Obstacle("job.partition-down", "closed", Outlook.BLOCKED, values)
    for found in chain(*(rule(place, partition) for rule in (_access, _time, _node_range, _memory))):
        yield replace(found, evidence=(_quoted(partition),))


def _quoted(partition: Partition) -> Evidence:
    """Its limits and access lists, without those that are not set."""
    settings = {
        "PartitionName": partition.name,
        "MaxTime": partition.max_minutes < units.UNLIMITED and units.clock(partition.max_minutes),
        "MinNodes": partition.min_nodes,
        "MaxNodes": partition.max_nodes < units.UNLIMITED and partition.max_nodes,
        "MaxMemPerNode": partition.max_memory_mb,
    }
    for name, access in {"Accounts": partition.accounts, "Qos": partition.qoses, "Groups": partition.groups}.items():
        settings |= {f"Allow{name}": ",".join(sorted(access.allowed)), f"Deny{name}": ",".join(sorted(access.denied))}
    text = " ".join(f"{name}={value}" for name, value in settings.items() if value)
    return Evidence("scontrol show partition", clip(text, 300))


def _memory(place: Placement, partition: Partition) -> Iterator[Obstacle]:
    asked, doubt = place.memory_per_node, ""
    if not place.request.memory_mb:
        asked = min((group.memory_mb for group in place.all_nodes), default=0)
        doubt = "it seems to ask for all of a node's memory, but may have left that to a default"
    if 0 < partition.max_memory_mb < asked:
        values = {"partition": partition.name, "asked": units.size(asked), "cap": units.size(partition.max_memory_mb)}
        yield Obstacle(
            "job.partition-config", "memory", Outlook.NEVER, values, quantities=(Quantity.MEMORY,), doubt=doubt
        )


def _access(place: Placement, partition: Partition) -> Iterator[Obstacle]:
    request, facts = place.request, place.facts
    accounts = [request.account]
    doubt = ""
    if facts.release >= "23.02":  # from then on, a listed account stands for those below it
        lineage = facts.accounts_from(request.account)
        accounts += lineage
        doubt = "" if lineage else ACCOUNTS_UNREAD

    def shut_out(kind: str, name: str, access: AccessList, doubt: str = "") -> Obstacle:
        rule = f"admits only {listed(sorted(access.allowed))}" if access.allowed else "has it on its deny list"
        values = {"partition": partition.name, "kind": kind, "name": name, "rule": rule}
        return Obstacle("job.partition-access", "listed", Outlook.NEVER, values, rule=kind, doubt=doubt)

    if request.account and not partition.accounts.admits(*accounts):
        yield shut_out("account", request.account, partition.accounts, doubt)
    if request.qos and not partition.qoses.admits(request.qos):
        yield shut_out("QOS", request.qos, partition.qoses)
    privileged = facts.is_privileged(request.user)
    if not privileged and not partition.groups.admits(*facts.groups.get(request.user, ())):
        values = {"partition": partition.name, "user": request.user, "groups": listed(sorted(partition.groups.allowed))}
        doubt = "" if request.user in facts.groups else "the owner's groups could not be read"
        # The controller's host decides, and its groups may differ from the login host's.
        yield Obstacle(
            "job.partition-access", "groups", Outlook.NEVER, values, doubt=doubt, confidence=Confidence.LIKELY
        )
    if partition.root_only and not privileged:
        yield Obstacle("job.partition-access", "root-only", Outlook.NEVER, {"partition": partition.name})
    if partition.needs_reservation and not request.reservation:
        yield Obstacle("job.partition-access", "reservation-only", Outlook.NEVER, {"partition": partition.name})


def _time(place: Placement, partition: Partition) -> Iterator[Obstacle]:
    request, asked = place.request, place.least_minutes
    if asked > partition.max_minutes and not request.time_exempt and not _lifted(place, "PartitionTimeLimit"):
        values = {"partition": partition.name, "asked": units.span(asked), "cap": units.span(partition.max_minutes)}
        if request.minutes < units.UNLIMITED:
            values["longer"] = units.clock(request.minutes + 1)  # Slurm ignores an update to the same value
        yield Obstacle(
            "job.partition-time-limit", "over", Outlook.NEVER, values, quantities=(Quantity.TIME,), doubt=_doubt(place)
        )


def _node_range(place: Placement, partition: Partition) -> Iterator[Obstacle]:
    request = place.request

    def outside(wording: str, asked: int, cap: int, *updates: JobUpdate) -> Obstacle:
        values = {"partition": partition.name, "asked": count(asked, "node"), "cap": count(cap, "node")}
        quantities = () if updates else (Quantity.NODES,)
        found = Obstacle("job.partition-node-limit", wording, Outlook.NEVER, values, "", quantities, updates)
        return replace(found, too_small=asked < cap, doubt=_doubt(place))

    if request.nodes < partition.min_nodes and not _lifted(place, "PartitionMinNodes"):
        yield outside("under", request.nodes, partition.min_nodes)
    if _lifted(place, "PartitionMaxNodes"):
        return
    if place.nodes > partition.max_nodes:
        yield outside("over", place.nodes, partition.max_nodes)
    elif place.has_max_nodes and request.max_nodes > partition.max_nodes:
        most = partition.max_nodes
        text = f"let it use at most {count(most, 'node')}"
        update = JobUpdate(text, {"NumNodes": f"{request.nodes}-{most}"}, {"max_nodes": most})
        yield outside("range", request.max_nodes, most, update)


def _lifted(place: Placement, flag: str) -> bool:
    return flag in place.facts.qos(place.request.qos).flags


def _doubt(place: Placement) -> str:
    return "" if place.facts.flags_read else FLAGS_UNREAD
