"""Puts the sightings of one cause into words: the verdict, the numbers, the quoted lines and the steps."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.causes import Cause, fill_step, holes
from diagnostics.findings import Confidence, Evidence, Finding, Step
from diagnostics.signatures.figures import REPLACE_THE_MEANING
from diagnostics.signatures.subjects import is_app, is_job
from diagnostics.signatures.tally import MOST_COUNTED, Quote, Sighting
from diagnostics.words import listed

_MOST_SENTENCES = 4
_MOST_EVIDENCE = 4
_BLANKS = {"subjects": "NODE", "job": "JOBID"}
_MUNGE_PATH = re.compile(r"(?:/\w[\w.-]*)*/munge(?:/\w[\w.-]*)?|(?:/var)?(?:/(?:etc|run|lib|log)?)?")


def finding(cause: Cause, seen: Sequence[Sighting], names: tuple[str, ...]) -> Finding:
    """About `names`, which may be fewer than the sightings name. The first sighting leads."""
    lead, about = seen[0].signature, set(names)
    quotes = list(_quotes(seen, about))
    sentences = list(dict.fromkeys(said for _, quote in quotes for said in quote.sentences))[:_MOST_SENTENCES]
    wording = cause.says.get(lead.wording)
    meaning = wording.detail if wording else cause.meaning
    if cause.only_symptom and "symptom" not in meaning:
        meaning = f"This is only a symptom. {meaning}"
    if not sentences or lead.figure not in REPLACE_THE_MEANING:
        sentences.append(meaning)
    repair = cause.repair if wording is None or wording.steps is None else wording.steps
    return Finding(
        cause=cause.id,
        subjects=names,
        summary=wording.summary if wording else _summary(cause, names),
        detail=" ".join(sentences),
        confidence=Confidence.POSSIBLE if lead.weak else Confidence.LIKELY,
        severity=lead.severity or cause.severity,
        evidence=(evidence(seen, about) or evidence(seen, set()))[:_MOST_EVIDENCE],
        next_steps=_steps(cause, repair, quotes, names),
        diagnose=nodes(seen, about),
    )


def evidence(seen: Sequence[Sighting], about: Set[str], quoted: Sequence[Evidence] = ()) -> tuple[Evidence, ...]:
    """A line for each signature before a second for any. A message that two logs hold is quoted once."""
    lines = list(quoted)
    for each, quote in sorted(_quotes(seen, about), key=lambda pair: pair[0].quotes.index(pair[1])):
        if not any(quote.message in line.text or line.text in quote.text for line in lines):
            repeated = quote is each.quotes[0] and each.times > len(each.quotes)
            times = f", {each.times:,}{' or more' if each.times >= MOST_COUNTED else ''} such lines"
            lines.append(Evidence(each.source + (times if repeated else ""), quote.text))
    return tuple(lines[len(quoted) :])


def nodes(seen: Sequence[Sighting], about: Set[str]) -> tuple[str, ...]:
    job = is_job(seen[0].signature.cause)
    return tuple(dict.fromkeys(name for each in seen for name in each.nodes if job or name in about))


def _quotes(seen: Sequence[Sighting], about: Set[str]) -> Iterator[tuple[Sighting, Quote]]:
    """All but those that are about other subjects."""
    for each in seen:
        for quote in each.quotes:
            if not about or not quote.subjects or not about.isdisjoint(quote.subjects):
                yield each, quote


def _summary(cause: Cause, names: Sequence[str]) -> str:
    if not names:
        return f"{cause.title}."
    if is_job(cause.id):
        return f"{'Job' if len(names) == 1 else 'Jobs'} {listed(names, 4)}: {cause.title}."
    return f"{listed(names, 4) if is_app(cause.id) else hostlist.brief(names)}: {cause.title}."


def _steps(
    cause: Cause, usual: Sequence[Step], quotes: Sequence[tuple[Sighting, Quote]], names: Sequence[str]
) -> tuple[Step, ...]:
    def filled(step: Step, subjects: Sequence[str], values: Mapping[str, str]) -> Step:
        if not subjects or is_app(cause.id):
            # The command stays, with a blank to fill in.
            return replace(fill_step(step, values), command=fill_step(step, {**values, **_BLANKS}).command)
        named = {"job": subjects[0]} if is_job(cause.id) else {"subjects": hostlist.fold(subjects)}
        return fill_step(step, {**values, **named})

    exact = [
        filled(step, quote.subjects or names, quote.values)
        for each, quote in quotes
        for step in each.signature.steps
        if _is_safe(step, quote.values)
    ]
    confirm = [filled(cause.confirm, names, {})] if cause.confirm else []
    steps = (*confirm, *(exact or (filled(step, names, {}) for step in usual)))
    return tuple({(step.command or step.text, step.host): step for step in steps}.values())


def _is_safe(step: Step, values: Mapping[str, str]) -> bool:
    """Anybody can paste a line, so a path from one goes into a command only if it is MUNGE's own or above it."""
    if not holes(step.command or "") - {"subjects"} <= values.keys():
        return False
    return bool(_MUNGE_PATH.fullmatch(values.get("path", "/")))
