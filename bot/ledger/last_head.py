"""The end of the chain as this host last saw it, kept outside Redis so that a Redis that lost entries is noticed."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from uuid import uuid4

import structlog

from bot.ledger.entries import Head

log = structlog.get_logger()


class LastHead:
    """In a file, which the bot shares with the terminal's commands. Without a file it lasts as long as the process."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.problem = ""  # why the file could not be written, the last time that it was tried
        self._unsaved = Head()

    @classmethod
    def of(cls, redis_url: str | None, state_dir: Path) -> Self:
        """One file for each Redis, whatever its password, as two bots may share a state folder."""
        address = urlsplit(redis_url or "")
        server = address.netloc.rpartition("@")[2] + address.path.removesuffix("/0").rstrip("/")
        return cls(state_dir / f"last-head-{sha256(server.encode()).hexdigest()[:8] if server else 'private'}")

    def read(self) -> Head:
        if self._unsaved.seq or not self.path:
            return self._unsaved
        try:
            return Head.parse(self.path.read_text())
        except (OSError, ValueError):
            return Head()

    def write(self, head: Head) -> None:
        """Blocks until it is on disk. A folder that cannot be written must not stop the audit log itself."""
        self._unsaved = head
        if not self.path:
            return
        try:
            _replace(self.path, head.dump())
        except OSError as error:
            if not self.problem:
                log.error("cannot keep the last head of the audit log", path=str(self.path), why=error.strerror)
            self.problem = str(error.strerror)
        else:
            self._unsaved, self.problem = Head(), ""


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid4().hex}")
    try:
        with draft.open("x") as file:
            os.fchmod(file.fileno(), 0o644)  # root's commands must leave a file that the bot can read
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
