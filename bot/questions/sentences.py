"""Finds what a sentence is about, in any language: the jobs, nodes, users and partitions that it names.

Names are written in ASCII, so a word of another script may touch one, as Korean and Japanese particles do.
"""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from diagnostics.names import Names

_WORD = re.compile(r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]|\[[0-9,-]+])*")
_ID = r"[1-9][0-9]{0,9}(?:_[0-9]{1,10}|\+[0-9]{1,3})?"
_END = r"(?![A-Za-z0-9_%/\]]|[.:-][0-9])"
_NUMBER = re.compile(rf"(?<![A-Za-z0-9_./\[+-])(?<![0-9][:,])(?:{_ID}){_END}")
_JOB_WORD = r"(?<![A-Za-z])(?:jobs?(?:[ _-]?ids?)?|arrays?|slurm-|tâches?|작업|잡|ジョブ|作业)"
_JOB_LIST = re.compile(
    rf"{_JOB_WORD}(?:[\s=:#]|number|no\.|n°|번호|番号)*({_ID}(?:(?:[\s,#&、と와과]|and|or|et)+{_ID})*){_END}",
    re.IGNORECASE,
)
_JOB_FIRST = re.compile(rf"(?<![A-Za-z0-9_.-])({_ID})\s*(?:번|番)")
_QUANTITY = re.compile(
    r"\s*(?:(?:more|free|idle|spare|whole|full|other|dead|bad) )*"
    r"(?:(?:[hmsd]|hrs?|hours?|heures?|min\w*|sec\w*|days?|jours?|weeks?|times|fois|am|pm|o'clock"
    r"|[kmgt]i?b|gpus?|cpus?|cores?|nodes?|n(?:oe|œ)uds?|jobs|tasks|[a-z]\d+s)(?![A-Za-z])"
    r"|[시분초일개대장時分秒日個台枚])",
    re.IGNORECASE,
)
_OTHER_NUMBER = re.compile(r"(?:incident|request|ticket|rack|node|agent|gpu|rank|code|error|xid)[\s#]*$", re.IGNORECASE)
_SPACED_NAME = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]+) ([0-9]+)" + _END)
_LIKE_A_NODE = re.compile(r"(?!job|slurm)[a-z][a-z-]+([0-9]+|\[[0-9,-]+])", re.IGNORECASE)
_APP = re.compile(r"(?<![^\s(])/[a-z0-9][a-z0-9./-]*")
_OWNER = re.compile(
    r"([A-Za-z0-9_.-]+)['\u2019]s (?:\w+ )?jobs?|(?:\buser[:=] ?|(?<![\w<])@)([A-Za-z0-9_][\w.-]*\w)", re.ASCII
)
_MENTION = re.compile(r"<@(\w+)(?:\|[^>]*)?>")
_PLACE = re.compile(r"\b(?:in|on|partition|queue) (?:the )?(?=([\w-]+))|([\w-]+) (?=partition|queue)", re.IGNORECASE)
_HOW = re.compile(
    r"\b(?:how|so|too|very|as|at) \w+|\ball (?!partition|queue)", re.IGNORECASE
)  # "how long" names nothing
# These name nobody, though one may be somebody's login name too.
_COMMON = frozenset(
    "a all an and any are at be can did do down for go has he hi how i in is it job jobs may me my no node not of ok on"  # noqa: SIM905
    " or root run she slurm so test that the there to today up user was we what where who why will you".split()
)


