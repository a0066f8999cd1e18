"""The error that ended a job, picked out of its output from among the warnings before it and the cascade after it."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, islice

from diagnostics.findings import Blame
from diagnostics.masking import mask
from diagnostics.signatures import ranks
from diagnostics.signatures.cleaning import clean, unwrapped
from diagnostics.signatures.hits import Block, Hit
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.signatures import Role, Signature, Signatures, of_job_output

# What a job that is getting on with its work prints.
_PROGRESS = (
    r"^.*(?:\b(?:epoch|step|iter(?:ation)?|batch|timestep|cycle|frame|sample|chunk)s?\W{1,4}\d"
    r"|\bloss\W{1,4}\d|\d%\||^Time = \d).*"
)
OUTLIVED_AFTER = 5  # lines of progress; the other ranks may print a few after one has died
VAGUE = (Role.LAST_WORDS, Role.COMPLAINT)

_NO_PROGRESS = re.compile(r"error|srun|slurm|\*\*\*|warn|timeout|fail|exception", re.IGNORECASE)
_WARNING = re.compile(
    r"(?<!NCCL )\bwarn(?:ing)?\b(?! *:? *\w*(?:error|exception))|\wWarning:|\b(?:retrying|will retry|falling back)\b"
    r"|\b(?:ignored|ignoring|continuing|skipping)\b|^\s*(?:(?:raise|except|return|print\w*)\b|#|\+)",
    re.IGNORECASE,
)
_CHATTER = re.compile(r"^[IW]\d{4} \d\d:|\bDEBUG\b(?!=)")
_CARRYING_ON = re.compile(r"\b(?:retrying|will retry|falling back|continuing)\b", re.IGNORECASE)
_MAKING_DO = re.compile(r"[,;.] (?:so |will )?(?:try|us|start|default|skip|creat)(?:e|ing)?\b|\binstead\b")
_DONE = re.compile(r"^[^a-z]*(?:all |job |run )?(?:done|finished|completed)\b", re.IGNORECASE)
_SUCCEEDED = re.compile(
    r"\b(?:successfully|normal termination|total wall time|(?:exit|return) code:? 0)\b", re.IGNORECASE
)
_DROPPED = ("Exception ignored", "--- Logging error")
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct cause", re.IGNORECASE)
_SURVIVED_AFTER = {Role.SURVIVABLE: 25, Role.LAST_WORDS: 8, Role.COMPLAINT: 2}  # lines before the next error
_REASON_WITHIN = 5  # lines
# These follow from an error, and do not explain it.
_NO_REASON = {f"failure.{name}" for name in ("program-error", "crash", "launch", "cancelled", "time-limit")}
_MOST_HITS = 300  # of one signature


@dataclass(frozen=True, slots=True, kw_only=True)
class FirstError:
    signature: Signature
    cause: str
    what: str  # a few words, none of them the log's
    line: str  # masked
    rank: int | None = None
    host: str | None = None  # only if the log ties the error or its rank to one
    blame: Blame = Blame.JOB
    needs_witness: bool = False  # the line alone does not convict the node
    weak: bool = False  # the log holds only the cascade, or an exit code
    values: Mapping[str, str]  # what the signature captured, less any secret
    followers: int = 0  # the other ranks that reported errors


def first_error(text: str) -> FirstError | None:
    """None if the text holds only warnings, and errors that the job went on working after."""
    block = Block(clean(text))
    if not any(block.hits(_signatures().candidates(block.text))):
        block = Block(unwrapped(block.lines) or block.lines)
    errors = _errors(block)
    if not errors:
        return None
    order = list(Role)
    roles = {role: order.index(Role.ERROR if role is Role.SURVIVABLE else role) for role in Role}
    first = _with_its_reason(min(errors, key=lambda hit: (roles[hit.signature.role], hit.first)), errors)
    signature, line = first.signature, mask(first.line)
    rank, host = ranks.locate(first, block)
    return FirstError(
        signature=signature,
        cause=signature.cause,
        what=signature.what,
        line=first.quote(),
        rank=rank,
        host=host,
        blame=signature.blame,
        needs_witness=signature.needs_witness,
        weak=signature.role in (Role.FALLOUT, *VAGUE, Role.EXIT) or first.is_in_prose,
        values={name: value for name, value in first.values.items() if value in line},
        followers=len({ranks.rank_of(hit) for hit in errors if "srun:" not in hit.line} - {rank, None})
        if rank is not None
        else 0,
    )


def count_progress(text: str) -> int:
    """How many lines show a job getting on with its work, up to as many as outlive an error."""
    data = text.encode(errors="ignore")
    lines = (match[0].decode(errors="ignore") for match in compiled(_PROGRESS).finditer(data))
    return sum(1 for _ in islice(filterfalse(_NO_PROGRESS.search, lines), OUTLIVED_AFTER))


def _errors(block: Block) -> list[Hit]:
    """In the order of the text, one for each line: that of the signature which is written first."""
    progress = _progress(block)
    outlived = progress[-OUTLIVED_AFTER] if len(progress) >= OUTLIVED_AFTER else 0
    by_line: dict[int, Hit] = {}
    for signature in _signatures().candidates(block.text):
        for hit in islice(block.hits([signature], outlived), _MOST_HITS):
            if not _is_a_warning(hit):
                by_line.setdefault(hit.first, hit)
    live: list[Hit] = []
    for _, hit in sorted(by_line.items(), reverse=True):
        if not _is_passed(hit, live[-1] if live else None, block, progress):
            live.append(hit)
    return live[::-1]


def _with_its_reason(first: Hit, errors: Sequence[Hit]) -> Hit:
    """Many programs print a heading such as "Fatal error:", and say why on the lines below it."""
    has_a_message = "exception" in first.values and not first.matched.rstrip(":").endswith(("Error", "Exception"))
    if first.signature.cause != "failure.program-error" or has_a_message:
        return first
    below = (hit for hit in errors if 0 < hit.first - first.first <= _REASON_WITHIN and hit.prefix == first.prefix)
    reasons = (hit for hit in below if hit.signature.role in (Role.ERROR, Role.LAST_WORDS))
    return next((hit for hit in reasons if hit.signature.cause not in _NO_REASON), first)


def _is_a_warning(hit: Hit) -> bool:
    if _WARNING.search(hit.before) or (_CARRYING_ON.search(hit.after) and "srun:" not in hit.line):
        return True
    if hit.signature.role is not Role.EXIT and _CHATTER.search(hit.line[:120]):
        return True
    is_vague = hit.signature.role in VAGUE and "srun:" not in hit.line
    if is_vague and (_WARNING.search(hit.line) or _MAKING_DO.search(hit.line)):
        return True
    # Python prints a whole traceback for an exception that it drops, as it does in a destructor.
    above = [line for line in hit.above() if line.strip() and not line.startswith((" ", "\t"))]
    return len(above) > 1 and above[-1].startswith("Traceback") and above[-2].startswith(_DROPPED)


def _progress(block: Block) -> list[int]:
    numbers = (block.line_at(match.start()) for match in compiled(_PROGRESS).finditer(block.text))
    return [number for number in numbers if not _NO_PROGRESS.search(block.lines.bare[number])]


def _is_passed(hit: Hit, following: Hit | None, block: Block, progress: Sequence[int]) -> bool:
    """Whether the script went on after the error, or Python turned it into one that says more."""
    below = block.lines.bare[hit.last + 1 : hit.last + 20]
    if hit.signature.role in VAGUE and any(map(_SUCCEEDED.search, below)):
        return True
    if hit.signature.role is Role.SURVIVABLE and not following and any(map(_SUCCEEDED.search, below)):
        return True
    if hit.signature.role is Role.COMPLAINT and any(map(_DONE.search, below)):
        return True
    if hit.signature.role is Role.ERROR and below and below[0].lower().startswith("retrying"):
        return True
    if most := _SURVIVED_AFTER.get(hit.signature.role):
        end = following.first if following else len(block.lines.bare)
        printed = sum(1 for line in block.lines.bare[hit.last + 1 : end] if line[:1].strip())
        return printed > most or bisect_right(progress, hit.first) < len(progress) - 1
    chained = any(map(_CHAINED.search, below[:3]))
    return chained and hit.signature.cause == "failure.program-error" and following is not None


@cache
def _signatures() -> Signatures:
    return of_job_output()
