"""A failed job in a paste: its first error, put into words."""

import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.causes import catalogue, cause
from diagnostics.findings import Blame, Confidence, Evidence, Finding
from diagnostics.signatures import wording
from diagnostics.signatures.first_error import OUTLIVED_AFTER, FirstError, count_progress, first_error
from diagnostics.signatures.matches import Matches
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.subjects import is_job
from diagnostics.words import count

_MOST_KEPT = 2**20  # characters
_MOST_EVIDENCE = 4
# A host that is shutting down stops munged first, so its last lines tell of faults that are not the cause.
_TAKE_THE_NODE = ("failure.node-failure", "failure.preempted")
_JOB_ID = re.compile(r"(?:\*\*\* (?:JOB|STEP) |\bStepId=|step for job |/job0*(?=\d+/slurm_script)|\bJobId=)(\d{1,12})")
_FROM_A_JOB = (
    r"slurmstepd|\bsrun:|slurm_script|CANCELLED AT|JobState=|\[rank ?\d|\bNCCL\b|\bMPI_|mpirun|torch\.distributed"
)
_FROM_A_DAEMON = r"\b(?:slurmctld|slurmdbd|munged|clustermgtd|computemgtd|mesos-\w+)\b"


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
        """Beside a fault of the cluster in the same file, an error counts only if a job plainly printed it."""
        text = self._kept + "".join(self._end)
        data = text.encode(errors="ignore")
        from_a_job, shown = bool(compiled(_FROM_A_JOB).search(data)), any(not each.weak for each in faults)
        if not from_a_job and (shown or compiled(_FROM_A_DAEMON).search(data)):
            return []
        error = first_error(text)
        if error is None or (error.weak and any(not is_job(each.signature.cause) for each in faults)):
            return []
        hinted = {quote.text for each in faults if each.weak for quote in each.quotes}
        if error.line in hinted and error.cause not in _TAKE_THE_NODE:
            return []  # the fault's signature says more about that line
        job = _JOB_ID.search(text)
        return [_finding(error, (job[1],) if job else (), self._source)]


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
