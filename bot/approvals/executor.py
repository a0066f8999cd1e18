"""Carries out approved requests. A command is sent only by the replica that has just stored the entry for it."""

import asyncio
from collections.abc import Mapping

import structlog

from bot.approvals import following
from bot.approvals.execution import Execution
from bot.approvals.requests import APPROVALS, TOPIC, load, open_requests
from bot.approvals.sending import send_all
from bot.clusters import Cluster
from bot.ledger.entries import Entry
from bot.ledger.recovery import LOSS_ACCEPTED, RESTORED, recovered_since
from bot.ledger.sharing import Follower
from bot.ledger.store import Conflict, Ledger

GROUP = "executor"
GRACE_SECONDS = 20

log = structlog.get_logger()


class Executor:
    def __init__(self, ledger: Ledger, clusters: Mapping[str, Cluster]) -> None:
        self._ledger, self._clusters = ledger, clusters

    async def run(self) -> None:
        """Until cancelled."""
        await Follower(self._ledger, GROUP, (*APPROVALS, RESTORED, LOSS_ACCEPTED), self.handle).run(GRACE_SECONDS)

    async def handle(self, entries: list[Entry]) -> None:
        last = entries[-1]
        if last.kind in APPROVALS:
            await self.carry_out(last.topic.removeprefix(TOPIC))
            return
        for request in await open_requests(self._ledger):
            if request.approval and request.approval.seq < last.seq:
                await self.carry_out(request.id)

    async def carry_out(self, request_id: str) -> None:
        """Take up the request wherever it was left."""
        while (request := await load(self._ledger, request_id)).approval and not request.closing:
            execution = Execution(
                ledger=self._ledger,
                request=request,
                approval=request.approval,
                configured=self._clusters.get(request.proposal.cluster),
                steps_lost=await recovered_since(self._ledger, request.approval),
            )
            try:
                await send_all(execution)
                await following.follow_all(execution)
                await execution.finish()
            except Conflict:
                log.info("a pin or another replica came between", request=request_id)
                await asyncio.sleep(following.FIRST_POLL_SECONDS)
