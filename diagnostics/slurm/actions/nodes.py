"""What the actions on nodes have in common."""

import re
from collections.abc import Sequence

from diagnostics import hostlist
from diagnostics.actions import Target
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.transport.commands import WORD, Barrier, Call, Command, Output, Transport, Unreachable

# ALL and a NodeSet look like host names, so the name is checked on the cluster too, where a gate relies on it.
_ONE_NODE = """shown=$(scontrol --all show node "$node")
case $shown in "NodeName=$node "*) ;; *) echo "Slurm did not show a node named $node" >&2; exit 1 ;; esac
"""


def node_command(command_id: str, script: str, label: str, **params: str) -> Command:
    """One node a call: on a list, scontrol applies some, refuses others, and does not say which."""
    return Command(command_id, _ONE_NODE + script, {"node": WORD, **params}, label=label, seconds=30, changes=True)


def target(node: Node, refusal: str = "", handle: str = "") -> Target:
    return Target(
        name=node.name,
        state=node.state,
        reason=node.reason,
        reason_by=node.reason_by,
        since=node.since,
        refusal=refusal,
        handle=handle,
    )


def described(node: Node) -> str:
    return f"{node.state}: {node.reason}" if node.reason else node.state


async def read_back(transport: Transport, targets: Sequence[Target]) -> list[Node]:
    """In the same order."""
    now = {node.name: node for node in await read_nodes(transport, hostlist.fold(each.name for each in targets))}
    return [now[each.name] for each in targets]


async def ask_node(transport: Transport, node: Node, call: Call) -> tuple[str, Output]:
    """The host that answered, which is the node's address where its name is only Slurm's, and what it said."""
    try:
        return node.name, (await transport.run([call], node.name))[0]
    except Unreachable as error:
        if error.barrier is not Barrier.NAME or node.address == node.name or not re.fullmatch(WORD, node.address):
            raise
    return node.address, (await transport.run([call], node.address))[0]
