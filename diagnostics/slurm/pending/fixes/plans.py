"""Finds updates that would let a job start. Each is tried on a copy of the request, and offered only if that passes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from diagnostics.findings import Outlook
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.pending.fixes.moves import account_moves, partition_moves, qos_moves
from diagnostics.slurm.pending.fixes.resizes import Resize, resizes
from diagnostics.slurm.pending.model.obstacles import Obstacle, outlook_of, worst_first
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.model.updates import JobUpdate
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge

Plan = tuple[JobUpdate, ...]

MOST_PLANS = 3
_MOST_UPDATES = 4
_MOST_MOVES_COMBINED = 12
_MOST_GROWTH = 256
_REFUSALS = {"job.partition-config", "job.partition-access"}
_MOVES_THAT_CLEAR = {"job.invalid-qos": qos_moves, "job.invalid-account": account_moves}


def plans(diagnosis: Diagnosis, judge: Judge) -> list[Plan]:
    """The least drastic first."""
    first = diagnosis.first
    if not first.stuck:
        return [(update,) for update in first.updates]
    if moves := _MOVES_THAT_CLEAR.get(first.cause):
        return list(islice(_working(diagnosis.request, moves(diagnosis.request, judge.facts), judge), MOST_PLANS))
    own = tuple(obstacle.updates[0] for obstacle in diagnosis.own if obstacle.stuck and obstacle.updates)
    if (first in diagnosis.own and not first.updates) or not (own or judge.options(diagnosis.request)[0].stuck):
        return []
    updates = _request_plans(applied(diagnosis.request, own), judge)
    found = [_in_one_partition(own + plan, diagnosis.request, judge) for plan in updates]
    return found or ([own] if first in diagnosis.own else [])


def _in_one_partition(plan: Plan, request: Request, judge: Judge) -> Plan:
    """scontrol reports an error, even as it makes the update, if a listed partition still refuses the job."""
    best, *others = judge.options(applied(request, plan))
    name = best.request.partition
    left = {found.cause for option in others if option.request.partition != name for found in option.stuck}
    if left & _REFUSALS and any(update.settings for update in plan):
        return *plan, JobUpdate(f"keep it to partition {name}", {"Partition": name})
    return plan


def _request_plans(request: Request, judge: Judge) -> list[Plan]:
    """A move keeps the request whole, so it comes before asking for less. Charging another account comes last."""
    if not judge.options(request)[0].stuck:
        return [()]
    facts = judge.facts
    partitions, qoses = list(partition_moves(request, facts)), list(qos_moves(request, facts))
    found = [
        *islice(_working(request, partitions, judge), 1),
        *islice(_working(request, qoses, judge), 1),
        *islice(_adjustments(request, judge, _MOST_UPDATES), 2),
        *islice(_working(request, account_moves(request, facts), judge), 1),
    ]
    found.sort(key=lambda plan: any(update.drawback for update in plan))
    moves = partitions[:_MOST_MOVES_COMBINED] + qoses[:_MOST_MOVES_COMBINED]
    if found or outlook_of(judge.options(request)[0].obstacles) is not Outlook.NEVER:
        return found[:MOST_PLANS]
    return list(islice(_combinations(request, moves, judge), 1))


def _combinations(request: Request, moves: Sequence[JobUpdate], judge: Judge) -> Iterator[Plan]:
    for move in moves:
        moved = applied(request, [move])
        second_moves = qos_moves(moved, judge.facts) if "partition" in move.edits else ()
        for plan in chain(_working(moved, second_moves, judge), _adjustments(moved, judge, _MOST_UPDATES - 1)):
            yield move, *plan


def _working(request: Request, moves: Iterable[JobUpdate], judge: Judge) -> Iterator[Plan]:
    """The moves that leave nothing stuck and cut nothing short, those with the least to wait for first."""
    options = [(judge.options(applied(request, [move]))[0], move) for move in moves]
    known = {obstacle.identity for obstacle in judge.options(request)[0].obstacles}
    for option, move in sorted(options, key=lambda pair: (pair[1].drawback, len(pair[0].obstacles))):
        no_new_caveat = all(found.identity in known for found in option.obstacles if found.caveat)
        if not option.stuck and no_new_caveat and _is_predictable(option.request, judge):
            yield (move,)


def _adjustments(request: Request, judge: Judge, depth: int) -> Iterator[Plan]:
    """Clears the worst obstacle in each way that it names, and then whatever is left."""
    option = judge.options(request)[0]
    if not option.stuck:
        yield from [()] if _is_predictable(option.request, judge) else []
        return
    if not depth:
        return
    obstacle, place = worst_first(option.stuck)[0], Placement(option.request, judge.facts)
    resized = (
        _smallest_resize(resize, obstacle, place, judge)
        for quantity in obstacle.quantities
        for resize in resizes(quantity, place)
    )
    seen = []
    for update in chain(obstacle.updates, filter(None, resized)):
        changed = applied(request, [update])
        if changed not in seen:
            seen.append(changed)
            yield from ((update, *rest) for rest in islice(_adjustments(changed, judge, depth - 1), 1))


def _smallest_resize(resize: Resize, obstacle: Obstacle, place: Placement, judge: Judge) -> JobUpdate | None:
    def clears(value: int) -> bool:
        [option] = judge.options(applied(place.request, [resize.to(value)]))
        return all(left.identity != obstacle.identity for left in option.stuck)

    if obstacle.too_small:
        values = range(resize.now + 1, resize.most + 1)
        if len(values) <= _MOST_GROWTH:  # more tasks need not mean more on each node, so no bisection
            return next((resize.to(value) for value in values if clears(value)), None)
    else:
        values = range(resize.now - 1, 0, -1)
    position = bisect_left(values, True, key=clears)
    return resize.to(values[position]) if position < len(values) else None


def _is_predictable(request: Request, judge: Judge) -> bool:
    """26.05 spreads the CPUs that MaxMemPerCPU calls for over the tasks and rounds up, which can outgrow a node."""
    place = Placement(request, judge.facts)
    return judge.facts.release < "25.05" or request.tasks <= request.nodes or place.cpus_for_memory <= 1


def applied(request: Request, updates: Iterable[JobUpdate]) -> Request:
    edits: dict[str, Any] = {name: value for update in updates for name, value in update.edits.items()}
    return replace(request, **edits)
