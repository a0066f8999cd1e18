"""Sends each target its command, unless something has changed since the approver looked."""

from datetime import timedelta

from bot.approvals.execution import STEPS_LOST, Execution
from bot.approvals.requests import Ending, Outcome, RequestEvent, as_it_was, without_owner
from bot.approvals.verdicts import probe, worsened
from bot.clusters import Cluster
from bot.ledger.connection import LedgerUnavailable
from bot.people.groups import NotAllowed
from diagnostics.actions import Action, Target
from diagnostics.errors import BadInput, Refusal
from diagnostics.masking import mask
from diagnostics.transport.commands import Unreachable

APPROVAL_LASTS = timedelta(minutes=15)  # no action is begun later than this after the click


async def send_all(execution: Execution) -> None:
    if execution.steps_lost:
        lost = Ending(Outcome.UNKNOWN, f"{STEPS_LOST}, so the command may have been sent; check it and ask again")
        await execution.end({target.name: lost for target in execution.request.untouched()})
        return
    try:
        worse = await _probe_again(execution)
        for target in execution.request.untouched():
            await _send(execution, target, worse.get(target.name, ""))
    except LedgerUnavailable:
        raise
    except Refusal as refusal:  # it holds for all that are left
        await _skip(execution, [target.name for target in execution.request.untouched()], str(refusal))


async def _probe_again(execution: Execution) -> dict[str, str]:
    proposal, names = execution.request.proposal, [target.name for target in execution.request.untouched()]
    if not names or not proposal.returns_to_service:
        return {}
    cluster, _ = execution.means()
    return worsened(proposal.verdicts, await probe(execution.ledger, cluster, names), names)


async def _send(execution: Execution, shown: Target, worse: str) -> None:
    cluster, action = execution.means()
    if execution.ledger.now() - execution.approval.at > APPROVAL_LASTS:
        raise NotAllowed("the approval had grown too old by the time that the bot could act; ask again")
    request, name = execution.request, shown.name
    note, command = request.terms.note, request.proposal.commands[name]
    now = await _read_again(cluster, action, name)
    if not shown.owner:
        now = without_owner(now)
    pin = (await execution.pinned([name])).get(name)
    if why := pin or _difference(shown, now, mask(action.describe(now, note)) == command) or worse:
        await _skip(execution, [name], why)
        return

    data = {"action": action.id, "command": command, "note": note, "approved_by": execution.approval.by, "before": now}
    text = f"Sending: {command.splitlines()[0]}. Before it, {name} was {as_it_was(now)}."
    await execution.announce(RequestEvent.ATTEMPTED, name, text, data, action.returns_to_service)
    try:
        await execution.record_reply(name, action.send(cluster.transport, now, note))
    except Unreachable as error:
        await _skip(execution, [name], f"no connection was made, so the command was not sent: {error}")


async def _read_again(cluster: Cluster, action: Action, name: str) -> Target:
    why = "the cluster no longer lists it"
    try:
        for target in await action.precheck(cluster.transport, name):
            if target.name == name:
                return target
    except BadInput as error:
        why = str(error)
    except Refusal as error:
        raise NotAllowed(f"it could not be read again, so no command was sent: {error}") from error
    return Target(name=name, state="unknown", refusal=why)


def _difference(shown: Target, now: Target, same_command: bool) -> str:
    if now.refusal:
        return now.refusal
    if (now.reason, now.reason_by) != (shown.reason, shown.reason_by):
        return f"its reason changed after the request; it is now {as_it_was(now)}"
    if now.handle != shown.handle or not same_command:
        return "it has changed, and the command that was approved no longer fits"
    return ""


async def _skip(execution: Execution, names: list[str], why: str) -> None:
    await execution.end(dict.fromkeys(names, Ending(Outcome.SKIPPED, why)))
