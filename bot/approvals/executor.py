"""Carries out approved requests. A command is sent only by the replica that has just stored its `attempted` entry."""

import asyncio
from collections.abc import Mapping
from datetime import timedelta

import structlog

from bot.approvals import pins
from bot.approvals.requests import (
    APPROVALS,
    TOPIC,
    Ending,
    Outcome,
    Reply,
    Request,
    RequestEvent,
    as_it_was,
    by_ending,
    load,
    open_requests,
)
from bot.clusters import Cluster
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.entries import Draft, Entry
from bot.ledger.recovery import RESTORED
from bot.ledger.sharing import Follower
from bot.ledger.store import Conflict, Ledger
from bot.people.groups import NotAllowed
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import BadInput, Refusal
from diagnostics.hostlist import fold
from diagnostics.masking import mask
from diagnostics.transport.commands import Unreachable
from diagnostics.words import clip

GROUP = "executor"
APPROVAL_LASTS = timedelta(minutes=15)  # no command is sent later than this after the click
PATIENCE = timedelta(minutes=10)  # for a cluster that cannot be read back
GRACE_SECONDS = 20
UNREAD = "could not be read back, so check it by hand"
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 10.0

log = structlog.get_logger()


class Executor:
    def __init__(self, ledger: Ledger, clusters: Mapping[str, Cluster]) -> None:
        self._ledger, self._clusters = ledger, clusters

    async def run(self) -> None:
        """Until cancelled."""
        await Follower(self._ledger, GROUP, (*APPROVALS, RESTORED), self.handle).run(GRACE_SECONDS)

    async def handle(self, entries: list[Entry]) -> None:
        last = entries[-1]
        if last.kind != RESTORED:
            await self.carry_out(last.topic.removeprefix(TOPIC))
            return
        # An export may be older than commands that were then sent, so what it left half done is only read back.
        for request in await open_requests(self._ledger):
            if request.approval and request.approval.seq < last.seq:
                await self.carry_out(request.id, "the audit log was restored from an export; check it and ask again")

    async def carry_out(self, request_id: str, obstacle: str = "") -> None:
        """Take up the request wherever it was left."""
        while (request := await load(self._ledger, request_id)).approval and not request.closing:
            cluster = self._clusters.get(request.proposal.cluster)
            try:
                await _Run(self._ledger, request, request.approval, cluster).finish(obstacle)
            except Conflict:
                log.info("a pin or another replica came between", request=request_id)
                await asyncio.sleep(FIRST_POLL_SECONDS)


