"""The last thing that the bot did to each node, from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.approvals.requests import TOPIC, Outcome, Request, RequestEvent, load
from bot.ledger.store import Ledger
from diagnostics.findings import Finding, Outage

RELAPSE_WINDOW = timedelta(days=1)
MOST_NODES = 2000  # of one report; the first findings matter most
_LAST_ENTRIES = 40  # of each node


@dataclass(frozen=True, slots=True)
class Change:
    requester: str
    note: str
    at: datetime
    returned: bool  # to service

    def set(self, outage: Outage) -> bool:
        """Whether it was the drain that set this reason."""
        return not self.returned and outage.reason.removesuffix(" : Not responding") == self.note

    def relapsed_at(self, out_since: datetime) -> bool:
        return self.returned and self.at.replace(microsecond=0) <= out_since <= self.at + RELAPSE_WINDOW


async def latest_changes(ledger: Ledger, cluster: str, findings: Sequence[Finding]) -> dict[str, Change]:
    """The latest drain or return to service of each node that the findings show as out."""
    nodes = list(dict.fromkeys(node for finding in findings if finding.outage for node in finding.subjects))
    requests: dict[str, Request] = {}
    changes = {}
    for node, entries in (await ledger.histories(cluster, nodes[:MOST_NODES], last=_LAST_ENTRIES)).items():
        for topic in [entry.topic for entry in reversed(entries) if entry.kind == RequestEvent.ATTEMPTED]:
            if topic not in requests:
                requests[topic] = await load(ledger, topic.removeprefix(TOPIC))
            if change := _change(requests[topic], node):
                changes[node] = change
                break
    return changes


def _change(request: Request, node: str) -> Change | None:
    proposal, ending = request.proposal, request.endings.get(node)
    done = ending is not None and ending.outcome is Outcome.DONE
    if proposal.action != "drain" and not (proposal.returns_to_service and done):
        return None
    requester = request.made.by_name or request.made.by
    return Change(requester, request.terms.note, request.commands[node][-1].entry.at, proposal.returns_to_service)
