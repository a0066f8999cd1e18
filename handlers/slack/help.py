"""The list of every verb, and the few buttons for somebody whose words were not understood."""

from functools import partial
from xml.etree.ElementTree import Element

from bot.questions.table import QUESTIONS
from handlers.slack.conversation import Conversation
from handlers.slack.routes import Routes, Verb, offer
from templates.document import document


def add_help(routes: Routes) -> None:
    routes.verbs["help"] = Verb(partial(_full_help, routes), "", "This list")


async def short_help(routes: Routes, conversation: Conversation) -> Element:
    buttons = {"How is the cluster?": "status", "What is down?": "drain-report", "What is stuck?": "why-pending all"}
    if (await routes.identify(conversation)).account:
        buttons["My jobs"] = "jobs"
    buttons["All commands"] = "help"
    return document("short-help", offers=[offer(label, words, conversation.thread) for label, words in buttons.items()])


async def _full_help(routes: Routes, conversation: Conversation, text: str) -> None:
    enabled = {name for cluster in routes.services.clusters.values() for name in cluster.actions}
    groups: dict[str, dict[str, Verb]] = {"Questions": {}, "Changes": {}, "More": {}}
    questions, changes, more = groups.values()
    for name, verb in routes.verbs.items():
        if name in QUESTIONS or name in ("job", "explain"):
            questions[name] = verb
        elif name in enabled:
            changes[name] = verb
        elif name not in routes.actions and verb.help:  # one without is another's short form
            more[name] = verb
    layout = document(
        "help",
        groups=groups,
        switched_off=sorted(routes.actions - enabled),
        command=routes.command("drainbot"),
        own_commands=[routes.typed(name) for name, question in QUESTIONS.items() if question.slash_command],
        clusters=list(routes.services.clusters),
    )
    await conversation.reply(layout)
