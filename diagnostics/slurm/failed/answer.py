"""/why-failed: for one job, an array, or a user's recent jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Finding, Outlook, Report, Severity, Step, Unread
from diagnostics.slurm.client import runs as slurm
from diagnostics.slurm.client.events import has_no_accounting
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, has_slurmdbd, parse_running_config
from diagnostics.slurm.client.runs import Run, latest_runs, parse_accounted, parse_queued
from diagnostics.slurm.client.users import PRIVATE, jobs_are_hidden
from diagnostics.slurm.failed.case import Case, Failure
from diagnostics.slurm.failed.failures import find_failures, look_into, unread_of
from diagnostics.slurm.failed.logs import read_cases
from diagnostics.slurm.failed.record import failed_step, judge
from diagnostics.slurm.failed.running import why_running
from diagnostics.slurm.failed.wording import finding, ran
from diagnostics.slurm.pending.answer import why_pending
from diagnostics.slurm.pending.subject import Subject, parse_subject
from diagnostics.threads import compute
from diagnostics.transport.commands import Output, Transport
from diagnostics.viewer import Private, Viewer
from diagnostics.words import count, listed

RECENT_DAYS = 7
_NO_SUCH = ("Invalid job id", "Invalid user")
_WITHOUT_ACCOUNTING = "steps, memory and CPU use, earlier runs, who cancelled a job and other jobs are unknown"


@dataclass(frozen=True, slots=True)
class _Records:
    runs: list[Run]
    at: datetime
    unread: tuple[Unread, ...]
    accounted: bool


async def why_failed(transport: Transport, subject: str, viewer: Viewer) -> Report:
    """For a job id in any of Slurm's forms and in whatever state, or for a user."""
    asked = parse_subject(subject)
    if asked.job:
        return await _one_job(transport, asked, viewer)
    if not asked.user:
        raise BadInput("Name a job or a user, like 4812, 4812_7 or alice.")
    return await _one_user(transport, asked.user, viewer)


async def _one_job(transport: Transport, asked: Subject, viewer: Viewer) -> Report:
    name = asked.job + asked.component
    records = await _records(*await transport.run([slurm.QUEUED_RUNS(job=asked.job), slurm.RUNS(job=asked.job)]))
    runs = [run for run in records.runs if _may_see(viewer, run)]
    if not runs:
        raise await _no_such_job(transport, asked.job, records, viewer)
    if asked.component and not (runs := [run for run in runs if run.id == name]):
        raise BadInput(f"Job {asked.job} has no part {asked.component}; ask about {asked.job} itself.")
    if len(runs) > 1 and not runs[0].task:  # the parts of a heterogeneous job end together, with their script
        telling = [run for run in runs if run.state in ("NODE_FAIL", "OUT_OF_MEMORY")]
        telling += [run for run in runs if runs[0].state == "COMPLETED" and failed_step(run)]
        runs = (telling or runs)[:1]
    if len(runs) == 1 and runs[0].size == 1:
        report = await _one_run(transport, runs[0], viewer, records.at)
    else:
        report = await _array(transport, name, runs, viewer, records.at)
    return replace(report, unread=tuple(dict.fromkeys(records.unread + report.unread)), read_at=records.at)


async def _one_run(transport: Transport, run: Run, viewer: Viewer, now: datetime) -> Report:
    earlier = await _earlier_failure(transport, run, viewer, now)
    if run.waiting:
        report = await why_pending(transport, run.id, viewer)
        headline = "" if earlier else _waits(run.id, [run])
        # Slurm holds a job that could not be launched, so being back in the queue may not be enough.
        stuck = [each.next_steps for each in report.findings[:1] if each.outlook is not Outlook.WAITING]
        steps = stuck[0] if stuck else (Step("There is no need to submit it again: it is back in the queue."),)
        earlier = [replace(each, next_steps=steps, steps_are_alternatives=bool(stuck)) for each in earlier]
        return replace(report, findings=(*earlier, *report.findings), headline=headline)
    if run.active and run.nodes:
        report = await why_running(transport, run, viewer, now)
        return replace(report, findings=(*report.findings, *earlier))
    siblings = await _siblings(transport, run)
    failures = await find_failures(transport, [run], now, siblings)
    findings = [finding(failure, viewer, f"Job {run.id}") for failure in failures]
    ended = "succeeded" if run.state == "COMPLETED" else f"is {run.state}"
    return Report(
        findings=(*findings, *earlier),
        headline="" if findings else f"Job {run.id} {ended} {ran(run)}".strip() + ".",
        unread=tuple(unread_of(failures, viewer)),
    )


