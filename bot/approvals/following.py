"""Follows each target from its first command to its end: reads it back, and takes the further steps of a procedure."""

import asyncio
from datetime import timedelta

from bot.approvals.execution import STEPS_LOST, Execution
from bot.approvals.requests import Ending, Outcome, Reply, RequestEvent
from bot.ledger.connection import LedgerUnavailable
from bot.people.groups import NotAllowed
from diagnostics.actions import FIRST_STEP, NextStep, Procedure, Progress, Result, SentStep, Verified
from diagnostics.errors import BadInput, Refusal
from diagnostics.transport.commands import Output, Transport, Unreachable

PATIENCE = timedelta(minutes=10)  # for a cluster that cannot be read back
PATIENCE_MID_PROCEDURE = timedelta(days=1)  # to give up is to leave it half done
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 10.0
UNREAD = "could not be read back, so check it by hand"


async def follow_all(execution: Execution) -> None:
    request, ledger = execution.request, execution.ledger
    pause, last_read, patience = FIRST_POLL_SECONDS, ledger.now(), PATIENCE
    while waiting := request.unended():
        steps = request.steps
        try:
            cluster, action = execution.means()
            if isinstance(action.verify, Procedure):
                patience = PATIENCE_MID_PROCEDURE
                await _advance(execution, action.verify, cluster.transport, waiting)
            else:
                asked_at, settle = ledger.now(), timedelta(seconds=action.settle_seconds)
                seen = await action.verify(cluster.transport, [request.before(name) for name in waiting])
                overdue = {name: asked_at - request.attempts[name].at > settle for name in waiting}
                endings = {name: _ending(request.replies.get(name), seen.get(name), overdue[name]) for name in waiting}
                await execution.end({name: ending for name, ending in endings.items() if ending})
            last_read = ledger.now()
        except LedgerUnavailable:
            raise
        except Refusal as error:
            if isinstance(error, NotAllowed | BadInput) or ledger.now() - last_read > patience:
                await execution.end(dict.fromkeys(request.unended(), Ending(Outcome.UNKNOWN, f"{UNREAD}: {error}")))
        if request.unended():
            pause = min(pause * 1.5, LONGEST_POLL_SECONDS) if request.steps == steps else FIRST_POLL_SECONDS
            await asyncio.sleep(pause)


def _ending(reply: Reply | None, seen: Verified | None, overdue: bool) -> Ending | None:
    """How an action of one command ended, or None if it is too early to say."""
    if seen is None:
        return Ending(Outcome.UNKNOWN, UNREAD) if overdue else None
    outcome = Outcome.DONE if seen.done else Outcome.FAILED
    if reply is None or reply.status is None:  # the command may still be on its way, so no change proves nothing yet
        settled = seen.done or overdue
        text = f"{seen.text} (no reply to the command; read back, not sent again)"
        return Ending(outcome, text, reason=seen.reason) if settled else None
    if reply.status:
        return Ending(Outcome.FAILED, f"the command failed ({reply.text}); read back: {seen.text}")
    return Ending(outcome, seen.text, reason=seen.reason) if seen.result is not Result.PENDING or overdue else None


async def _advance(execution: Execution, procedure: Procedure, transport: Transport, names: list[str]) -> None:
    stops = {name: f"it was {pin}" for name, pin in (await execution.pinned(names)).items()}
    if execution.steps_lost:
        stops = dict.fromkeys(names, STEPS_LOST)
    moves = await procedure.advance(transport, [_progress(execution, name, stops.get(name, "")) for name in names])
    endings = {}
    for name, move in moves.items():
        if isinstance(move, NextStep):
            await _take(execution, transport, name, move)
        elif move.result is not Result.PENDING:
            endings[name] = Ending(Outcome.DONE if move.done else Outcome.FAILED, move.text, move.output, move.reason)
    await execution.end(endings)


def _progress(execution: Execution, name: str, stop: str) -> Progress:
    request = execution.request
    steps = [
        SentStep(
            name=sent.entry.data.get("step", FIRST_STEP),
            age=execution.ledger.now() - sent.entry.at,
            status=sent.reply.status if sent.reply else None,
            reply=sent.reply.text if sent.reply else "",
            failure=sent.entry.data.get("failure", ""),
        )
        for sent in request.commands[name]
    ]
    return Progress(
        id=request.attempts[name].id[:12],
        before=request.before(name),
        steps=tuple(steps),
        stop=stop,
        steps_lost=execution.steps_lost,
    )


async def _take(execution: Execution, transport: Transport, name: str, step: NextStep) -> None:
    async def send() -> Output:
        return (await transport.run([step.call]))[0]

    data = {"step": step.name, "command": step.command, "doing": step.doing, "failure": step.failure}
    text = f"{name}: {step.doing}. Sending: {step.command}"
    await execution.announce(RequestEvent.CONTINUED, name, text, data, step.returns_to_service)
    try:
        await execution.record_reply(name, send())
    except Unreachable as error:
        await execution.record(name, Reply(None, f"no connection was made: {error}"))
