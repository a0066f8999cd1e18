"""An approved request in a replica's hands, and the entries that move it on. Each may raise Conflict."""

from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bot.approvals import changes, pins
from bot.approvals.requests import Ending, Outcome, Reply, Request, RequestEvent, by_ending
from bot.clusters import Cluster
from bot.ledger.entries import Draft, Entry, Record
from bot.ledger.store import Ledger
from bot.people.groups import NotAllowed
from diagnostics.actions import Action
from diagnostics.errors import Refusal
from diagnostics.hostlist import fold
from diagnostics.masking import mask
from diagnostics.transport.commands import Output, Unreachable
from diagnostics.words import clip

STEPS_LOST = "the audit log was restored from an export, or lost entries, since the approval"


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    ledger: Ledger
    request: Request
    approval: Entry
    configured: Cluster | None
    steps_lost: bool  # then commands may have been sent that the ledger no longer shows

    def means(self) -> tuple[Cluster, Action]:
        proposal = self.request.proposal
        if not self.configured or proposal.action not in self.configured.actions:
            raise NotAllowed(f"{proposal.action} is no longer enabled on {proposal.cluster}")
        return self.configured, self.configured.actions[proposal.action]

    async def pinned(self, names: list[str]) -> dict[str, str]:
        """The pins, in words, that stand in the way."""
        proposal = self.request.proposal
        found = await pins.pinned(self.ledger, proposal.cluster, names) if proposal.returns_to_service else {}
        return {name: pins.in_words(own) for name, own in found.items()}

    async def announce(self, kind: RequestEvent, name: str, text: str, data: Any, unless_pinned: bool) -> None:
        """The entry that has to be stored before a command is sent."""
        unpinned = (pins.record(self.request.proposal.cluster, name),) if unless_pinned else ()
        await self._append(self.request.step(kind, text, expects=unpinned, nodes=(name,), data=data))

    async def record_reply(self, name: str, sending: Awaitable[Output]) -> None:
        """Raises Unreachable, and records nothing, if no connection was made."""
        try:
            output = await sending
            reply = Reply(output.status, clip(mask(output.stdout if output.ok else output.why), 300))
        except Unreachable:
            raise
        except Refusal as error:
            reply = Reply(None, str(error))
        await self.record(name, reply)

    async def record(self, name: str, reply: Reply) -> None:
        text = f"The command for {name} {_in_words(reply)}."
        data = asdict(reply) | {"command": len(self.request.commands[name]) - 1}  # another replica may have gone on
        await self._append(self.request.remark(RequestEvent.SENT, text, nodes=(name,), data=data))

    async def end(self, endings: Mapping[str, Ending]) -> None:
        for ending, names in by_ending(endings).items():
            kind = RequestEvent.VERIFIED
            text = f"{ending.outcome.capitalize()}, {self.request.proposal.describe(fold(names))}: {ending.text}"
            if ending.outcome is Outcome.SKIPPED:
                kind, text = RequestEvent.SKIPPED, f"Skipped {fold(names)}: {ending.text}"
            writes = tuple(self._changes(names, ending))
            await self._append(self.request.step(kind, text, nodes=tuple(names), data=ending, writes=writes))

    def _changes(self, names: list[str], ending: Ending) -> Iterator[Record]:
        request = self.request
        if ending.reason or (request.proposal.returns_to_service and ending.outcome is Outcome.DONE):
            requester = request.made.by_name or request.made.by
            for name in names:
                at = request.commands[name][-1].entry.at
                change = changes.Change(requester=requester, note=request.terms.note, at=at, reason=ending.reason)
                yield changes.record(request.proposal.cluster, name, change)

    async def finish(self) -> None:
        outcomes = self.request.outcomes()
        each = (f"{fold(names)} {outcome}" if len(outcomes) > 1 else outcome for outcome, names in outcomes.items())
        text = f"Finished the request to {self.request.proposal}: {', '.join(each)}."
        await self._append(self.request.step(RequestEvent.FINISHED, text))

    async def _append(self, draft: Draft) -> None:
        for entry in await self.ledger.append(draft):
            self.request.apply(entry)


def _in_words(reply: Reply) -> str:
    if reply.status is None:
        return f"got no reply ({reply.text}). The outcome is unknown until it is read back, and it is not sent again"
    return "was accepted" if reply.status == 0 else f"failed with status {reply.status}: {reply.text}"