def _waits(name: str, runs: Sequence[Run]) -> str:
    if requeued := next((run for run in runs if run.restarts or run.earlier), None):
        task = f" Ask about a task, such as {requeued.id}, for its earlier run." if requeued.id != name else ""
        return f"Job {name} is back in the queue after a requeue.{task}"
    return f"Job {name} has not failed: it has yet to start."


async def _siblings(transport: Transport, run: Run) -> list[Run]:
    """The rest of its array, to compare a failed task with."""
    if not run.task or run.state == "COMPLETED":
        return []
    outputs = await transport.run([slurm.QUEUED_RUNS(job=run.family), slurm.RUNS(job=run.family)])
    return (await _records(*outputs)).runs


async def _earlier_failure(transport: Transport, run: Run, viewer: Viewer, now: datetime) -> list[Finding]:
    """The last run that a requeue hides. Its log is still there only until the next run starts."""
    if not (earlier := [each for each in run.earlier if each.start and each.state != "RESIZING"]):
        return []
    last = earlier[-1]
    [case] = await read_cases(transport, [last]) if run.waiting else [Case(last)]
    if not (verdict := judge(case)):
        return []
    failure = await look_into(transport, [case], verdict, (), now)
    if failure.verdict.cause == "failure.requeued" and not run.waiting:
        return []
    found = finding(failure, viewer, f"An earlier run of job {run.id}" if run.start else f"Job {run.id}")
    times = "once" if len(earlier) == 1 else f"{len(earlier)} times"
    found = replace(found, detail=f"{found.detail} Slurm has requeued the job {times}.")
    return [found if run.waiting else replace(found, severity=Severity.NOTICE, next_steps=())]


async def _array(transport: Transport, name: str, runs: Sequence[Run], viewer: Viewer, now: datetime) -> Report:
    failures = await find_failures(transport, runs, now)
    total = sum(run.size for run in runs)
    if not failures and all(run.waiting for run in runs):
        report = await why_pending(transport, name, viewer)
        return replace(report, headline=_waits(name, runs))
    findings = []
    for failure in failures:
        size = sum(case.run.size for case in failure.cases)
        tasks = f"All {total:,} tasks" if size == total else f"{size:,} of the {total:,} tasks"
        subject = f"Task {failure.run.id}" if size == 1 else f"{tasks} of job {name}"
        findings.append(finding(failure, viewer, subject, plural=size > 1))
    return Report(
        findings=tuple(findings),
        headline=f"Job {name} has {count(total, 'task')}: {_tally(runs, failures)}.",
        unread=tuple(unread_of(failures, viewer)),
    )


async def _one_user(transport: Transport, user: str, viewer: Viewer) -> Report:
    viewer.require_user(user, Private.PAST_JOBS)
    calls = [slurm.QUEUED_USER_RUNS(user=user), slurm.RECENT_RUNS(user=user, days=str(RECENT_DAYS)), RUNNING_CONFIG()]
    queued, accounted, config = await transport.run(calls)
    if "Invalid user" in queued.stderr:
        raise BadInput(f"The cluster has no user named {user}; give a login name or a job id.")
    records = await _records(queued, accounted)
    runs = [run for run in records.runs if _may_see(viewer, run)]
    if not runs and await jobs_are_hidden(transport, parse_running_config(config), user):
        raise CannotAnswer(f"The jobs of {user} cannot be seen: {PRIVATE}.")
    # Whoever cancels a job of their own knows why it ended.
    failures = await find_failures(transport, [run for run in runs if run.cancelled_by != run.uid], records.at)
    period = f"in the last {RECENT_DAYS} days" if records.accounted else "that the controller remembers"
    jobs = count(sum(run.size for run in runs), "job")
    return Report(
        findings=tuple(_by_cause(failures, viewer)),
        headline=f"{user} has {jobs} {period}{f': {_tally(runs, failures)}' if runs else ''}.",
        unread=tuple(dict.fromkeys((*records.unread, *unread_of(failures, viewer)))),
        read_at=records.at,
    )


