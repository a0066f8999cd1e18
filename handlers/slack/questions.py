"""The table's questions as verbs in Slack."""

from contextlib import suppress
from functools import partial

from bot.people.directory import Asker
from bot.questions.table import QUESTIONS, Question, Subject
from diagnostics.errors import BadInput, Refusal
from diagnostics.system import JobPhase
from handlers.slack.answers import Answers
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb
from handlers.typed import job_id, tidy

_ONESELF = ("me", "my", "mine", "my job", "my jobs")


class Questions:
    def __init__(self, routes: Routes, answers: Answers) -> None:
        self._routes, self._answers = routes, answers
        for name, question in QUESTIONS.items():
            routes.verbs[name] = Verb(partial(self._ask, question), question.usage, question.about)
        routes.verbs["job"] = Verb(self._job, "<job>", "The answer for a job, whether it waits, runs or has ended")

    async def _job(self, conversation: Conversation, text: str) -> None:
        cluster, subject, _ = await self._routes.target(conversation, tidy(text))
        if not subject:
            raise BadInput(f"Name the job, like {self._routes.typed('job')} 4812.")
        name = "why-pending"
        with suppress(Refusal):  # the question will meet the same trouble, and say so
            if (job := job_id(subject)) and (await cluster.system.job_phases([job]))[job] is not JobPhase.PENDING:
                name = "why-failed"
        await self._ask(QUESTIONS[name], conversation, f"{cluster.name} {subject}")

    async def _ask(self, question: Question, conversation: Conversation, text: str) -> None:
        routes, text = self._routes, tidy(text)
        if text.lower() == "help":
            await routes.verbs["help"].handle(conversation, "")
            return
        of_a_user = question.subject is Subject.USER or text.lower() in _ONESELF
        cluster, subject, assumed = await routes.target(conversation, text, like="user:" if of_a_user else "")
        asker = await routes.identify(conversation)
        if question.subject is Subject.NODES and not (subject := subject or assumed):
            raise BadInput(f"Name the nodes, like {routes.typed(question.name)} node[01-04].")
        if question.subject is Subject.CLUSTER and (subject or conversation.files):
            raise BadInput(f"In Slack I check only a configured cluster; for more, see drainbot {question.name} -h.")
        if question.subject in (Subject.JOB, Subject.USER):
            # Somebody whose account is not known is told of the cluster, and so is anybody about Marathon's apps.
            own = conversation.direct and not subject and asker.account and cluster.system.node_noun == "node"
            subject = _whose("me" if own else subject, question, asker)
        await self._answers.show(conversation, await self._answers.ask(conversation, asker, question, cluster, subject))


def _whose(subject: str, question: Question, asker: Asker) -> str:
    if subject.lower() in _ONESELF or (not subject and question.subject is Subject.USER):
        return f"user:{asker.own_account()}"
    return "" if subject.lower() == "all" and question.subject is Subject.JOB else subject.removeprefix("@")
