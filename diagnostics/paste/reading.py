"""Turns a file into blocks of text of a bounded size."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO

import webencodings

from diagnostics.errors import BadInput

MAX_BYTES = 256 * 2**20
BLOCK_BYTES = 2**18

_SPOOLED_BYTES = 2**25  # more of a pipe than this waits in a temporary file
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile)
_NOT_TEXT = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-|PK\x03\x04|\x7fELF|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|LPKSHHRH"
)
_CONTROL = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")


class Unreadable(Exception):
    """The file, or the rest of it, is not text. The message says why."""


class SizeLimit:
    """What is left of `MAX_BYTES`, over all the files of one question."""

    def __init__(self) -> None:
        self._left = MAX_BYTES

    def spend(self, size: int) -> None:
        self.check(size)
        self._left -= size

    def check(self, size: int) -> None:
        if size > self._left:
            raise BadInput(
                f"That is more than the {MAX_BYTES // 2**20} MB that drainbot reads at once; "
                "give it the part around the fault, for example with tail."
            )


def read_blocks(file: BinaryIO, limit: SizeLimit) -> Iterator[str]:
    """The file's text, each block ending with a line, or failing that with a word. A paste is one block."""
    rest, checked = "", False
    try:
        for text in webencodings.iter_decode(_chunks(file, limit), "utf-8")[0]:
            if not checked and len(_CONTROL.findall(text[:4096])) > 8 + len(text[:4096]) / 20:
                raise Unreadable("it is not text")
            rest, checked = rest + text, True
            if len(rest) >= BLOCK_BYTES:
                least = len(rest) - BLOCK_BYTES // 4
                cut = rest.rfind("\n", least) + 1 or rest.rfind(" ", least) + 1 or len(rest)
                yield rest[:cut]
                rest = rest[cut:]
    except _DAMAGED as error:
        yield rest
        how = "cut short" if isinstance(error, EOFError) else "damaged"
        raise Unreadable(f"its compressed data is {how}") from None
    yield rest


def _chunks(file: BinaryIO, limit: SizeLimit) -> Iterator[bytes]:
    """Reading is far quicker than matching, so the whole is measured first, and too much is refused at once."""
    with SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        seekable: Any = file if file.seekable() else spool
        while seekable is spool and (chunk := file.read(BLOCK_BYTES)):
            limit.check(spool.tell() + spool.write(chunk))
        start, size = 0 if seekable is spool else file.tell(), 0
        with suppress(*_DAMAGED):
            for chunk in _unpacked(seekable, start):
                size += len(chunk)
                limit.check(size)
        for chunk in _unpacked(seekable, start):
            limit.spend(len(chunk))
            yield chunk


def _unpacked(file: Any, start: int) -> Iterator[bytes]:
    file.seek(start)
    head = file.read(16)
    file.seek(start)
    if _NOT_TEXT.match(head):
        raise Unreadable("it is not text")
    stream = gzip.GzipFile(fileobj=file, mode="rb") if head.startswith(b"\x1f\x8b") else file
    return iter(lambda: stream.read1(BLOCK_BYTES // 4), b"")
