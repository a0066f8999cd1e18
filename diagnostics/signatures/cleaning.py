"""Undoes what terminals, mail, Slack and log collectors do to a program's output."""

import html
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

STRAY_BYTE = "\ufffd"  # what a byte that is not UTF-8 is read as

_ESCAPE = re.compile(r"\\{1,4}(?:u([0-9a-f]{4})|([nrt\"'/]))|#(01[125])(?=\D)", re.IGNORECASE)
_ESCAPED = {"n": "\n", "r": "", "t": " ", "012": "\n", "011": " ", "015": ""}
_COLOUR = re.compile(
    r"(?:\x1b|\\(?:e|033|x1b)|\^\[|#033|\u241b)\[[0-9;?]{0,30}[a-z]|\ufffd\[[0-9;]{0,30}m"
    r"|\[(?:\d\d?;){0,3}\d\d?m(?!\w{0,3}\])",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:amp;){0,2}(lt|gt|amp|quot|apos|nbsp|#\d{2,3}|#x[0-9a-f]{2});", re.IGNORECASE)
_SLACK_LINK = re.compile(
    r"<(?:https?://|mailto:|tel:)(?:[^\s<>|]{1,2000}\|([^<>\n]{1,2000})|[^\s<>|]{1,2000})>", re.IGNORECASE
)
_UNSEEN = re.compile("[\1-\x08\x0e-\x1f\x7f-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufeff]")
_LOOK_ALIKES = {"'": "\u2018\u2019\u201a", '"': "\u201c\u201d\u201e", "-": "\u2010\u2011\u2013\u2212", "--": "\u2014"}

_STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]{0,20}"
_DATE = rf"(?:[^\W_]{{2,4}}\.? +\d\d? \d\d:\d\d:\d\d[\d.]{{0,8}}|{_STAMP})"  # the month is in the host's language
# Syslog stops at microseconds. A finer stamp is a CI runner's, and the two words after it are the message's own.
_SYSLOG = rf"{_DATE}(?<!\d{{7}}Z) (?P<host>\w[\w.-]{{0,63}}) [\w./@()-]{{1,64}}(?:\[\d{{1,9}}\])?:"
_PREFIXES = (
    r"[ \t]{0,8}>",  # mail and Markdown
    r"[a-z][\w.-]{0,63} {1,40}\|(?= |$)",  # Compose
    rf"{_SYSLOG}(?= |$)",
    rf"{_STAMP}(?<=Z)(?: std(?:out|err) [FP])?(?= |$)",  # CI runners and container runtimes
    r" {0,5}\d{1,6}:(?= |$)",  # srun --label
    r"\[(?:rank|default)\d{1,6}\]:",  # PyTorch
    r"\([\w.]{1,64} pid=\d{1,9}(?:, ip=[\d.]{7,15})?\)",  # Ray and vLLM
    r"ERROR \d\d-\d\d [\d:]{8} \[?\w{1,64}\.py:\d{1,6}\]",  # vLLM, on each line of a traceback
    r"\[\d{1,6},\d{1,6}\]<std(?:out|err)>:",  # mpirun --tag-output
)
_PREFIX = re.compile(rf"\n(?:(?:{'|'.join(_PREFIXES)}) ?){{1,8}}", re.IGNORECASE | re.MULTILINE)
_LOGGED_BY = re.compile(_SYSLOG, re.IGNORECASE)

_HEADING = re.compile(r"\s*(?:[A-Z][A-Z_()/:]+\s+){2,}(?:NODELIST|STATE|REASON)[A-Z()]*\s*")
_STARTS_A_LINE = re.compile(rf"\[?{_STAMP}\]? +\S|slurm(?:ctld|dbd|d|stepd): ")
_PASTE_LINES = 1000  # a longer text is a file, which no terminal has wrapped
_NARROWEST = 30
_USUAL_WIDTHS = {60, 72, 76, 80, 100, 120, 132}
_TERMINAL_WIDTHS = {80, 100, 120, 132}


@dataclass(frozen=True, slots=True)
class Lines:
    """The same lines twice: to quote, and without their prefixes, to match."""

    shown: list[str]
    bare: list[str]

    def __add__(self, other: "Lines") -> "Lines":
        return Lines(self.shown + other.shown, self.bare + other.bare)

    def tail(self, count: int, width: int) -> "Lines":
        return Lines(*([line[-width:] for line in part[-count:]] for part in (self.shown, self.bare)))


def clean(text: str) -> Lines:
    shown = "\n" + plain(text).removesuffix("\n")
    return Lines(shown.split("\n")[1:], _PREFIX.sub("\n", shown).split("\n")[1:])


def plain(text: str) -> str:
    """The text as the program wrote it, but for prefixes and wrapping."""
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    text = _SLACK_LINK.sub(lambda link: link[1] or link[0][1:-1], text)
    if "\\" in text or "#01" in text:
        text = _ESCAPE.sub(_unescape, text)
    text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1].lower()};"), text)
    text = _UNSEEN.sub("", _COLOUR.sub("", text)).replace("```", "\n")
    if text.isascii():
        return text
    for straight, curly in _LOOK_ALIKES.items():
        for character in curly:
            text = text.replace(character, straight)
    return unicodedata.normalize("NFKC", text)


def logged_by(line: str) -> str | None:
    """The host in a syslog or journal prefix."""
    prefix = _LOGGED_BY.search(line[:300])
    return prefix["host"] if prefix else None


def unwrapped(lines: Lines) -> Lines | None:
    """A guess at the lines before a terminal broke them in mid-word: those that fill a likely width are run on.

    Bytes that were not UTF-8 are left out too, as one may stand inside a word.
    """
    if len(lines.bare) > _PASTE_LINES:
        return None
    lengths = Counter(map(len, lines.shown))
    longest = max(lengths)
    widths = {
        n for n, times in lengths.items() if n >= _NARROWEST and (times > 1 or n in _USUAL_WIDTHS or n == longest)
    }
    in_table = False
    shown: list[str] = []
    bare: list[str] = []
    runs_on = False
    for whole, line in zip(lines.shown, lines.bare, strict=True):
        if runs_on and not _STARTS_A_LINE.match(line):
            shown[-1] += line
            bare[-1] += line
        else:
            shown.append(whole)
            bare.append(line)
        # The rows of a table are as long as each other by design, so there only a terminal's own width counts.
        in_table = in_table or bool(_HEADING.fullmatch(line))
        likely = _TERMINAL_WIDTHS if in_table else widths
        runs_on = not {len(whole), len(line)}.isdisjoint(likely)
    mended = Lines(*([line.replace(STRAY_BYTE, "") for line in part] for part in (shown, bare)))
    return mended if mended != lines else None


def _unescape(escape: re.Match[str]) -> str:
    code, letter = escape[1], (escape[2] or escape[3] or "").lower()
    return chr(int(code, 16)) if code else _ESCAPED.get(letter, letter)
