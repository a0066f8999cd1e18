"""What a job said last. No signature knows every program, but one that complains and then fails has said why."""

import re

from diagnostics.masking import mask
from diagnostics.words import clip

_LINES = 3
_END_CHARACTERS = 4000  # enough for a private key to be seen whole
_SLURM_SAYS = re.compile(r"^(?:\d+: )?(?:srun|slurmstepd[\w.-]*): |\*\*\* (?:JOB|STEP) ")
_WARNING = re.compile(r"warn", re.IGNORECASE)
# The C library's words for an error come first, as nearly every program passes them on.
_COMPLAINTS = {
    "failure.step-request": re.compile(r"^srun: .*(?:step creation (?:temporarily|still) disabled|nodes are busy$)"),
    "failure.not-found": re.compile(r"No such file or directory"),
    "failure.permission": re.compile(r"Permission denied|Operation not permitted"),
    "failure.network": re.compile(r"Connection (?:refused|timed out)|Network is unreachable|No route to host"),
    "failure.program-error": re.compile(
        r"\b(?:error|fatal|failed|failure|cannot|can't|could not|unable to|invalid|abort\w*|usage:"
        r"|unexpected|unterminated|unrecognized|malformed)(?!\w| rate| *[=:] *[\d.]+\W*$)| at \S+ line \d+",
        re.IGNORECASE,
    ),
}


def last_lines(text: str) -> list[str]:
    """Masked. Masking is slow, so only the end is taken, without the line that the cut goes through."""
    end = text if len(text) <= _END_CHARACTERS else text[-_END_CHARACTERS:].partition("\n")[2]
    return [line for line in mask(end).splitlines() if line.strip()]


def last_words(text: str) -> tuple[str, str]:
    """The last complaint among the job's last few lines, masked, with its cause; or else its last line, without."""
    lines = last_lines(text)
    own = [line for line in lines if not _SLURM_SAYS.search(line) or _COMPLAINTS["failure.step-request"].match(line)]
    for line in reversed(own[-_LINES:]):
        cause = next((cause for cause, pattern in _COMPLAINTS.items() if pattern.search(line[:2000])), "")
        if cause and not _WARNING.search(line[:2000]):
            return clip(line, 240), cause
    return clip(own[-1], 240) if own else "", ""
