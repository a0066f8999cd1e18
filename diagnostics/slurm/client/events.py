"""The reasons that nodes have carried, from accounting. Slurm itself shows only the last."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from sys import intern

from diagnostics.errors import CannotAnswer
from diagnostics.masking import mask_reason
from diagnostics.slurm.client.nodes import HOSTLIST, Node
from diagnostics.slurm.client.table import TIMESTAMP, epoch, timestamp
from diagnostics.system import PastReason
from diagnostics.threads import compute
from diagnostics.transport.commands import Command, Output, Transport

_SHOW = "sacctmgr -nP show event event=node format=NodeName,TimeStart,TimeEnd,State,User,Reason"
NODE_EVENTS = Command(
    "node.events-of",
    f'{_SHOW} nodes="$nodes" start=now-365days',
    {"nodes": HOSTLIST},
    label="sacctmgr show event",
    seconds=15,
    max_bytes=20_000_000,
)
EVENTS_SINCE = Command(
    "node.events-since",
    f'{_SHOW} start="$start"',
    {"start": TIMESTAMP},
    label="sacctmgr show event",
    max_bytes=50_000_000,
)

# A reason may hold the separator and newlines, so it runs up to the next line that looks like a record.
_FIELDS = r"^([\w.-]+)\|(\d+)\|(\w+)\|([^|\n]*)\|([^|(\n]*)[^|\n]*\|"
_RECORD = re.compile(rf"{_FIELDS}(.*(?:\n(?!{_FIELDS}).*)*)", re.MULTILINE)
_NO_ACCOUNTING = re.compile(
    r"accounting storage is disabled|not running a supported accounting|sacctmgr: (command )?not"
)


async def past_reasons(transport: Transport, since: datetime) -> list[PastReason]:
    """Outages that began or ended after `since`. A site without accounting has none."""
    [output] = await transport.run([EVENTS_SINCE(start=timestamp(since))])
    if not output.ok and not has_no_accounting(output):
        raise CannotAnswer(f"{output.source} failed ({output.why}); check slurmdbd.")
    return [past for past in await compute(parse_events, output) if (past.end or past.start) >= since]


def has_no_accounting(output: Output) -> bool:
    return bool(_NO_ACCOUNTING.search(output.stderr))


def parse_events(output: Output) -> list[PastReason]:
    records = (record.groups()[:6] for record in _RECORD.finditer(output.stdout if output.ok else ""))
    events = [
        PastReason(
            node=intern(node),
            state=intern(state),
            reason=intern(mask_reason(reason.strip())),
            reason_by=intern(by) or None,
            start=began,
            end=epoch(end),
        )
        for node, start, end, state, by, reason in records
        if (began := epoch(start))
    ]
    return sorted(events, key=lambda event: event.start)


def outages(events: Sequence[PastReason]) -> list[list[PastReason]]:
    """One node's events, oldest first, in runs. Accounting ends one event in the second that the next begins."""
    runs: list[list[PastReason]] = []
    for event in events:
        if runs and (runs[-1][-1].end or event.start) >= event.start:
            runs[-1].append(event)
        else:
            runs.append([event])
    return runs


def earlier_events(node: Node, events: Sequence[PastReason]) -> list[PastReason]:
    """Those after which the node was in service again."""
    runs, since = outages(events), node.since or node.read_at
    while runs and node.taken_out and since and (runs[-1][-1].end or since) >= since:
        since = min(since, runs.pop()[0].start)
    return [event for run in runs for event in run]


def since_in_service(
    node: Node, events: Sequence[PastReason], remembered: Sequence[PastReason]
) -> tuple[PastReason, ...]:
    """The node's reasons in its present outage, the latest first and each once."""
    if not node.taken_out or not node.read_at:
        return ()
    since = node.since or node.read_at
    present = reversed(events[len(earlier_events(node, events)) :])
    found = [
        PastReason(node=node.name, state=node.state, reason=node.reason, reason_by=node.reason_by, start=since),
        *sorted([*present, *remembered], key=lambda past: past.start, reverse=True),
    ]
    first: dict[str, PastReason] = {}
    for past in found:
        text = " ".join(past.reason.removesuffix(" : Not responding").split())
        # A restart or a reconfigure signs a reason anew, as slurm or root. Its author is whoever came first.
        first[text] = replace(first.get(text, past), reason_by=past.reason_by or first.get(text, past).reason_by)
    return tuple(past for text, past in first.items() if text)