def _by_cause(failures: Sequence[Failure], viewer: Viewer) -> Iterator[Finding]:
    """Different work that failed of one cause shares a finding, which tells of the largest group."""
    groups: defaultdict[object, list[Failure]] = defaultdict(list)
    for failure in failures:
        verdict = failure.verdict
        groups[verdict.cause, verdict.wording, verdict.blame, verdict.nodes, failure.run.cancelled_by].append(failure)
    for group in sorted(groups.values(), key=lambda group: -sum(len(failure.cases) for failure in group)):
        ids = [case.run.id for failure in group for case in failure.cases]
        if len(ids) == 1:
            yield finding(group[0], viewer, f"Job {ids[0]}")
            continue
        found = finding(group[0], viewer, count(len(ids), "job"), plural=True)
        yield replace(found, subjects=tuple(ids), detail=f"They are {listed(ids)}. Take {ids[0]}. {found.detail}")


def _tally(runs: Sequence[Run], failures: Sequence[Failure]) -> str:
    failed = {case.run.id for failure in failures for case in failure.cases}
    tally: Counter[str] = Counter()
    for run in runs:
        if run.waiting or run.active:
            tally["waiting" if run.waiting else "running"] += run.size
        elif run.state == "CANCELLED":
            tally["cancelled"] += run.size
        else:
            tally["failed" if run.id in failed or run.state != "COMPLETED" else "passed"] += run.size
    order = ("failed", "cancelled", "passed", "running", "waiting")
    return listed([f"{tally[word]:,} {word}" for word in order if tally[word]])


async def _records(queued: Output, accounted: Output) -> _Records:
    """Either source will do, and what the other would have added is named."""
    in_queue = queued.ok or any(words in queued.stderr for words in _NO_SUCH)
    if not in_queue and not accounted.stdout.strip():
        require(queued)
    unread: tuple[Unread, ...] = () if in_queue else (queued.unread(),)
    if not accounted.ok:
        why = "the cluster keeps none" if has_no_accounting(accounted) else accounted.why
        unread += (Unread("accounting", f"{why}, so {_WITHOUT_ACCOUNTING}"),)
    runs = await compute(lambda: latest_runs(parse_accounted(accounted), parse_queued(queued)))
    return _Records(runs, queued.at, unread, accounted.ok)


def _may_see(viewer: Viewer, run: Run) -> bool:
    in_queue = run.waiting or run.active
    return (viewer.sees_job if in_queue else viewer.sees_past_job)(run.user, run.account)


async def _no_such_job(transport: Transport, job: str, records: _Records, viewer: Viewer) -> Exception:
    if not (viewer.sees(Private.JOBS) and viewer.sees(Private.PAST_JOBS)):
        return viewer.no_such_job(job)
    [output] = await transport.run([RUNNING_CONFIG()])
    config = parse_running_config(output)
    if await jobs_are_hidden(transport, config):
        return CannotAnswer(f"Job {job} is hidden or does not exist: {PRIVATE}.")
    if records.accounted:
        return BadInput(f"Neither Slurm's queue nor its accounting has a job {job}; check the id and the cluster.")
    why = "could not be read" if has_slurmdbd(config) else "is not kept"
    return BadInput(
        f"Job {job} is not in the queue, which drops a job {config.get('MinJobAge', '300 sec')} after it ends, and "
        f"accounting {why}; paste the end of its log into explain."
    )
