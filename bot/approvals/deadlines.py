"""Reminds approvers of a request that is about to expire, and closes one that has. Any replica may do either."""

import asyncio
from contextlib import suppress

import structlog

from bot.approvals.requests import RequestEvent, open_requests
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.store import Conflict, Ledger
from diagnostics.errors import Refusal

REMIND_WITH_LEFT = 0.25
SWEEP_SECONDS = 5

log = structlog.get_logger()


async def keep_deadlines(ledger: Ledger) -> None:
    """Until cancelled."""
    while True:
        try:
            await sweep(ledger)
        except LedgerUnavailable:
            pass  # the executor says so
        except Refusal as error:
            log.warning("cannot look for expired requests", why=str(error))
        await asyncio.sleep(SWEEP_SECONDS)


async def sweep(ledger: Ledger) -> None:
    for request in await open_requests(ledger):
        if request.decision:
            continue
        expires = request.terms.expires
        share_left = (expires - ledger.now()) / (expires - request.made.at)
        with suppress(Conflict):
            if ledger.now() >= expires:
                await ledger.append(request.step(RequestEvent.EXPIRED, f"The request to {request.proposal} expired."))
            elif share_left <= REMIND_WITH_LEFT and not request.reminded:
                text = f"The request to {request.proposal} is about to expire."
                await ledger.append(request.step(RequestEvent.REMINDED, text, nodes=()))
