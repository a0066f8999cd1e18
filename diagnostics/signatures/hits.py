"""A match in its place: the line that holds it, what is around it, and how it is quoted."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

from diagnostics.masking import mask
from diagnostics.signatures.cleaning import Passage
from diagnostics.signatures.patterns import compiled, groups
from diagnostics.signatures.signatures import Signature

QUOTE_CHARACTERS = 400
CONTEXT_LINES = 40
LINE_BYTES = 2000  # of a longer line, only so much on each side of the match is read
_NEAR_BYTES = 1200

_SEARCHING = re.compile(rb"\b[ezf]?grep\s", re.IGNORECASE)
_SUPPOSING = re.compile(rb"\b(?:if|unless|whether|when|while)\s(?:(?:the|an?)\s)?\Z", re.IGNORECASE)


class Page:
    """A passage as the bytes that are matched, and the way back from an offset to its line."""

    def __init__(self, passage: Passage) -> None:
        self.passage = passage
        self.text = "\n".join(passage.bare).encode()

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split(b"\n"))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1


class Hit:
    """One match. `line` is the line or lines that hold it."""

    def __init__(self, page: Page, match: Any) -> None:
        self.page, self.values = page, groups(match)
        self.start = match.end() - len(match[0].lstrip())
        self.end = max(self.start + 1, match.start() + len(match[0].rstrip()))
        self.first, self.last = page.line_at(self.start), page.line_at(self.end - 1)
        self.line_start = max(page.starts[self.first], self.start - LINE_BYTES)
        self.line = page.text[self.line_start : min(page.starts[self.last + 1] - 1, self.end + LINE_BYTES)]

    def stands(self, signature: Signature) -> bool:
        """Whether the signature's guards let it count."""
        typed = self.page.text[self.line_start : self.start]
        if _SEARCHING.search(typed) and b"\n" not in self.line and len(self.line) < 200:
            return False  # somebody looking for the message, not the message
        if _SUPPOSING.search(typed[-20:]):
            return False  # a manual's "if the prolog failed"
        if signature.unless and compiled(signature.unless).search(self.line):
            return False
        if signature.unless_near and self._is_near(signature.unless_near):
            return False
        return not signature.near or bool(compiled(signature.near).search(self._around()))

    def quote(self) -> str:
        """The matched lines with their prefixes; of a long line, the part from just before the match."""
        shown, bare = self.page.passage.shown[self.first], self.page.passage.bare[self.first]
        whole = self.line_start == self.page.starts[self.first]
        prefix = shown.removesuffix(bare).lstrip("> ") if whole else ""
        line = mask(prefix + self.line.decode(errors="ignore"))
        lead = mask(prefix + self.page.text[self.line_start : self.start].decode(errors="ignore"))
        skipped = len(lead) - QUOTE_CHARACTERS // 3 if len(line) > QUOTE_CHARACTERS else 0
        return "…" + line[skipped:] if skipped > 0 else line

    def message(self) -> str:
        return self.line[self.start - self.line_start :].decode(errors="ignore")

    def above(self) -> list[str]:
        lines = self.page.passage.bare[max(0, self.first - CONTEXT_LINES) : self.first]
        return [line[:LINE_BYTES] for line in lines]

    def prefixed(self) -> str:
        return self.page.passage.shown[self.first]

    def _is_near(self, guard: str) -> bool:
        """Also where a terminal broke the guard's words in two."""
        around = self._around()
        return any(compiled(guard).search(text) for text in (around, around.replace(b"\n", b"")))

    def _around(self) -> bytes:
        text = self.page.text[max(0, self.start - _NEAR_BYTES) : self.end + _NEAR_BYTES]
        return self.prefixed()[:200].encode(errors="ignore") + b"\n" + text
