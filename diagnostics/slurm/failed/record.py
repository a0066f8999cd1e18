"""Judges one run from Slurm's record of it and the first error in its log."""

import re
import signal
from dataclasses import replace
from datetime import timedelta

from diagnostics.findings import Blame, Confidence
from diagnostics.signatures.first_error import FirstError
from diagnostics.slurm.client.job_logs import Access
from diagnostics.slurm.client.runs import FAILURES, Exit, JobStep, Run
from diagnostics.slurm.failed.case import Case, Verdict

OUTPUT_WOULD_NOT_OPEN = Exit(0, 53)  # no signal, but the low bits of Slurm's error 4021

_SIGNALS: dict[int, str] = {
    signal.SIGILL: "failure.illegal-instruction",
    **dict.fromkeys((signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGABRT), "failure.crash"),
    **dict.fromkeys((signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP), "failure.killed"),
}
_SHELL_STATUSES = {126: "failure.permission", 127: "failure.not-found"}
# A node can cause these, but the job is the likelier culprit until a witness says otherwise.
_USUALLY_THE_JOB = frozenset(
    f"failure.{name}"
    for name in ("not-found", "permission", "output-file", "illegal-instruction", "disk-full", "crash", "launch")
) | {"failure.container"}
_SLURMS_OWN = frozenset({"failure.time-limit", "failure.cancelled", "failure.preempted", "failure.node-failure"})
_IDLE_CPUS = 0.03
_LONG_ENOUGH = timedelta(seconds=45)  # to tell an idle job from one that was starting


def went_wrong(run: Run) -> bool:
    """Whether there may be something to explain. A step that was only cancelled needs the log to tell."""
    return run.state in FAILURES or run.state == "CANCELLED" or (run.state == "COMPLETED" and bool(_bad_exits(run)))


def judge(case: Case) -> Verdict | None:
    """None if the run did not fail."""
    run, error = case.run, case.error
    if run.state in ("NODE_FAIL", "BOOT_FAIL"):
        return _node_failure(run, error)
    if run.state == "PREEMPTED":
        return Verdict(cause="failure.preempted", blame=Blame.CLUSTER)
    if run.state == "DEADLINE":
        return Verdict(cause="failure.deadline", blame=Blame.JOB)
    if run.state == "REQUEUED":
        return _requeued(run, error)
    if not went_wrong(run):
        return None
    if run.state == "CANCELLED":
        return _cancelled(run)
    if error and error.blame is Blame.NODE and not error.needs_witness and error.cause != "failure.node-failure":
        return from_log(run, error)
    if _killed_for_memory(case):
        in_log = error is not None and error.cause == "failure.out-of-memory"
        return Verdict(cause="failure.out-of-memory", blame=Blame.JOB, from_log=in_log)
    if run.state == "TIMEOUT":
        return _timed_out(case)
    if run.state == "COMPLETED" and not failed_step(run) and not (run.step_exit.status or _step_timed_out(case)):
        return None if run.steps or run.step_exit.signal in (signal.SIGTERM, signal.SIGKILL) else _exited(case)
    return _exited(case)


def from_log(run: Run, error: FirstError) -> Verdict:
    confidence = Confidence.POSSIBLE if error.weak else Confidence.CONFIRMED
    if error.cause == "failure.node-failure":
        return replace(_node_failure(run, error), from_log=True)
    if error.blame is Blame.NODE and not error.needs_witness:
        return Verdict(cause=error.cause, blame=Blame.NODE, from_log=True, nodes=place_of(run, error))
    # A full disk that asks for no witness is a quota, which is the same on every node.
    doubts = error.needs_witness or error.weak or error.blame is Blame.UNKNOWN
    doubts = doubts or error.cause in _USUALLY_THE_JOB - {"failure.disk-full"}
    blame = Blame.UNKNOWN if error.needs_witness else error.blame
    if (error.needs_witness or error.weak) and error.cause in _USUALLY_THE_JOB:
        blame = Blame.JOB
    return Verdict(cause=error.cause, blame=blame, confidence=confidence, from_log=True, doubts_nodes=doubts)


