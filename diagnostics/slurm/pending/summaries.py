"""Many jobs at once, grouped by what holds them back. An array or a heterogeneous job counts as one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from diagnostics.findings import Finding, Outlook, rank
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.judge import Judge, Verdict
from diagnostics.slurm.pending.telling import finding, next_steps, parts_of, verdict_on
from diagnostics.words import count, listed

_MOST_WITH_FIXES = 30
_OUTLOOKS = {
    Outlook.NEVER: "will never start",
    Outlook.BLOCKED: "blocked",
    Outlook.UNKNOWN: "uncertain",
    Outlook.WAITING: "waiting normally",
}


def summarise(jobs: Iterable[Job], judge: Judge, user: str) -> tuple[str, tuple[Finding, ...]]:
    """The headline and the findings: all of a user's jobs, or with no user those that are stuck."""
    worst: dict[str, Verdict] = {}
    for verdict in judge.verdicts(jobs):
        known = worst.setdefault(verdict.job.family, verdict)
        if rank(verdict.first.outlook) < rank(known.first.outlook):
            worst[verdict.job.family] = verdict
    groups: dict[object, list[Verdict]] = {}
    for verdict in worst.values():
        first = verdict.first
        if user or first.outlook in (Outlook.NEVER, Outlook.BLOCKED):
            groups.setdefault((first.outlook, first.identity, first.values.get("partition")), []).append(verdict)
    ordered = sorted(groups.values(), key=lambda group: (rank(group[0].first.outlook), -len(group)))
    findings = tuple(_finding(group, judge, n < _MOST_WITH_FIXES, not user) for n, group in enumerate(ordered))
    tally = Counter(verdict.first.outlook for verdict in worst.values())
    counts = listed([f"{tally[outlook]:,} {words}" for outlook, words in _OUTLOOKS.items() if tally[outlook]])
    return f"{user or 'The cluster'} has {count(len(worst), 'pending job')}: {counts}.", findings


def _finding(group: list[Verdict], judge: Judge, with_fix: bool, with_owners: bool) -> Finding:
    example, several = group[0], len(group) > 1
    obstacle, subjects = example.first, tuple(verdict.job.family for verdict in group)
    who = f"Jobs {listed(subjects, most=4)}" if several else f"Job {subjects[0]}"
    alike = all(verdict.first.values == obstacle.values for verdict in group)
    lead_in = "" if not several else "in each case " if alike else f"in the case of job {subjects[0]}, "
    owners = f"Submitted by {listed(sorted({verdict.request.user for verdict in group}))}." if with_owners else ""
    found = finding(
        subjects, obstacle, f"{verdict_on(who, obstacle.outlook, several)}: {lead_in}{obstacle.clause}.", owners
    )
    if not with_fix or not obstacle.stuck:
        return found
    steps = next_steps(parts_of(judge.verdicts(judge.queue.families[example.job.family])), judge)[:1]
    prefix = f"For job {subjects[0]}: " if several else ""
    return replace(found, next_steps=tuple(replace(step, text=prefix + step.text) for step in steps))
