"""Puts the matches of one cause into words: the verdict, the numbers, the quoted lines and the steps."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.causes import Cause, fill_step, holes
from diagnostics.findings import Confidence, Evidence, Finding, Step
from diagnostics.signatures.matches import Matches, Quote
from diagnostics.signatures.subjects import is_app, is_job
from diagnostics.words import listed

_MOST_SENTENCES = 4
_MOST_EVIDENCE = 4
_SAY_THE_MEANING = {"memory", "own_words", "reason", "xid"}  # their sentence stands in for the cause's meaning
_BLANKS = {"subjects": "NODE", "job": "JOBID"}
_MUNGE_PATH = re.compile(r"(?:/\w[\w.-]*)*/munge(?:/\w[\w.-]*)?|(?:/var)?(?:/(?:etc|run|lib|log)?)?")


def finding(cause: Cause, seen: Sequence[Matches], names: tuple[str, ...]) -> Finding:
    """About `names`, which may be fewer than the matches name. The first signature leads."""
    lead, about = seen[0].signature, set(names)
    quotes = list(_quotes(seen, about))
    sentences = list(dict.fromkeys(said for _, quote in quotes for said in quote.sentences))[:_MOST_SENTENCES]
    if wording := cause.says.get(lead.wording):
        cause = replace(cause, meaning=wording.detail, repair=cause.repair if wording.steps is None else wording.steps)
    meaning = lead.meaning or cause.meaning
    if cause.only_symptom and not lead.meaning and "symptom" not in meaning:
        meaning = f"This is only a symptom. {meaning}"
    if lead.meaning or not sentences or lead.interpret not in _SAY_THE_MEANING:
        sentences.append(meaning)
    if seen[0].only_in_prose:
        sentences.insert(0, "The text mentions the message, and does not show that a program printed it.")
    return Finding(
        cause=cause.id,
        subjects=names,
        summary=wording.summary if wording else summary(cause.id, lead.title or cause.title, names),
        detail=" ".join(sentences),
        confidence=Confidence.POSSIBLE if seen[0].weak else Confidence.LIKELY,
        severity=lead.severity or cause.severity,
        evidence=(evidence(seen, about) or evidence(seen, set()))[:_MOST_EVIDENCE],
        next_steps=steps(cause, quotes, names),
        diagnose=nodes(seen, about),
    )


def evidence(seen: Sequence[Matches], about: Set[str], quoted: Sequence[Evidence] = ()) -> tuple[Evidence, ...]:
    """A line for each signature before a second for any. A message that two logs hold is quoted once."""
    lines = list(quoted)
    for each, quote in sorted(_quotes(seen, about), key=lambda pair: pair[0].quotes.index(pair[1])):
        if not any(quote.message in line.text or line.text in quote.text for line in lines):
            repeated = quote is each.quotes[0] and each.times > len(each.quotes)
            times = f", {each.times:,} such lines"
            lines.append(Evidence(each.source + (times if repeated else ""), quote.text))
    return tuple(lines[len(quoted) :])


def nodes(seen: Sequence[Matches], about: Set[str]) -> tuple[str, ...]:
    job = is_job(seen[0].signature.cause)
    return tuple(dict.fromkeys(name for each in seen for name in each.nodes if job or name in about))


def _quotes(seen: Sequence[Matches], about: Set[str]) -> Iterator[tuple[Matches, Quote]]:
    """All but those that are about other subjects."""
    for each in seen:
        for quote in each.quotes:
            if not about or not quote.subjects or not about.isdisjoint(quote.subjects):
                yield each, quote


def summary(cause_id: str, title: str, names: Sequence[str]) -> str:
    if not names:
        return f"{title}."
    if is_job(cause_id):
        return f"{'Job' if len(names) == 1 else 'Jobs'} {listed(names, 4)}: {title}."
    return f"{listed(names, 4) if is_app(cause_id) else hostlist.brief(names)}: {title}."


def steps(cause: Cause, quotes: Sequence[tuple[Matches, Quote]], names: Sequence[str]) -> tuple[Step, ...]:
    """The cause's own steps, or those of the signatures that have some."""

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
        if not each.signature.meaning and _is_safe(step, quote.values)
    ]
    if quotes and quotes[0][0].signature.meaning:  # it tells the whole story in its own way
        return tuple(filled(step, names, {}) for step in quotes[0][0].signature.steps)
    confirm = [filled(cause.confirm, names, {})] if cause.confirm else []
    every = (*confirm, *(exact or (filled(step, names, {}) for step in cause.repair)))
    return tuple({(step.command or step.text, step.host): step for step in every}.values())


def _is_safe(step: Step, values: Mapping[str, str]) -> bool:
    """Anybody can paste a line, so a path from one goes into a command only if it is MUNGE's own or above it."""
    if not holes(step.command or "") - {"subjects"} <= values.keys():
        return False
    return bool(_MUNGE_PATH.fullmatch(values.get("path", "/")))
