"""Puts a verdict into words. Whatever comes from a job's log is shown only to a viewer who may read that log."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Blame, Evidence, Finding, Severity, Step
from diagnostics.slurm.client import units
from diagnostics.slurm.client.runs import FAILURES, Run
from diagnostics.slurm.failed import fixes, same_work
from diagnostics.slurm.failed.case import Case, Context, Failure, Verdict
from diagnostics.slurm.failed.last_words import last_lines
from diagnostics.slurm.failed.record import busy_cpus, failed_step, fatal_signal, peak_mb, place_of
from diagnostics.slurm.failed.witnesses import may_explain, suspects
from diagnostics.slurm.node_reasons import OWN_PREFIX
from diagnostics.viewer import Private, Viewer
from diagnostics.words import age, clip, count, moment

_PREEMPTOR_STARTS = timedelta(minutes=5)
_LAST_LINES = 5
_TOO_MANY_TO_COUNT = 100  # the errors of so many ranks do not fit in what is read of a log
_SPOOLED = re.compile(r"\S*/slurm_script")


def finding(failure: Failure, viewer: Viewer, subject: str, plural: bool = False) -> Finding:
    """`subject` starts a sentence, as in `Job 12` or `3 of the 9 tasks of job 12`."""
    run, verdict, context = failure.run, failure.verdict, failure.context
    error = failure.cases[0].error
    values = {
        "job": subject,
        "subject": subject[0].lower() + subject[1:],
        "was": "were" if plural else "was",
        "canceller": _canceller(run, context),
        "what": error.what if error else "",
    }
    exact = verdict.from_log and error and error.what and not plural and "known" in cause(verdict.cause).says
    wording = "known" if exact else verdict.wording
    found = cause(verdict.cause).finding([], wording, values)
    summary = found.summary
    if verdict.blame is Blame.NODE:
        culprit = hostlist.brief(verdict.nodes) or (f"one of {hostlist.brief(run.nodes)}" if run.nodes else "a node")
        summary = f"{subject} failed because of {culprit}, not {'their' if plural else 'its'} code."
    elif run.state == "COMPLETED" and not plural and verdict.wording != "step":
        step = cause(verdict.cause).finding([], wording, values | {"job": "one of its steps"})
        summary = f"{subject} shows as COMPLETED, but {step.summary}"
    in_service = [node for node in verdict.nodes if node in context.nodes and not context.nodes[node].taken_out]
    unsure = verdict.blame in (Blame.UNKNOWN, Blame.NODE) or _all_on_one_node(failure)
    return replace(
        found,
        subjects=tuple(case.run.id for case in failure.cases),
        summary=summary,
        detail=" ".join(_sentences(failure, viewer)),
        confidence=verdict.confidence,
        blame=verdict.blame,
        blamed_nodes=verdict.nodes,
        drain_reason=OWN_PREFIX + cause(verdict.cause).title if in_service else "",
        severity=Severity.WARNING if run.state == "COMPLETED" and not in_service else found.severity,
        evidence=tuple(_evidence(failure, viewer)),
        next_steps=_steps(failure) or found.next_steps,
        diagnose=verdict.nodes or (suspects(failure.cases[0])[:8] if unsure else ()),
    )


def ran(run: Run) -> str:
    """`after 5 min on node01, at ...`"""
    when = f"at {moment(run.end)}" if run.end else ""
    where = f"on {hostlist.brief(run.nodes)}" if run.nodes else ""
    after = f"after {age(run.elapsed)}" if run.elapsed else ""
    return ", ".join(filter(None, [f"{after} {where}".strip(), when]))


def _canceller(run: Run, context: Context) -> str:
    if run.cancelled_by == run.uid:
        return f"the owner, {run.user}"
    return "root" if run.cancelled_by == "0" else context.canceller or f"uid {run.cancelled_by}"


def _sentences(failure: Failure, viewer: Viewer) -> Iterator[str]:
    case, run, verdict = failure.cases[0], failure.run, failure.verdict
    if verdict.from_log and verdict.cause != "failure.node-failure":
        yield first_error_sentence(case, viewer)
    elif verdict.cause in ("failure.unknown", case.complaint) or verdict.wording == "hung":
        if case.last_line and viewer.reads_logs_of(run.user):
            yield f"Its log ends: “{case.last_line}”."
    elif verdict.blame is Blame.NODE and verdict.cause != "failure.node-failure":
        yield f"{cause(verdict.cause).title}."
    yield from _numbers(failure, viewer)
    sees_nodes = viewer.sees(Private.NODES) and viewer.sees(Private.EVENTS)
    if verdict.witness and (sees_nodes or not verdict.witness.is_about_the_node):
        yield verdict.witness.sentence
    yield _ending(run, verdict, f"Job {run.id}" if len(failure.cases) > 1 else "It")
    if not viewer.sees(Private.NODES):
        return
    if _all_on_one_node(failure):
        yield f"All of them ran on {run.node_list}, but nothing shows that they would pass elsewhere."
    if verdict.nodes:
        yield from _since(failure)
    elif verdict.blame is Blame.UNKNOWN:
        yield from _doubts(failure)
    elif fault := next((each for each in failure.context.faults if may_explain(each.cause, case, verdict)), None):
        yield _aside(fault)


def first_error_sentence(case: Case, viewer: Viewer) -> str:
    error, run = case.error, case.run
    assert error
    host = hostlist.fold(place_of(run, error)) if len(run.nodes) > 1 else ""
    where = " ".join(filter(None, [f"rank {error.rank}" if error.rank is not None else "", host and f"on {host}"]))
    where = where if error.followers or host else ""
    least = "At least " if error.followers >= _TOO_MANY_TO_COUNT else ""
    followed = f" {least}{count(error.followers, 'other rank')} failed after it." if error.followers else ""
    opening = f"The first error{f' ({where})' if where else ''}"
    if error.weak and error.cause == "failure.network":
        opening, followed = "The log shows no first cause, only its effect", ""
    if viewer.reads_logs_of(run.user):
        return f"{opening}: “{clip(_SPOOLED.sub('the script', error.line), 240)}”.{followed}"
    what = f"{opening}: {error.what}." if error.what else f"{opening} is in its log."
    return f"{what}{followed} Why-failed quotes the line to its owner and to operators."


def _numbers(failure: Failure, viewer: Viewer) -> Iterator[str]:
    case, run, verdict = failure.cases[0], failure.run, failure.verdict
    sigkill = verdict.cause == "failure.killed" and fatal_signal(run) == signal.SIGKILL
    if (verdict.cause == "failure.out-of-memory" or sigkill) and run.memory_mb:
        peak, each = peak_mb(run), " on each node" if len(run.nodes) > 1 else ""
        seen = f", and was last seen using {units.size(peak)}" if peak else ""
        yield f"It had {units.size(run.memory_mb)} of memory{each}{seen}."
        if verdict.from_log and run.state == "FAILED" and not fatal_signal(run) and 0 < peak < run.memory_mb // 2:
            yield "It was refused memory far below that, so also check the size that it asked for, and ulimit -v."
    if sigkill:
        yield "SIGKILL often comes from the kernel's out-of-memory killer, but nothing that I could read shows that."
    if run.state == "TIMEOUT":
        yield _use_of_time(run, verdict)
    if verdict.cause == "failure.preempted" and (other := _preemptor(run, failure.context)):
        if viewer.sees_past_job(other.user, other.account):
            rank = f"QOS {other.qos}" if other.qos != run.qos else f"partition {other.partition}"
            yield f"{other.user}'s job {other.id} ({rank}) took its place."
        else:
            yield "Another user's job took its place."
    if verdict.cause == "failure.output-file" and case.log and viewer.reads_logs_of(run.user):
        yield from (f"It was to write {clip(file.path, 200)}." for file in case.log.files if not file.modified)
    if verdict.cause == "failure.cancelled" and verdict.wording == "job":
        yield "The record does not say by whom."
    if verdict.cause == "failure.cancelled" and run.cancelled_by == "0":
        yield "That may be an administrator, or a script of the site."
    error = case.error if run.state in ("TIMEOUT", "CANCELLED") else None
    if error and not error.weak and error.cause not in ("failure.time-limit", "failure.cancelled", verdict.cause):
        yield f"Its log shows an error before that. {first_error_sentence(case, viewer)}"


def _use_of_time(run: Run, verdict: Verdict) -> str:
    limit = f"Its limit was {units.span(run.minutes)}" if run.minutes < units.UNLIMITED else "It reached its limit"
    if verdict.cause != "failure.time-limit":
        return "It did not exit after that, and ran into its time limit."
    if (busy := busy_cpus(run)) is None:
        return f"{limit}. No CPU time is on record, so I cannot tell whether it was working or hung."
    if verdict.wording == "hung":
        seconds = timedelta(seconds=busy * run.elapsed.total_seconds())
        return f"{limit}, and it used {age(seconds)} of CPU time, so more time is unlikely to help."
    return f"{limit}, and it kept {busy:.1f} of its {count(run.cpus, 'CPU')} busy." if run.cpus else f"{limit}."


def _preemptor(run: Run, context: Context) -> Run | None:
    """Slurm does not record it: the first job of another QOS or partition to start on its nodes."""
    later = [
        other
        for other in context.runs
        if run.end and other.start and timedelta(seconds=-1) <= other.start - run.end <= _PREEMPTOR_STARTS
        if (other.qos, other.partition) != (run.qos, run.partition) and set(other.nodes) & set(run.nodes)
    ]
    return min(later, key=lambda other: other.start.timestamp() if other.start else 0, default=None)


def _ending(run: Run, verdict: Verdict, name: str) -> str:
    step = failed_step(run)
    if not run.start and run.submitted:
        return f"{name} never started, and left the queue {ran(run)}."
    how = ""
    if run.state in ("FAILED", "COMPLETED") and verdict.cause != "failure.output-file":
        status = run.exit.status or (step.exit if step else run.step_exit).status
        number = fatal_signal(run)
        how = f"on {signal.Signals(number).name}" if number else f"with exit code {status}" if status else ""
    if run.state == "COMPLETED":
        return " ".join(filter(None, [f"Step {step.id}" if step else "The step", "ended", how])) + (
            ", and the script went on."
        )
    return " ".join(filter(None, [name, "ended", how or ("" if run.end else f"as {run.state}"), ran(run)])) + "."


def _since(failure: Failure) -> Iterator[str]:
    run, context = failure.run, failure.context
    for name in failure.verdict.nodes[:2]:
        if not (node := context.nodes.get(name)):
            continue
        if node.out:
            yield f"{name} is now {node.state}."
            continue
        own = {case.run.id for case in failure.cases}
        later = [
            other
            for other in {each.id: each for each in context.runs}.values()
            if name in other.nodes and other.id not in own and other.end and run.end and other.end > run.end
        ]
        failed = [other for other in later if other.state in FAILURES]
        users = count(len({other.user for other in failed}), "user")
        passed = sum(other.state == "COMPLETED" for other in later)
        record = f" Since then {count(len(failed), 'job')} of {users} failed there, and {passed:,} passed."
        yield f"{name} is in service.{record if failed else ''}"


def _doubts(failure: Failure) -> Iterator[str]:
    run, context = failure.run, failure.context
    passes = [other for other in same_work.runs_like(run, context.runs) if other.state == "COMPLETED"]
    if passes and not run.task and run.state != "COMPLETED":
        yield f"The same command passed as job {passes[-1].id} on {hostlist.brief(passes[-1].nodes)}."
    yield from map(_aside, context.faults[:1])
    if context.passed:
        yield f"A probe of {hostlist.brief(context.passed)} finds no fault now."


def _all_on_one_node(failure: Failure) -> bool:
    cases, verdict = failure.cases, failure.verdict
    places = {case.run.nodes for case in cases}
    return verdict.doubts_nodes and not verdict.nodes and len(cases) >= 5 and [len(each) for each in places] == [1]


def _aside(fault: Finding) -> str:
    said = f"{hostlist.brief(fault.subjects)}: {cause(fault.cause).title}." if fault.private else fault.summary
    return f"A probe finds a fault that I cannot tie to this failure. {said}"


def _steps(failure: Failure) -> tuple[Step, ...]:
    """Empty where the catalogue's advice is the best that there is."""
    cases, verdict, context = failure.cases, failure.verdict, failure.context
    if verdict.blame is Blame.NODE and not verdict.nodes and verdict.cause != "failure.node-failure":
        return (Step("Ask why-node about its nodes, and submit it again with --exclude for the one at fault."),)
    if verdict.blame is Blame.NODE:
        out = all(name in context.nodes and context.nodes[name].taken_out for name in verdict.nodes)
        return (fixes.resubmit(cases, dropped=["nodelist"]) if out else fixes.without_nodes(cases, verdict.nodes),)
    if verdict.blame is Blame.CLUSTER and verdict.witness:
        return (Step("Tell the administrators, and submit it again once that is mended."),)
    if verdict.cause == "failure.out-of-memory":
        return (fixes.more_memory(cases, context.ceilings),)
    if verdict.cause == "failure.time-limit":
        advice = {
            "hung": Step("Find what it waited for: input, a lock, a server or another rank."),
            "step": Step("Raise or remove the --time of that srun."),
        }
        return (advice.get(verdict.wording) or fixes.more_time(cases, context.ceilings),)
    if verdict.cause == "failure.killed" and fatal_signal(failure.run) not in (0, signal.SIGKILL):
        return (Step("Look for what sent the signal: kill or timeout in its script, --signal, or scancel."),)
    if verdict.wording == "dependency":
        return (Step("Ask why-failed about the job that it depended on, and then submit both again."),)
    if verdict.wording == "by" and failure.run.cancelled_by == failure.run.uid:
        return (Step("If that was not meant, look for scancel in the job's script and its workflow, or a Ctrl-C."),)
    if verdict.wording == "by":
        whom = "the administrators" if failure.run.cancelled_by == "0" else _canceller(failure.run, context)
        return (Step(f"Ask {whom} why, before you submit it again."),)
    if verdict.wording == "exit":
        return (Step("Ask why-failed with its id, or paste the end of its output and error files."),)
    if verdict.wording == "unread":
        return (Step("Ask about one of them by its id."),)
    return ()


def _evidence(failure: Failure, viewer: Viewer) -> Iterator[Evidence]:
    case, run, witness = failure.cases[0], failure.run, failure.verdict.witness
    if viewer.reads_logs_of(run.user) and case.log:
        if case.error and failure.verdict.from_log:
            yield Evidence("the first error in its log", case.error.line)
        for file in case.log.files:
            if masked := last_lines(file.text)[-_LAST_LINES:]:
                yield Evidence(f"the end of {file.path}", "\n".join(clip(line, 300) for line in masked))
    if witness and not viewer.hidden:
        yield from witness.evidence
    rows = [f"{each.id} {each.state} {each.exit} {each.node_list}" for each in (*run.earlier[-5:], run)]
    odd = [step for step in run.steps if step.state != "COMPLETED"][:6]
    rows += [f"{run.id}.{step.id} {step.state} {step.exit} {step.node_list}" for step in odd]
    yield Evidence("Slurm's record (job, state, exit code, nodes)", "\n".join(clip(row, 200) for row in rows))