def place_of(run: Run, error: FirstError | None) -> tuple[str, ...]:
    """The one node on which the error happened, if that is known. A log may give a node's name with its domain."""
    host = error.host.partition(".")[0] if error and error.host else ""
    return run.nodes if len(run.nodes) == 1 else tuple(node for node in run.nodes if node.partition(".")[0] == host)


def failed_step(run: Run) -> JobStep | None:
    """The first of its srun steps to fail. One that was still running when the script ended is only CANCELLED."""
    failed = [
        step
        for step in run.steps
        if step.id not in ("batch", "extern", "interactive")
        and (step.state in FAILURES or _SIGNALS.get(_signal(step.exit)) not in (None, "failure.killed"))
    ]
    return min(failed, key=lambda step: step.end.timestamp() if step.end else 0, default=None)


def fatal_signal(run: Run) -> int:
    """The signal that ended the script, its last command or its failed step; 0 if none did."""
    step = failed_step(run)
    return _signal(run.exit) or _signal(step.exit if step else run.step_exit)


def busy_cpus(run: Run) -> float | None:
    """How many CPUs it kept busy on average. None where the site does not measure that."""
    seconds = sum(step.cpu_seconds for step in run.steps)
    busy = seconds / (run.elapsed.total_seconds() or 1)
    return busy if busy > _IDLE_CPUS or any(step.peak_mb for step in run.steps) else None


def was_idle(run: Run) -> bool:
    busy = busy_cpus(run)
    return busy is not None and busy < _IDLE_CPUS and run.elapsed >= _LONG_ENOUGH


def peak_mb(run: Run) -> int:
    return max((step.peak_mb for step in run.steps), default=0)


def _bad_exits(run: Run) -> list[Exit]:
    steps = [step for step in run.steps if step.id != "extern" or step.state == "OUT_OF_MEMORY"]
    exits = [step.exit or Exit(1) for step in steps if step.exit or step.state in FAILURES]
    return [*exits, run.step_exit] if run.step_exit else exits


def _signal(ending: Exit) -> int:
    """A shell reports a child's signal as 128 more."""
    number = ending.signal or ending.status - 128
    return number if number in _SIGNALS else 0


def _killed_for_memory(case: Case) -> bool:
    """OverMemoryKill leaves no state of its own: only SIGKILL, a line in the log, and a peak above the limit."""
    run, error = case.run, case.error
    if "OUT_OF_MEMORY" in (run.state, *(step.state for step in run.steps)):
        return True
    killed = [step for step in run.steps if _signal(step.exit) == signal.SIGKILL]
    if run.state != "TIMEOUT" and any(step.peak_mb > run.memory_mb > 0 for step in killed):
        return True
    sigkill = bool(killed) or signal.SIGKILL in (_signal(run.exit), _signal(run.step_exit))
    return sigkill and error is not None and error.cause == "failure.out-of-memory" and not error.weak


def _step_timed_out(case: Case) -> bool:
    return case.error is not None and case.error.cause == "failure.time-limit"


def _node_failure(run: Run, error: FirstError | None) -> Verdict:
    named = error if error and error.cause == "failure.node-failure" else None
    nodes = (run.failed_node,) if run.failed_node else place_of(run, named)
    wording = "boot" if run.state == "BOOT_FAIL" else "job"
    return Verdict(cause="failure.node-failure", blame=Blame.NODE, wording=wording, nodes=nodes)


def _requeued(run: Run, error: FirstError | None) -> Verdict:
    """Slurm records a failed launch, some preemptions and `scontrol requeue` alike."""
    if error and error.cause == "failure.preempted":
        return Verdict(cause=error.cause, blame=Blame.CLUSTER)
    return Verdict(cause="failure.requeued", blame=Blame.UNKNOWN, doubts_nodes=True)


def _cancelled(run: Run) -> Verdict:
    if not run.cancelled_by and run.reason == "DependencyNeverSatisfied":
        return Verdict(cause="failure.cancelled", blame=Blame.JOB, wording="dependency")
    if run.cancelled_by:
        return Verdict(cause="failure.cancelled", blame=Blame.PERSON, wording="by")
    # Accounting names nobody for Slurm's own cancellation, but on 26.05 a reconfigure also erases the name.
    if not run.start and re.search(r" (?:-d|--dependency)", run.submit_line):
        return Verdict(cause="failure.cancelled", blame=Blame.JOB, wording="dependency", confidence=Confidence.LIKELY)
    return Verdict(cause="failure.cancelled", blame=Blame.PERSON, confidence=Confidence.LIKELY)


