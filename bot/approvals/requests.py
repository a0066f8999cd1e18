"""A request, which is nothing but its entries in the ledger, read in order."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any

from bot.ledger.entries import Draft, Entry, Record, mask_all, typed
from bot.ledger.recovery import recovered_between, recovered_since
from bot.ledger.store import Ledger, Query
from bot.people.groups import Person
from diagnostics.actions import Target
from diagnostics.errors import BadInput
from diagnostics.findings import Evidence, Resume, Unread
from diagnostics.hostlist import fold

OPEN = "open-requests"  # a request's id: how many steps it has taken. Each step expects the one before.
TOPIC = "request/"


class RequestEvent(StrEnum):
    """The entries of a request, and what their `data` holds."""

    MADE = "request.made"  # Terms
    SHOWN = "request.shown"  # Place: the card
    REMINDED = "request.reminded"
    PINS_CHANGED = "request.pins-changed"
    APPROVED = "request.approved"  # reason
    OVERRIDDEN = "request.overridden"  # reason; approved by the requester
    DENIED = "request.denied"  # reason
    WITHDRAWN = "request.withdrawn"
    EXPIRED = "request.expired"
    SKIPPED = "action.skipped"  # Ending
    ATTEMPTED = "action.attempted"  # action, command, note, approved_by and before, a Target
    CONTINUED = "action.continued"  # step, command, doing and failure: a further command of a procedure
    SENT = "action.sent"  # Reply, and command: which of the target's it answers, from 0
    VERIFIED = "action.verified"  # Ending
    FINISHED = "request.finished"
    REFUSED = "refused"


APPROVALS = (RequestEvent.APPROVED, RequestEvent.OVERRIDDEN)
CLOSINGS = (RequestEvent.DENIED, RequestEvent.WITHDRAWN, RequestEvent.EXPIRED, RequestEvent.FINISHED)


class Outcome(StrEnum):
    """Worst first."""

    UNKNOWN = "unknown"  # the command may have run, and the target could not be read
    FAILED = "failed"
    SKIPPED = "skipped"  # no command was sent
    DONE = "done"


@dataclass(frozen=True, slots=True)
class Place:
    """Somewhere in the chat: a channel, maybe a thread in it, maybe one message."""

    channel: str
    thread: str | None = None
    message: str | None = None

    @property
    def replies(self) -> "Place":
        """Where a reply to this message goes."""
        return Place(self.channel, self.thread or self.message)


@dataclass(frozen=True, slots=True)
class NodeVerdict:
    """Whether some nodes would stay in service, and why."""

    nodes: tuple[str, ...]
    resume: Resume
    summary: str
    cause: str = "unknown"
    evidence: tuple[Evidence, ...] = ()
    history: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class LeftOut:
    names: str  # a hostlist
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """Exactly what an approver is shown."""

    cluster: str
    action: str
    title: str
    verb: str = ""  # these two are as in Action
    subject: str = "node"
    private: bool = False  # the cluster hides jobs, so the card gives only their ids
    returns_to_service: bool = False
    targets: tuple[Target, ...]
    commands: dict[str, str] = field(default_factory=dict)  # by target
    verdicts: tuple[NodeVerdict, ...] = ()  # worst first
    unread: tuple[Unread, ...] = ()
    left_out: tuple[LeftOut, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.targets)

    @property
    def will_fail(self) -> tuple[str, ...]:
        return tuple(node for verdict in self.verdicts if verdict.resume is Resume.WILL_FAIL for node in verdict.nodes)

    def alike(self) -> list[list[Target]]:
        """The targets, grouped by state and reason."""
        groups = defaultdict(list)
        for target in self.targets:
            groups[target.state, target.reason, target.reason_by, target.owner, target.job_name].append(target)
        return list(groups.values())

    def describe(self, names: str) -> str:
        """`resume node07`, `release job 8`, `reconfigure slurmctld`."""
        noun = "" if self.subject != "job" else "job " if len(self.targets) == 1 else "jobs "
        return f"{self.verb or self.title.lower()} {noun}{names}"

    def __str__(self) -> str:
        return self.describe(fold(self.names))


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    proposal: Proposal
    note: str
    note_answers_verdict: bool  # the requester knew that it would fail, and the note says why to go on
    expires: datetime
    place: Place  # where it was asked
    incident: Place | None = None  # the thread of the incident that its targets are in


@dataclass(frozen=True, slots=True)
class Reply:
    status: int | None  # None: no whole reply came, so the command may or may not have run
    text: str


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: Outcome
    text: str
    output: str = ""  # the last lines of a test job that failed
    reason: str = ""  # that the action left on the node


@dataclass(slots=True)
class SentCommand:
    entry: Entry
    reply: Reply | None = None


@dataclass(kw_only=True)
class Request:
    made: Entry
    terms: Terms
    decision: Entry | None = None
    closing: Entry | None = None
    reminded: bool = False
    card: Place | None = None
    commands: dict[str, list[SentCommand]] = field(default_factory=dict)  # these two are by target
    endings: dict[str, Ending] = field(default_factory=dict)
    steps: int = 1
    approval_may_be_lost: bool = False  # the ledger lost entries while it showed the request as waiting

    @property
    def id(self) -> str:
        return self.made.topic.removeprefix(TOPIC)

    @property
    def proposal(self) -> Proposal:
        return self.terms.proposal

    @property
    def approval(self) -> Entry | None:
        return self.decision if self.decision and self.decision.kind in APPROVALS else None

    @property
    def needs_reason(self) -> bool:
        """Whether it goes against a will-fail verdict for which nobody has stated a reason."""
        return bool(self.proposal.will_fail) and not self.terms.note_answers_verdict

    @property
    def attempts(self) -> dict[str, Entry]:
        """The entry of each target's first command."""
        return {name: sent[0].entry for name, sent in self.commands.items()}

    @property
    def replies(self) -> dict[str, Reply]:
        """To each target's latest command."""
        return {name: sent[-1].reply for name, sent in self.commands.items() if sent[-1].reply}

    def untouched(self) -> list[Target]:
        return [
            each for each in self.proposal.targets if each.name not in self.commands and each.name not in self.endings
        ]

    def unended(self) -> list[str]:
        return [name for name in self.proposal.names if name not in self.endings]

    def progress(self) -> dict[str, list[str]]:
        """What a procedure is doing, and to which of the targets that have not ended."""
        doing = defaultdict(list)
        for name, sent in self.commands.items():
            if name not in self.endings and sent[1:]:
                doing[sent[-1].entry.data["doing"]].append(name)
        return doing

    def before(self, name: str) -> Target:
        """A target as it was just before its command."""
        return typed(Target, mask_all(self.commands[name][0].entry.data["before"]))

    def outcomes(self) -> dict[Outcome, list[str]]:
        """The targets that have ended, worst first."""
        found = {outcome: [n for n, end in self.endings.items() if end.outcome is outcome] for outcome in Outcome}
        return {outcome: names for outcome, names in found.items() if names}

    def in_doubt(self) -> list[str]:
        """The targets whose command got no reply, and that have not been read back yet."""
        return [name for name, reply in self.replies.items() if reply.status is None and name not in self.endings]

    def apply(self, entry: Entry) -> None:
        if any(record.table == OPEN for record in entry.writes):
            self.steps += 1
        if entry.kind in CLOSINGS:
            self.closing = entry
        match entry.kind:
            case (
                RequestEvent.APPROVED
                | RequestEvent.OVERRIDDEN
                | RequestEvent.DENIED
                | RequestEvent.WITHDRAWN
                | RequestEvent.EXPIRED
            ):
                self.decision = entry
            case RequestEvent.REMINDED:
                self.reminded = True
            case RequestEvent.SHOWN:
                self.card = typed(Place, entry.data)
            case RequestEvent.ATTEMPTED | RequestEvent.CONTINUED:
                self.commands.setdefault(entry.nodes[0], []).append(SentCommand(entry))
            case RequestEvent.SENT:
                self.commands[entry.nodes[0]][entry.data.get("command", -1)].reply = typed(Reply, entry.data)
            case RequestEvent.SKIPPED | RequestEvent.VERIFIED:
                self.endings |= dict.fromkeys(entry.nodes, typed(Ending, mask_all(entry.data)))

    def remark(self, kind: RequestEvent, text: str, by: Person | None = None, **fields: Any) -> Draft:
        """An entry that is true whatever else has happened to the request."""
        made, by = self.made, by or Person("")
        fields.setdefault("nodes", made.nodes)
        return Draft(kind=kind, text=text, cluster=made.cluster, topic=made.topic, by=by.id, by_name=by.name, **fields)

    def step(
        self, kind: RequestEvent, text: str, by: Person | None = None, expects: tuple[Record, ...] = (), **fields: Any
    ) -> Draft:
        """An entry that is stored only if nobody has moved the request on since it was read."""
        after = Record(OPEN, self.id, None if kind in CLOSINGS else self.steps + 1)
        before = Record(OPEN, self.id, self.steps)
        writes = (after, *fields.pop("writes", ()))
        return self.remark(kind, text, by, writes=writes, expects=(before, *expects), **fields)


