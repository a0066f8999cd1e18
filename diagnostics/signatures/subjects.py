"""Finds the nodes or the job that a matched line is about."""

import re
from collections.abc import Sequence
from functools import lru_cache

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.signatures.cleaning import logged_by
from diagnostics.signatures.patterns import compiled, groups
from diagnostics.words import clip

_MOST_NAMES = 20_000
_SHORTEST_TOKEN = 13
_LONGEST_NAME = 400

_STATE = (
    r"(?:idle|down|drain(?:ed|ing)?|drng|alloc(?:ated)?|mix(?:ed)?|comp(?:leting)?|unk(?:nown)?|inval(?:id)?|maint)"
    r"[*~#%!$@^+-]?"
)
_SURE_FORMS = (
    r"(?:T\d\d:\d\d:\d\d|\bUnknown Unknown) (?:" + _STATE + r" )?{nodes}\s*$",  # sinfo -R
    r"\s\d+ " + _STATE + r" {nodes}(?:\s*$|\x22)",  # sinfo
    r"^\s*{nodes} \d+ \S+ " + _STATE + r"(?:\s|$)",  # sinfo -N
    r"\b(?:NodeName|node\(s\)|node)={nodes}",
    r"\bfailed on node {nodes}:",  # srun
)
# These count only with a digit in the name: the word after "node" is more often English.
_LOOSE_FORMS = (
    r'\bnodes? "{nodes}',
    r"^\s*{nodes}[\s|]+(?:\S+ )?" + _STATE + r"(?:[\s|]|$)",  # sinfo -N -o
    r"\s\s{nodes}\s*$",  # any table that ends in NODELIST
    r"^\s*{nodes}: Reason=",  # pdsh
)
_PARALLELCLUSTER = r"(?:^|[^\w-])(?P<nodes>[a-z][\w-]*-(?:st|dy)-[\w-]+-(?:\d+|\[[\d,-]+\]))"
_JOB_FORMS = (r"\bJobId={job}", r"^\s*{job}(?:_\[\S*)?[\s|]", r"\bjob {job}\b")
_RECORD_FIELD = re.compile(r"(?:State|Reason)=", re.IGNORECASE)
_NUMBERED = re.compile(r"[a-z]\D*\d", re.IGNORECASE)
_PROMPT = r"^\W*[\w.-]+@(?P<nodes>[a-z][\w-]*)[^\s$#]*(?: \S+\])?[$#] "
_ON_MANY_HOSTS = re.compile(r"\b(?:pdsh|clush)\b", re.IGNORECASE)
_ABOUT_OTHER_HOSTS = re.compile(r"\b(?:ssh|exec|srun|salloc|sinfo|scontrol|cat|tail|less)\b", re.IGNORECASE)
_WORDS = {"is", "are", "was", "were", "still", "node", "nodes", "has", "localhost", "specified", "n", "null"}


def is_job(cause_id: str) -> bool:
    return cause_id.startswith(("job.", "failure."))


def is_app(cause_id: str) -> bool:
    return cause_id.startswith("marathon.")


def nodes(named: str | None, line: str, before: Sequence[str]) -> str:
    """The hostlist that the signature captured, or else that the line or its `scontrol` record names."""
    if named and names(named):
        return named
    if record := _in_record("NodeName", "nodes", line, (*before, line)):
        return record
    return _in_line(line)


@lru_cache(maxsize=1024)
def _in_line(line: str) -> str:
    if fleet := [groups(match)["nodes"] for match in compiled(_PARALLELCLUSTER).finditer(line.encode())]:
        return ",".join(dict.fromkeys(fleet))
    for form in (*_SURE_FORMS, *_LOOSE_FORMS):
        found = _captured(form, line, "nodes")
        if (form in _SURE_FORMS or _NUMBERED.match(found)) and names(found):
            return found
    return ""


def logging_host(shown: str, before: Sequence[str]) -> str:
    """The host in the line's syslog prefix, or in the shell prompt above it."""
    if host := logged_by(shown):
        return host.split(".")[0]
    for line in reversed(before):
        if _ON_MANY_HOSTS.search(line):
            return _captured(r"^{nodes}: ", shown[:300], "nodes")
        if _ABOUT_OTHER_HOSTS.search(line):
            break
        if "@" in line and (host := _captured(_PROMPT, line, "nodes")):
            return host
    return ""


def job(named: str | None, line: str, before: Sequence[str]) -> str:
    found = named or next(filter(None, (_captured(form, line, "job") for form in _JOB_FORMS)), "")
    return found or _in_record("JobId", "job", line, before)


def expand(cause_id: str, named: str) -> tuple[str, ...]:
    """The subjects that the text names, which for this cause is a job, an app or a hostlist."""
    if not named:
        return ()
    if is_app(cause_id):
        return (clip(mask(named), _LONGEST_NAME),)
    return (named,) if is_job(cause_id) else names(named)


def _in_record(key: str, name: str, line: str, before: Sequence[str]) -> str:
    if not _RECORD_FIELD.search(line):
        return ""
    headings = (above for above in reversed(before) if key.lower() in above.lower())
    return next(filter(None, (_captured(rf"\b{key}={{{name}}}", above, name) for above in headings)), "")


@lru_cache(maxsize=1024)
def _captured(form: str, line: str, name: str) -> str:
    match = compiled(form).search(line.encode())
    return groups(match).get(name, "") if match else ""


@lru_cache(maxsize=2048)  # a log names the same nodes over and over
def names(text: str) -> tuple[str, ...]:
    """The names in a hostlist. There are none if it is malformed, or is a token that only looks like a name."""
    if not text or (len(text) >= _SHORTEST_TOKEN and mask(text) != text):
        return ()
    try:
        listed = hostlist.expand(text, _MOST_NAMES)
    except BadInput:
        return ()
    return tuple(name for name in listed if name.lower() not in _WORDS and not name.isdigit())
