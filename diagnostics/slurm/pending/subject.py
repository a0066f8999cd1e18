"""What the user asked about."""

import re
from dataclasses import dataclass

from diagnostics.errors import BadInput
from diagnostics.slurm.client.users import is_word
from diagnostics.words import clip

_PREFIX = re.compile(r"(?:job[ _]?id|job)?\s*[=:#]?\s*#?(?=[0-9])", re.IGNORECASE)
_JOB = re.compile(
    r"([0-9]+)(?:_([0-9]+)|_\[[0-9,:%.-]*]?|_\*|(\+[0-9]+))?(?:\.(?:[0-9]+|batch|extern|interactive))?[.,?]?"
)
_SLUID = re.compile(r"s[0-9A-HJKMNP-TV-Z]{13}")
_LARGEST_ID = 2**32 - 3
_LONGEST = 256


@dataclass(frozen=True, slots=True)
class Subject:
    """With neither a job nor a user: the whole cluster."""

    job: str = ""  # as squeue -j takes it
    component: str = ""  # "+1"
    user: str = ""


def parse_subject(text: str) -> Subject:
    text = text.strip()
    if not text:
        return Subject()
    if len(text) <= _LONGEST:
        if _SLUID.fullmatch(text):
            return Subject(job=text)
        # job42 may be a user, but "job 42" is not.
        prefix = None if re.fullmatch(r"[A-Za-z_]+[0-9]+", text) else _PREFIX.match(text)
        if prefix and (match := _JOB.fullmatch(text, prefix.end())):
            return _job(*match.groups())
        if is_word(user := re.sub(r"^(user[:= ]\s*|@)", "", text)):
            return Subject(user=user)
    raise BadInput(f'"{clip(text, 60)}" is not a job id or a user name; give one, like 4812, 4812_7 or alice.')


def _job(family: str, task: str | None, component: str | None) -> Subject:
    if not 0 < int(family) <= _LARGEST_ID or int(task or 0) > _LARGEST_ID:
        raise BadInput(f"Slurm has no job ids like {clip(family, 30)}; check the number in squeue.")
    return Subject(job=f"{int(family)}_{int(task)}" if task else str(int(family)), component=component or "")
