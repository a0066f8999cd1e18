"""The background work of approvals."""

from functools import partial

from bot.approvals.deadlines import keep_deadlines
from bot.approvals.executor import Executor
from bot.clusters import Clusters
from bot.ledger.sharing import Loop
from bot.ledger.store import Ledger


def approval_loops(ledger: Ledger, clusters: Clusters) -> dict[str, Loop]:
    return {"executor": Executor(ledger, clusters).run, "deadlines": partial(keep_deadlines, ledger)}
