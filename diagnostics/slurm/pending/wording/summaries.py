"""Many jobs at once, grouped by what holds them back. An array or a heterogeneous job counts as one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from diagnostics.findings import Finding, Outlook, PendingJobs, Report, rank
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.slurm.pending.wording.job import finding, verdict_on
from diagnostics.slurm.pending.wording.privacy import as_seen
from diagnostics.slurm.pending.wording.steps import first_steps
from diagnostics.viewer import Viewer
from diagnostics.words import count, listed

_MOST_WITH_FIXES = 30
_OUTLOOKS = {
    Outlook.NEVER: "will never start",
    Outlook.BLOCKED: "blocked",
    Outlook.UNKNOWN: "uncertain",
    Outlook.WAITING: "waiting normally",
}


def summarise(jobs: Iterable[Job], judge: Judge, user: str, viewer: Viewer) -> Report:
    """All of a user's jobs, or with no user those that are stuck."""
    worst: dict[str, Diagnosis] = {}
    for diagnosis in judge.diagnoses(jobs):
        known = worst.setdefault(diagnosis.job.family, diagnosis)
        if rank(diagnosis.first.outlook) < rank(known.first.outlook):
            worst[diagnosis.job.family] = diagnosis
    groups: dict[object, list[Diagnosis]] = {}
    for diagnosis in worst.values():
        first = diagnosis.first
        if user or first.outlook in (Outlook.NEVER, Outlook.BLOCKED):
            groups.setdefault((first.outlook, first.identity, first.values.get("partition")), []).append(diagnosis)
    ordered = sorted(groups.values(), key=lambda group: (rank(group[0].first.outlook), -len(group)))
    findings = tuple(_finding(group, judge, viewer, n < _MOST_WITH_FIXES, not user) for n, group in enumerate(ordered))
    pending = PendingJobs(user, len(worst), whole=viewer.sees_job(user))
    tally = Counter(diagnosis.first.outlook for diagnosis in worst.values())
    return Report(headline=headline(pending, tally), findings=findings, pending_jobs=pending)


def headline(pending: PendingJobs, tally: Counter[Outlook]) -> str:
    jobs = count(pending.count, "pending job")
    total = f"{pending.user or 'The cluster'} has {jobs}" if pending.whole else f"You may see {jobs}"
    counts = listed([f"{tally[outlook]:,} {words}" for outlook, words in _OUTLOOKS.items() if tally[outlook]])
    return f"{total}: {counts}." if counts else f"{total}."


def _finding(group: list[Diagnosis], judge: Judge, viewer: Viewer, with_fix: bool, with_owners: bool) -> Finding:
    example, several = group[0], len(group) > 1
    obstacle, subjects = as_seen(example.first, viewer), tuple(diagnosis.job.family for diagnosis in group)
    who = f"Jobs {listed(subjects, most=4)}" if several else f"Job {subjects[0]}"
    alike = all(diagnosis.first.values == example.first.values for diagnosis in group)
    lead_in = "" if not several else "in each case " if alike else f"in the case of job {subjects[0]}, "
    owners = f"Submitted by {listed(sorted({diagnosis.request.user for diagnosis in group}))}." if with_owners else ""
    found = finding(
        subjects,
        obstacle,
        f"{verdict_on(who, obstacle.outlook, several)}: {lead_in}{obstacle.clause}.",
        judge.facts,
        viewer,
        owners,
    )
    if not with_fix or not obstacle.stuck:
        return found
    steps = first_steps(example.job, judge, viewer)
    prefix = f"For job {subjects[0]}: " if several else ""
    return replace(found, next_steps=tuple(replace(step, text=prefix + step.text) for step in steps))
