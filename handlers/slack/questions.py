"""The table's questions in Slack, and the help."""

from functools import partial

from bot.questions.table import QUESTIONS, Question, Subject
from diagnostics.errors import BadInput
from handlers.slack.answers import Answers
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from handlers.typed import tidy
from templates.document import document

_ONESELF = ("me", "my", "mine", "my job", "my jobs")


class Questions:
    def __init__(self, routes: Routes, answers: Answers) -> None:
        self._routes, self._answers = routes, answers
        for name, question in QUESTIONS.items():
            routes.verbs[name] = Verb(partial(self._ask, question), question.usage, question.about)
        routes.verbs["help"] = Verb(self.help, "", "This list")

    async def _ask(self, question: Question, conversation: Conversation, text: str) -> None:
        if text.strip().lower() == "help":
            await self.help(conversation, text)
            return
        cluster, subject, assumed = await self._routes.target(conversation, tidy(text))
        if question.subject is Subject.NODES and not (subject := subject or assumed):
            raise BadInput(f"Name the nodes, like {self._routes.typed(question.name)} node[01-04].")
        if question.subject is Subject.CLUSTER and (subject or conversation.files):
            raise BadInput(f"In Slack I check only a configured cluster; for more, see drainbot {question.name} -h.")
        asker = await self._routes.identify(conversation)
        means_own = subject.lower() in _ONESELF or (not subject and conversation.direct and asker.account)
        if question.subject is Subject.JOB and means_own:
            subject = f"user:{asker.own_account()}"
        await self._answers.show(conversation, await self._answers.ask(conversation, asker, question, cluster, subject))

    async def help(self, conversation: Conversation, text: str) -> None:
        routes = self._routes
        commands = {routes.typed(name): verb for name, verb in routes.verbs.items() if verb.help}
        await conversation.reply(document("help", commands=commands, clusters=list(routes.services.clusters)))
