"""Who may do what, and the record of each refusal."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import sha256

from bot.approvals.requests import RequestEvent
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.entries import Draft
from bot.ledger.store import Ledger
from bot.people.directory import Directory
from bot.people.groups import NotAllowed, Person, is_among
from diagnostics.errors import BadInput, Refusal
from diagnostics.hostlist import expand
from diagnostics.masking import mask
from diagnostics.words import clip, moment

LONGEST_NOTE = 500


class NotApprover(NotAllowed):
    """Somebody else has to decide."""


class Rules:
    def __init__(self, ledger: Ledger, directory: Directory) -> None:
        self.ledger, self.directory, self.settings = ledger, directory, directory.settings.approvals

    async def is_approver(self, person: Person) -> bool:
        require_insider(person)
        return await is_among(person, self.settings.approvers, self.directory.members)

    async def require_requester(self, person: Person) -> None:
        require_insider(person)
        allowed = (*self.settings.requesters, *self.settings.approvers)
        if self.settings.requesters and not await is_among(person, allowed, self.directory.members):
            raise NotAllowed("You are not among those who may request changes; ask an approver.")

    @asynccontextmanager
    async def refusals(
        self, person: Person, attempt: str, cluster: str = "", hostlist: str = "", topic: str = ""
    ) -> AsyncIterator[None]:
        """Records a Refusal on its way out. The same one is kept once a minute, so that clicking cannot fill Redis."""
        try:
            yield
        except LedgerUnavailable:
            raise
        except Refusal as refusal:
            nodes: list[str] = []
            with suppress(BadInput):  # each name gets an index, and these may be anything
                nodes = expand(hostlist, self.settings.most_nodes)
            text = mask(f"{person} tried to {clip(mask(attempt), 200)}, and was refused: {refusal}")
            draft = Draft(
                id=f"refused/{short_hash(person.id, cluster, topic, text, moment(self.ledger.now())[:16])}",
                kind=RequestEvent.REFUSED,
                text=text,
                cluster=cluster,
                nodes=tuple(node for node in nodes if mask(node) == node),
                by=person.id,
                by_name=person.name,
                topic=topic,
            )
            with suppress(LedgerUnavailable):
                await self.ledger.append(draft)
            raise


def require_insider(person: Person) -> None:
    if person.outsider:
        raise NotAllowed("drainbot answers only to people of the organisation that runs it.")


def written(text: str) -> str:
    """A note or a reason as it is stored: one line of visible text, without secrets."""
    line = " ".join("".join(char for char in mask(text) if char.isprintable() or char.isspace()).split())
    if not any(char.isalnum() for char in line):
        raise BadInput("A reason is required; write a few words for whoever reads the audit log.")
    if len(line) > LONGEST_NOTE:
        raise BadInput(f"That is {len(line):,} characters; keep it to {LONGEST_NOTE}, and link to the rest.")
    return line


def first_few(clauses: Sequence[str], most: int = 5) -> str:
    """`a; b; and 3 more`."""
    return "; ".join(clauses[:most]) + (f"; and {len(clauses) - most:,} more" if clauses[most:] else "")


def short_hash(*parts: str) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]
