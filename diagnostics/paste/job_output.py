"""A failed job in a paste: its first error, put into words."""

import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.causes import catalogue, cause
from diagnostics.findings import Blame, Confidence, Evidence, Finding
from diagnostics.signatures import wording
from diagnostics.signatures.cleaning import clean, plain
from diagnostics.signatures.first_error import OUTLIVED_AFTER, VAGUE, FirstError, count_progress, first_error
from diagnostics.signatures.matches import Matches
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.signatures import Role
from diagnostics.signatures.subjects import is_job
from diagnostics.slurm.failed.pasted import findings_in_table
from diagnostics.words import count

_MOST_KEPT = 2**20  # characters
_MOST_EVIDENCE = 4
# A host that is shutting down stops munged first, so its last lines tell of faults that are not the cause.
_TAKE_THE_NODE = ("failure.node-failure", "failure.preempted")
_JOB_ID = re.compile(r"(?:\*\*\* (?:JOB|STEP) |\bStepId=|step for job |/job0*(?=\d+/slurm_script)|\bJobId=)(\d{1,12})")
_FROM_A_JOB = (
    r"slurmstepd|\bsrun:|slurm_script|CANCELLED AT|JobState=|\[rank ?\d|\bNCCL\b|\bMPI_|mpirun|torch\.distributed"
    r"|\bsbatch\b|\bslurm-\d+|\bepoch\b|nextflow|snakemake|_job_complete|local_rank|it/s\]|\bspank\b|\bworkflow\b|\bpipeline\b"
)
_FROM_A_SERVICE = (
    r"\b(?:slurm(?:ctld|dbd|d|restd)|munged?|systemd|kernel:|\w+mgtd|slurm_plugin|pcluster|parallelcluster|cfn-\w+"
    r"|mesos\w*|marathon|zookeeper|dcos|kubelet)\b"
)
_DAEMONS_LOG = r"slurm(?:ctl)?d version \S+ started|\b_slurm_rpc_|\bsched: |Launching batch job|launch task StepId="
_OF_A_STEP = r"\[\d+\.\w+\]|\b(?:srun|slurmstepd)\b|slurm_script"
_MOST_JOBS = 3  # a daemon's log of more is about the cluster, and there jobs fail all day
# A service logs errors and goes on, so its last one is no ending.
_KEEPS_RUNNING = (
    r"^.{0,80}\d\d:\d\d:\d\d\S* (?:error:|.{0,40}\b(?:INFO|DEBUG)\b|(?:done|finished|completed)\b)"
    r"|^\w{3} +\d+ [\d:]{8} \S+ \S+: |^\S+ +\| |^ssh: |\b(?:listening|serving|server|service|daemon|agent)\b"
)