class Theme(Enum):
    """A few words that say what is wanted where the subject does not. Each value finds them."""

    OWN = r"\b(my|mine|me[sn]|mon|ma)\b|\b(am i|i have)\b|(내|제|나의|저의) ?(작업|잡)|(私|僕|自分)のジョブ"
    JOBS = r"\b(jobs?|runs?|running|tâches?)\b|작업|ジョブ"
    FAILED = r"\b(fail\w*|died?|dying|crash\w*|killed|oom|échou\w*)\b|실패|失敗"
    WAITING = r"\b(pending|stuck|wait\w*|queued?|start\w*|attente|bloqu\w*)\b|(n't|\bnot) .*\brunning|대기|待"
    OUT = r"\b(down|drained|draining|offline|broken|dead|lost|out|wrong|panne)\b|다운|드레인|고장|ダウン|落ち|故障"
    UNFIT = r"\b(unhealthy|sick|unfit|flaky|bad nodes?|black ?holes?|lemons?|health ?check)\b"
    STATUS = (
        r"\b(status|stats|gpus?|cluster|busy|idle|free|load|usage|health\w*"
        r"|(all|everything|we|it|things) (ok|okay|good|up)|looking|going|maintenance"
        r"|incidents?|approvals?|requests?|nodes|état)\b|상태|클러스터|状況|状態|クラスタ|gpu"
    )
    LATELY = r"\b(overnight|last night|happened|miss|missed|shift|hand-?over)\b|간밤|昨夜"
    PINS = r"\b(pins|pinned)\b"
    HELP = r"\b(help|commands|can you do|how do i|aide)\b|도움|ヘルプ"
    THANKS = r"\b(thanks?|thx|ty|cheers|merci)\b|감사|고마|ありがと"
    WHY = r"\b(why|who|when|not|never|pourquoi)\b|n't|왜|なぜ"


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str

    @classmethod
    def of(cls, typed: str) -> "Sentence":
        """Full-width digits and letters become plain ones, and quotes and emphasis are dropped."""
        text = unicodedata.normalize("NFKC", typed).replace("\u2019", "'")
        return cls(" ".join(re.sub(r"[`*\"\u201c\u201d]", " ", text).split()))

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word.strip("._-") for word in _WORD.findall(_MENTION.sub(" ", self.text))))

    def has(self, theme: Theme) -> bool:
        return re.search(theme.value, self.text, re.IGNORECASE) is not None

    def named_jobs(self) -> list[str]:
        """Those that the sentence calls jobs."""
        found = _JOB_FIRST.findall(self.text)
        for match in _JOB_LIST.finditer(self.text):
            first, *others = re.finditer(_ID, match[1])
            found += [first[0], *(n[0] for n in others if not _QUANTITY.match(self.text, match.start(1) + n.end()))]
        return list(dict.fromkeys(found))

    def bare_numbers(self) -> list[str]:
        """Numbers that may be jobs, as they count nothing and number nothing else."""
        return [
            number[0]
            for number in _NUMBER.finditer(self.text)
            if not _QUANTITY.match(self.text, number.end()) and not _OTHER_NUMBER.search(self.text[: number.start()])
        ]

    def apps(self) -> list[str]:
        return [app.rstrip(".") for app in _APP.findall(self.text)]

    def nodes(self, names: Names) -> list[str]:
        """`node 3` is node03, as nobody pronounces the zero."""
        found = [node for word in self.words if word.lower() not in _COMMON for node in _nodes_in(word, names)]
        for letters, digits in _SPACED_NAME.findall(self.text):
            if names.looks_like_a_node(letters + digits) and (node := names.nearest_node(letters + digits)):
                found.append(node)
        return list(dict.fromkeys(found))

    def unknown_nodes(self, names: Names) -> list[str]:
        """Words that are written like this cluster's nodes, and name none. If its names are unknown, like any node."""
        if not names.nodes:
            return [word for word in self.words if _LIKE_A_NODE.fullmatch(word)]
        numbered = [word for word in self.words if re.search("[0-9]", word) and not _nodes_in(word, names)]
        return [word for word in numbered if names.looks_like_a_node(word) or names.nearest_node(word)]

    def owners(self) -> list[str]:
        """Those that the sentence calls users."""
        named = [first or second for first, second in _OWNER.findall(self.text)]
        return [name for name in named if name.lower() not in _COMMON]

    def mentioned(self) -> list[str]:
        """The ids of Slack users."""
        return _MENTION.findall(self.text)

    def users(self, known: Collection[str]) -> list[str]:
        words = [word if word in known else word.lower() for word in self.words]
        return [word for word in words if word in known and word not in _COMMON]

    def partitions(self, names: Names) -> list[str]:
        """Partitions have names like `long` and `gpu`, so one counts only as a place, or as the only Latin word."""
        words = Sentence(_HOW.sub(" ", self.text)).words
        plain = [word for word in words if word.lower() not in _COMMON and not Sentence(word).has_any_theme()]
        candidates = words if len(words) == 1 else [*self._places(), *plain]
        return list(dict.fromkeys(filter(None, map(names.partition, candidates))))

    def unknown_partitions(self, names: Names) -> list[str]:
        places = [word for word in self._places() if not Sentence(word).has_any_theme()]
        return [word for word in places if not names.partition(word) and names.nearest_partition(word)]

    def has_any_theme(self) -> bool:
        return any(map(self.has, Theme))

    def _places(self) -> list[str]:
        return [after or before for after, before in _PLACE.findall(self.text)]


def _nodes_in(word: str, names: Names) -> list[str]:
    """People also write a range without its brackets: `node01-03`."""
    return names.nodes_in(word) or names.nodes_in(re.sub(r"([0-9]+-[0-9]+)$", r"[\1]", word))
