"""What one signature matched in one file, kept in a bounded space."""

from dataclasses import dataclass, field
from functools import cached_property

from diagnostics.signatures import subjects
from diagnostics.signatures.signatures import Signature

MOST_SUBJECTS = 100_000


@dataclass(frozen=True, slots=True)
class Quote:
    """One match, with its secrets masked."""

    text: str
    message: str  # the line from the match on, which is the same in every log that holds it
    subjects: tuple[str, ...]
    values: dict[str, str]
    sentences: tuple[str, ...]


@dataclass(eq=False)
class Matches:
    """`subjects` and `nodes` are worked out once, so they are for when the file has been read."""

    signature: Signature
    source: str
    times: int = 0
    only_in_prose: bool = True
    quotes: list[Quote] = field(default_factory=list)
    # Each hostlist, job or app as it was written, with the number of its last line. "" is for lines that name none.
    last_lines: dict[str, int] = field(default_factory=dict)
    hostlists: dict[str, None] = field(default_factory=dict)  # an ordered set
    overflowed: bool = False

    @property
    def weak(self) -> bool:
        return self.signature.weak or self.only_in_prose

    def add(self, line_number: int, named: str, hostlist: str) -> None:
        self.times += 1
        last = self.last_lines.get(named)
        if last is None and len(self.last_lines) >= MOST_SUBJECTS:
            self.overflowed = True
        elif last is None or last < line_number:
            self.last_lines[named] = line_number
            self.hostlists[hostlist] = None

    @cached_property
    def subjects(self) -> dict[str, int]:
        """Each subject, with the number of its last line."""
        found: dict[str, int] = {}
        for named, number in self.last_lines.items():
            for name in subjects.expand(self.signature.cause, named):
                found[name] = max(number, found.get(name, 0))
            if len(found) > MOST_SUBJECTS:
                self.overflowed = True
                break
        return found

    @cached_property
    def nodes(self) -> dict[str, None]:
        """The subjects, or for a job the nodes that it waits for."""
        if not subjects.is_job(self.signature.cause):
            return {} if subjects.is_app(self.signature.cause) else dict.fromkeys(self.subjects)
        return dict.fromkeys(name for text in list(self.hostlists)[:100] for name in subjects.names(text))
