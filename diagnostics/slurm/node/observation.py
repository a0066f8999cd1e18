"""What a check concludes about a host, before hosts with the same conclusion are put together."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Finding, Resume, Severity, Step

HERE = "{subjects}"  # as a step's host: the hosts that the finding turns out to be about


class Role(Enum):
    """How an observation stands to others on the same host."""

    ORDINARY = auto()  # folds under a fault that lists its cause as a symptom
    VAGUE = auto()  # says only that a request failed, so it folds under any fault
    INDEPENDENT = auto()  # no other fault brings it about
    STOPGAP = auto()  # stands in where nothing could be measured
    MOMENTARY = auto()  # may well be over in a minute, so it does not make a node unfit
    ASIDE = auto()  # a warning that is not why the node is out


@dataclass(frozen=True)
class Observation:
    cause: str
    wording: str = ""
    values: Mapping[str, object] = field(default_factory=dict)  # what sets one host apart belongs in the evidence
    evidence: tuple[Evidence, ...] = ()
    resume: Resume = Resume.WILL_FAIL  # what this alone says of a resume
    confidence: Confidence = Confidence.CONFIRMED
    severity: Severity | None = None  # None: the cause's
    actions: tuple[str, ...] = ()
    steps: tuple[Step, ...] | None = None  # None: the wording's
    role: Role = Role.ORDINARY
    private: bool = False  # its words come from accounting's events, which a site may hide
    alias: str = ""  # the id to report, where `cause` only lends a wording that several causes share
    written: Finding | None = None  # from a check that words its own

    @classmethod
    def of(cls, finding: Finding, resume: Resume = Resume.WILL_FAIL) -> "Observation":
        return cls(finding.cause, evidence=finding.evidence, resume=resume, written=finding)

    @property
    def key(self) -> Hashable:
        """Equal for observations that one finding can tell."""
        values = tuple(self.values.items())
        return self.cause, self.wording, values, self.resume, self.steps, self.alias, self.written

    def finding(self, subjects: Sequence[str]) -> Finding:
        found = self.written or cause(self.cause).finding(
            subjects, self.wording, self.values, confidence=self.confidence
        )
        if not (self.wording or self.written):
            found = replace(found, summary=f"{hostlist.brief(subjects)}: {found.summary}")
        steps = found.next_steps if self.steps is None else self.steps
        here = hostlist.fold(subjects)
        return replace(
            found,
            cause=self.alias or self.cause,
            subjects=tuple(subjects),
            severity=self.severity or found.severity,
            evidence=self.evidence,
            actions=self.actions,
            private=self.private or found.private,
            next_steps=tuple(replace(step, host=here) if step.host == HERE else step for step in steps),
        )
