"""Sets and lifts pins. Anybody who may request a change may pin; an approver lifts any pin, and others their own."""

from collections.abc import Mapping
from contextlib import suppress

from bot.approvals import pins
from bot.approvals.pins import Pin, Pins
from bot.approvals.requests import RequestEvent, open_requests
from bot.approvals.rules import Rules, first_few, written
from bot.clusters import Cluster
from bot.ledger.entries import Draft, Record
from bot.ledger.store import Conflict, Query
from bot.people.groups import NotAllowed, Person
from diagnostics.errors import BadInput
from diagnostics.hostlist import expand, fold
from diagnostics.words import clip, listed

MOST_NODES = 10_000  # in one command
MOST_PINS = 20  # on one node


class PinService:
    """Each method returns what was done, in a sentence."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._ledger = rules, rules.ledger

    async def pin(self, person: Person, cluster: Cluster, text: str, why: str) -> str:
        async with self._rules.refusals(person, f"pin {text}", cluster.name, text):
            await self._rules.require_requester(person)
            pin = Pin(written(why), str(person), self._ledger.now(), person.id)
            nodes = await _known_nodes(cluster, text)
            while True:
                stored = await pins.records(self._ledger, cluster.name, nodes)
                after = {node: _with(pins.pins_in(found.value), pin) for node, found in stored.items()}
                sentence = f'{person} pinned {fold(nodes)} "do not resume": {pin.why}'
                with suppress(Conflict):
                    await self._write(pins.SET, sentence, person, cluster, stored, after)
                    return sentence + _others({node: own[:-1] for node, own in after.items()})

    async def unpin(self, person: Person, cluster: Cluster, text: str) -> str:
        async with self._rules.refusals(person, f"unpin {text}", cluster.name, text):
            approver = await self._rules.is_approver(person)
            while True:
                stored = await pins.records(self._ledger, cluster.name, expand(text, MOST_NODES))
                before = {node: pins.pins_in(found.value) for node, found in stored.items() if found.value}
                if not before:
                    raise BadInput(f'No node in "{clip(text, 60)}" is pinned; "pin" by itself lists those that are.')
                kept = dict.fromkeys(before, ()) if approver else await self._not_by(person, cluster, before)
                after = {node: own for node, own in kept.items() if own != before[node]}
                if not after:
                    authors = list(dict.fromkeys(pin.by for own in before.values() for pin in own))
                    raise NotAllowed(f"Only an approver, or {listed(authors)}, who set it, can lift that pin.")
                whys = dict.fromkeys(pin.why for node, own in after.items() for pin in before[node] if pin not in own)
                sentence = f"{person} unpinned {fold(after)}. The pin said: {'; '.join(whys)}" + _others(kept)
                with suppress(Conflict):
                    await self._write(pins.CLEARED, sentence, person, cluster, stored, after)
                    return sentence

    async def _not_by(self, person: Person, cluster: Cluster, pinned: Mapping[str, Pins]) -> dict[str, Pins]:
        """By id alone, as people choose their own names. It is taken from the entries, as a pin may lack it."""
        entries = await self._ledger.entries(Query(person=person.id, cluster=cluster.name, kinds={pins.SET}))
        written_by_them = (write.value for entry in entries if entry.by == person.id for write in entry.writes)
        theirs = {pins.pins_in(value)[-1] for value in written_by_them}
        return {node: tuple(pin for pin in own if pin not in theirs) for node, own in pinned.items()}

    async def _write(
        self,
        kind: str,
        text: str,
        by: Person,
        cluster: Cluster,
        stored: Mapping[str, Record],
        after: Mapping[str, Pins],
    ) -> None:
        change = Draft(
            kind=kind,
            text=text,
            cluster=cluster.name,
            nodes=tuple(after),
            by=by.id,
            by_name=by.name,
            writes=tuple(pins.record(cluster.name, node, own) for node, own in after.items()),
            expects=tuple(stored[node] for node in after),
        )
        remarks = [
            request.remark(RequestEvent.PINS_CHANGED, f"The pins changed under the request to {proposal}.", nodes=())
            for request in await open_requests(self._ledger)
            if (proposal := request.proposal).cluster == cluster.name
            and proposal.returns_to_service
            and after.keys() & set(proposal.names)
        ]
        await self._ledger.append(change, *remarks)


async def _known_nodes(cluster: Cluster, text: str) -> list[str]:
    expand(text, MOST_NODES)  # refuses too long a list before the cluster is asked
    returns = [action for action in cluster.site.offered_actions.values() if action.returns_to_service]
    if not returns:
        raise NotAllowed(f"drainbot cannot return nodes of {cluster.name} to service, so none needs a pin.")
    return [target.name for target in await returns[0].precheck(cluster.transport, text)]


def _with(earlier: Pins, pin: Pin) -> Pins:
    """The same words from the same person are one pin."""
    others = [each for each in earlier if (each.by_id, each.why) != (pin.by_id, pin.why)]
    if len(others) >= MOST_PINS:
        raise NotAllowed(f"That node already has {MOST_PINS} pins, and any one of them keeps it out.")
    return (*others, pin)


def _others(still: Mapping[str, Pins]) -> str:
    sentences = pins.sentences(still)
    return f". Still standing: {first_few(sentences)}" if sentences else ""
