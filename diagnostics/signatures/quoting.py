"""Quotes only the part of a line that is evidence, because masking knows only some shapes of secret.

That is the match, and the words on each side of it for as long as they are plainly a log's: words, numbers, times,
paths and host names. The first that is anything else ends the quote.
"""

import re
from collections.abc import Iterable
from itertools import takewhile

from diagnostics.masking import mask
from diagnostics.words import clip

QUOTE_CHARACTERS = 400

_PIECE = re.compile(r"[^\W_]+")
_PLAIN_PIECE = re.compile(
    r"[^\W\d]{1,32}"  # a word
    r"|(?:[a-z]{0,16}|[A-Z][a-z]{0,16}|[A-Z]{0,6})\d{1,12}(?:[a-z]{1,2}\d{0,4}|[A-Z]\d{0,4}|[KMGT]i?B)?"  # gpu07, 02T04
    r"|[0-9a-f]{1,4}|0x[0-9a-fA-F]{1,16}"
)
# An option, a variable or a separator.
_COMMAND = re.compile(r"(?!-\w+:$)--?[A-Za-z].*|[A-Z][A-Z0-9_]{2,}=.*|&&|\|\||;")
_PATH = re.compile(r"""["'`(\[]?(?:(?:\.{0,2}|~)/[\w./+-]*|[\w./+-]+\.[a-z][a-z0-9]{0,4})["'`)\]:,.]{0,3}""")


def quote(prefix: str, before: str, matched: str, after: str) -> str:
    """One masked line. `prefix` is a log collector's, and is kept whole."""
    # Masked as one, since a secret's name may be on one side of an edge and its value on the other.
    words = mask(before + matched + after).split()
    lead = mask(before)
    first = len(lead.split()) - (1 if lead and not lead[-1].isspace() else 0)
    end = len(mask(before + matched).split())
    left = _plain(reversed(words[:first]))[::-1]
    while len(" ".join(left)) > QUOTE_CHARACTERS // 3:
        del left[0]
    right = _plain(words[end:])
    opening = ["…"] if len(left) < first else []
    closing = ["…"] if len(right) < len(words[end:]) else []
    return clip(" ".join([mask(prefix), *opening, *left, *words[first:end], *right, *closing]), QUOTE_CHARACTERS)


def _plain(words: Iterable[str]) -> list[str]:
    return list(takewhile(_is_plain, words))


def _is_plain(word: str) -> bool:
    if _COMMAND.fullmatch(word):
        return False
    return bool(_PATH.fullmatch(word)) or all(map(_PLAIN_PIECE.fullmatch, _PIECE.findall(word)))
