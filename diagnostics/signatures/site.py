"""A site's own causes, signatures and runbook links, from the file named in the settings. See docs/explain.md."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from diagnostics.causes import Cause, catalogue, holes
from diagnostics.errors import BadInput
from diagnostics.findings import Severity, Step
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.scanner import Scanner
from diagnostics.signatures.signatures import Signature, Signatures
from diagnostics.textfile import read_toml


def _pattern(notation: str) -> str:
    try:
        pattern = compiled(notation)
    except ValueError as error:
        raise ValueError(f"{error} (patterns are RE2, which has no look-around and no back-references)") from None
    if pattern.search(b""):
        raise ValueError("it matches any text; give it words of the message")
    return notation


def _without_holes(text: str) -> str:
    if found := holes(text):
        raise ValueError(f"{{{min(found)}}} cannot be filled here")
    return text


def _link(address: str) -> str:
    if not address.startswith(("https://", "http://")) or any(character in " \t\n<>|" for character in address):
        raise ValueError("it must be an http or https address, without spaces")
    return address


_Pattern = Annotated[str, AfterValidator(_pattern)]
_Text = Annotated[str, Field(min_length=1), AfterValidator(_without_holes)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Step(_Table):
    text: _Text
    command: str | None = None
    host: str | None = None
    run_as: str | None = None

    @model_validator(mode="after")
    def _fills(self) -> Self:
        for pattern in (self.command, self.host, self.run_as):
            _without_holes((pattern or "").replace("{subjects}", "").replace("{job}", ""))
        return self


class _Signature(_Table):
    match: _Pattern
    example: str
    unless: _Pattern = ""
    near: _Pattern = ""
    unless_near: _Pattern = ""
    weak: bool = False
    host: bool = False
    says: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _fills(self) -> Self:
        captured = {name.decode() for name in compiled(self.match).groupindex}
        if missing := {hole for sentence in self.says for hole in holes(sentence)} - captured:
            raise ValueError(f"says uses {{{min(missing)}}}, which match does not capture")
        return self


class _Entry(_Table):
    title: _Text = ""
    meaning: _Text = ""
    severity: Severity = Severity.FAULT
    symptoms: tuple[str, ...] = ()
    confirm: _Step | None = None
    repair: tuple[_Step, ...] = ()
    runbook: Annotated[str, AfterValidator(_link)] = ""
    signatures: tuple[_Signature, ...] = ()


def load(path: Path) -> Signatures:
    """What the file adds to drainbot's own. Raises BadInput with the place of the first mistake."""
    tables = read_toml(path)
    causes, runbooks = dict(catalogue()), {}
    signatures: list[Signature] = []
    for cause_id, table in tables.items():
        place = f'{path}, ["{cause_id}"]'
        entry = _entry(table, place)
        if cause_id not in catalogue():
            causes[cause_id] = _cause(cause_id, entry, {*catalogue(), *tables}, place)
        elif fixed := entry.model_fields_set - {"runbook", "signatures"}:
            raise BadInput(f"{place}, {min(fixed)}: a built-in cause takes only runbook and signatures; use a new id.")
        for number, row in enumerate(entry.signatures, start=1):
            signatures.append(Signature(cause=cause_id, **row.model_dump()))
            _try_example(signatures[-1], causes, f"{place}, signatures {number}")
        if entry.runbook:
            runbooks[cause_id] = entry.runbook
    return Signatures(signatures=tuple(signatures), causes=causes, runbooks=runbooks)


def _entry(table: object, place: str) -> _Entry:
    try:
        return _Entry.model_validate(table)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is what to show.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        within = "".join(f" {part + 1}" if isinstance(part, int) else f", {part}" for part in first["loc"])
        if first["type"] != "extra_forbidden":
            why = first["msg"].removeprefix("Value error, ")
        elif isinstance(first["input"], dict) and len(first["loc"]) == 1:
            why = 'no such key; an id with a dot needs quotes, as in ["site.my-cause"]'
        else:
            why = "no such key; docs/explain.md lists them"
        raise BadInput(f"{place}{within}: {why}.") from None


def _cause(cause_id: str, entry: _Entry, ids: set[str], place: str) -> Cause:
    if not entry.title or not entry.meaning or not entry.signatures:
        close = get_close_matches(cause_id, catalogue(), n=1, cutoff=0.8)
        guess = f'; or did you mean "{close[0]}"?' if close else "."
        raise BadInput(f"{place}: a new cause needs a title, a meaning and signatures{guess}")
    if unknown := set(entry.symptoms) - ids:
        raise BadInput(f'{place}, symptoms: "{min(unknown)}" is not a cause; docs/causes.md lists them.')
    return Cause(
        id=cause_id,
        title=entry.title.removesuffix("."),
        meaning=entry.meaning,
        severity=entry.severity,
        symptoms=entry.symptoms,
        confirm=Step(**entry.confirm.model_dump()) if entry.confirm else None,
        repair=tuple(Step(**step.model_dump()) for step in entry.repair),
    )


def _try_example(signature: Signature, causes: Mapping[str, Cause], place: str) -> None:
    scanner = Scanner(Signatures(signatures=(signature,), causes=causes), "example")
    scanner.read(signature.example)
    if not scanner.matches:
        raise BadInput(f"{place}: it does not match its own example; mend one of them.")
