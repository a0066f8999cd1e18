"""Runs the signatures over a stream of text, and keeps a bounded record of what they matched."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from diagnostics.causes import fill, holes
from diagnostics.masking import mask
from diagnostics.signatures import subjects
from diagnostics.signatures.cleaning import Passage, clean, unwrapped
from diagnostics.signatures.figures import FIGURES
from diagnostics.signatures.hits import CONTEXT_LINES, LINE_BYTES, QUOTE_CHARACTERS, Hit, Page
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.signatures import Signature, Signatures
from diagnostics.words import clip

MOST_COUNTED = 2000  # matches of one signature in one file; the rest are not looked at
_MOST_QUOTED = 3
_MOST_NAMES_READ = 100_000  # with repeats, as one short hostlist can stand for thousands
_PASTE_LINES = 1000  # a longer text is a file, which no terminal has wrapped


@dataclass(frozen=True, slots=True)
class Quote:
    """One match, with its secrets masked."""

    text: str
    message: str  # the line from the match on, which is the same in every log that holds it
    subjects: tuple[str, ...]
    values: dict[str, str]
    sentences: tuple[str, ...]


@dataclass(slots=True)
class Sighting:
    """What one signature matched in one file."""

    signature: Signature
    source: str
    times: int = 0
    names_read: int = 0
    kinds: set[int] = field(default_factory=set)  # of the quotes, so that no two say the same
    quotes: list[Quote] = field(default_factory=list)
    subjects: dict[str, None] = field(default_factory=dict)  # an ordered set, as is `nodes`
    nodes: dict[str, None] = field(default_factory=dict)


class Tally:
    """The sightings in one file."""

    def __init__(self, signatures: Signatures, source: str) -> None:
        self._signatures, self._source = signatures, mask(source)
        self._seen: dict[Signature, Sighting] = {}
        self._above = Passage([], [])

    @property
    def sightings(self) -> list[Sighting]:
        return list(self._seen.values())

    def read(self, block: str) -> None:
        """Takes the file's next block."""
        passage = clean(block)
        page = Page(self._above + passage)
        self._search(page, self._signatures.candidates(page.text), len("\n".join(self._above.bare).encode()))
        if not self._above.bare and len(passage.bare) < _PASTE_LINES and (joined := unwrapped(passage)):
            guess = Page(joined)
            unseen = [each for each in self._signatures.candidates(guess.text) if each not in self._seen]
            self._search(guess, [each for each in unseen if not _is_ruled_out(each, page)], 0)
        self._above = page.passage.tail(CONTEXT_LINES, LINE_BYTES)

    def _search(self, page: Page, signatures: Iterable[Signature], searched: int) -> None:
        for signature in signatures:
            seen = self._seen.get(signature)
            room = MOST_COUNTED - (seen.times if seen else 0)
            fresh = (match for match in compiled(signature.match).finditer(page.text) if match.end() > searched)
            hits = (Hit(page, match) for match in fresh)
            for hit in islice((hit for hit in hits if hit.stands(signature)), room):
                self._note(signature, hit)

    def _note(self, signature: Signature, hit: Hit) -> None:
        figure = FIGURES[signature.figure](hit.values) if signature.figure else ""
        if figure is None:
            return
        seen = self._seen.setdefault(signature, Sighting(signature, self._source))
        seen.times += 1
        named = _name_subjects(seen, hit) if seen.names_read < _MOST_NAMES_READ else ()
        kind = hash((*hit.values.items(), named))
        if len(seen.quotes) < _MOST_QUOTED and kind not in seen.kinds:
            seen.kinds.add(kind)
            seen.quotes.append(_quote(signature, hit, figure, named))


def _is_ruled_out(signature: Signature, page: Page) -> bool:
    """Asked of the text as given, since running its lines together can glue a guard's words."""
    return bool(signature.unless_near and compiled(signature.unless_near).search(page.text))


def _quote(signature: Signature, hit: Hit, figure: str, named: tuple[str, ...]) -> Quote:
    text = " ".join(hit.quote().split())
    values = {name: value for name, value in hit.values.items() if value in text}  # so none that was masked
    said = [fill(says, values) for says in signature.says if holes(says) <= values.keys()]
    return Quote(
        text=clip(text, QUOTE_CHARACTERS),
        message=clip(mask(hit.message()), QUOTE_CHARACTERS // 2).removesuffix("…"),
        subjects=named,
        values=values,
        sentences=tuple(clip(sentence, QUOTE_CHARACTERS) for sentence in (figure, *said) if sentence),
    )


def _name_subjects(seen: Sighting, hit: Hit) -> tuple[str, ...]:
    signature, values = seen.signature, hit.values
    line, above = hit.line.decode(errors="ignore"), hit.above()
    if subjects.is_job(signature.cause):
        named, nodes = subjects.jobs(values.get("job"), line, above), subjects.names(values.get("nodes", ""))
    elif subjects.is_app(signature.cause):
        named, nodes = [clip(mask(values["app"]), QUOTE_CHARACTERS)] if "app" in values else [], []
    else:
        nodes = subjects.nodes(values.get("nodes"), line, above)
        named = nodes = nodes or (subjects.logging_host(hit.prefixed(), above) if signature.host else [])
    seen.names_read += len(nodes)
    seen.subjects |= dict.fromkeys(named)
    seen.nodes |= dict.fromkeys(nodes)
    return tuple(named)
