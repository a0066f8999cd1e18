"""What a change to a cluster consists of: a precheck, a command and a verification. `bot` decides when each runs."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

from diagnostics.findings import Check
from diagnostics.transport.commands import Call, Command, Output, Transport

FIRST_STEP = "first"  # the name of the step that an action's `send` takes


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """A node, agent or job as it is just now. An approval holds only while its reason stays the same."""

    name: str
    state: str
    reason: str = ""
    reason_by: str | None = None
    since: datetime | None = None
    refusal: str = ""  # why the action cannot or must not be done to it
    handle: str = ""  # what the command needs beside the name, such as an agent's id
    owner: str = ""  # a job's user, account and name, which a cluster may keep private
    account: str = ""
    job_name: str = ""


class Result(StrEnum):
    DONE = "done"
    PENDING = "pending"  # ask again; it counts as failed once the action's `settle_seconds` have passed
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Verified:
    result: Result
    text: str  # what was seen: "idle", "resumed, but still not responding"
    output: str = ""  # the last lines of a job that failed
    reason: str = ""  # that the action has left on the node

    @property
    def done(self) -> bool:
        return self.result is Result.DONE


@dataclass(frozen=True, slots=True)
class NextStep:
    """A further command of an action that takes several."""

    name: str
    command: str  # as an administrator would type it
    call: Call
    doing: str  # for the card: "submitting the test job"
    returns_to_service: bool = False  # then it is not sent for a pinned node
    failure: str = ""  # why the action is being undone


@dataclass(frozen=True, slots=True, kw_only=True)
class SentStep:
    """A step that is in the ledger. Without a status, it may or may not have run."""

    name: str
    age: timedelta
    status: int | None = None
    reply: str = ""
    failure: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """How far an action of several steps has got with one target."""

    id: str  # of this run alone
    before: Target
    steps: tuple[SentStep, ...]
    stop: str = ""  # why it must now be undone
    steps_lost: bool = False  # the ledger lost entries, so more may have been sent than it shows


class Procedure(ABC):
    """The rest of an action of several steps. It keeps no state, so any replica can take it up at any step."""

    @abstractmethod
    async def advance(self, transport: Transport, targets: Sequence[Progress], /) -> dict[str, NextStep | Verified]:
        """Read the cluster, and say for each target what to send next, how it ended, or that it is still pending."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    """The transport handed to these functions never shares a read."""

    id: str  # as written in a cluster's `actions`, and after /drainbot
    title: str  # on a button: "Resume"
    verb: str = ""  # in a sentence, if the title in small letters will not do
    subject: Literal["node", "job", "controller"] = "node"
    question: str  # what the form asks; the answer is the `note`
    # Reads the targets that the user's text names. BadInput for a name that the scheduler does not list.
    precheck: Callable[[Transport, str], Awaitable[list[Target]]]
    # The command for (target, note) as an administrator would type it, for the card and the ledger.
    describe: Callable[[Target, str], str]
    # Sends it, once, for (target, note). An Output without a status means that the outcome is unknown.
    send: Callable[[Transport, Target, str], Awaitable[Output]]
    # Reads back each of the targets, given as they were before, by name. A Procedure also takes further steps.
    verify: Callable[[Transport, list[Target]], Awaitable[dict[str, Verified]]] | Procedure
    # Tries, changing nothing, whether the cluster would let the bot send it.
    check: Callable[[Transport], Awaitable[Check]] | None = None
    commands: tuple[Command, ...] = ()  # what `send` and `check` run over SSH, which the gate grants to the action key
    pinned_args: Mapping[str, str] = field(default_factory=dict)  # the gate allows these arguments only these values
    sudo: tuple[str, ...] = ()  # what those run as root, as sudoers spells it
    settle_seconds: int = 60
    returns_to_service: bool = False  # then pins and the resume verdict apply
