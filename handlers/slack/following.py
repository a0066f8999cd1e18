"""Tell me when, in Slack: `follow`, `unfollow`, and the direct messages."""

from dataclasses import replace
from functools import partial

from bot.following import keep_following, start_following
from bot.ledger import follows
from bot.ledger.follows import Follow
from bot.ledger.sharing import lead
from bot.people.groups import Person
from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput, Refusal
from diagnostics.system import JobPhase
from diagnostics.viewer import Hidden
from diagnostics.words import listed
from handlers.slack.announcer import dropped_if_hopeless
from handlers.slack.answers import Answers
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb, offer
from handlers.slack.workspace import SlackFailed
from handlers.typed import job_id, tidy
from templates.document import document

LOOP = "following"


class Following:
    def __init__(self, routes: Routes, answers: Answers) -> None:
        self._routes, self._answers, self._ledger = routes, answers, routes.services.ledger
        routes.verbs["follow"] = Verb(self._follow, "<job>", "Get a direct message when it starts, and when it ends")
        routes.verbs["unfollow"] = Verb(self._unfollow, "[job]", "Stop that, for one job or for all")
        work = partial(keep_following, self._ledger, routes.services.clusters, self._tell)
        routes.loops[LOOP] = partial(lead, self._ledger, LOOP, work)

    async def _follow(self, conversation: Conversation, text: str) -> None:
        conversation.aloud = False
        cluster, named, _ = await self._routes.target(conversation, tidy(text))
        if not (job := job_id(named)):
            raise BadInput(f"Name one job, like {self._routes.typed('follow')} 4812.")
        asker = await self._routes.identify(conversation)
        await self._answers.ask(conversation, asker, QUESTIONS["why-pending"], cluster, job)  # refuses a hidden job
        phase = (await cluster.system.job_phases([job]))[job]
        if phase is JobPhase.ENDED:
            text, button = f"Job {job} is no longer in the queue.", ("How did it end?", "job")
        else:
            started = phase is JobPhase.RUNNING
            await start_following(self._ledger, Follow(user=asker.id, cluster=cluster.name, job=job, started=started))
            when = "ends" if started else "starts, and another when it ends"
            text, button = f"I will send you a direct message when job {job} {when}.", ("Stop following", "unfollow")
        label, verb = button
        offers = [offer(label, f"{verb} {cluster.name} {job}", conversation.thread)]
        await conversation.reply(document("suggestion", text=text, offers=offers))

    async def _unfollow(self, conversation: Conversation, text: str) -> None:
        conversation.aloud = False
        own = [follow for follow in await follows.all_follows(self._ledger) if follow.user == conversation.person.id]
        if tidy(text).lower() not in ("", "all"):
            cluster, named, _ = await self._routes.target(conversation, tidy(text))
            own = [follow for follow in own if (follow.cluster, follow.job) == (cluster.name, job_id(named))]
        for follow in own:
            await follows.remove(self._ledger, follow)
        jobs = f"{'jobs' if len(own) > 1 else 'job'} {listed(sorted(follow.job for follow in own), 20)}"
        await conversation.say(f"I no longer follow {jobs} for you." if own else "I follow no such job for you.")

    async def _tell(self, follow: Follow, phase: JobPhase) -> None:
        """Their rights are looked up again for each message, as they may have changed."""
        person, cluster = Person(follow.user), self._routes.services.clusters[follow.cluster]
        conversation = Conversation(
            workspace=self._routes.workspace, person=person, channel=person.id, direct=True, unasked=True
        )
        asker = await self._routes.identify(conversation)
        if asker.doubt:
            raise Refusal(asker.unknown)
        news = f"Job {follow.job} has {'started' if phase is JobPhase.RUNNING else 'ended'}."
        with dropped_if_hopeless(follow.field):
            try:
                answer = await self._answers.ask(conversation, asker, QUESTIONS["why-failed"], cluster, follow.job)
            except Hidden as hidden:
                await follows.remove(self._ledger, follow)
                await conversation.say(f"I have stopped following job {follow.job} for you. {hidden}")
            except SlackFailed:
                raise
            except Refusal as refusal:
                await conversation.say(f"{news} I cannot say more: {refusal}")
            else:
                if phase is JobPhase.RUNNING:
                    report = replace(
                        answer.report, headline=news, detail=f"{answer.report.headline} {answer.report.detail}"
                    )
                    answer = replace(answer, report=report, followed=True)
                await self._answers.show(conversation, answer)