async def load(ledger: Ledger, request_id: str) -> Request:
    entries = await ledger.entries(Query(topic=TOPIC + request_id))
    if not entries or entries[0].kind != RequestEvent.MADE:
        raise BadInput("That request is not in the audit log; make a new one.")
    request = Request(made=entries[0], terms=typed(Terms, mask_all(entries[0].data)))
    for entry in entries[1:]:
        request.apply(entry)
    if request.decision:
        request.approval_may_be_lost = await recovered_between(ledger, request.made, request.decision)
    else:
        request.approval_may_be_lost = await recovered_since(ledger, request.made)
    return request


async def open_requests(ledger: Ledger) -> list[Request]:
    """Those that wait for a decision or are being carried out, oldest first."""
    requests = [await load(ledger, request_id) for request_id in await ledger.table(OPEN)]
    return sorted(requests, key=lambda request: request.made.seq)


def as_it_was(target: Target) -> str:
    """`drained, "PSU swap" by kim`, with the whole reason."""
    reason = f', "{target.reason}"' if target.reason else ""
    job = f', {target.owner}\'s job "{target.job_name}"' if target.owner else ""
    return target.state + job + reason + (f" by {target.reason_by}" if reason and target.reason_by else "")


def without_owner(job: Target) -> Target:
    return replace(job, owner="", account="", job_name="")


def by_ending(endings: Mapping[str, Ending]) -> dict[Ending, list[str]]:
    """The targets that ended alike, worst first."""
    groups = defaultdict(list)
    for name, ending in sorted(endings.items(), key=lambda pair: list(Outcome).index(pair[1].outcome)):
        groups[ending].append(name)
    return groups
