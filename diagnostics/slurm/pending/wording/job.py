"""Turns diagnoses into findings: the sentence, the numbers, and what to type."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from diagnostics import causes
from diagnostics.findings import Evidence, Finding, Outlook, Severity, Step, rank
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.pending.fixes.plans import as_step, plans
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.slurm.pending.rules.slurm_reason import ORDINARY
from diagnostics.slurm.pending.wording.queue import Standing
from diagnostics.words import age, clip, count, listed, moment

_VERDICTS = {
    Outlook.NEVER: "{who} will never start as submitted",
    Outlook.BLOCKED: "{who} {is} blocked",
    Outlook.UNKNOWN: "{who} may or may not start",
    Outlook.WAITING: "{who} {is} waiting",
}
_SEVERITIES = {Outlook.NEVER: Severity.FAULT, Outlook.WAITING: Severity.NOTICE}
_MOST_OBSTACLES = 6
_MOST_PARTS = 10

Part = list[Diagnosis]  # records of one job that are alike


def parts_of(diagnoses: Sequence[Diagnosis]) -> list[Part]:
    """The worst first."""
    parts: dict[object, Part] = {}
    for diagnosis in diagnoses:
        component = diagnosis.job.id if "+" in diagnosis.job.id else ""
        key = (
            component,
            diagnosis.request,
            diagnosis.job.dependency,
            *(found.identity for found in diagnosis.obstacles),
        )
        parts.setdefault(key, []).append(diagnosis)
    return sorted(parts.values(), key=lambda part: (rank(part[0].first.outlook), part[0].first.wording == "ordinary"))


def job_findings(subject: str, parts: Sequence[Part], judge: Judge, standing: Standing) -> tuple[Finding, ...]:
    diagnosis = parts[0][0]
    obstacle = diagnosis.first
    if obstacle.wording == "ordinary" and standing.ahead is not None:
        obstacle = replace(obstacle, cause="job.priority" if standing.ahead else "job.resources")
    who, where = f"Job {subject}", ""
    if "+" in diagnosis.job.id:
        where = f"in part {diagnosis.job.id}, " if obstacle.wording != "ordinary" else ""
    elif any(part[0].first.outlook is not obstacle.outlook for part in parts):
        who = f"Job {clip(_handle(parts[0], judge), 60)}"
    notes = [standing.text, *_notes(diagnosis, judge.facts), _tasks(subject, parts, judge)]
    first = finding((subject,), obstacle, f"{verdict_on(who, obstacle.outlook)}: {where}{obstacle.clause}.", *notes)
    evidence = (_slurm_says(diagnosis, judge.facts), *obstacle.evidence, *standing.evidence)
    return replace(first, next_steps=next_steps(parts, judge), evidence=evidence), *_others(subject, parts)


def verdict_on(who: str, outlook: Outlook, several: bool = False) -> str:
    return _VERDICTS[outlook].format_map({"who": who, "is": "are" if several else "is"})


def finding(subjects: tuple[str, ...], obstacle: Obstacle, summary: str, *notes: str) -> Finding:
    doubt = f"This is not certain: {obstacle.doubt}." if obstacle.doubt and obstacle.stuck else ""
    return Finding(
        cause=obstacle.cause,
        subjects=subjects,
        summary=summary,
        detail=" ".join(filter(None, (causes.fill(obstacle.said.detail, obstacle.texts).strip(), doubt, *notes))),
        confidence=obstacle.confidence,
        severity=_SEVERITIES.get(obstacle.outlook, Severity.WARNING),
        outlook=obstacle.outlook,
        evidence=obstacle.evidence,
        steps_are_alternatives=True,
        actions=("release",) if obstacle.cause == "job.held" else (),
        diagnose=obstacle.diagnose,
    )


def next_steps(parts: Sequence[Part], judge: Judge) -> tuple[Step, ...]:
    """Where several parts are stuck, one command mends them all."""
    stuck = [part for part in parts[:_MOST_PARTS] if part[0].first.stuck] or [parts[0]]
    steps = [_part_steps(part, judge) for part in stuck]
    firsts = list(dict.fromkeys(found[0] for found in steps if found and found[0].command))
    if len(firsts) < 2 or len({step.run_as for step in firsts}) > 1:
        return tuple(steps[0])
    command = " && ".join(str(step.command) for step in firsts)
    return (Step(f"Update the {len(firsts)} parts that are stuck.", command, run_as=firsts[0].run_as),)


def _part_steps(part: Part, judge: Judge) -> list[Step]:
    diagnosis, handle = part[0], _handle(part, judge)
    obstacle, owner = diagnosis.first, diagnosis.request.user
    steps = [as_step(plan, handle, owner) for plan in plans(diagnosis, judge)]
    if obstacle.root and obstacle.stuck:
        at_root = [
            replace(step, text=f"Free job {obstacle.root.family} first. {step.text}")
            for step in next_steps(parts_of(judge.diagnoses(judge.queue.families[obstacle.root.family])), judge)[:1]
        ]
        alone = obstacle.outlook is Outlook.BLOCKED or sum(found.stuck for found in diagnosis.obstacles) == 1
        steps = at_root + steps if alone and (obstacle.root.request.user == owner or not steps) else steps + at_root
    values = obstacle.texts | {"job": handle, "owner": owner}
    fallbacks = [*obstacle.steps, *(causes.fill_step(step, values) for step in obstacle.said.steps or ())]
    if obstacle.outlook is Outlook.NEVER and not steps:
        cancel = Step("Cancel it, and submit it again with a request that fits.", "scancel {job}", run_as="{owner}")
        fallbacks.append(causes.fill_step(cancel, values))
    return steps + fallbacks if len(steps) < 2 or obstacle.outlook is Outlook.BLOCKED else steps


def _handle(part: Part, judge: Judge) -> str:
    """An update to a whole array fails on its tasks that have started, so those are left out."""
    job = part[0].job
    whole = len(part) == len(judge.queue.families[job.family]) and (len(part) > 1 or "[" in job.id)
    return job.family if whole else ",".join(diagnosis.job.handle for diagnosis in part[:200])


def _others(subject: str, parts: Sequence[Part]) -> list[Finding]:
    diagnosis = parts[0][0]
    rest = [(part[0], obstacle) for part in parts for obstacle in part[0].obstacles if obstacle.wording != "ordinary"]
    if diagnosis.first.stuck and diagnosis.first not in diagnosis.own:
        rest += [(diagnosis, option.stuck[0]) for option in diagnosis.other_options if option.stuck]
    told, findings = {diagnosis.first.clause}, []
    for source, obstacle in sorted(rest, key=lambda pair: rank(pair[1].outlook)):
        if obstacle.clause not in told:
            told.add(obstacle.clause)
            where = f"in {source.job.id}, " if len(parts) > 1 else ""
            findings.append(finding((subject,), obstacle, f"Also, {where}{obstacle.clause}."))
    return findings[: _MOST_OBSTACLES - 1]


def _notes(diagnosis: Diagnosis, facts: Facts) -> list[str]:
    job, notes = diagnosis.job, []
    if diagnosis.request.time_exempt:
        notes.append(
            "Its time limit is above what is allowed, yet Slurm lets it pass, as it does when an administrator set it. "
            "If the limit was lowered in the last minute, ask again."
        )
    if not diagnosis.first.stuck:
        closed = [option for option in diagnosis.other_options if option.stuck]
        notes += [f"It cannot use {_choice(option.request, job)}: {option.stuck[0].clause}." for option in closed[:2]]
        if job.start and job.start > facts.now - timedelta(minutes=1) and diagnosis.first.cause != "job.begin-time":
            notes.append(f"Slurm estimates a start at {moment(job.start)}; that is only an estimate.")
    return [*notes, _on_slurms_reason(diagnosis)]


def _choice(chosen: Request, job: Job) -> str:
    """Which of the partitions, QOS and reservations that the job lists."""
    names = {"partition": "partition", "qos": "QOS", "reservation": "reservation"}
    return " with ".join(
        f"{noun} {getattr(chosen, name)}" for name, noun in names.items() if "," in getattr(job.request, name)
    )


def _on_slurms_reason(diagnosis: Diagnosis) -> str:
    """Says so when Slurm's reason would mislead."""
    reason, first = look_up(diagnosis.job.reason), diagnosis.first
    shows = f'Slurm shows "{clip(diagnosis.job.reason, 100)}"'
    if not reason or first.outlook is Outlook.UNKNOWN:
        return ""
    if first.diagnose and reason.cause == first.cause:
        return f"{shows}, but no reservation is the cause." if "May be reserved" in diagnosis.job.reason else ""
    if reason.cause == first.cause:
        if first.stuck and reason.outlook in (None, Outlook.WAITING):
            return f"{shows}, as it would for a job that only has to wait."
        return ""
    if first.stuck:
        return f"{shows}, which {'does not say so' if reason.outlook is first.outlook else 'hides this'}."
    found = [*diagnosis.obstacles, *(obstacle for option in diagnosis.other_options for obstacle in option.obstacles)]
    if reason.cause == "job.nodes-unavailable" and first.wording == "ordinary":
        return f"{shows}, but enough of its nodes are in service; they are only busy."
    if reason.cause == "job.partition-time-limit" and diagnosis.request.min_minutes:
        return f"{shows}, but backfill may shorten the job as far as its --time-min, and that fits."
    if reason.code in ORDINARY or diagnosis.other_options or any(obstacle.cause == reason.cause for obstacle in found):
        return ""
    return f"{shows}, but that does not stop the job now; a reason can outlast its cause."


def _tasks(subject: str, parts: Sequence[Part], judge: Judge) -> str:
    family = judge.queue.families[parts[0][0].job.family]
    if "_" in subject or "_" not in family[0].id:
        return ""
    tally: dict[str, int] = {"running": sum(task.active for task in family)}
    for part in parts:
        word = {Outlook.NEVER: "unable to start", Outlook.UNKNOWN: "uncertain"}.get(part[0].first.outlook)
        word = word or str(part[0].first.outlook)
        tally[word] = tally.get(word, 0) + sum(diagnosis.job.size for diagnosis in part)
    counts = [f"{number:,} {word}" for word, number in tally.items() if number]
    return f"The array has {count(sum(tally.values()), 'task')} left: {listed(counts)}."


def _slurm_says(diagnosis: Diagnosis, facts: Facts) -> Evidence:
    job = diagnosis.job
    tested = f", last tested {age(facts.now - job.evaluated)} ago" if job.evaluated else ""
    return Evidence("squeue", f"{job.id} is {job.state}, reason {clip(job.reason, 300)}{tested}")
