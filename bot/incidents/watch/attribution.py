"""Which of drainbot's own actions accounts for a node's return to service."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.approvals import requests
from bot.approvals.annotations import TEST
from bot.incidents.records import nodes_by_value
from bot.incidents.watch.state import ClusterState
from bot.ledger.store import Ledger
from diagnostics.words import clip

CLOCKS_DIFFER = timedelta(seconds=3)
TAKES_EFFECT = timedelta(minutes=1)
_COMMANDS = (requests.RequestEvent.ATTEMPTED, requests.RequestEvent.CONTINUED)
OUTSIDE = "a resume outside drainbot"


@dataclass(frozen=True, slots=True)
class BotAction:
    """What drainbot has just done to a node."""

    words: str = ""  # they complete "fixed by"
    resumed: bool = False
    is_test: bool = False  # users get the node back only if it passes

    def fix(self, erased: str) -> str:
        """Only a resume accounts for a reason that was erased."""
        return ", then ".join(filter(None, (self.words, OUTSIDE if erased and not self.resumed else "")))


async def actions_on(
    ledger: Ledger, state: ClusterState, nodes: Sequence[str], last_look: datetime
) -> dict[str, BotAction]:
    if not nodes:
        return {}
    histories = await ledger.histories(state.cluster, nodes, last_look - TAKES_EFFECT, last=30)
    topics = {}
    for node, entries in histories.items():
        for entry in entries:
            if entry.kind in _COMMANDS and entry.at >= state.absences[node].seen_at - CLOCKS_DIFFER:
                topics[node] = entry.topic
    actions: dict[str, BotAction] = {}
    for topic, names in nodes_by_value(topics).items():
        request = await requests.load(ledger, topic.removeprefix(requests.TOPIC))
        action = BotAction(_in_words(request), request.proposal.returns_to_service, request.proposal.action == TEST)
        actions |= {name: action for name in names if _was_sent(request, name)}
    return actions


def _was_sent(request: requests.Request, node: str) -> bool:
    reply, ending = request.replies.get(node), request.endings.get(node)
    return not (reply and reply.status) and not (ending and ending.outcome is requests.Outcome.SKIPPED)


def _in_words(request: requests.Request) -> str:
    asker, note = request.made.by_name or request.made.by, request.terms.note
    return f"{asker}'s {request.proposal.title.lower()}" + (f' ("{clip(note, 120)}")' if note else "")
