"""Decides what somebody's words are: a command, some program's output, or a plain question."""

import re
from dataclasses import replace

from bot.people.groups import Person
from bot.questions.plain import Intent, about_subjects, about_user, without_subject
from bot.questions.sentences import Sentence, Theme
from bot.questions.table import QUESTIONS, Subject
from diagnostics.errors import BadInput, Refusal
from diagnostics.words import clip
from handlers.slack.commands import SYNONYMS, guess_verb, run_command, split_verb
from handlers.slack.conversation import Conversation, Suggestion
from handlers.slack.help import short_help
from handlers.slack.pastes import Pastes, points_up
from handlers.slack.routes import Routes, offer
from templates.document import document

MOST_ANSWERS = 4
_LONGEST_QUESTION = 1500
_ASKS = re.compile(r"[?\uff1f]|\b(my|I|please|why)\b")
_OUTPUT = re.compile(
    r"```|\w: (error|fatal|warning):|\b(Error|ERROR|FATAL)\b:|\w(Error|Exception): |\w\[\d+]: |\d\d:\d\d:\d\d"
    r"|^(error|fatal):|(\b[A-Z]\w+=\S+\s.*){3}|(\n.+){3}",
    re.MULTILINE,
)
_TAKES_ANY_TEXT = ("explain", "note", "todo")
_NEEDS_NO_FORM = ("pin", "unpin", "mute", "unmute", "ack", "acknowledge", "snooze", "unsnooze", "resolve", "done")
_ABOUT_THE_MESSAGE_ABOVE = re.compile(r"\b(explain|what('s| is| does)) (this|that)\b", re.IGNORECASE)
_BACK_IN_SERVICE = re.compile(r"\b(put|bring|get|return)\b.*\b(back|to service)\b", re.IGNORECASE)


