"""What Slurm remembers of some nodes beyond their state: earlier reasons, reservations, and jobs slow to end."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from diagnostics import hostlist
from diagnostics.findings import Unread
from diagnostics.slurm.client.census import read_census
from diagnostics.slurm.client.events import NODE_EVENTS, has_no_accounting, parse_events, since_in_service
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.config.lines import names_in
from diagnostics.slurm.node import probes
from diagnostics.system import PastReason
from diagnostics.transport.commands import Output, Transport


@dataclass(frozen=True, slots=True, kw_only=True)
class History:
    events: Output
    reasons: Mapping[str, tuple[PastReason, ...]]  # of each node, since it was last in service
    reservations: Mapping[str, str]  # the maintenance reservation that a node is in
    slow_to_complete: frozenset[str]

    @property
    def unread(self) -> list[Unread]:
        return [] if self.events.ok or has_no_accounting(self.events) else [self.events.unread()]


async def read_history(
    transport: Transport, nodes: Sequence[Node], names: Sequence[str], remembered: Sequence[PastReason]
) -> History:
    """`names` may hold hosts that are no nodes. slurmdbd is asked all the same, which shows whether it is up."""
    calls = [NODE_EVENTS(nodes=hostlist.fold(names))]
    calls += [probes.RESERVATIONS()] if any("MAINTENANCE" in node.flags for node in nodes) else []
    events, *reservations = await transport.run(calls)
    recorded, seen = _by_node(parse_events(events)), _by_node(remembered)
    completing = hostlist.fold(node.name for node in nodes if "COMPLETING" in node.flags and not node.out)
    slow = (await read_census(transport, completing)).out if completing else ()
    return History(
        events=events,
        reasons={node.name: since_in_service(node, recorded[node.name], seen[node.name]) for node in nodes},
        reservations=_maintenance(reservations[0].stdout) if reservations else {},
        slow_to_complete=frozenset(node.name for node in slow),
    )


def _by_node(reasons: Sequence[PastReason]) -> dict[str, list[PastReason]]:
    grouped = defaultdict(list)
    for past in reasons:
        grouped[past.node].append(past)
    return grouped


def _maintenance(text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in text.splitlines():
        if (nodes := re.search(r" Nodes=(\S+)", line)) and re.search(r" Flags=\S*MAINT.* State=ACTIVE", line):
            whose = " ".join(re.findall(r"\b(?:ReservationName|Users|Accounts)=(?!\(null)\S+", line))
            found |= dict.fromkeys(names_in(nodes[1]), whose)
    return found
