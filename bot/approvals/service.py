"""What people may do to requests and pins. Every refusal is itself an entry in the ledger."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from hashlib import sha256

from bot.approvals import pins
from bot.approvals.proposals import enabled, propose
from bot.approvals.requests import OPEN, TOPIC, Place, Proposal, Request, RequestEvent, Terms, load
from bot.approvals.settings import ApprovalSettings
from bot.clusters import Cluster
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.entries import Draft, Record
from bot.ledger.store import Conflict, Ledger
from bot.people.groups import Members, NotAllowed, Person, is_among
from diagnostics.errors import BadInput, Refusal
from diagnostics.hostlist import expand, fold
from diagnostics.masking import mask
from diagnostics.words import clip, moment

LONGEST_NOTE = 500
MOST_PINS = 10_000  # in one command
_DECIDED = {
    RequestEvent.APPROVED: "approved",
    RequestEvent.OVERRIDDEN: "approved",
    RequestEvent.DENIED: "denied",
    RequestEvent.WITHDRAWN: "withdrawn",
}

IncidentThread = Callable[[str, Sequence[str]], Awaitable[Place | None]]  # of a cluster's nodes, if they have one


class NeedsReason(Exception):
    """The approval can be given, but only with an answer to `question`."""

    def __init__(self, question: str, override: bool) -> None:
        self.question, self.override = question, override


class ApprovalService:
    def __init__(
        self, ledger: Ledger, settings: ApprovalSettings, members: Members, incident_thread: IncidentThread
    ) -> None:
        self.ledger, self.settings = ledger, settings
        self._members, self._incident_thread = members, incident_thread

    async def preview(self, person: Person, cluster: Cluster, action_id: str, text: str) -> Proposal:
        """What a request would hold, for the form."""
        async with self.refusals(person, f"{action_id} {text}", cluster.name, text):
            return await self._propose(person, cluster, action_id, text, "")

    async def request(
        self,
        person: Person,
        cluster: Cluster,
        action_id: str,
        text: str,
        *,
        note: str,
        place: Place,
        form_id: str,
        warned_of: Collection[str] = (),
    ) -> Request:
        """One form makes one request, however often it arrives. `warned_of`: the nodes that it showed as will-fail."""
        async with self.refusals(person, f"{action_id} {text}", cluster.name, text):
            note = written(note)
            proposal = await self._propose(person, cluster, action_id, text, note)
            terms = Terms(
                proposal=proposal,
                note=note,
                note_answers_verdict=bool(proposal.will_fail) and set(proposal.will_fail) <= set(warned_of),
                expires=self.ledger.now() + timedelta(minutes=self.settings.expire_minutes),
                place=place,
                incident=await self._incident_thread(cluster.name, proposal.names),
            )
        request_id = _short_hash(person.id, form_id)
        against = f", though it would fail on {fold(proposal.will_fail)}" if proposal.will_fail else ""
        await self.ledger.append(
            Draft(
                id=TOPIC + request_id,
                kind=RequestEvent.MADE,
                text=f'{person} asked to {proposal}{against}: "{note}"',
                cluster=cluster.name,
                nodes=proposal.names,
                by=person.id,
                by_name=person.name,
                topic=TOPIC + request_id,
                data=terms,
                writes=(Record(OPEN, request_id, 1),),
            )
        )
        return await load(self.ledger, request_id)

    async def approve(self, person: Person, request_id: str, reason: str | None = None) -> None:
        """May raise NeedsReason."""

        def approval(request: Request) -> Draft:
            override = person.id == request.made.by
            if override and not self.settings.self_approval:
                raise NotAllowed("You cannot approve your own request; ask another approver.")
            if reason is None and (override or request.needs_reason):
                alone = "Why can nobody else approve this"
                questions = {(True, False): f"{alone}?", (True, True): f"{alone}, and why go on though it would fail?"}
                question = questions.get((override, request.needs_reason), "It would fail. Why go on all the same?")
                raise NeedsReason(question, override)
            stated = written(reason) if reason is not None else ""
            text = f"{person} approved the request to {request.proposal}"
            if override:
                text = f"OVERRIDE: {person} approved their own request to {request.proposal}"
            text += f': "{stated}"' if stated else "."
            return request.step(
                RequestEvent.OVERRIDDEN if override else RequestEvent.APPROVED, text, person, data={"reason": stated}
            )

        await self._decide(person, "approve", request_id, approval)

    async def deny(self, person: Person, request_id: str) -> None:
        def denial(request: Request) -> Draft:
            return request.step(RequestEvent.DENIED, f"{person} denied the request to {request.proposal}.", person)

        await self._decide(person, "deny", request_id, denial)

    async def withdraw(self, person: Person, request_id: str) -> None:
        def withdrawal(request: Request) -> Draft:
            if person.id != request.made.by:
                raise NotAllowed("Only the person who asked can withdraw a request; an approver can deny it.")
            return request.step(RequestEvent.WITHDRAWN, f"{person} withdrew the request to {request.proposal}.", person)

        await self._decide(person, "withdraw", request_id, withdrawal, approvers_only=False)

    async def pin(self, person: Person, cluster: Cluster, text: str, why: str) -> str:
        """Returns what was done, in a sentence."""
        async with self.refusals(person, f"pin {text}", cluster.name, text):
            await self._require_requester(person)
            pin = pins.Pin(written(why), str(person), self.ledger.now())
            expand(text, MOST_PINS)
            returns = [action for action in cluster.site.offered_actions.values() if action.returns_to_service]
            if not returns:
                raise NotAllowed(f"drainbot cannot return nodes of {cluster.name} to service, so none needs a pin.")
            nodes = [target.name for target in await returns[0].precheck(cluster.transport, text)]
        sentence = f'{person} pinned {fold(nodes)} "do not resume": {pin.why}'
        return await self._write_pins(pins.SET, sentence, person, cluster, nodes, pin)

    async def unpin(self, person: Person, cluster: Cluster, text: str) -> str:
        async with self.refusals(person, f"unpin {text}", cluster.name, text):
            await self._require_approver(person, "unpin a node")
            found = await pins.pinned(self.ledger, cluster.name, expand(text, MOST_PINS))
            if not found:
                raise BadInput(f'No node in "{clip(text, 60)}" is pinned; `pin` by itself lists those that are.')
        whys = "; ".join(dict.fromkeys(pin.why for pin in found.values()))
        sentence = f"{person} unpinned {fold(found)}. The pin said: {whys}"
        return await self._write_pins(pins.CLEARED, sentence, person, cluster, list(found), None)

    @asynccontextmanager
    async def refusals(
        self, person: Person, wish: str, cluster: str = "", hostlist: str = "", topic: str = ""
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
            text = mask(f"{person} tried to {clip(mask(wish), 200)}, and was refused: {refusal}")
            draft = Draft(
                id=f"refused/{_short_hash(person.id, cluster, topic, text, moment(self.ledger.now())[:16])}",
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

    async def _propose(self, person: Person, cluster: Cluster, action_id: str, text: str, note: str) -> Proposal:
        await self._require_requester(person)
        action = enabled(cluster, action_id)
        if not self.settings.approvers:
            raise NotAllowed("Nobody can approve a change yet; an administrator can set `approvers` under [approvals].")
        return await propose(self.ledger, cluster, action, text, note, self.settings.most_nodes)

    async def _decide(
        self, person: Person, verb: str, request_id: str, step: Callable[[Request], Draft], approvers_only: bool = True
    ) -> None:
        while True:
            request = await load(self.ledger, request_id)
            made, wish = request.made, f"{verb} the request to {request.proposal}"
            async with self.refusals(person, wish, made.cluster, fold(made.nodes), made.topic):
                _require_insider(person)
                if approvers_only:
                    await self._require_approver(person, f"{verb} a request")
                self._require_waiting(request)
                draft = step(request)
            with suppress(Conflict):
                await self.ledger.append(draft)
                return
            if (await load(self.ledger, request_id)).steps == request.steps:
                raise NotAllowed("The audit log's state does not match its entries; run drainbot audit --verify.")

    def _require_waiting(self, request: Request) -> None:
        if (decision := request.decision) and decision.kind != RequestEvent.EXPIRED:
            who = decision.by_name or decision.by
            raise NotAllowed(f"This request was already {_DECIDED[RequestEvent(decision.kind)]} by {who}.")
        if decision or self.ledger.now() >= request.terms.expires:
            raise NotAllowed(f"This request expired at {moment(request.terms.expires)}; make a new one.")

    async def _require_approver(self, person: Person, deed: str) -> None:
        _require_insider(person)
        if not await is_among(person, self.settings.approvers, self._members):
            raise NotAllowed(f"Only an approver can {deed}, and you are not one; ask one of them.")

    async def _require_requester(self, person: Person) -> None:
        _require_insider(person)
        allowed = (*self.settings.requesters, *self.settings.approvers)
        if self.settings.requesters and not await is_among(person, allowed, self._members):
            raise NotAllowed("You are not among those who may request changes; ask an approver.")

    async def _write_pins(
        self, kind: str, text: str, person: Person, cluster: Cluster, nodes: list[str], pin: pins.Pin | None
    ) -> str:
        writes = tuple(pins.record(cluster.name, node, pin) for node in nodes)
        await self.ledger.append(
            Draft(
                kind=kind,
                text=text,
                cluster=cluster.name,
                nodes=tuple(nodes),
                by=person.id,
                by_name=person.name,
                writes=writes,
            )
        )
        return text


def written(text: str) -> str:
    """A note or a reason as it is stored: one line of visible text, without secrets."""
    line = " ".join("".join(char for char in mask(text) if char.isprintable() or char.isspace()).split())
    if not any(char.isalnum() for char in line):
        raise BadInput("A reason is required; write a few words for whoever reads the audit log.")
    if len(line) > LONGEST_NOTE:
        raise BadInput(f"That is {len(line):,} characters; keep it to {LONGEST_NOTE}, and link to the rest.")
    return line


def _require_insider(person: Person) -> None:
    if person.outsider:
        raise NotAllowed("drainbot answers only to people of the organisation that runs it.")


def _short_hash(*parts: str) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]
