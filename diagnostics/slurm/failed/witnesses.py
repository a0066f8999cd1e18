"""Moves the blame to a node or to the cluster, but only on the word of a witness."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Blame, Confidence, Evidence, Finding
from diagnostics.masking import mask
from diagnostics.slurm.client.runs import Run
from diagnostics.slurm.failed import same_work
from diagnostics.slurm.failed.case import Case, Context, Verdict, Witness
from diagnostics.slurm.failed.record import place_of
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.system import PastReason
from diagnostics.words import count, moment

_BEFORE_THE_END, _AFTER_THE_END = timedelta(minutes=10), timedelta(minutes=5)
SHARED_SERVICES = frozenset({"failure.filesystem", "failure.disk-full", "failure.network", "failure.licence"})

# The faults of a node that can explain each failure, by the start of their ids. Any other fault is a coincidence.
_MOUNTS = ("node.mount-missing", "node.hung-mount")
_HARDWARE = ("gpu.fallen-off-bus", "gpu.ecc", "gpu.nvlink", "node.memory-errors")
_EXPLAINS = {
    "failure.not-found": (*_MOUNTS, "node.tmp-not-writable"),
    "failure.output-file": (*_MOUNTS, "node.disk-read-only", "node.tmp-not-writable"),
    "failure.permission": ("node.tmp-not-writable", "node.mount-options", "node.mount-missing"),
    "failure.disk-full": ("node.disk-full",),
    "failure.filesystem": (*_MOUNTS, "node.disk-read-only"),
    "failure.container": ("node.disk-full", "gpu.driver-"),
    "failure.gpu-fault": ("gpu.", "node.gres-", "node.health-check"),
    "failure.network": ("node.link-down", "node.not-responding", "node.health-check", *_HARDWARE),
    "failure.launch": ("munge.key", "munge.not-running", "munge.clock-skew", "node.user-lookup", "node.spool-dir"),
    "failure.crash": ("node.memory-errors",),
    "failure.time-limit": ("node.hung-mount",),
    "failure.requeued": ("node.prolog-failed", "node.spool-dir", "node.disk-", "node.user-lookup", "rpc."),
    "failure.unknown": ("node.health-check", *_HARDWARE),
}
_ABOUT_A_PATH = (*_MOUNTS, "node.mount-options", "node.disk-full", "node.disk-read-only", "node.tmp-not-writable")
_PATH = re.compile(r"(?<![\w./-])/[\w.@+-][\w./@+-]*")
# These do not depend on a job's input, so one failure beside one pass already says something.
_WHATEVER_THE_INPUT = frozenset({"failure.illegal-instruction", "failure.filesystem", "failure.gpu-fault"})
_NEVER_A_NODE = frozenset(
    f"failure.{name}" for name in ("out-of-memory", "cancelled", "preempted", "deadline", "step-request", "requeued")
)


def weigh(cases: Sequence[Case], verdict: Verdict, context: Context) -> Verdict:
    """The verdict on the first of the cases. The others are runs of the same work that failed of the same cause."""
    case = cases[0]
    if verdict.blame is Blame.NODE:
        return _located(case, verdict, context)
    if killer := _out_of_memory_killer(case.run, verdict, context):
        return killer
    if shared := _shared_fault(case, verdict, context):
        return replace(verdict, blame=Blame.CLUSTER, witness=shared, confidence=Confidence.LIKELY)
    if witness := next(_witnesses(cases, verdict, context), None):
        if witness.cause:
            verdict = replace(verdict, cause=witness.cause, wording="job")
        return replace(verdict, blame=Blame.NODE, nodes=witness.nodes, witness=witness, confidence=witness.confidence)
    return verdict


def suspects(case: Case) -> tuple[str, ...]:
    """A rank that only waited in vain says nothing about which node kept it waiting."""
    located = case.error and not case.error.weak and case.error.cause != "failure.network"
    return (place_of(case.run, case.error) if located else ()) or case.run.nodes


def outages_near(run: Run, context: Context) -> list[PastReason]:
    """The times that its nodes were taken out around its end."""
    if not run.start or not run.end:
        return []
    now = [
        PastReason(node=node.name, state=node.state, reason=node.reason, reason_by=node.reason_by, start=node.since)
        for node in context.nodes.values()
        if node.since
    ]
    first, last = max(run.start, run.end - _BEFORE_THE_END), run.end + _AFTER_THE_END
    near = [each for each in (*context.outages, *now) if each.node in run.nodes and first <= each.start <= last]
    return sorted(near, key=lambda each: abs(each.start.timestamp() - run.end.timestamp()) if run.end else 0)


def _witnesses(cases: Sequence[Case], verdict: Verdict, context: Context) -> Iterator[Witness]:
    case = cases[0]
    if verdict.doubts_nodes:
        yield from _kernel(case, verdict, context)
        yield from _probe(case, verdict, context)
        yield from _taken_out(case, verdict, context)
    if verdict.cause not in _NEVER_A_NODE:
        yield from _same_work(cases, verdict, context)
    if verdict.doubts_nodes and verdict.cause not in _NEVER_A_NODE:
        yield from _other_users(case.run, context)


def _located(case: Case, verdict: Verdict, context: Context) -> Verdict:
    """A node is at fault, and Slurm or the log may not have said which."""
    if verdict.cause != "failure.node-failure":
        seen = (*_kernel(case, verdict, context), *_probe(case, verdict, context))
        witness = next((each for each in seen if not verdict.nodes or set(each.nodes) & set(verdict.nodes)), None)
        return replace(verdict, nodes=verdict.nodes or witness.nodes, witness=witness) if witness else verdict
    outages = [each for each in outages_near(case.run, context) if each.node in (verdict.nodes or case.run.nodes)]
    down = [each for each in outages if "down" in each.state.lower()]
    if not (found := down or (outages if verdict.nodes else [])):
        return verdict
    nodes = verdict.nodes or tuple(sorted({each.node for each in found if each.start == found[0].start}))
    return replace(verdict, nodes=nodes, witness=_outage_witness(nodes, found[0]))


def _outage_witness(nodes: tuple[str, ...], outage: PastReason) -> Witness:
    by = f" by {outage.reason_by}" if outage.reason_by not in (None, "slurm", "root") else ""
    sentence = f"{hostlist.brief(nodes)} was taken out{by} at {moment(outage.start)}: “{mask(outage.reason)[:120]}”."
    return Witness(nodes=nodes, sentence=sentence, is_about_the_node=True)


def _out_of_memory_killer(run: Run, verdict: Verdict, context: Context) -> Verdict | None:
    if verdict.cause not in ("failure.killed", "failure.unknown") or not run.end:
        return None
    for event in context.kernel:
        if event.uid == run.uid and abs(event.at - run.end) <= timedelta(minutes=1):
            sentence = f"The kernel of {event.node} killed a process of its owner for lack of memory."
            witness = Witness(
                nodes=(), sentence=sentence, evidence=(Evidence(f"kernel log on {event.node}", event.line),)
            )
            return Verdict(cause=event.cause, blame=Blame.JOB, confidence=Confidence.LIKELY, witness=witness)
    return None


def _kernel(case: Case, verdict: Verdict, context: Context) -> Iterator[Witness]:
    """A hardware error while the job ran. Another job's GPU may have had it, unless this job failed as if by one."""
    run = case.run
    for event in context.kernel:
        on_a_gpu = event.cause == "failure.gpu-fault" and (run.gpus or verdict.cause == event.cause)
        vague = verdict.cause in ("failure.unknown", "failure.network", "failure.crash", "failure.time-limit")
        if event.uid or not (event.cause == verdict.cause or (on_a_gpu and vague)) or event.node not in suspects(case):
            continue
        what = "a GPU's hardware error" if on_a_gpu else "an error of its own"
        yield Witness(
            nodes=(event.node,),
            sentence=f"The kernel of {event.node} logged {what} at {moment(event.at)}.",
            evidence=(Evidence(f"kernel log on {event.node}", event.line),),
            confidence=Confidence.CONFIRMED if event.cause == verdict.cause else Confidence.LIKELY,
            cause=event.cause,
        )


