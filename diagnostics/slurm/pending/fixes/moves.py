"""The other partitions, QOS and accounts that a job's owner may use."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from diagnostics.slurm.client import units
from diagnostics.slurm.client.accounting import Association, Cap
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.updates import JobUpdate
from diagnostics.words import count

_SUBMIT_LIMITS = ("GrpSubmitJobs", "MaxSubmitJobs", "MaxSubmitJobsPU", "MaxSubmitJobsPA")


def partition_moves(request: Request, facts: Facts) -> Iterator[JobUpdate]:
    """Those with idle nodes first, and those whose GPUs the job would not use last."""
    inventory = facts.inventory or {}

    def idle(name: str) -> int:
        return sum(group.count for group in inventory[name] if group.state.startswith("idle") and not group.out)

    def wasteful(name: str) -> bool:
        return not request.gres and all("gpu" in group.gres for group in inventory[name])

    for name in sorted(inventory, key=lambda name: (wasteful(name), -idle(name), name)):
        partition = (facts.partitions or {}).get(name)
        if not partition or not partition.open_to_moves or name in request.partition.split(","):
            continue
        if _may_use(request, facts, name, request.account, request.qos) and _has_room(request, facts, partition.qos):
            offers = f"allows {units.span(partition.max_minutes)}; {count(idle(name), 'node')} idle"
            yield _move(request, facts, f"partition {name}", {"Partition": name}, offers)


def qos_moves(request: Request, facts: Facts) -> Iterator[JobUpdate]:
    association = _association(request, facts, request.partition.partition(",")[0], request.account)
    if not association or not facts.accounting or not facts.enforces("qos"):
        return
    for name in sorted(facts.accounting.granted(association), key=lambda name: (name != "normal", name)):
        usable = name in facts.accounting.qoses and "RequiresReservation" not in facts.qos(name).flags
        if usable and name not in request.qos.split(",") and _has_room(request, facts, name):
            yield _move(request, facts, f"QOS {name}", {"QOS": name})


def account_moves(request: Request, facts: Facts) -> Iterator[JobUpdate]:
    associations = facts.accounting.associations if facts.accounting else {}
    for name in sorted({account for user, account, _ in associations if user == request.user} - {request.account}):
        if _may_use(request, facts, request.partition.partition(",")[0], name, request.qos):
            yield JobUpdate(f"charge it to account {name}", {"Account": name}, {"account": name})


def _move(request: Request, facts: Facts, target: str, settings: dict[str, str], *offers: str) -> JobUpdate:
    edits: dict[str, Any] = {name.lower(): value for name, value in settings.items()}
    moved, drawbacks = replace(request, **edits), []
    if _preemptible(moved, facts) and not _preemptible(request, facts):
        drawbacks.append("it can be preempted there")
    if 0 < (before := facts.qos(request.qos).usage_factor) < (after := facts.qos(moved.qos).usage_factor):
        drawbacks.append(f"it is charged {after / before:.3g} times as much")
    notes = f" ({'; '.join([*offers, *drawbacks])})" if offers or drawbacks else ""
    return JobUpdate(f"move it to {target}{notes}", settings, edits, drawback=bool(drawbacks))


def _preemptible(request: Request, facts: Facts) -> bool:
    if facts.has("PreemptType", "preempt/qos") and facts.accounting:
        return any(request.qos in qos.preempts for qos in facts.accounting.qoses.values())
    own = facts.partition(request)
    outranked = any(other.tier > own.tier for other in (facts.partitions or {}).values())
    return facts.has("PreemptType", "preempt/partition_prio") and own.preempt_mode != "OFF" and outranked


def _association(request: Request, facts: Facts, partition: str, account: str) -> Association | None:
    return facts.accounting.association(request.user, account, partition) if facts.accounting else None


def _may_use(request: Request, facts: Facts, partition: str, account: str, qos: str) -> bool:
    if not facts.enforces("associations"):
        return True
    association = _association(request, facts, partition, account)
    if not association or not facts.accounting:
        return False
    if association is _association(request, facts, request.partition, request.account):
        return True
    granted = not facts.enforces("qos") or facts.accounting.granted(association) >= set(qos.split(","))
    return granted and all(_below(association.caps.get((name, ""))) for name in _SUBMIT_LIMITS)


def _has_room(request: Request, facts: Facts, qos: str) -> bool:
    caps = facts.qos(qos).caps_for(request.uid, request.account)
    return all(_below(caps.get((name, ""))) for name in _SUBMIT_LIMITS)


def _below(cap: Cap | None) -> bool:
    return cap is None or cap.used < cap.most
