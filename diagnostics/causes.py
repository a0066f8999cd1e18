"""The catalogue of causes: what each means, how to confirm it and how to repair it, read from each `causes/*.toml`.

Sentences and commands are plain-text patterns with `{name}` holes. `{subjects}` is always known.
`ranking.toml` puts the causes in order.
"""

import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from diagnostics import hostlist
from diagnostics.findings import Finding, Severity, Step

_HOLE = re.compile(r"(?<![$%])\{([a-z][a-z0-9_]*)\}")  # ${HOME} and %{http_code} belong to the command


@dataclass(frozen=True, slots=True, kw_only=True)
class Wording:
    """One way to put a cause, for a situation in which more is known."""

    summary: str
    detail: str = ""
    steps: tuple[Step, ...] | None = None  # None: the cause's repair


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    id: str
    title: str  # a few words, for a list
    meaning: str
    severity: Severity = Severity.FAULT
    symptoms: tuple[str, ...] = ()  # ids of the causes that follow from this one, and fold under it
    reasons: tuple[re.Pattern[str], ...] = ()  # node Reasons that name it; their groups fill the wording "reason"
    confirm: Step | None = None
    repair: tuple[Step, ...] = ()
    says: Mapping[str, Wording] = field(default_factory=dict)
    depth: float = -1  # its place in the ranking, lowest first; a site's own causes come before all of drainbot's
    only_symptom: bool = False  # its message never says why

    def finding(
        self, subjects: Iterable[str], wording: str = "", values: Mapping[str, object] | None = None, **fields: Any
    ) -> Finding:
        """A finding in the named wording, or in the title and meaning. `fields` are set on it as they are."""
        names = tuple(subjects)
        said = self.says[wording] if wording else Wording(summary=f"{self.title}.", detail=self.meaning)
        known = {"subjects": hostlist.fold(names)} if names else {}
        given = {name: str(value) for name, value in (values or {}).items() if value is not None}
        known |= given
        spoken = {"subjects": hostlist.brief(names)} | given if names else given
        steps = self.repair if said.steps is None else said.steps
        defaults: dict[str, Any] = {
            "summary": fill(said.summary, spoken),
            "detail": fill(said.detail, spoken),
            "severity": self.severity,
            "next_steps": tuple(fill_step(step, known) for step in steps),
        }
        return Finding(cause=self.id, subjects=names, **defaults | fields)


def fill(pattern: str, values: Mapping[str, str]) -> str:
    """A sentence. A hole without a value is a bug, and raises KeyError."""
    return _HOLE.sub(lambda hole: values[hole[1]], pattern)


def fill_step(step: Step, values: Mapping[str, str]) -> Step:
    """A step with its values, quoted for the shell. A command or host that cannot be completed is left out."""

    def completed(pattern: str | None, values: Mapping[str, str]) -> str | None:
        return fill(pattern, values) if pattern and holes(pattern) <= values.keys() else None

    quoted = {name: shlex.quote(values[name]) for name in holes(step.command or "") & values.keys()}
    return Step(
        fill(step.text, values),
        completed(step.command, quoted),
        completed(step.host, values),
        completed(step.run_as, values),
        step.action,
    )


def holes(pattern: str) -> set[str]:
    return set(_HOLE.findall(pattern))


def parse_cause(cause_id: str, table: Mapping[str, Any]) -> Cause:
    def steps(rows: Iterable[Mapping[str, str]]) -> tuple[Step, ...]:
        return tuple(Step(**row) for row in rows)

    def wording(row: Mapping[str, Any]) -> Wording:
        return Wording(**{**row, "steps": steps(row["steps"]) if "steps" in row else None})

    typed = {
        "severity": Severity(table.get("severity", Severity.FAULT)),
        "symptoms": tuple(table.get("symptoms", ())),
        "reasons": tuple(map(re.compile, table.get("reasons", ()))),
        "confirm": Step(**table["confirm"]) if "confirm" in table else None,
        "repair": steps(table.get("repair", ())),
        "says": {name: wording(row) for name, row in table.get("says", {}).items()},
    }
    return Cause(id=cause_id, **{**table, **typed})


@cache
def catalogue() -> Mapping[str, Cause]:
    causes: dict[str, Cause] = {}
    for path in sorted(Path(__file__).parent.glob("**/causes/*.toml")):
        for cause_id, table in tomllib.loads(path.read_text(encoding="utf-8")).items():
            if cause_id in causes:
                raise ValueError(f"{path} defines {cause_id} again")
            causes[cause_id] = parse_cause(cause_id, table)
    only_symptoms = _ranking()["only_symptoms"]
    return {
        cause_id: replace(known, depth=_depth(known), only_symptom=cause_id in only_symptoms)
        for cause_id, known in causes.items()
    }


def cause(cause_id: str) -> Cause:
    return catalogue()[cause_id]


def depth_of_hint(known: Cause) -> float:
    """Where a cause ranks when the evidence only suggests it."""
    return max(known.depth, _ranking()["order"].index("job hints" if known.id.startswith("job.") else "hints"))


def _depth(known: Cause) -> float:
    order = _ranking()["order"]

    def place(cause_id: str) -> int:
        return next(order.index(name) for name in (cause_id, f"{cause_id.partition('.')[0]}.*", "*") if name in order)

    if known.id in order:
        return place(known.id)
    return min([place(known.id), *(place(symptom) - 0.5 for symptom in known.symptoms)])


@cache
def _ranking() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("ranking.toml").read_text(encoding="utf-8"))
