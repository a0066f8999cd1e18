"""A match in its place: the line that holds it, what is around it, and whether it counts."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

from diagnostics.signatures import quoting
from diagnostics.signatures.cleaning import Lines
from diagnostics.signatures.patterns import compiled, groups
from diagnostics.signatures.signatures import Signature

CONTEXT_LINES = 40
LINE_BYTES = 2000  # of a longer line, only so much on each side of the match is read
_NEAR_BYTES = 1200

_CUT_SHORT = re.compile(r"(?:Error|Exception):\s*\Z")  # its message starts on the next line
_SEARCHING = re.compile(r"\b[ezf]?grep\s", re.IGNORECASE)
_SUPPOSING = re.compile(r"\b(?:if|unless|whether|when|while)\s(?:(?:the|an?)\s)?\Z", re.IGNORECASE)
# A program's line starts with a time, its own name, or a field.
_OUTPUT = re.compile(r"\W{0,3}(?:\d|[A-Z]\d{4} |[\w./@-]+(?:\[\d+\])?[:=]|[A-Z]{4,}\b)|\s*[\[{]")
_TALKING = re.compile(
    r"\b(?:i|we|you|my|our|your|they|somebody|someone|sa(?:ys?|id|w)|see[ns]?|such as|like|examples?|about|mentions?"
    r"|docs|documentation|manual|wiki|means?|used to|never|messages?|prints?|gets?|got)\b",
    re.IGNORECASE,
)
_WORDS_THEN_A_QUOTE = re.compile(r"""(?:[^\W\d_]+[,.]? +)+["'`](?:[\w\[\]./-]+: )*""")
_DEFINING = re.compile(r"""[^"'`]{0,80}["'`] (?:means|is|are|was|usually|often|can|may|indicates|appears)\b""")


class Block:
    """Lines as the bytes that are matched, and the way back from an offset to its line."""

    def __init__(self, lines: Lines, whole: "Block | None" = None) -> None:
        """`whole` is the block with nothing blanked out, which is where a match's surroundings are read."""
        self.lines, self.whole = lines, whole
        self.text = "\n".join(lines.bare).encode()

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split(b"\n"))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def hits(self, signatures: Iterable[Signature], from_line: int = 0) -> Iterator["Hit"]:
        """The matches that count and that end on `from_line` or below, signature by signature."""
        for signature in signatures:
            for match in compiled(signature.match).finditer(self.text):
                if match.end() > self.starts[from_line] and (hit := Hit(self, signature, match)).counts():
                    yield hit


class Hit:
    """One match. `before`, `matched` and `after` together are the line or lines that hold it."""

    def __init__(self, block: Block, signature: Signature, match: Any) -> None:
        self.signature, self._block, self._match = signature, block.whole or block, match
        found = match[0]
        start = match.end() - len(found.lstrip())
        end = max(start + 1, match.start() + len(found.rstrip()))
        self.first, self.last = block.line_at(start), block.line_at(end - 1)
        self.start, self.end, self._column = start, end, start - block.starts[self.first]
        line_start, line_end = block.starts[self.first], block.starts[self.last + 1] - 1
        self.before = block.text[max(line_start, start - LINE_BYTES) : start].decode(errors="ignore")
        self.matched = block.text[start:end].decode(errors="ignore")
        self.after = block.text[end : min(line_end, end + LINE_BYTES)].decode(errors="ignore")
        self.line = self.before + self.matched + self.after

    @cached_property
    def values(self) -> dict[str, str]:
        return groups(self._match)

    @property
    def shown(self) -> str:
        """The first line with its prefixes."""
        return self._block.lines.shown[self.first]

    @property
    def prefix(self) -> str:
        return self.shown.removesuffix(self._block.lines.bare[self.first])

    @property
    def is_in_prose(self) -> bool:
        """Whether a person's sentence quotes the message."""
        if self.prefix.strip("> ") or _OUTPUT.match(self.before):
            return False
        if self.before.strip() in ('"', "'", "`"):
            return bool(_DEFINING.match(self.after))
        return bool(_WORDS_THEN_A_QUOTE.fullmatch(self.before) or _TALKING.search(self.before.partition(":")[0]))

    def counts(self) -> bool:
        """Whether the signature's guards let it count."""
        signature = self.signature
        if len(self.line) < 200 and self.first == self.last and _SEARCHING.search(self.before):
            return False  # somebody looking for the message, not the message
        if _SUPPOSING.search(self.before[-20:]):
            return False  # a manual's "if the prolog failed"
        if signature.unless and compiled(signature.unless).search(self.line.encode()):
            return False
        if signature.unless_near and self._is_near(signature.unless_near):
            return False
        return not signature.near or bool(compiled(signature.near).search(self._around()))

    def quote(self) -> str:
        prefix = self.prefix.lstrip("> ") if self._column <= LINE_BYTES else ""
        after = f" {self._next_line()}" if "exception" in self.values and _CUT_SHORT.search(self.line) else self.after
        return quoting.quote(prefix, self.before, self.matched, after)

    def above(self) -> list[str]:
        lines = self._block.lines.bare[max(0, self.first - CONTEXT_LINES) : self.first]
        return [line[:LINE_BYTES] for line in lines]

    def _next_line(self) -> str:
        """The next that the same process wrote, if that follows closely."""
        lines, below = self._block.lines, slice(self.last + 1, self.last + 4)
        own = zip(lines.shown[below], lines.bare[below], strict=True)
        return next((bare[:LINE_BYTES] for shown, bare in own if bare.strip() and shown == self.prefix + bare), "")

    def _is_near(self, guard: str) -> bool:
        """Also where a terminal broke the guard's words in two."""
        around = self._around()
        return any(compiled(guard).search(text) for text in (around, around.replace(b"\n", b"")))

    def _around(self) -> bytes:
        start = self._block.starts[self.first] + self._column
        text = self._block.text[max(0, start - _NEAR_BYTES) : start + self.end - self.start + _NEAR_BYTES]
        return self.shown[:200].encode(errors="ignore") + b"\n" + text