class Interpreter:
    def __init__(self, routes: Routes, pastes: Pastes) -> None:
        self._routes, self._pastes = routes, pastes

    async def hear(self, conversation: Conversation, text: str) -> None:
        name, rest = split_verb(text, self._routes.verbs)
        is_output = bool(conversation.files) or len(text) > _LONGEST_QUESTION or _OUTPUT.search(text) is not None
        if name == "explain" and not points_up(rest):
            await self._output(conversation, rest, is_output=True, may_ask=not is_output or "?" in rest)
        elif self._is_command(name, rest, is_output):
            await self._command(conversation, name, rest)
        elif is_output or "\n" in text.strip():
            await self._output(conversation, text, is_output, may_ask=bool(_ASKS.search(text)))
        elif text.strip():
            await self._plain(conversation, text)
        else:
            await conversation.reply(await short_help(self._routes, conversation))

    def _is_command(self, name: str, rest: str, is_output: bool) -> bool:
        """A sentence or a paste may begin with a verb too: "Resume failed on…", "status of my jobs"."""
        verbs, clusters = self._routes.verbs, self._routes.services.clusters
        words = [word for word in rest.split() if not clusters.named(word)]
        if name not in verbs:
            return len(words) < 3 and not is_output and bool(guess_verb(name, verbs))
        if name in _TAKES_ANY_TEXT:
            return True
        if is_output and ("\n" in rest.strip() or not words):
            return not words and name in QUESTIONS
        if name in QUESTIONS or name in ("job", "help"):
            return len(words) < 2 or all(map(_names_something, words))
        return name not in (*self._routes.actions, "follow", "unfollow") or len(words) < 2 or _names_something(words[0])

    async def _command(self, conversation: Conversation, name: str, rest: str) -> None:
        words = f"{name} {rest}".strip()
        if name in _NEEDS_NO_FORM and rest.rstrip().endswith("?"):
            raise _offer_instead(conversation, words.rstrip("? "))
        try:
            await run_command(self._routes, conversation, words)
        except BadInput:
            # `status node03` and `why-pending node03` are wrong, but it is plain what they want.
            if name not in QUESTIONS or len(rest.split()) != 1:
                raise
            commands = await self._about_subjects(conversation, Sentence.of(rest))
            kind = QUESTIONS[name].subject
            others = [each for each in commands if not _suits(each, kind)]
            if not others:
                raise
            await self._answer(conversation, others)

    async def _output(self, conversation: Conversation, text: str, is_output: bool, may_ask: bool) -> None:
        """Text that shows no cause may still be a question, on several lines or with a line of output in it."""
        report = await self._pastes.read(conversation, text)
        if not report.findings and not is_output:
            await self._plain(conversation, text)
            return
        asks = may_ask and not report.findings and not conversation.files and len(text) <= _LONGEST_QUESTION
        if asks and (commands := await self._about_subjects(conversation, Sentence.of(text))):
            await self._answer(conversation, commands)
        else:
            await self._pastes.show(conversation, report)

    async def _plain(self, conversation: Conversation, text: str) -> None:
        sentence = Sentence.of(text)
        commands = [Intent("why-pending", app) for app in sentence.apps() if self._routes.services.clusters.claims(app)]
        commands += await self._about_subjects(conversation, sentence)
        if change := self._change_wanted(sentence, commands):
            if change.verb in _NEEDS_NO_FORM:
                raise _offer_instead(conversation, str(change))
            await run_command(self._routes, conversation, str(change))  # it offers a button, or opens a form
        elif commands:
            await self._answer(conversation, self._as_asked(text, commands))
        elif _ABOUT_THE_MESSAGE_ABOVE.search(sentence.text) and not await self._routes.topic(conversation):
            await self._pastes.explain(conversation, "")
        elif (report := await self._pastes.read(conversation, text)).findings:
            await self._pastes.show(conversation, report)
        else:
            await self._without_subject(conversation, sentence)

    async def _without_subject(self, conversation: Conversation, sentence: Sentence) -> None:
        name, _ = split_verb(sentence.text, self._routes.verbs)
        commands = without_subject(sentence)
        if sentence.has(Theme.THANKS) and "?" not in sentence.text:
            await conversation.say("You are welcome.")
        elif (sentence.has(Theme.WHY) or sentence.has(Theme.OUT)) and await self._routes.topic(conversation):
            await run_command(self._routes, conversation, "why-node")
        elif name in QUESTIONS:  # its own refusal says what it takes
            await run_command(self._routes, conversation, sentence.text)
        elif sentence.has(Theme.HELP) and not commands:
            await run_command(self._routes, conversation, "help")
        elif commands:
            await self._answer(conversation, [replace(commands[0], cluster=self._cluster_named(sentence))])
        elif cluster := self._cluster_named(sentence):
            await run_command(self._routes, conversation, f"status {cluster}")
        else:
            await conversation.reply(await short_help(self._routes, conversation))

    async def _about_subjects(self, conversation: Conversation, sentence: Sentence) -> list[Intent]:
        routes, named = self._routes, self._cluster_named(sentence)
        clusters = [routes.services.clusters[named]] if named else await routes.clusters_in_order(conversation)
        commands = await about_subjects(sentence, clusters, await routes.identify(conversation))
        if not commands and sentence.has(Theme.JOBS):
            commands = [about_user(sentence, await self._account_of(user)) for user in sentence.mentioned()[:1]]
        return [replace(command, cluster=command.cluster or named) for command in commands]

    async def _account_of(self, user_id: str) -> str:
        if account := (await self._routes.directory.identify(Person(user_id))).account:
            return f"user:{account}"
        raise BadInput("I do not know that person's account on the cluster; give their login name.")

    def _cluster_named(self, sentence: Sentence) -> str:
        """A lone cluster needs no naming, and may be called by a common word."""
        clusters = self._routes.services.clusters
        named = filter(None, map(clusters.named, sentence.words)) if len(clusters) > 1 else ()
        return next((cluster.name for cluster in named), "")

    def _change_wanted(self, sentence: Sentence, commands: list[Intent]) -> Intent | None:
        """A verb that is enabled, used as a verb, in a sentence that does not ask why."""
        targets = [each for each in commands if each.verb == "why-node"] or [e for e in commands if e.verb == "job"]
        if not targets or sentence.has(Theme.WHY) or sentence.has(Theme.FAILED):
            return None
        enabled = {name for cluster in self._routes.services.clusters.values() for name in cluster.actions}
        words = {**SYNONYMS, **{name: name for name in (*enabled, "unpin")}}
        wanted = [verb for word, verb in words.items() if _used_as_a_verb(word, sentence.text)]
        if _BACK_IN_SERVICE.search(sentence.text):
            wanted.append("resume")
        return next((replace(targets[0], verb=verb) for verb in wanted if verb in (*enabled, "unpin")), None)

    def _as_asked(self, text: str, commands: list[Intent]) -> list[Intent]:
        """In `/why-failed the one with id 12`, the question that was typed answers for the subjects that suit it."""
        name, _ = split_verb(text, self._routes.verbs)
        if name not in QUESTIONS or name in ("status", "jobs"):
            return commands
        return [replace(each, verb=name) if _suits(each, QUESTIONS[name].subject) else each for each in commands]

    async def _answer(self, conversation: Conversation, commands: list[Intent]) -> None:
        """One subject's refusal does not keep the others from their answers."""
        if len(commands) == 1:
            await run_command(self._routes, conversation, str(commands[0]))
            return
        for command in commands[:MOST_ANSWERS]:
            try:
                await run_command(self._routes, conversation, str(command))
            except Refusal as refusal:
                await conversation.refuse(refusal)
        if rest := commands[MOST_ANSWERS:]:
            offers = [offer(clip(each.subject, 30), str(each), conversation.thread) for each in rest[:10]]
            await conversation.reply(document("suggestion", text=f"You also named {len(rest)} more.", offers=offers))


def _names_something(word: str) -> bool:
    return re.search(r"[0-9]|^[/@#<]|^(jobs?|user|my),?$", word, re.IGNORECASE) is not None


def _suits(command: Intent, kind: Subject) -> bool:
    """Whether a question about that kind of subject can take this command's."""
    own = Subject.JOB if command.verb == "job" else QUESTIONS[command.verb].subject
    families = ({Subject.JOB, Subject.USER}, {Subject.NODES, Subject.SCOPE}, {Subject.PARTITION, Subject.SCOPE})
    return any({own, kind} <= family for family in families)


def _used_as_a_verb(word: str, text: str) -> bool:
    """Not as in "the drain reason" or "is in drain"."""
    pattern = (
        rf"(?<![\w-])(?<!the )(?<!\bin )(?<!\ba )(?<!my ){word.replace('-', '[ -]')}(?![a-z-]| (report|reason|state))"
    )
    return re.search(pattern, text, re.IGNORECASE | re.ASCII) is not None


def _offer_instead(conversation: Conversation, words: str) -> Suggestion:
    button = offer(clip(words, 40), words, conversation.thread)
    return Suggestion("I have changed nothing. If that is what you want, press the button.", button)
