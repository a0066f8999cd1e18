"""Turns a file into blocks of text of a bounded size."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import webencodings

from diagnostics.errors import BadInput

MAX_BYTES = 256 * 2**20
BLOCK_BYTES = 2**18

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
    limit.check(_size_of(file))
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
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield rest
        how = "cut short" if isinstance(error, EOFError) else "damaged"
        raise Unreadable(f"its compressed data is {how}") from None
    yield rest


def _size_of(file: BinaryIO) -> int:
    """The bytes left in the file, or 0 if only reading would tell."""
    if not file.seekable():
        return 0
    here = file.tell()
    try:
        return file.seek(0, io.SEEK_END) - here
    except OSError:  # as in /proc
        return 0
    finally:
        file.seek(here)


def _chunks(file: Any, limit: SizeLimit) -> Iterator[bytes]:
    stream: Any = file if hasattr(file, "peek") else io.BufferedReader(file)
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.open(stream)  # noqa: SIM115 - the caller closes the file under it
    if _NOT_TEXT.match(stream.peek(16)):
        raise Unreadable("it is not text")
    while chunk := stream.read1(BLOCK_BYTES // 4):
        limit.spend(len(chunk))
        yield chunk
