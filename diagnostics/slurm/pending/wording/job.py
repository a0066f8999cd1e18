"""Turns diagnoses into findings: the sentence, the numbers, and what to type."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from diagnostics import causes, hostlist
from diagnostics.findings import Evidence, Finding, Outlook, Severity, rank
from diagnostics.slurm.client import units
from diagnostics.slurm.client.history import EarlierRun
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.slurm.pending.rules.slurm_reason import ORDINARY
from diagnostics.slurm.pending.rules.timing import requeue_pause
from diagnostics.slurm.pending.wording.parts import Part, handle_of, parts_of
from diagnostics.slurm.pending.wording.privacy import as_seen
from diagnostics.slurm.pending.wording.queue import holders, place_in_queue, quoted_holders, slurms_estimate
from diagnostics.slurm.pending.wording.steps import next_steps
from diagnostics.viewer import Viewer
from diagnostics.words import age, clip, count, listed, moment

_VERDICTS = {
    Outlook.NEVER: "{who} will never start as submitted",
    Outlook.BLOCKED: "{who} {is} blocked",
    Outlook.UNKNOWN: "{who} may or may not start",
    Outlook.WAITING: "{who} {is} waiting",
}
_SEVERITIES = {Outlook.NEVER: Severity.FAULT, Outlook.WAITING: Severity.NOTICE}
_MOST_OBSTACLES = 6
_MOST_DIAGNOSED = 32
_EARLIER_ENDINGS = {"PREEMPTED": "was preempted", "NODE_FAIL": "lost a node", "BOOT_FAIL": "lost a node"}


def job_findings(subject: str, jobs: Sequence[Job], judge: Judge, viewer: Viewer) -> tuple[Finding, ...]:
    """For the pending records of one job."""
    parts = parts_of(judge.diagnoses(jobs))
    diagnosis, facts = parts[0][0], judge.facts
    job, obstacle = diagnosis.job, as_seen(diagnosis.first, viewer)
    who, where = f"Job {subject}", f"in part {job.id}, " if "+" in job.id else ""
    if "+" not in job.id and any(part[0].first.outlook is not obstacle.outlook for part in parts):
        who = f"Job {clip(handle_of(parts[0], judge), 60)}"
    run = facts.earlier_runs.get(job.id) if job.restarts else None
    if job.restarts and obstacle.cause != "job.held":
        who += f" {_EARLIER_ENDINGS.get(run.state if run else '', 'was requeued')}, and"
    summary = f"{verdict_on(who, obstacle.outlook)}: {where}{obstacle.clause}."
    notes = [_requeued(job, run), *_notes(diagnosis, facts, viewer), _tasks(subject, parts, judge)]
    first = finding((subject,), obstacle, summary, facts, viewer, *notes)
    failed = hostlist.expand(run.node_list) if run and run.state == "NODE_FAIL" else []
    first = replace(
        first,
        next_steps=next_steps(parts, judge, viewer),
        evidence=(*_quoted(job, facts), *first.evidence),
        diagnose=first.diagnose or tuple(failed[:_MOST_DIAGNOSED]),
    )
    return first, *_others(subject, parts, facts, viewer)


def verdict_on(who: str, outlook: Outlook, several: bool = False) -> str:
    return _VERDICTS[outlook].format_map({"who": who, "is": "are" if several else "is"})


def finding(
    subjects: tuple[str, ...], obstacle: Obstacle, summary: str, facts: Facts, viewer: Viewer, *notes: str
) -> Finding:
    """For an obstacle as the viewer may see it."""
    doubt = f"This is not certain: {obstacle.doubt}." if obstacle.doubt and obstacle.stuck else ""
    detail = causes.fill(obstacle.said.detail, obstacle.texts).strip()
    return Finding(
        cause=obstacle.cause,
        subjects=subjects,
        summary=summary,
        detail=" ".join(filter(None, (detail, holders(obstacle, facts, viewer), obstacle.note, doubt, *notes))),
        confidence=obstacle.confidence,
        severity=_SEVERITIES.get(obstacle.outlook, Severity.WARNING),
        outlook=obstacle.outlook,
        evidence=(*obstacle.evidence, *quoted_holders(obstacle, viewer)),
        steps_are_alternatives=True,
        actions=("release",) if obstacle.cause == "job.held" else (),
        diagnose=obstacle.diagnose,
    )


def _others(subject: str, parts: Sequence[Part], facts: Facts, viewer: Viewer) -> list[Finding]:
    diagnosis = parts[0][0]
    rest = [(diagnosis, obstacle) for obstacle in diagnosis.obstacles]
    rest += [(part[0], obstacle) for part in parts[1:] for obstacle in part[0].obstacles if not obstacle.in_queue]
    if diagnosis.first.stuck and diagnosis.first not in diagnosis.own:
        rest += [(diagnosis, option.stuck[0]) for option in diagnosis.other_options if option.stuck]
    told, findings = {as_seen(diagnosis.first, viewer).clause}, []
    for source, found in sorted(rest, key=lambda pair: rank(pair[1].outlook)):
        if (obstacle := as_seen(found, viewer)).clause not in told:
            told.add(obstacle.clause)
            summary = f"Job {source.job.id if len(parts) > 1 else subject}: {obstacle.clause}."
            findings.append(finding((subject,), obstacle, summary, facts, viewer))
    return findings[: _MOST_OBSTACLES - 1]


def _requeued(job: Job, run: EarlierRun | None) -> str:
    if not job.restarts:
        return ""
    again = f"Slurm has put it back in the queue {'once' if job.restarts == 1 else count(job.restarts, 'time')}"
    last = f"Its last run, on {clip(run.node_list, 60)}, ended as {run.state} at {moment(run.end)}. " if run else ""
    return f"{last}{again}, and its script will start from the top."


def _notes(diagnosis: Diagnosis, facts: Facts, viewer: Viewer) -> Iterator[str]:
    job, first = diagnosis.job, diagnosis.first
    if job.admin_comment and not job.priority:
        yield f'An administrator\'s comment on it reads "{clip(job.admin_comment, 300)}".'
    if first.in_queue:
        yield from place_in_queue(job, first, facts, viewer)
    if diagnosis.wait is not first:
        yield holders(diagnosis.wait, facts, viewer)
    if diagnosis.request.time_exempt:
        yield (
            "Its time limit is above what is allowed, yet Slurm lets it pass, as it does when an administrator set it. "
            "If the limit was lowered in the last minute, ask again."
        )
    if not first.stuck:
        for option in [option for option in diagnosis.other_options if option.stuck][:2]:
            yield f"It cannot use {_choice(option.request, job)}: {as_seen(option.stuck[0], viewer).clause}."
        yield slurms_estimate(job, first, facts)
        if job.deadline and (minutes := job.request.min_minutes or job.request.minutes) < units.UNLIMITED:
            yield f"To meet its deadline it must start by {moment(job.deadline - timedelta(minutes=minutes))}."
    yield _on_slurms_reason(diagnosis, facts)


def _choice(chosen: Request, job: Job) -> str:
    """Which of the partitions, QOS and reservations that the job lists."""
    names = {"partition": "partition", "qos": "QOS", "reservation": "reservation"}
    return " with ".join(
        f"{noun} {getattr(chosen, name)}" for name, noun in names.items() if "," in getattr(job.request, name)
    )


def _on_slurms_reason(diagnosis: Diagnosis, facts: Facts) -> str:
    """Says so when Slurm's reason would mislead."""
    reason, first = look_up(diagnosis.job.reason), diagnosis.first
    shows = f'Slurm shows "{clip(diagnosis.job.reason, 100)}"'
    if not reason or first.outlook is Outlook.UNKNOWN:
        return ""
    if first.diagnose and not first.redaction and reason.cause == first.cause:
        return f"{shows}, but no reservation is the cause." if "May be reserved" in diagnosis.job.reason else ""
    if reason.cause == first.cause:
        if first.stuck and reason.outlook in (None, Outlook.WAITING):
            return f"{shows}, as it would for a job that only has to wait."
        return ""
    if first.stuck and reason.code == "None":
        return ""
    if first.stuck:
        return f"{shows}, which {'does not say so' if reason.outlook is first.outlook else 'hides this'}."
    found = [*diagnosis.obstacles, *(obstacle for option in diagnosis.other_options for obstacle in option.obstacles)]
    if reason.cause == "job.nodes-unavailable" and first.in_queue:
        return f"{shows}, but enough of its nodes are in service." if first.held_by and not first.behind else ""
    if reason.code == "BeginTime" and requeue_pause(diagnosis.job, facts):
        return f"{shows}, which is only its short pause after a requeue."
    if reason.cause == "job.reservation" and first.in_queue:
        return ""
    if reason.cause == "job.partition-time-limit" and diagnosis.request.min_minutes:
        return f"{shows}, but backfill may shorten the job as far as its --time-min, and that fits."
    if reason.code in ORDINARY or diagnosis.other_options or any(obstacle.cause == reason.cause for obstacle in found):
        return ""
    return f"{shows}, but that does not stop the job now; a reason can outlast its cause."