class _Run:
    def __init__(self, ledger: Ledger, request: Request, approval: Entry, cluster: Cluster | None) -> None:
        self._ledger, self._request, self._approval, self._cluster = ledger, request, approval, cluster

    async def finish(self, obstacle: str) -> None:
        try:
            if obstacle:
                raise NotAllowed(obstacle)
            for target in self._untouched():
                await self._act_on(target)
        except LedgerUnavailable:
            raise
        except Refusal as refusal:  # it holds for all that are left
            if names := [target.name for target in self._untouched()]:
                await self._skip(names, str(refusal))
        await self._verify_all()
        await self._append(self._request.step(RequestEvent.FINISHED, self._summary()))

    def _untouched(self) -> list[Target]:
        touched = self._request.attempts.keys() | self._request.endings.keys()
        return [target for target in self._request.proposal.targets if target.name not in touched]

    def _means(self) -> tuple[Cluster, Action]:
        proposal = self._request.proposal
        if not self._cluster or proposal.action not in self._cluster.actions:
            raise NotAllowed(f"{proposal.action} is no longer enabled on {proposal.cluster}")
        return self._cluster, self._cluster.actions[proposal.action]

    async def _act_on(self, shown: Target) -> None:
        cluster, action = self._means()
        if self._ledger.now() - self._approval.at > APPROVAL_LASTS:
            raise NotAllowed("the approval had grown too old by the time that the bot could act; ask again")
        name, note = shown.name, self._request.terms.note
        now = await _read_again(cluster, action, name)
        pin = (await pins.pinned(self._ledger, cluster.name, [name])).get(name) if action.returns_to_service else None
        if why := str(pin or self._difference(shown, now, action)):
            await self._skip([name], why)
            return

        command = self._request.proposal.commands[name]
        data = {"action": action.id, "command": command, "note": note, "approved_by": self._approval.by, "before": now}
        unpinned = (pins.record(cluster.name, name),) if action.returns_to_service else ()
        text = f"Sending `{command}`. Before it, {name} was {as_it_was(now)}."
        await self._append(self._request.step(RequestEvent.ATTEMPTED, text, expects=unpinned, nodes=(name,), data=data))
        try:
            reply = await _send(cluster, action, now, note)
        except Unreachable as error:
            await self._skip([name], f"no connection was made, so the command was not sent: {error}")
            return
        text = f"The command for {name} {_told(reply)}."
        await self._append(self._request.remark(RequestEvent.SENT, text, nodes=(name,), data=reply))

    def _difference(self, shown: Target, now: Target, action: Action) -> str:
        if now.refusal:
            return now.refusal
        if (now.reason, now.reason_by) != (shown.reason, shown.reason_by):
            return f"its reason changed after the request; it is now {as_it_was(now)}"
        command = action.describe(now, self._request.terms.note)
        if now.handle != shown.handle or command != self._request.proposal.commands[shown.name]:
            return "it has changed, and the command that was approved no longer fits"
        return ""

    async def _verify_all(self) -> None:
        request, pause = self._request, FIRST_POLL_SECONDS
        last_read = self._ledger.now()
        while waiting := [target for target in request.proposal.targets if target.name not in request.endings]:
            try:
                cluster, action = self._means()
                asked_at = self._ledger.now()
                seen = await action.verify(cluster.transport, [request.before(target.name) for target in waiting])
            except Refusal as error:
                if isinstance(error, NotAllowed | BadInput) or self._ledger.now() - last_read > PATIENCE:
                    unknown = Ending(Outcome.UNKNOWN, f"{UNREAD}: {error}")
                    await self._end({target.name: unknown for target in waiting})
                    return
            else:
                last_read, settle = asked_at, timedelta(seconds=action.settle_seconds)
                endings = {}
                for name in (target.name for target in waiting):
                    overdue = asked_at - request.attempts[name].at > settle
                    if ending := _ending(request.replies.get(name), seen.get(name), overdue):
                        endings[name] = ending
                await self._end(endings)
                if len(endings) == len(waiting):
                    return
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LONGEST_POLL_SECONDS)

    async def _end(self, endings: dict[str, Ending]) -> None:
        for ending, names in by_ending(endings).items():
            text = f"{self._request.proposal.title} of {fold(names)}, {ending.outcome}: {ending.text}"
            await self._append(self._request.step(RequestEvent.VERIFIED, text, nodes=tuple(names), data=ending))

    async def _skip(self, names: list[str], why: str) -> None:
        text, ending = f"Skipped {fold(names)}: {why}", Ending(Outcome.SKIPPED, why)
        await self._append(self._request.step(RequestEvent.SKIPPED, text, nodes=tuple(names), data=ending))

    async def _append(self, draft: Draft) -> None:
        for entry in await self._ledger.append(draft):
            self._request.apply(entry)

    def _summary(self) -> str:
        outcomes = self._request.outcomes()
        counts = ", ".join(f"{fold(names)} {outcome}" for outcome, names in outcomes.items())
        return f"Finished the request to {self._request.proposal}: {counts}."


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


async def _send(cluster: Cluster, action: Action, target: Target, note: str) -> Reply:
    try:
        output = await action.send(cluster.transport, target, note)
    except Unreachable:
        raise
    except Refusal as error:
        return Reply(None, str(error))
    return Reply(output.status, mask(clip(output.stdout, 300) if output.ok else output.why))


def _told(reply: Reply) -> str:
    if reply.status is None:
        return f"got no reply ({reply.text}). The outcome is unknown until it is read back, and it is not sent again"
    return "was accepted" if reply.status == 0 else f"failed with status {reply.status}: {reply.text}"


def _ending(reply: Reply | None, seen: Verified | None, overdue: bool) -> Ending | None:
    """How it ended, or None if it is too early to say."""
    if seen is None:
        return Ending(Outcome.UNKNOWN, UNREAD) if overdue else None
    outcome = Outcome.DONE if seen.result is Result.DONE else Outcome.FAILED
    if reply is None or reply.status is None:  # the command may still be on its way, so no change proves nothing yet
        settled = outcome is Outcome.DONE or overdue
        return Ending(outcome, f"{seen.text} (no reply to the command; read back, not sent again)") if settled else None
    if reply.status:
        return Ending(Outcome.FAILED, f"the command failed ({reply.text}); read back: {seen.text}")
    return Ending(outcome, seen.text) if seen.result is not Result.PENDING or overdue else None