class JobOutput:
    """Keeps the part of a file in which a job's last error must be: from its last progress on, and the end."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._kept = ""
        self._end = ("", "")

    def read(self, block: str) -> None:
        if count_progress(block) >= OUTLIVED_AFTER:
            self._kept, self._end = block, ("", "")
        elif len(self._kept) < _MOST_KEPT:
            self._kept += block
        else:
            self._end = (self._end[1], block)

    def findings(self, faults: Sequence[Matches]) -> list[Finding]:
        """From the job's own output, and from Slurm's records of jobs, such as a table of sacct."""
        text = plain(self._kept + "".join(self._end))
        recorded = findings_in_table("\n".join(clean(text).bare))
        ended_by_slurm = [each for each in recorded if each.cause in (*_TAKE_THE_NODE, "failure.out-of-memory")]
        logged = self._in_output(text, faults)
        if any(each.confidence is not Confidence.POSSIBLE for each in recorded):
            logged = [each for each in logged if each.confidence is not Confidence.POSSIBLE]
        # The record of a job whose log says why is the same failure, told less well.
        told = {job for each in logged for job in each.subjects}
        alone = len({job for each in recorded for job in each.subjects}) == 1
        others = [each for each in recorded if not (logged and (alone or told.issuperset(each.subjects)))]
        return list(dict.fromkeys([*ended_by_slurm, *logged, *others]))

    def _in_output(self, text: str, faults: Sequence[Matches]) -> list[Finding]:
        """Beside a fault of the cluster in the same file, an error counts only if a job plainly printed it."""
        from_a_job = _shows(_FROM_A_JOB, text)
        beside_a_fault = any(not is_job(each.signature.cause) or not each.weak for each in faults)
        if not from_a_job and (beside_a_fault or _shows(_FROM_A_SERVICE, text)):
            return []
        jobs = set(_JOB_ID.findall(text))
        in_a_daemons_log = _shows(_DAEMONS_LOG, text)
        error = None if in_a_daemons_log and len(jobs) > _MOST_JOBS else first_error(text)
        if error is None or (error.weak and any(not is_job(each.signature.cause) for each in faults)):
            return []
        if error.signature.role in VAGUE and (faults or (not from_a_job and _shows(_KEEPS_RUNNING, text))):
            return []
        hinted = {quote.text for each in faults if each.weak for quote in each.quotes}
        if error.line in hinted and error.cause not in _TAKE_THE_NODE:
            return []  # the fault's signature says more about that line
        named = set(_JOB_ID.findall(error.line))
        if (
            in_a_daemons_log
            and not named
            and error.signature.role is not Role.DECISIVE
            and not _shows(_OF_A_STEP, error.line)
        ):
            return []  # the daemon's own error
        ids = named or jobs
        return [_finding(error, tuple(ids) if len(ids) == 1 else (), self._source)]


def merge(faults: Sequence[Finding], failures: Sequence[Finding]) -> list[Finding]:
    """Puts the failures after the faults that may have brought them about, one finding for each cause."""
    by_cause: dict[str, Finding] = {}
    for failure in sorted(failures, key=lambda each: each.confidence is Confidence.POSSIBLE):
        first = by_cause.get(failure.cause)
        by_cause[failure.cause] = _joined(first, failure) if first else failure
    if not by_cause.keys().isdisjoint(_TAKE_THE_NODE):
        return [*by_cause.values(), *(each for each in faults if not each.cause.startswith(("munge.", "rpc.")))]
    deeper = [each for each in faults if _may_explain_a_failure(each)] if by_cause else faults
    return [*deeper, *by_cause.values(), *(each for each in faults if each not in deeper)]


def _shows(pattern: str, text: str) -> bool:
    return bool(compiled(pattern).search(text.encode(errors="ignore")))


def _may_explain_a_failure(fault: Finding) -> bool:
    depth = cause(fault.cause).depth if fault.cause in catalogue() else -1
    return fault.confidence is not Confidence.POSSIBLE and depth < cause("failure.unknown").depth


def _joined(first: Finding, other: Finding) -> Finding:
    jobs = tuple(dict.fromkeys(first.subjects + other.subjects))
    return replace(
        first,
        subjects=jobs,
        summary=wording.summary(first.cause, cause(first.cause).title, jobs),
        evidence=(first.evidence + other.evidence)[:_MOST_EVIDENCE],
        diagnose=tuple(dict.fromkeys(first.diagnose + other.diagnose)),
        blamed_nodes=tuple(dict.fromkeys(first.blamed_nodes + other.blamed_nodes)),
    )


def _finding(error: FirstError, jobs: tuple[str, ...], source: str) -> Finding:
    known, signature = cause(error.cause), error.signature
    place = [f"rank {error.rank}"] if error.rank is not None else []
    place += [error.host] if error.host else []
    sentences = [f"The first error is {error.what}, from {' on '.join(place)}."] if place and not error.weak else []
    if error.followers and not error.weak:
        sentences.append(f"{count(error.followers, 'other rank')} reported errors too.")
    blames_node = error.blame is Blame.NODE and not error.needs_witness
    hosts = (error.host,) if error.host and error.blame is Blame.NODE else ()
    return Finding(
        cause=known.id,
        subjects=jobs,
        summary=wording.summary(known.id, signature.title or known.title, jobs),
        detail=" ".join([*sentences, signature.meaning or known.meaning]),
        confidence=Confidence.POSSIBLE if error.weak else Confidence.LIKELY,
        severity=known.severity,
        evidence=(Evidence(source, error.line),),
        next_steps=wording.steps(known, (), jobs),
        diagnose=hosts,
        blame=Blame.UNKNOWN if error.needs_witness or error.weak else error.blame,
        blamed_nodes=hosts if blames_node else (),
    )
