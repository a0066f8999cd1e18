"""The error that ended a job, picked out of its output from among the warnings before it and the cascade after it."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, islice, zip_longest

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

_NO_PROGRESS = re.compile(r"error|srun|slurm|\*\*\*|warn|timeout|fail|exception", re.IGNORECASE)
_WARNING = re.compile(
    r"(?<!NCCL )\bwarn(?:ing)?\b(?! *:? *\w*(?:error|exception))|\wWarning:|\b(?:retrying|will retry|falling back)\b"
    r"|\b(?:ignored|ignoring|continuing|skipping)\b|^\s*(?:raise|except|return|print|#|\+)",
    re.IGNORECASE,
)
_CARRYING_ON = re.compile(r"\b(?:retrying|will retry|falling back|continuing)\b", re.IGNORECASE)
_SUCCEEDED = re.compile(
    r"\b(?:successfully|normal termination|total wall time|(?:exit|return) code:? 0)\b", re.IGNORECASE
)
_DROPPED = ("Exception ignored", "--- Logging error")
_CHAINED = re.compile(r"During handling of the above|The above exception was the direct cause", re.IGNORECASE)
_SURVIVED_AFTER = {Role.SURVIVABLE: 25, Role.LAST_WORDS: 8}  # lines of any kind before the next error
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
    first = min(errors, key=lambda hit: (roles[hit.signature.role], hit.first))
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
        weak=signature.role in (Role.FALLOUT, Role.LAST_WORDS, Role.EXIT) or first.is_in_prose,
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
    hits = [by_line[number] for number in sorted(by_line)]
    return [hit for hit, following in zip_longest(hits, hits[1:]) if not _is_passed(hit, following, block, progress)]


def _is_a_warning(hit: Hit) -> bool:
    if _WARNING.search(hit.before) or (_CARRYING_ON.search(hit.after) and "srun:" not in hit.line):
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
    if hit.signature.role is Role.LAST_WORDS and any(map(_SUCCEEDED.search, below)):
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
