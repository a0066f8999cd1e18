"""Recordings: what a cluster answered, kept so that the same question can be asked again without it."""

import gzip
import os
import zlib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

import webencodings
from pydantic import BaseModel, ValidationError

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.masking import mask
from diagnostics.transport.commands import Barrier, Call, Output, Transport, Unreachable, source_of

MAX_BYTES = 500_000_000
_OWNER_ONLY = 0o600  # a recording holds everybody's jobs, and any secret that masking missed
_Key = tuple[str | None, str, tuple[tuple[str, str], ...]]


class Reply(BaseModel):
    host: str | None
    id: str
    args: dict[str, str]
    at: datetime
    status: int | None
    stdout: str = ""
    stderr: str = ""

    def key(self) -> _Key:
        return self.host, self.id, tuple(sorted(self.args.items()))


class Failure(BaseModel):
    host: str | None
    barrier: Barrier
    message: str


class Recording(BaseModel):
    """The stored format: JSON, gzipped if the file's name ends in `.gz`."""

    drainbot_recording: Literal[1]
    kind: str
    replies: list[Reply] = []
    unreachable: list[Failure] = []


class Recorder:
    """Passes calls on, and keeps what came back with secrets masked."""

    def __init__(self, transport: Transport, kind: str) -> None:
        self._transport, self._kind = transport, kind
        self._replies: dict[_Key, Reply] = {}
        self._failures: dict[str | None, Failure] = {}

    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        try:
            outputs = await self._transport.run(calls, host)
        except Unreachable as error:
            self._failures[host] = Failure(host=host, barrier=error.barrier, message=str(error))
            raise
        for call, output in zip(calls, outputs, strict=True):
            reply = Reply(
                host=host,
                id=call.command.id,
                args=_stored_args(call),
                at=output.at,
                status=output.status,
                stdout=_masked(output.stdout),
                stderr=mask(output.stderr),
            )
            self._replies[reply.key()] = reply
        return outputs

    async def close(self) -> None:
        await self._transport.close()

    def save(self, path: Path) -> None:
        replies = sorted(self._replies.values(), key=lambda reply: str(reply.key()))
        failures = list(self._failures.values())
        recording = Recording(drainbot_recording=1, kind=self._kind, replies=replies, unreachable=failures)
        data = recording.model_dump_json(indent=1).encode() + b"\n"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, _OWNER_ONLY), "wb") as file:
                if path.is_file():  # it may have been there before, open to all
                    os.fchmod(file.fileno(), _OWNER_ONLY)
                file.write(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
        except OSError as error:
            raise _unwritable(path, error.strerror) from None


class Replay:
    """Answers from a recording. A call that it does not hold is unread."""

    def __init__(self, recording: Recording) -> None:
        self.kind = recording.kind
        self._replies = {reply.key(): reply for reply in recording.replies}
        self._failures = {failure.host: failure for failure in recording.unreachable}
        self._hosts = {reply.host for reply in recording.replies}
        self._end = max((reply.at for reply in recording.replies), default=None)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise BadInput(f"{path} holds more than {MAX_BYTES:,} bytes; record a narrower question.")
            return cls(Recording.model_validate_json(webencodings.decode(data, "utf-8")[0]))
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{path} cannot be read ({getattr(error, 'strerror', None) or error}); check it.") from None
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "literal_error" and first["loc"] == ("drainbot_recording",):
                raise BadInput(
                    f"{path} is a recording of format {first['input']}; upgrade drainbot to read it."
                ) from None
            raise BadInput(f"{path} is not a whole drainbot recording; make one with --record.") from None

    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        if any(call.command.changes for call in calls):
            raise CannotAnswer("This cluster is a recording, so nothing can be changed.")
        found = [
            self._replies.get((host, call.command.id, tuple(sorted(_stored_args(call).items())))) for call in calls
        ]
        if not any(found) and (failure := self._failures.get(host)):
            raise Unreachable(failure.barrier, failure.message)
        if host not in self._hosts or self._end is None:
            raise Unreachable(Barrier.NO_ACCESS, f"The recording holds nothing from {host or 'the login host'}.")
        return [
            Output(source=source_of(call, host), **reply.model_dump(include={"at", "status", "stdout", "stderr"}))
            if reply
            else Output(source=source_of(call, host), at=self._end, status=None, stderr="not in the recording")
            for call, reply in zip(calls, found, strict=True)
        ]

    async def close(self) -> None:
        pass


def check_writable(path: Path) -> None:
    """Before the question is asked, so that its answer is not lost to a mistyped path. Creates nothing."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK))
    if nearest == path and path.is_dir():
        raise _unwritable(path, "it is a folder")
    if nearest != path and not nearest.is_dir():
        raise _unwritable(path, f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise _unwritable(path, "it is read-only")


def _unwritable(path: Path, why: str | None) -> BadInput:
    return BadInput(f"The recording cannot be written to {path} ({why}); name another file.")


def _stored_args(call: Call) -> dict[str, str]:
    """A replay passes on the masked output of an earlier call, and so finds the masked argument."""
    return {name: mask(value) for name, value in call.args}


def _masked(stdout: str) -> str:
    """Field by field, so that a mask never swallows a table's separator."""
    return stdout if mask(stdout) == stdout else "\0".join(map(mask, stdout.split("\0")))