def _tasks(subject: str, parts: Sequence[Part], judge: Judge) -> str:
    family = judge.queue.families[parts[0][0].job.family]
    if "_" in subject or "_" not in family[0].id:
        return ""
    suspended = sum(task.suspended for task in family)
    tally: dict[str, int] = {"running": sum(task.active for task in family) - suspended, "suspended": suspended}
    for part in parts:
        word = {Outlook.NEVER: "unable to start", Outlook.UNKNOWN: "uncertain"}.get(part[0].first.outlook)
        word = word or str(part[0].first.outlook)
        tally[word] = tally.get(word, 0) + sum(diagnosis.job.size for diagnosis in part)
    counts = [f"{number:,} {word}" for word, number in tally.items() if number]
    return f"The array has {count(sum(tally.values()), 'task')} left: {listed(counts)}."


def _quoted(job: Job, facts: Facts) -> list[Evidence]:
    """What Slurm says of the job, and what the job asks for."""
    request = job.request
    tested = f", last tested {age(facts.now - job.evaluated)} ago" if job.evaluated else ""
    asked = {
        "Partition": request.partition,
        "Account": request.account,
        "QOS": request.qos,
        "Reservation": request.reservation,
        "TimeLimit": units.clock(request.minutes) if request.minutes < units.UNLIMITED else "UNLIMITED",
        "NumNodes": request.nodes,
        "NumCPUs": request.cpus,
        f"MinMemory{'Node' if request.memory_per == 'node' else request.memory_per.upper()}": f"{request.memory_mb}M",
        **{
            f"TresPer{per.title()}": ",".join(f"{gres.name}:{gres.count}" for gres in request.gres if gres.per == per)
            for per in dict.fromkeys(gres.per for gres in request.gres)
        },
        "Licenses": ",".join(f"{name}:{number}" for name, number in request.licences),
        "Features": request.features,
        "ReqNodeList": request.required,
        "ExcNodeList": request.excluded,
        "Exclusive": request.exclusive,
        "Contiguous": request.contiguous,
        "Dependency": job.dependency,
    }
    return [
        Evidence("squeue", f"{job.id} is {job.state}, reason {clip(job.reason, 300)}{tested}"),
        Evidence("squeue", " ".join(f"{name}={clip(str(value), 100)}" for name, value in asked.items() if value)),
    ]
