"""Chooses the nodes that a node is compared with: nodes in service that are like it, and never an ideal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from diagnostics.slurm.client.fleet import Fleet, NodeKind
from diagnostics.slurm.client.nodes import Node

PEERS_WANTED = 5
MOST_PEERS = 16
MOST_VISITED_AS_PEERS = 40

# From the closest likeness to the loosest.
_LIKENESS: tuple[Callable[[NodeKind], object], ...] = (
    lambda kind: kind,
    lambda kind: (kind.hardware, kind.partitions),
    lambda kind: kind.hardware,
)


@dataclass(frozen=True, slots=True)
class Peers:
    names: Sequence[str]  # may hold the node itself
    alike: bool  # otherwise they only share a partition with it


def choose_peers(fleet: Fleet, nodes: Sequence[Node], *, sampled: bool) -> Mapping[NodeKind, Peers]:
    """Peers for each kind among the nodes. `sampled`: they were drawn evenly, and so can stand for their kinds.

    Nodes that somebody has named may share one fault, so they are each other's peers only if they are most of their
    kind.
    """
    named = {node.name for node in nodes}
    chosen: dict[NodeKind, Peers] = {}
    visited: set[str] = set()
    for kind, name in {NodeKind.of(node): node.name for node in sorted(nodes, key=lambda node: not node.out)}.items():
        pool = _comparable(fleet, kind, name)
        inside, outside = (
            [each for each in pool.names if each in named],
            [each for each in pool.names if each not in named],
        )
        if not sampled and len(outside) > len(inside):
            inside = []
        wanted = PEERS_WANTED - len(inside) if len(visited) < MOST_VISITED_AS_PEERS else 0
        visited.update(extra := spread(outside, wanted))
        chosen[kind] = Peers([*spread(inside, MOST_PEERS), *extra], pool.alike)
    return chosen


def spread(names: Sequence[str], most: int) -> list[str]:
    """At most so many of the names, evenly spaced, so that no one rack has the say."""
    taken = min(most, len(names))
    return [names[position * len(names) // taken] for position in range(taken)]


def _comparable(fleet: Fleet, kind: NodeKind, name: str) -> Peers:
    def names_of(kinds: Collection[NodeKind]) -> list[str]:
        return sorted(each for other in kinds for each in fleet.kinds[other])

    for likeness in _LIKENESS:
        like = [other for other in fleet.kinds if likeness(other) == likeness(kind)]
        names = names_of(like)
        # A feature that all the others have, such as "ib", may be just what this node is meant to lack.
        features = [other.features for other in like if other != kind]
        lacked = frozenset.intersection(*features) - kind.features if features else frozenset()
        if len(set(names) - {name}) > 1 and not lacked:
            return Peers(names, alike=True)
    return Peers(names_of([other for other in fleet.kinds if other.partitions & kind.partitions]), alike=False)
