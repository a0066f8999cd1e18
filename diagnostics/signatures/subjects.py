"""Finds the nodes or the job that a matched line is about."""

import re
from collections.abc import Sequence
from functools import lru_cache

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.signatures.cleaning import logged_by
from diagnostics.signatures.patterns import compiled, groups

_MOST_NAMES = 20_000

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
    return cause_id.startswith("job.")


def is_app(cause_id: str) -> bool:
    return cause_id.startswith("marathon.")


def nodes(named: str | None, line: str, before: Sequence[str]) -> list[str]:
    """The nodes that the signature captured, or else that the line or its `scontrol` record names."""
    if named and (listed := names(named)):
        return listed
    if record := _in_record(r"\bNodeName={nodes}", "nodes", line, (*before, line)):
        return names(record)
    if fleet := [groups(match)["nodes"] for match in compiled(_PARALLELCLUSTER).finditer(line.encode())]:
        return names(",".join(dict.fromkeys(fleet)))
    for form in (*_SURE_FORMS, *_LOOSE_FORMS):
        found = _captured(form, line, "nodes") or ""
        if (form in _SURE_FORMS or _NUMBERED.match(found)) and (listed := names(found)):
            return listed
    return []


def logging_host(shown: str, before: Sequence[str]) -> list[str]:
    """The host in the line's syslog prefix, or in the shell prompt above it."""
    if host := logged_by(shown):
        return names(host.split(".")[0])
    for line in reversed(before):
        if _ON_MANY_HOSTS.search(line):
            return names(_captured(r"^{nodes}: ", shown[:300], "nodes") or "")
        if _ABOUT_OTHER_HOSTS.search(line):
            break
        if "@" in line and (host := _captured(_PROMPT, line, "nodes")):
            return names(host)
    return []


def jobs(named: str | None, line: str, before: Sequence[str]) -> list[str]:
    found = named or next(filter(None, (_captured(form, line, "job") for form in _JOB_FORMS)), None)
    found = found or _in_record(r"\bJobId={job}", "job", line, before)
    return [found] if found else []


def _in_record(heading: str, name: str, line: str, before: Sequence[str]) -> str | None:
    if not _RECORD_FIELD.search(line):
        return None
    return next(filter(None, (_captured(heading, above, name) for above in reversed(before))), None)


def _captured(form: str, line: str, name: str) -> str | None:
    match = compiled(form).search(line.encode())
    return groups(match).get(name) if match else None


def names(text: str) -> list[str]:
    """The names in a hostlist. None if it is malformed, or is a token that only looks like a name."""
    if not text or _is_secret(text):
        return []
    try:
        return [
            name for name in hostlist.expand(text, _MOST_NAMES) if name.lower() not in _WORDS and not name.isdigit()
        ]
    except BadInput:
        return []


@lru_cache(maxsize=4096)  # a log names the same nodes over and over
def _is_secret(name: str) -> bool:
    return mask(name) != name
