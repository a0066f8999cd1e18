"""Runs the signatures over one file's text, block by block."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import accumulate

from diagnostics.causes import Cause, fill, holes
from diagnostics.masking import mask
from diagnostics.signatures import subjects
from diagnostics.signatures.cleaning import STRAY_BYTE, Lines, clean, unwrapped
from diagnostics.signatures.hits import CONTEXT_LINES, LINE_BYTES, Block, Hit
from diagnostics.signatures.matches import Matches, Quote
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.quoting import QUOTE_CHARACTERS, quote
from diagnostics.signatures.repeats import Noted, Repeats
from diagnostics.signatures.signatures import Signature, Signatures
from diagnostics.words import clip

_MOST_QUOTED = 3


class Scanner:
    def __init__(self, signatures: Signatures, source: str) -> None:
        self._signatures, self._source = signatures, mask(source)
        self._found: dict[Signature, Matches] = {}
        self._quoted: set[tuple[object, ...]] = set()
        self._repeats = Repeats()
        self._above = Lines([], [])
        self.lines_read = 0

    @property
    def matches(self) -> list[Matches]:
        return list(self._found.values())

    def read(self, text: str) -> Lines:
        """Takes the file's next block, and returns its lines."""
        lines, above = clean(text), self._above
        whole = Block(above + lines)
        left = self._repeats.count(lines.shown, lines.bare, self.lines_read)
        block = Block(above + Lines(lines.shown, left), whole)
        self._note_all(block.hits(self._signatures.candidates(block.text), len(above.bare)), len(above.bare))
        if not self.lines_read:
            self._read_mended(whole)
        self.lines_read += len(lines.bare)
        self._above = whole.lines.tail(CONTEXT_LINES, LINE_BYTES)
        return lines

    def _read_mended(self, paste: Block) -> None:
        """Looks for the messages that a terminal's wrapping or a stray byte may have hidden."""
        if not (mended := unwrapped(paste.lines)):
            return
        block = Block(mended)
        # Mending only takes out line breaks and stray bytes, so the bytes between them lead back to the lines as given.
        ends = list(accumulate(len(line.replace(STRAY_BYTE, "").encode()) for line in paste.lines.bare))
        for signature in self._signatures.candidates(block.text):
            if _is_ruled_out(signature, paste):
                continue
            seen = {number for hit in paste.hits([signature]) for number in range(hit.first, hit.last + 1)}
            for hit in block.hits([signature]):
                first, last = bisect_right(ends, hit.start - hit.first), bisect_left(ends, hit.end - hit.last)
                broken = first < last or STRAY_BYTE in paste.lines.bare[first]
                if not seen or (broken and seen.isdisjoint(range(first, last + 1))):
                    self._note(hit, last)

    def _note_all(self, hits: Iterable[Hit], lines_above: int) -> None:
        by_line: dict[int, list[Noted]] = defaultdict(list)
        for hit in hits:
            noted = self._note(hit, self.lines_read + hit.last - lines_above)
            for index in range(hit.first, hit.last + 1):
                by_line[index].append(noted)
        for index, on_line in by_line.items():
            if index >= lines_above:
                self._repeats.learn(on_line)

    def _note(self, hit: Hit, line_number: int) -> Noted:
        signature = hit.signature
        sentence = self._signatures.interpreters[signature.interpret](hit.values) if signature.interpret else ""
        if sentence is None:
            return Noted(hit)
        if isinstance(sentence, Cause):
            signature, sentence = _of_cause(signature, sentence.id), ""
        if signature not in self._found:
            self._found[signature] = Matches(signature, self._source)
        matches = self._found[signature]
        named, nodes = _subjects(hit)
        matches.add(line_number, named, nodes)
        matches.only_in_prose = matches.only_in_prose and hit.is_in_prose
        kind = (signature, named, *hit.values.items())
        if len(matches.quotes) < _MOST_QUOTED and kind not in self._quoted:
            self._quoted.add(kind)
            matches.quotes.append(_quote(hit, sentence, subjects.expand(signature.cause, named)))
        return Noted(hit, matches, named, nodes)


@cache
def _of_cause(signature: Signature, cause_id: str) -> Signature:
    return replace(signature, cause=cause_id)


def _is_ruled_out(signature: Signature, paste: Block) -> bool:
    """Asked of the text as given, since running its lines together can glue a guard's words."""
    return bool(signature.unless_near and compiled(signature.unless_near).search(paste.text))


def _quote(hit: Hit, sentence: str, named: tuple[str, ...]) -> Quote:
    text, unmasked = hit.quote(), " ".join(mask(hit.line).split())
    values = {name: value for name, value in hit.values.items() if value in unmasked}
    said = [fill(says, values) for says in hit.signature.says if holes(says) <= values.keys()]
    return Quote(
        text=text,
        message=clip(quote("", "", hit.matched, hit.after), QUOTE_CHARACTERS // 2).removesuffix("…").strip(),
        subjects=named,
        values=values,
        sentences=tuple(clip(each, QUOTE_CHARACTERS) for each in (sentence, *said) if each),
    )


def _subjects(hit: Hit) -> tuple[str, str]:
    """The text that names the hit's subjects, and the text that names its nodes."""
    signature, values = hit.signature, hit.values
    if subjects.is_app(signature.cause):
        return values.get("app", ""), ""
    above = hit.above()
    if subjects.is_job(signature.cause):
        return subjects.job(values.get("job"), hit.line, above), values.get("nodes", "")
    nodes = subjects.nodes(values.get("nodes"), hit.line, above)
    return nodes or (subjects.logging_host(hit.shown, above) if signature.host else ""), ""