def _probe(case: Case, verdict: Verdict, context: Context) -> Iterator[Witness]:
    for fault in context.faults:
        nodes = tuple(node for node in fault.subjects if node in suspects(case))
        fits = may_explain(fault.cause, case, verdict)
        if nodes and fits and (not fault.cause.startswith(_ABOUT_A_PATH) or _on_its_path(case, verdict, fault)):
            said = f"{cause(fault.cause).title}." if fault.private else fault.summary
            yield Witness(
                nodes=nodes,
                sentence=f"A probe agrees. {said}",
                is_about_the_node=True,
                cause=_cause_of(fault.cause, verdict),
            )


def _taken_out(case: Case, verdict: Verdict, context: Context) -> Iterator[Witness]:
    """A check drained it for a fault that fits. A person's drain, or one that the job's own end caused, is none."""
    for outage in outages_near(case.run, context):
        known = recognise_reason(outage.reason)
        fits = known and may_explain(known[0].id, case, verdict) and outage.node in suspects(case)
        if known and fits and (verdict.cause == "failure.requeued" or not known[0].id.startswith(_ABOUT_A_PATH)):
            witness = _outage_witness((outage.node,), outage)
            sure = Confidence.CONFIRMED if verdict.cause == "failure.requeued" else Confidence.LIKELY
            yield replace(witness, confidence=sure, cause=_cause_of(known[0].id, verdict))


