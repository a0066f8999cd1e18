"""What people may do to requests. Every refusal is itself an entry in the ledger."""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta

from bot.approvals.pinning import PinService
from bot.approvals.proposals import Proposer, WithHistory
from bot.approvals.requests import OPEN, TOPIC, Place, Proposal, Request, RequestEvent, Terms, load
from bot.approvals.rules import NotApprover, Rules, require_insider, short_hash, written
from bot.clusters import Cluster
from bot.ledger.entries import Draft, Record
from bot.ledger.store import Conflict, Ledger
from bot.people.directory import Directory
from bot.people.groups import NotAllowed, Person
from diagnostics.hostlist import fold
from diagnostics.words import moment

_DECIDED = {
    RequestEvent.APPROVED: "approved",
    RequestEvent.OVERRIDDEN: "approved",
    RequestEvent.DENIED: "denied",
    RequestEvent.WITHDRAWN: "withdrawn",
}


class NeedsReason(Exception):
    """The decision can be made, but only with an answer to `question`."""

    def __init__(self, question: str, override: bool) -> None:
        self.question, self.override = question, override


class ApprovalService:
    def __init__(self, ledger: Ledger, directory: Directory, with_history: WithHistory) -> None:
        self._rules = Rules(ledger, directory)
        self._propose = Proposer(self._rules, with_history).propose
        self.ledger, self.settings, self.refusals = ledger, self._rules.settings, self._rules.refusals
        self.pins = PinService(self._rules)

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
        incident: Place | None = None,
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
                incident=incident,
            )
        request_id = short_hash(person.id, form_id)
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
                raise NotApprover("You cannot approve your own request.")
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

    async def deny(self, person: Person, request_id: str, reason: str | None = None) -> None:
        """Without a reason it raises NeedsReason, once it is known that the person could deny. One may be empty."""

        def denial(request: Request) -> Draft:
            if reason is None:
                raise NeedsReason("Why? The requester will see this.", override=False)
            stated = written(reason) if reason.strip() else ""
            text = f"{person} denied the request to {request.proposal}" + (f': "{stated}"' if stated else ".")
            return request.step(RequestEvent.DENIED, text, person, data={"reason": stated})

        await self._decide(person, "deny", request_id, denial)

    async def withdraw(self, person: Person, request_id: str) -> None:
        def withdrawal(request: Request) -> Draft:
            if person.id != request.made.by:
                raise NotAllowed("Only the person who asked can withdraw a request; an approver can deny it.")
            return request.step(RequestEvent.WITHDRAWN, f"{person} withdrew the request to {request.proposal}.", person)

        await self._decide(person, "withdraw", request_id, withdrawal, approvers_only=False)

    async def _decide(
        self, person: Person, verb: str, request_id: str, step: Callable[[Request], Draft], approvers_only: bool = True
    ) -> None:
        while True:
            request = await load(self.ledger, request_id)
            made, attempt = request.made, f"{verb} the request to {request.proposal}"
            async with self.refusals(person, attempt, made.cluster, fold(made.nodes), made.topic):
                require_insider(person)
                if approvers_only and not await self._rules.is_approver(person):
                    raise NotApprover(f"Only an approver can {verb} a request, and you are not one.")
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