def _timed_out(case: Case) -> Verdict:
    """When one rank dies the others may wait for it, spinning or not, until the time is up."""
    run, error = case.run, case.error
    fatal = error and not error.weak and error.cause not in _SLURMS_OWN
    if error and fatal and error.rank is not None and (was_idle(run) or not failed_step(run)):
        return replace(from_log(run, error), confidence=Confidence.LIKELY)
    if case.complaint == "failure.step-request":  # srun waits for ever for what its job does not hold
        return Verdict(cause=case.complaint, blame=Blame.JOB, confidence=Confidence.LIKELY)
    if was_idle(run):
        return Verdict(cause="failure.time-limit", blame=Blame.JOB, wording="hung", doubts_nodes=True)
    return Verdict(cause="failure.time-limit", blame=Blame.JOB)


def _exited(case: Case) -> Verdict:
    run, error = case.run, case.error
    if _never_opened_output(case):
        return Verdict(cause="failure.output-file", blame=Blame.JOB, doubts_nodes=True)
    step = failed_step(run)
    if (step and step.state == "TIMEOUT") or _step_timed_out(case):
        return Verdict(cause="failure.time-limit", blame=Blame.JOB, wording="step")
    if step and step.state == "NODE_FAIL":
        return _node_failure(run, error)
    by_signal = _SIGNALS.get(fatal_signal(run))
    # A script goes on after a command that is missing, so such a line does not explain a later crash.
    grumble = error and error.cause in _SHELL_STATUSES.values() and by_signal not in (None, "failure.killed")
    if error and not error.weak and not grumble:
        return from_log(run, error)
    status = run.exit.status or (step.exit if step else run.step_exit).status
    if cause := by_signal or _by_status(case, status):
        blame = Blame.JOB if cause in _USUALLY_THE_JOB else Blame.UNKNOWN
        in_log = error is not None and error.cause == cause
        by_status = Confidence.LIKELY if in_log or run.reason is not None else Confidence.POSSIBLE
        confidence = Confidence.CONFIRMED if by_signal else by_status
        return Verdict(cause=cause, blame=blame, confidence=confidence, from_log=in_log, doubts_nodes=True)
    busy = case.complaint == "failure.step-request"
    if error and not busy and error.cause not in ("failure.unknown", "failure.program-error", "failure.cancelled"):
        return from_log(run, error)
    if run.exit == Exit(signal.SIGSEGV) and run.reason is None and not _was_read(case):
        # Until 26.05, sacct takes 128 off the script's status, and few programs exit with 11.
        return Verdict(cause="failure.crash", blame=Blame.JOB, confidence=Confidence.POSSIBLE, doubts_nodes=True)
    if status and case.complaint:
        blame = Blame.UNKNOWN if case.complaint == "failure.network" else Blame.JOB
        return Verdict(cause=case.complaint, blame=blame, confidence=Confidence.LIKELY, doubts_nodes=True)
    return Verdict(cause="failure.unknown", blame=Blame.UNKNOWN, doubts_nodes=True)


def _by_status(case: Case, status: int) -> str | None:
    """Until 26.05 sacct shows a status of 255 as 127, so a log that complains of something else overrules it."""
    cause = _SHELL_STATUSES.get(status)
    said = {case.complaint, case.error.cause if case.error else ""} - {"", "failure.unknown"}
    return None if case.run.reason is None and said and cause not in said else cause


def _never_opened_output(case: Case) -> bool:
    """Some releases of 25.11 record it as a plain 1:0."""
    run, files = case.run, case.log.files if case.log else ()
    if OUTPUT_WOULD_NOT_OPEN in (run.exit, *(step.exit for step in run.steps)):
        return True
    no_folder = any(file.access is Access.NO_FOLDER for file in files)
    return no_folder and run.exit == Exit(1) and run.elapsed <= timedelta(seconds=2) and not peak_mb(run)


def _was_read(case: Case) -> bool:
    return case.log is not None and any(file.access is Access.READ for file in case.log.files)
