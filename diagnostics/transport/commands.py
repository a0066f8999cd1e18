"""The catalogue of all that drainbot can run. A transport takes one of these with checked arguments, never text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Unread
from diagnostics.words import clip

# Patterns for arguments, in the part of the syntax that Python and `grep -E` share. None starts with a dash.
WORD = r"[A-Za-z0-9_][A-Za-z0-9_.@+-]*"
WORDS = rf"{WORD}(,{WORD})*"
NUMBER = r"[0-9]{1,18}"
PATH = r"/[A-Za-z0-9_./@+%:=~-]*"

CATALOGUE: dict[str, "Command"] = {}


@dataclass(frozen=True, eq=False)
class Command:
    """A fixed probe or action. Defining one enters it in the catalogue."""

    id: str
    script: str  # POSIX sh, with each argument in the variable of its name; for HTTP, the method and path
    params: Mapping[str, str] = field(default_factory=dict)  # name: the pattern that a value must match
    label: str = ""  # what a reader is told was run or unread; default: the id
    seconds: int = 20
    max_bytes: int = 1_000_000
    changes: bool = False  # an action: never shared, retried or replayed
    root_helps: bool = False  # reads more as root, which the gate can grant
    owner_helps: bool = False  # as root it turns into a job's owner, which the gate grants only with --job-logs
    http: bool = False

    def __post_init__(self) -> None:
        if CATALOGUE.setdefault(self.id, self) is not self:
            raise ValueError(f"{self.id} is defined twice")

    def __call__(self, **args: str) -> "Call":
        if args.keys() != self.params.keys():
            raise TypeError(f"{self.id} takes {sorted(self.params)}, not {sorted(args)}")
        for name, value in args.items():
            if "\n" in value or "\0" in value or not re.fullmatch(self.params[name], value):
                raise BadInput(f'"{clip(value, 60)}" is not a valid {name.replace("_", " ")}.')
        return Call(self, tuple((name, args[name]) for name in self.params))


@dataclass(frozen=True, slots=True)
class Call:
    command: Command
    args: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Output:
    """What one call gave. Without a status the reply was cut off, late or too large, and none of it is kept."""

    source: str  # "slurmd -C on node02"
    at: datetime  # the clock of a diagnosis, so that a replay gives the same answer
    status: int | None
    stdout: str = ""
    stderr: str = ""  # without a status: what went wrong

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def why(self) -> str:
        """Why it failed, in a line."""
        return clip(self.stderr, 300) or clip(self.stdout, 300) or f"exit status {self.status}"

    def unread(self) -> Unread:
        return Unread(self.source, self.why)


class Barrier(StrEnum):
    """What kept us from a host. Only NO_ANSWER suggests that the host is down."""

    NO_ANSWER = "no-answer"
    PORT_CLOSED = "port-closed"
    NAME = "name"
    KEY_REFUSED = "key-refused"
    LOGIN_DENIED = "login-denied"
    LOGIN_HANGS = "login-hangs"
    HOST_KEY = "host-key"
    JUMP_HOST = "jump-host"
    NO_ACCESS = "no-access"  # none is set up, or the recording does not hold this host


class Unreachable(CannotAnswer):
    """No connection was made, so nothing ran."""

    def __init__(self, barrier: Barrier, message: str) -> None:
        super().__init__(message)
        self.barrier = barrier


class Transport(Protocol):
    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        """Run the calls side by side in one round trip, on `host` or else the login host. May raise Unreachable."""

    async def close(self) -> None: ...


def source_of(call: Call, host: str | None) -> str:
    label = call.command.label or call.command.id
    return f"{label} on {host}" if host else label
