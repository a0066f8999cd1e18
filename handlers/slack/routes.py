"""What the bot answers to. Each feature registers its words, buttons and forms here."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from bot.approvals.service import ApprovalService
from bot.clusters import Cluster
from bot.ledger.sharing import Loop
from bot.people.directory import Asker, Directory
from bot.questions.table import QUESTIONS
from bot.services import Services
from handlers.slack.conversation import Conversation
from handlers.slack.workspace import Workspace
from templates.reports import Offer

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

    async def target(self, conversation: Conversation, text: str) -> tuple[Cluster, str, str]:
        """The cluster that is meant, the text without its name, and the nodes to assume if none are named."""
        topic = await self.topic(conversation)
        cluster, rest = self.services.clusters.choose(text, conversation.channel, topic.cluster if topic else None)
        return cluster, rest, topic.nodes if topic and topic.cluster == cluster.name else ""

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
