"""The notation of signatures: RE2, which cannot backtrack, with a few short forms. See docs/explain.md."""

import re
from functools import cache
from typing import Any

import re2

Pattern = Any  # re2 exports no types

HOSTLIST = r"(?:\w(?:[\w.-]*\w)?-?(?:\[[\d,-]+\](?:[\w-]*\[[\d,-]+\])*\w*)?)"
HOSTLIST = rf"{HOSTLIST}(?:,{HOSTLIST})*"

_GAP = r"(?:.*?(?:\n.*?){0,4}?)"
_SHORT_FORMS = {
    "...": _GAP,
    '"': r"""(?:["'`]?)""",
    "{nodes}": f"(?P<nodes>{HOSTLIST})",
    "{job}": r"(?P<job>\d+(?:[_+]\d+)?)",
    "{failed}": (  # after a daemon's name: systemd, supervisord and Compose
        r"(?:\.service(?::?\s+(?:Failed\s+with\s+result|(?:Control|Main)\s+process\s+exited,\s+code=\w+,?\s+status=[1-9]"
        r"|(?:has\s+)?failed(?:$|\S|\s+(?:[^t\s]|t[^o]|$))"  # not "Failed to read pids.max, ignoring"
        r"|(?:Unit\s+|has\s+)?entered\s+(?:the\s+)?\W?failed|Start\s+operation\s+timed\s+out"
        r"|is\s+masked|not\s+found|could\s+not\s+be\s+found|loaded\s+failed|Start\s+request\s+repeated)"
        rf"|(?:;|\s+-\s){_GAP}Active:\s+(?:failed|inactive))"
        r"|:\s+ERROR\s+\(spawn\s+error\)|\s+entered\s+FATAL\s+state|\s+exited\s+with\s+code\s+1\b)"
    ),
    "{denied}": (  # EACCES, in the host's language or cut short
        r"(?:Perm(?:is|ess|\w*(?:>|\.\.\.))|Operation\s+not\s+permitted|Keine\s+Berechtigung|Отказано|权限不够|許可がありません|허가\s+거부)"
    ),
    "{exception_at}": r'(?:^|\S: "?)[ \t|]*',  # a line's start, also after a host's name or in a group of exceptions
    "{exited}": (  # what leads up to an exit status, as shells, launchers and workflow engines report one
        r"\b(?:exit(?:ed)?(?:\s+(?:with|an?|error|exit))*[\s_]*(?:code|status)"
        r"|return(?:ed)?[\s_]*(?:code|value|status)|err(?:or)?\s+code|WEXITSTATUS)"
        r"(?:\s+of)?[\s:=(]{1,12}"
    ),
    "{pending}": (
        r"(?:\(|\b(?:state_)?Reason\W{1,4}"
        r"|\b(?:PD|PENDING)[\s|,]+(?:(?:[^\s|,]+[\s|,]+){0,8}?(?:[\d:-]+|N/A|\(null\))[\s|,]+)?)"
    ),
}
_TOKEN = re.compile(
    r"\\[pPx]\{\w+\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]"  # escapes and classes stay as they are
    r'|(?P<short>\.\.\.|")|(?P<spaces> +[?*+]?)|\{(?P<number>#?)(?P<hole>[a-z][a-z0-9_]*)\}'
)

OPTIONS = re2.Options()
OPTIONS.case_sensitive = False
OPTIONS.log_errors = False


def expand(notation: str) -> bytes:
    return b"(?m)" + _TOKEN.sub(_expand, notation).encode()


@cache
def compiled(notation: str) -> Pattern:
    """A pattern over UTF-8 bytes. Raises ValueError with RE2's complaint."""
    try:
        return re2.compile(expand(notation), OPTIONS)
    except re2.error as error:
        (complaint,) = error.args
        raise ValueError(complaint.decode(errors="replace") if isinstance(complaint, bytes) else complaint) from None


def groups(match: Any) -> dict[str, str]:
    """The named groups that took part, each as one line."""
    named = match.groupdict().items()
    return {name.decode(): " ".join(value.decode(errors="ignore").split()) for name, value in named if value}


def _expand(token: re.Match[str]) -> str:
    if token[0] in _SHORT_FORMS:
        return _SHORT_FORMS[token[0]]
    if token["spaces"]:
        return r"\s*" if token[0][-1] in "?*" else r"\s+"
    if token["hole"]:
        value = r"\d{1,18}(?:\.\d+)*" if token["number"] else r"""[^\s"'`,;()]*[^\s"'`,;():.]"""
        return f"(?P<{token['hole']}>{value})"
    return token[0]
