"""Takes apart what follows a verb: a cluster, then nodes or jobs, then a note. `drain hpc1 node06 bad DIMM, OPS-77`."""

import re
from dataclasses import dataclass
from itertools import takewhile

from bot.clusters import Cluster
from bot.questions.names import names_of
from diagnostics.hostlist import fold
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes
from handlers.typed import tidy

LOOK_UP_SECONDS = 1  # a form has to open within 3 s
_WORD = re.compile(r"(?:\[[^\[\]]*\]|\S)+")  # brackets may hold spaces
_NUMBERS = re.compile(r"\[[^\[\]]*\]|[0-9]+")
_JOBS = re.compile(r"#?[0-9][0-9_+#,%:\[\] -]*")
_NOUNS = ("node", "nodes", "job", "jobs", "agent", "agents")


@dataclass(frozen=True, slots=True)
class Arguments:
    cluster: Cluster
    targets: str
    note: str


async def parse(routes: Routes, conversation: Conversation, text: str, subject: str = "node") -> Arguments:
    words = _WORD.findall(text)
    clusters = routes.services.clusters
    named = tidy(words.pop(0)) if words and clusters.named(tidy(words[0])) else ""
    if words[1:] and words[0].lower() in _NOUNS:
        del words[0]
    count = {"node": count_nodes, "job": _count_jobs}[subject](words) if words and subject != "controller" else 0
    no_note = all(_NUMBERS.search(word) for word in words[count:-1])  # in a note, a cluster's name is only a word
    if not named and len(words) > count and no_note and clusters.named(tidy(words[-1])):
        named = tidy(words.pop())
    cluster, targets, assumed = await routes.target(conversation, tidy(" ".join([named, *words[:count]])))
    if subject != "node":
        return Arguments(cluster, targets, _note(words[count:]))
    if assumed and words and not _NUMBERS.search(words[0]):  # in an incident's thread, all of it may be the note
        targets, count = "", 0
    more = await _more_nodes(cluster, words[count:])
    return Arguments(cluster, " ".join([targets, *more]).strip() or assumed, _note(words[count + len(more) :]))


def count_nodes(words: list[str]) -> int:
    """The first word, and those after it that follow a comma or differ from it only in their numbers."""
    shape = _NUMBERS.sub("0", tidy(words[0]).lower())
    for count, word in enumerate(words[1:], 1):
        after_comma = words[count - 1].endswith(",") and _NUMBERS.search(word) and word.islower()
        if not after_comma and _NUMBERS.sub("0", tidy(word).lower()) != shape:
            return count
    return len(words)


def _count_jobs(words: list[str]) -> int:
    """The first word counts whatever it is, so that a wrong id is called wrong."""
    return next((count for count, word in enumerate(words[1:], 1) if not _JOBS.fullmatch(tidy(word))), len(words))


async def _more_nodes(cluster: Cluster, words: list[str]) -> list[str]:
    """The first words that are nodes too. Only the cluster can tell `gpu07` from `ib0`."""
    if not words:
        return []
    names = await names_of(cluster, LOOK_UP_SECONDS)
    return [fold(nodes) for nodes in takewhile(bool, (names.nodes_in(tidy(word)) for word in words))]


def _note(words: list[str]) -> str:
    note = " ".join(words).lstrip("-:\u2013\u2014 ")
    return note[1:-1] if re.fullmatch('["\u201c][^"\u201c\u201d]*["\u201d]', note) else note
