"""A job that has not ended: whether it is getting anywhere."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Blame, Confidence, Finding, Report, Severity, Step, Unread
from diagnostics.slurm.client import units
from diagnostics.slurm.client.nodes import NODES, Node, parse_nodes
from diagnostics.slurm.client.runs import Run
from diagnostics.slurm.failed.case import Case
from diagnostics.slurm.failed.logs import read_cases, unread_in
from diagnostics.slurm.failed.record import failed_step
from diagnostics.slurm.failed.wording import first_error_sentence
from diagnostics.transport.commands import NUMBER, Command, Transport, Unreachable
from diagnostics.viewer import Viewer
from diagnostics.words import age

# sstat answers only a job's owner and root. So the processes below the job's slurmstepd are looked at twice.
ACTIVITY = Command(
    "failed.job-activity",
    r"""pgrep -x slurmd >/dev/null || { echo "other users' processes are not visible" >&2; exit 1; }
    steps=$(pgrep -f "^slurmstepd: \[$job\.")
    sample() { cat /proc/[0-9]*/stat 2>/dev/null | sed 's/ (.*) / /' | awk -v steps="$(echo $steps)" '
      { state[$1] = $2; parent[$1] = $3; ticks[$1] = $13 + $14 + $15 + $16 }
      END {
        split(steps, list, " "); for (i in list) step[list[i]] = 1
        for (pid in parent) {
          for (above = parent[pid]; above > 1 && !(above in step); ) above = parent[above]
          if (above in step) { total += ticks[pid]; all++; blocked += state[pid] == "D" }
        }
        print total + 0, all + 0, blocked + 0 }'; }
    sample; sleep 1; sample""",
    {"job": NUMBER},
    label="the job's processes",
    seconds=10,
)

_MOST_SAMPLED = 8
_TICKS_A_SECOND = 100
_PROLOG = timedelta(minutes=1)
_BOOTING = timedelta(minutes=15)
_CLEANING_UP = timedelta(minutes=2)
_QUIET = timedelta(minutes=10)
_QUIET_AND_NEVER_BUSY = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class Activity:
    cpu_seconds: float  # so far, of the processes that are alive and the children that they have waited for
    busy_cpus: float  # in the second that was watched
    launched: bool  # the node that is to run the script has a process of the job
    blocked: bool  # a process was in uninterruptible sleep at both looks
    all_answered: bool  # of the nodes that were asked; otherwise the work may go on out of sight

    @property
    def is_busy(self) -> bool:
        return self.busy_cpus > 0.02


async def why_running(transport: Transport, run: Run, viewer: Viewer, now: datetime) -> Report:
    [shown], [case] = await asyncio.gather(
        transport.run([NODES(nodes=hostlist.fold(run.nodes))]), read_cases(transport, [run])
    )
    nodes = {node.name: node for node in parse_nodes(shown)}
    started = run.state == "RUNNING" and run.reason != "Prolog" and not any(node.silent for node in nodes.values())
    activity, unread = await _read_activity(transport, run) if started else (None, ())
    unread = (*unread_in(case, viewer), *unread) if started and not _in_prolog(case, activity) else ()
    findings = tuple(_troubles(case, nodes, activity, viewer, now))
    return Report(
        findings=findings,
        headline="" if findings else _progress(case, activity, now),
        unread=unread if shown.ok else (shown.unread(), *unread),
        read_at=now,
    )


def _troubles(
    case: Case, nodes: Mapping[str, Node], activity: Activity | None, viewer: Viewer, now: datetime
) -> Iterator[Finding]:
    run = case.run
    elapsed = now - (run.start or now)
    look = Step("Ask why-node about its nodes, or tell an administrator.")
    if silent := tuple(name for name, node in nodes.items() if node.silent):
        detail = "Slurm ends or requeues the job if the node stays silent for SlurmdTimeout."
        yield _stalled(run, "silent", elapsed, detail, look, silent)
    elif _in_prolog(case, activity) and elapsed > _PROLOG:
        detail = f"The prolog is the site's script, which runs on {hostlist.brief(run.nodes)} before each job."
        yield _stalled(run, "prolog", elapsed, detail, look, run.nodes)
    elif run.state == "CONFIGURING" and elapsed > _BOOTING:
        yield _stalled(run, "booting", elapsed, "", look, run.nodes)
    elif run.state == "COMPLETING" and run.end and now - run.end > _CLEANING_UP:
        yield _stalled(run, "completing", now - run.end, "An epilog hangs, or a process will not die.", look, run.nodes)
    elif case.complaint == "failure.step-request" and elapsed > _PROLOG and not (activity and activity.is_busy):
        detail = "Its srun keeps trying to start a step. It waits until other steps end, or for ever if none runs."
        yield cause(case.complaint).finding(
            [run.id], "waiting", {"job": f"Job {run.id}"}, detail=detail, blame=Blame.JOB, confidence=Confidence.LIKELY
        )
    elif activity and _is_hung(case, activity, now):
        detail = f"{_output(case, now)} {_cpu(activity)}"
        if case.error and not case.error.weak:
            detail += f" {first_error_sentence(case, viewer)}"
        cancel = Step("If it is not waiting on purpose, cancel it.", f"scancel {run.id}", run_as=run.user)
        yield replace(_stalled(run, "idle", elapsed, detail, cancel), confidence=Confidence.LIKELY)
    limit, used = timedelta(minutes=run.minutes), _used(run, now)
    if run.state == "RUNNING" and limit - used < min(max(limit / 10, timedelta(minutes=1)), timedelta(hours=2)):
        longer = f"scontrol update JobId={run.id} TimeLimit={units.clock(2 * run.minutes)}"
        yield cause("failure.time-limit").finding(
            [run.id],
            "near",
            {"job": f"Job {run.id}", "left": age(limit - used)},
            detail=f"It has run for {age(used)} of its {units.span(run.minutes)}.",
            severity=Severity.WARNING,
            blame=Blame.JOB,
            next_steps=(Step("If it needs longer, an operator can raise its limit.", longer, run_as="root"),),
        )


def _used(run: Run, now: datetime) -> timedelta:
    """How long it has run. Time for which it was suspended does not count against its limit."""
    elapsed = now - (run.start or now)
    if run.due and run.minutes < units.UNLIMITED:
        return min(elapsed, timedelta(minutes=run.minutes) - (run.due - now))  # preemption brings its end forward
    return elapsed


def _stalled(run: Run, wording: str, span: timedelta, detail: str, step: Step, nodes: Sequence[str] = ()) -> Finding:
    """A prolog or an epilog runs on every node of the job, so it accuses a node only if there is just one."""
    blamed = tuple(nodes) if wording == "silent" or len(nodes) == 1 else ()
    return cause("failure.stalled").finding(
        [run.id],
        wording,
        {"job": f"Job {run.id}", "span": age(span), "nodes": hostlist.brief(nodes)},
        detail=detail,
        next_steps=(step,),
        blame=Blame.NODE if nodes else Blame.UNKNOWN,
        blamed_nodes=blamed,
        diagnose=tuple(nodes[:_MOST_SAMPLED]),
    )


def _in_prolog(case: Case, activity: Activity | None) -> bool:
    """Slurm says so only with PrologFlags=Alloc. Otherwise the job is RUNNING, without a process or a log."""
    no_log = case.log is not None and not any(file.modified for file in case.log.files)
    return case.run.reason == "Prolog" or (no_log and activity is not None and not activity.launched)


def _quiet_for(case: Case, now: datetime) -> timedelta | None:
    written = [file.modified for file in case.log.files if file.modified] if case.log else []
    return now - max(written) if written else None


def _is_hung(case: Case, activity: Activity, now: datetime) -> bool:
    """An interactive job idles whenever its user does."""
    quiet = _quiet_for(case, now)
    if quiet is None or not activity.launched or activity.is_busy or not activity.all_answered:
        return False
    never_busy = activity.cpu_seconds < 0.01 * (now - (case.run.start or now)).total_seconds()
    return quiet > (_QUIET_AND_NEVER_BUSY if never_busy or activity.blocked else _QUIET)


def _progress(case: Case, activity: Activity | None, now: datetime) -> str:
    run = case.run
    state = "in its prolog" if _in_prolog(case, activity) else run.state.lower().replace("_", " ")
    limit = f" of its {units.span(run.minutes)}" if run.minutes < units.UNLIMITED else ""
    used = f", and has used {age(_used(run, now))}{limit}" if run.start and run.state != "SUSPENDED" else ""
    step = failed_step(run)
    parts = [
        f"Job {run.id} has not ended: it is {state} on {hostlist.brief(run.nodes)}{used}.",
        _output(case, now),
        _cpu(activity) if activity and activity.launched else "",
        f"Its step {step.id} ended as {step.state}." if step else "",
    ]
    return " ".join(filter(None, parts))


def _output(case: Case, now: datetime) -> str:
    if (quiet := _quiet_for(case, now)) is None:
        return ""
    empty = case.log and not any(file.size for file in case.log.files)
    return f"It has written nothing in {age(quiet)}." if empty else f"It last wrote to its log {age(quiet)} ago."


def _cpu(activity: Activity) -> str:
    if activity.is_busy:
        return f"It is using {activity.busy_cpus:.1f} CPUs."
    if not activity.all_answered:
        return ""
    waiting = ", and a process waits for a disk or a file server" if activity.blocked else ""
    return f"It is using no CPU{waiting}."


async def _read_activity(transport: Transport, run: Run) -> tuple[Activity | None, tuple[Unread, ...]]:
    """None unless the node that runs the script answered."""

    async def one(node: str) -> list[int] | Unread:
        """CPU ticks, processes and blocked processes, at the first look and then at the second."""
        try:
            [output] = await transport.run([ACTIVITY(job=run.number)], node)
        except Unreachable as error:
            return Unread(f"the job's processes on {node}", str(error))
        numbers = [int(word) for word in output.stdout.split() if word.isdecimal()]
        return numbers if output.ok and len(numbers) == 6 else output.unread()

    first, *rest = await asyncio.gather(*map(one, run.nodes[:_MOST_SAMPLED]))
    if isinstance(first, Unread):
        return None, (first,)
    samples = [first, *(each for each in rest if not isinstance(each, Unread))]
    before, _, _, after, _, _ = map(sum, zip(*samples, strict=True))
    blocked = any(sample[2] and sample[5] for sample in samples)
    unread = tuple(each for each in rest if isinstance(each, Unread))
    activity = Activity(
        cpu_seconds=after / _TICKS_A_SECOND,
        busy_cpus=abs(after - before) / _TICKS_A_SECOND,
        launched=bool(first[4]),
        blocked=blocked,
        all_answered=not unread,
    )
    return activity, unread[:1]
