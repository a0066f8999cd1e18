"""Finds updates that would let a job start. Each is tried on a copy of the request, and offered only if that passes."""

import shlex
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from diagnostics.findings import Outlook, Step
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.pending.dials import Knob, knobs
from diagnostics.slurm.pending.judge import Judge, Verdict
from diagnostics.slurm.pending.moves import account_moves, partition_moves, qos_moves
from diagnostics.slurm.pending.obstacles import Change, Obstacle, outlook_of, worst_first
from diagnostics.slurm.pending.placement import Placement
from diagnostics.words import listed

Plan = tuple[Change, ...]

MOST_PLANS = 3
_MOST_CHANGES = 4
_MOST_MOVES_COMBINED = 12
_MOST_GROWTH = 256
_REFUSALS = {"job.partition-config", "job.partition-access"}
_MOVES_THAT_CLEAR = {"job.invalid-qos": qos_moves, "job.invalid-account": account_moves}


def plans(verdict: Verdict, judge: Judge) -> list[Plan]:
    """The least drastic first."""
    first = verdict.first
    if not first.stuck:
        return [(change,) for change in first.changes]
    if moves := _MOVES_THAT_CLEAR.get(first.cause):
        return list(islice(_working(verdict.request, moves(verdict.request, judge.facts), judge), MOST_PLANS))
    own = tuple(obstacle.changes[0] for obstacle in verdict.own if obstacle.stuck and obstacle.changes)
    if first in verdict.own and not first.changes:
        return []
    updates = _request_plans(_applied(verdict.request, own), judge)
    found = [_in_one_partition(own + plan, verdict.request, judge) for plan in updates]
    return found or [own] * (first in verdict.own)


def _in_one_partition(plan: Plan, request: Request, judge: Judge) -> Plan:
    """scontrol reports an error, even as it makes the update, if a listed partition still refuses the job."""
    best, *others = judge.routes(_applied(request, plan))
    name = best.request.partition
    left = {found.cause for route in others if route.request.partition != name for found in route.stuck}
    if left & _REFUSALS and any(change.settings for change in plan):
        return *plan, Change(f"keep it to partition {name}", {"Partition": name})
    return plan


def as_step(plan: Plan, handle: str, owner: str) -> Step:
    settings = {name: value for change in plan for name, value in change.settings.items()}
    update = ["scontrol", "update", f"JobId={handle}", *(f"{name}={value}" for name, value in settings.items())]
    commands = [shlex.join(update)] if settings else []
    if any(change.release for change in plan):
        commands.append(shlex.join(["scontrol", "release", handle]))
    # A dial that was turned twice is told once, at its last value.
    told = [change for n, change in enumerate(plan) if not any(_replaces(later, change) for later in plan[n + 1 :])]
    text = listed([change.text for change in told])
    return Step(f"{text[0].upper()}{text[1:]}.", " && ".join(commands), run_as=owner)


def _replaces(later: Change, earlier: Change) -> bool:
    return next(iter(later.settings), "") == next(iter(earlier.settings), None)


def _request_plans(request: Request, judge: Judge) -> list[Plan]:
    """A move keeps the request whole, so it comes before asking for less. Charging another account comes last."""
    if not judge.routes(request)[0].stuck:
        return [()]
    facts = judge.facts
    partitions, qoses = list(partition_moves(request, facts)), list(qos_moves(request, facts))
    found = [
        *islice(_working(request, partitions, judge), 1),
        *islice(_working(request, qoses, judge), 1),
        *islice(_adjustments(request, judge, _MOST_CHANGES), 2),
        *islice(_working(request, account_moves(request, facts), judge), 1),
    ]
    found.sort(key=lambda plan: any(change.drawback for change in plan))
    moves = partitions[:_MOST_MOVES_COMBINED] + qoses[:_MOST_MOVES_COMBINED]
    if found or outlook_of(judge.routes(request)[0].obstacles) is not Outlook.NEVER:
        return found[:MOST_PLANS]
    return list(islice(_combinations(request, moves, judge), 1))


def _combinations(request: Request, moves: Sequence[Change], judge: Judge) -> Iterator[Plan]:
    for move in moves:
        moved = _applied(request, [move])
        second_moves = qos_moves(moved, judge.facts) if "partition" in move.edits else ()
        for plan in chain(_working(moved, second_moves, judge), _adjustments(moved, judge, _MOST_CHANGES - 1)):
            yield move, *plan


def _working(request: Request, moves: Iterable[Change], judge: Judge) -> Iterator[Plan]:
    """The moves that leave nothing stuck and cut nothing short, those with the least to wait for first."""
    routes = [(judge.routes(_applied(request, [move]))[0], move) for move in moves]
    known = {obstacle.identity for obstacle in judge.routes(request)[0].obstacles}
    for route, move in sorted(routes, key=lambda pair: (pair[1].drawback, len(pair[0].obstacles))):
        if not route.stuck and all(found.identity in known for found in route.obstacles if found.caveat):
            yield (move,)


def _adjustments(request: Request, judge: Judge, depth: int) -> Iterator[Plan]:
    """Clears the worst obstacle in each way that it names, and then whatever is left."""
    route = judge.routes(request)[0]
    if not route.stuck:
        yield ()
        return
    if not depth:
        return
    obstacle, place = worst_first(route.stuck)[0], Placement(route.request, judge.facts)
    turned = (_turn(knob, obstacle, place, judge) for dial in obstacle.dials for knob in knobs(dial, place))
    seen = []
    for change in chain(obstacle.changes, filter(None, turned)):
        changed = _applied(request, [change])
        if changed not in seen:
            seen.append(changed)
            yield from ((change, *rest) for rest in islice(_adjustments(changed, judge, depth - 1), 1))


def _turn(knob: Knob, obstacle: Obstacle, place: Placement, judge: Judge) -> Change | None:
    """The smallest turn that clears the obstacle."""

    def clears(value: int) -> bool:
        [route] = judge.routes(_applied(place.request, [knob.turn(value)]))
        return all(left.identity != obstacle.identity for left in route.stuck)

    if obstacle.wording.endswith("under"):
        values = range(knob.now + 1, knob.most + 1)
        if len(values) <= _MOST_GROWTH:  # more tasks need not mean more on each node, so no bisection
            return next((knob.turn(value) for value in values if clears(value)), None)
    else:
        values = range(knob.now - 1, 0, -1)
    position = bisect_left(values, True, key=clears)
    return knob.turn(values[position]) if position < len(values) else None


def _applied(request: Request, changes: Iterable[Change]) -> Request:
    edits: dict[str, Any] = {name: value for change in changes for name, value in change.edits.items()}
    return replace(request, **edits)
