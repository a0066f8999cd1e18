"""Judges the records of jobs in pasted text, as why-failed judges those that it reads."""

from collections import defaultdict
from dataclasses import replace

from diagnostics.errors import BadInput
from diagnostics.findings import Blame, Confidence, Finding
from diagnostics.slurm.client.pasted_runs import parse_pasted_runs
from diagnostics.slurm.failed.case import Case, Context, Failure, Verdict
from diagnostics.slurm.failed.record import judge
from diagnostics.slurm.failed.wording import finding
from diagnostics.viewer import UNRESTRICTED
from diagnostics.words import count

# A record alone cannot say more of a plain exit code.
_OWN_EXIT = Verdict(cause="failure.program-error", blame=Blame.UNKNOWN, wording="exit", confidence=Confidence.POSSIBLE)


def findings_in_table(text: str) -> tuple[Finding, ...]:
    """One for each cause among the jobs of a sacct table, `scontrol show job` or seff; the commonest first."""
    groups: defaultdict[Verdict, dict[str, Case]] = defaultdict(dict)
    try:
        for run in parse_pasted_runs(text):
            if verdict := judge(Case(run)):
                groups[_OWN_EXIT if verdict.cause == "failure.unknown" else verdict][run.id] = Case(run)
        found = [_finding(verdict, list(cases.values())) for verdict, cases in groups.items()]
    except BadInput:  # a cell that only looks like a list of nodes
        return ()
    return tuple(sorted(found, key=lambda each: (each.cause == _OWN_EXIT.cause, -len(each.subjects))))


def _finding(verdict: Verdict, cases: list[Case]) -> Finding:
    subject = f"Job {cases[0].run.id}" if len(cases) == 1 else count(len(cases), "job")
    return replace(finding(Failure(cases, verdict, Context()), UNRESTRICTED, subject, len(cases) > 1), diagnose=())
