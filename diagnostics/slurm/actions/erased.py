"""Finds a reason that somebody set between the bot's last look at a node and its resume, which then erased it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.actions import Target, Verified
from diagnostics.slurm.client.events import NODE_EVENTS, has_no_accounting, parse_events
from diagnostics.system import PastReason
from diagnostics.transport.commands import Transport

TRIES, PAUSE_SECONDS = 6, 0.5  # slurmctld passes its events on to accounting a moment later
UNCHECKED = ". Accounting could not show whether a newer reason was erased"


async def with_erased_reasons(
    transport: Transport, resumed: Sequence[Target], seen: Mapping[str, Verified]
) -> dict[str, Verified]:
    """`seen`, with a sentence added for each of `resumed` that lost such a reason. Without accounting none is known."""
    events = await _read_events(transport, resumed) if resumed else []
    remarks = {node.name: UNCHECKED if events is None else _remark(node, events) for node in resumed}
    return {name: replace(each, text=each.text + remarks.get(name, "")) for name, each in seen.items()}


async def _read_events(transport: Transport, nodes: Sequence[Target]) -> list[PastReason] | None:
    """None if accounting does not answer."""
    for _ in range(TRIES):
        [output] = await transport.run([NODE_EVENTS(nodes=hostlist.fold(node.name for node in nodes))])
        if not output.ok:
            return [] if has_no_accounting(output) else None
        events = parse_events(output)
        if all(event.end for event in events):
            break
        await asyncio.sleep(PAUSE_SECONDS)
    return events


def _remark(node: Target, events: Sequence[PastReason]) -> str:
    own = [event for event in events if event.node == node.name]
    if not all(event.end for event in own):
        return UNCHECKED
    newer = [
        event for event in own if node.since and event.start >= node.since and not _same(event.reason, node.reason)
    ]
    erased = dict.fromkeys(f'"{event.reason}" by {event.reason_by or "Slurm"}' for event in newer)
    return f". The resume also ERASED a reason set just before it: {'; '.join(erased)}" if erased else ""


def _same(recorded: str, shown: str) -> bool:
    """Accounting may cut a long reason short, and Slurm adds to that of a node that falls silent."""
    recorded, shown = (" ".join(text.removesuffix(" : Not responding").split()) for text in (recorded, shown))
    return recorded == shown or (len(recorded.encode()) > 200 and shown.startswith(recorded[:-1]))
