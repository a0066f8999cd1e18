"""Reads what Slurm remembers of some nodes: earlier reasons, reservations, and jobs that are slow to end."""

from collections import defaultdict
from collections.abc import Sequence

from diagnostics import hostlist
from diagnostics.findings import Unread
from diagnostics.slurm.client.census import read_census
from diagnostics.slurm.client.events import (
    NODE_EVENTS,
    earlier_events,
    has_no_accounting,
    parse_events,
    since_in_service,
)
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.reservations import RESERVATIONS, Reservation, parse_reservations
from diagnostics.slurm.config.lines import names_in
from diagnostics.slurm.node.case import History
from diagnostics.system import PastReason
from diagnostics.transport.commands import Output, Transport


async def read_history(
    transport: Transport, nodes: Sequence[Node], names: Sequence[str], remembered: Sequence[PastReason]
) -> tuple[dict[str, History], Output]:
    """Also gives slurmdbd's reply. `names` may hold hosts that are no nodes, so that it is asked all the same."""
    calls = [NODE_EVENTS(nodes=hostlist.fold(names))]
    calls += [RESERVATIONS()] if any("MAINTENANCE" in node.flags for node in nodes) else []
    events, *reserved = await transport.run(calls)
    recorded, seen = _by_node(parse_events(events)), _by_node(remembered)
    completing = hostlist.fold(node.name for node in nodes if "COMPLETING" in node.flags and not node.out)
    slow = {node.name for node in (await read_census(transport, completing)).out} if completing else set()
    reservations = _maintenance(reserved[0]) if reserved else {}
    return {
        node.name: History(
            reasons=since_in_service(node, recorded[node.name], seen[node.name]),
            earlier=tuple(earlier_events(node, recorded[node.name])),
            unread=bool(unread_events(events)),
            slow_to_complete=node.name in slow,
            reservation=reservations.get(node.name),
        )
        for node in nodes
    }, events


def unread_events(events: Output) -> list[Unread]:
    return [] if events.ok or has_no_accounting(events) else [events.unread()]


def _by_node(reasons: Sequence[PastReason]) -> dict[str, list[PastReason]]:
    grouped = defaultdict(list)
    for past in reasons:
        grouped[past.node].append(past)
    return grouped


def _maintenance(output: Output) -> dict[str, Reservation]:
    active = [each for each in parse_reservations(output).values() if each.start <= output.at < each.end]
    return {name: each for each in active if "MAINT" in each.flags for name in names_in(each.hosts)}