def may_explain(fault: str, case: Case, verdict: Verdict) -> bool:
    uses_gpus = case.run.gpus or verdict.cause == "failure.gpu-fault"
    return fault.startswith(_EXPLAINS.get(verdict.cause, ())) and bool(uses_gpus or not fault.startswith("gpu."))


def _cause_of(fault: str, verdict: Verdict) -> str:
    if verdict.cause == "failure.requeued":
        return "failure.node-failure"
    return "failure.gpu-fault" if fault.startswith("gpu.") and verdict.cause != "failure.container" else ""


def _on_its_path(case: Case, verdict: Verdict, fault: Finding) -> bool:
    """Whether the probe's output names a folder that holds what the job could not reach."""
    folders = {path.rstrip("/.") + "/" for seen in fault.evidence for path in _PATH.findall(seen.text)}
    paths = _PATH.findall(case.error.line) if case.error and verdict.from_log else _PATH.findall(case.last_line)
    paths = [path for path in paths if not path.endswith("/slurm_script")]
    if verdict.cause == "failure.disk-full" and not paths:
        return True  # a failed write seldom names its file
    if verdict.cause == "failure.output-file" and case.log:
        paths += [file.path for file in case.log.files]
    return any(f"{path}/".startswith(tuple(folders)) for path in paths or [case.run.work_dir])


def _same_work(cases: Sequence[Case], verdict: Verdict, context: Context) -> Iterator[Witness]:
    run = cases[0].run
    own_error = not verdict.doubts_nodes
    if (own_error or verdict.cause == "failure.not-found") and _differ(cases):
        return
    if own_error:
        least = 5
    elif run.task or verdict.cause in ("failure.unknown", "failure.time-limit", "failure.killed"):
        least = 3
    else:
        least = 1 if verdict.cause in _WHATEVER_THE_INPUT else 2
    if found := same_work.pattern(run, context.runs, least, never_passed=own_error):
        where = hostlist.brief(found.nodes)
        if found.failures == 1:
            failed = f"It failed only on {where}"
        else:
            share = (
                f"{found.failures} of the {found.failures + found.strays}" if found.strays else f"All {found.failures}"
            )
            failed = f"{share} failures of this kind ran on {where}"
        passes = count(found.passes, "task") if run.task else f"{count(found.passes, 'run')} of the same command"
        sentence = f"{failed}; {passes} passed on other nodes."
        yield Witness(nodes=found.nodes, sentence=sentence, confidence=Confidence.LIKELY)


def _differ(cases: Sequence[Case]) -> bool:
    """Whether each run stumbled on something of its own, such as its input file."""
    said = (case.error.line if case.error else case.complaint and case.last_line for case in cases)
    lines = {re.sub(r"\S*/slurm_script|^\W*\d[\d :.,T/-]+", "", line) for line in said if line}
    return len(lines) > 1


def _other_users(run: Run, context: Context) -> Iterator[Witness]:
    """Two users' broken jobs can meet on a node by chance, so theirs must also be shown to pass elsewhere."""
    if len(run.nodes) != 1 or not run.start:
        return
    there = [other for other in context.runs if other.nodes == run.nodes and other.start]
    if any(other.state == "COMPLETED" and other.start and other.start >= run.start for other in there):
        return
    alike = [other for other in there if other.user != run.user and same_work.fails_alike(other, run)]
    for other in list({same_work.work_of(other): other for other in alike}.values())[:5]:
        if found := same_work.pattern(other, context.runs, least=3):
            sentence = (
                f"{found.failures} jobs of another user failed in the same way on {run.node_list}, "
                "and passed on other nodes."
            )
            yield Witness(nodes=run.nodes, sentence=sentence, confidence=Confidence.LIKELY)


def _shared_fault(case: Case, verdict: Verdict, context: Context) -> Witness | None:
    alike = [other.run for other in context.simultaneous if other.error and other.error.cause == verdict.cause]
    alike = [run for run in alike if set(run.nodes).isdisjoint(case.run.nodes)]
    if not alike or (verdict.cause != "failure.filesystem" and len({run.user for run in alike}) < 2):
        return None
    users = count(len({run.user for run in alike}), "other user")
    return Witness(nodes=(), sentence=f"Jobs of {users} failed in the same way on other nodes at that time.")
