"""What the bot answers to. Each feature registers its words, buttons and forms here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from bot.approvals.service import ApprovalService
from bot.clusters import Cluster
from bot.ledger.sharing import Loop
from bot.people.directory import Asker, Directory
from bot.questions.names import names_of, respelt
from bot.questions.table import QUESTIONS
from bot.services import Services
from diagnostics.errors import BadInput
from handlers.slack.conversation import Conversation
from handlers.slack.workspace import Workspace
from templates.reports import Offer

NAMES_SECONDS = 1.2  # a form must still open within 3 s

Handler = Callable[[Conversation, str], Awaitable[None]]  # given the words after a verb, or a button's value


@dataclass(frozen=True, slots=True)
class Verb:
    """`/drainbot <name> ...`, `@drainbot <name> ...`, or a button made by `offer`."""

    handle: Handler
    usage: str  # what follows the name
    help: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    form_id: str
    value: str  # as given to open_form
    fields: dict[str, str]  # by the id of each <input>


@dataclass(frozen=True, slots=True)
class Form:
    submit: Callable[[Conversation, Submission], Awaitable[None]]  # after the ack
    errors: Callable[[Submission], dict[str, str]] = lambda submission: {}  # by field; they travel in the ack


@dataclass(frozen=True, slots=True, kw_only=True)
class Words:
    """The value of a button that stands for something one could type."""

    words: str
    thread: str | None = None  # a click on a private message does not say which thread it is in


WORDS = TypeAdapter(Words)


def offer(label: str, words: str, thread: str | None = None) -> Offer:
    return Offer(label, "say", WORDS.dump_json(Words(words=words, thread=thread), exclude_none=True).decode())


@dataclass(frozen=True, slots=True)
class Topic:
    """What a thread or a channel is about, and so what a command there means when it names nothing."""

    cluster: str
    nodes: str


class WhichCluster(BadInput):
    """Nothing says which of several clusters is meant."""


async def _no_topic(conversation: Conversation) -> Topic | None:
    return None


@dataclass
class Routes:
    services: Services
    workspace: Workspace
    approvals: ApprovalService
    verbs: dict[str, Verb] = field(default_factory=dict)
    buttons: dict[str, Handler] = field(default_factory=dict)
    forms: dict[str, Form] = field(default_factory=dict)
    shortcuts: dict[str, Handler] = field(default_factory=dict)  # given the message's text
    loops: dict[str, Loop] = field(default_factory=dict)  # background work that speaks to Slack
    topic: Callable[[Conversation], Awaitable[Topic | None]] = _no_topic
    hear: Handler = field(init=False)  # given whatever somebody typed

    async def target(self, conversation: Conversation, text: str, like: str = "") -> tuple[Cluster, str, str]:
        """The cluster that is meant, the text without its name, and the nodes to assume if none are named.

        Names at the start of the text are put as the cluster writes them, and are found in whichever cluster has them.
        `like` stands in for the text where its looks choose the cluster. Raises WhichCluster.
        """
        clusters, topic = self.services.clusters, await self.topic(conversation)
        words = text.split(" ")
        is_named = clusters.named(words[0]) or clusters.named(words[-1])
        looks = text if is_named else like or text
        try:
            cluster, rest = clusters.choose(looks, conversation.channel, topic.cluster if topic else None)
        except BadInput as error:
            if not (found := await self._cluster_with(words[0], None)):
                raise WhichCluster(str(error)) from None
            cluster, rest = found, text
        if not is_named:
            cluster, rest = await self._cluster_with(words[0], cluster) or cluster, text
        if rest != rest.lower():
            rest = respelt(rest, await names_of(cluster, NAMES_SECONDS))
        return cluster, rest, topic.nodes if topic and topic.cluster == cluster.name else ""

    async def clusters_in_order(self, conversation: Conversation) -> list[Cluster]:
        """The one that this place is about comes first, if there is one."""
        clusters = list(self.services.clusters.values())
        with suppress(WhichCluster):
            clusters.insert(0, (await self.target(conversation, ""))[0])
        return list(dict.fromkeys(clusters))

    async def _cluster_with(self, word: str, usual: Cluster | None) -> Cluster | None:
        """The only cluster that has this name. The usual one is passed over only if it is known to lack it."""
        clusters = list(self.services.clusters.values())
        if len(clusters) == 1 or not word[:1].isalpha() or ":" in word:
            return None
        if usual and (not (own := await names_of(usual, NAMES_SECONDS)).nodes or own.spelling(word)):
            return None
        known = await asyncio.gather(*(names_of(cluster, NAMES_SECONDS) for cluster in clusters))
        having = [cluster for cluster, names in zip(clusters, known, strict=True) if names.spelling(word)]
        return having[0] if len(having) == 1 else None

    @property
    def actions(self) -> set[str]:
        """The verbs of every change that a cluster could make, enabled or not."""
        return {name for cluster in self.services.clusters.values() for name in cluster.site.offered_actions}

    async def identify(self, conversation: Conversation) -> Asker:
        """Who is asking, as far as a cluster is concerned."""
        return await self.directory.identify(conversation.person)

    @property
    def directory(self) -> Directory:
        return Directory(self.services.settings, self.workspace.recent_members, self.workspace.confirmed_email)

    def command(self, name: str) -> str:
        """A slash command as this site types it."""
        return f"/{self.services.settings.slack.command_prefix}{name}"

    def typed(self, verb: str) -> str:
        """The shortest way to type a verb: its own slash command, if it has one."""
        return self.command(verb if verb in QUESTIONS and QUESTIONS[verb].slash_command else f"drainbot {verb}")
