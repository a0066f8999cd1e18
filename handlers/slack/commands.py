"""Runs a verb with its words. Where they are nearly right, the reply offers what was meant."""

from collections.abc import Collection
from difflib import get_close_matches

from bot.questions.names import Misspelt, names_of, with_suggestion
from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput
from diagnostics.words import clip, listed
from handlers.slack.conversation import Conversation, Suggestion
from handlers.slack.routes import Routes, WhichCluster, offer
from handlers.typed import tidy
from templates.reports import Offer

# What other schedulers, or habit, call a verb. A guess by spelling would turn `undrain` into its opposite.
SYNONYMS = {"undrain": "resume", "uncordon": "resume", "cordon": "drain", "unhold": "release"}


def split_verb(words: str, verbs: Collection[str]) -> tuple[str, str]:
    """The first word and the rest. `/drainbot help` is `help`, and `drain report` is `drain-report`."""
    name, rest = _first_word(words)
    if name == "drainbot":
        name, rest = _first_word(rest)
    second, after = _first_word(rest)
    return (f"{name}-{second}", after) if f"{name}-{second}" in verbs else (name, rest)


def guess_verb(name: str, verbs: Collection[str]) -> str:
    """`drained` and `pinned` are words of a sentence, not slips."""
    guess = SYNONYMS.get(name) or "".join(get_close_matches(name, verbs, 1, 0.8))
    return guess if guess in verbs and not name.startswith(guess) else ""


async def run_command(routes: Routes, conversation: Conversation, words: str) -> None:
    name, rest = split_verb(words, routes.verbs)
    if not (verb := routes.verbs.get(name or "help")):
        if guess := guess_verb(name, routes.verbs):
            raise Suggestion(f'I do not know "{name}"; did you mean {guess}?', _retry(conversation, f"{guess} {rest}"))
        raise BadInput(f'I do not know "{clip(name, 40)}"; see {routes.typed("help")}.')
    try:
        await verb.handle(conversation, rest)
    except WhichCluster:
        clusters = list(routes.services.clusters)
        offers = [offer(cluster, f"{name} {cluster} {rest}", conversation.thread) for cluster in clusters]
        raise Suggestion(f"Which cluster do you mean: {listed(clusters, 20, 'or')}?", *offers) from None
    except BadInput as error:
        if isinstance(slip := await _near_name(routes, name, rest, error), Misspelt):
            retry = _retry(conversation, f"{name} {rest.replace(slip.word, slip.meant, 1)}")
            raise Suggestion(str(slip), retry) from None
        raise


async def _near_name(routes: Routes, name: str, rest: str, error: BadInput) -> BadInput:
    """A question finds its own near names. For a change, the nodes come first, or after the cluster's name."""
    if name in QUESTIONS or name not in (*routes.actions, "pin", "unpin"):
        return error
    for cluster in routes.services.clusters.values():
        error = with_suggestion(error, rest.split()[:2], await names_of(cluster, 0.1), partitions=False)
        if isinstance(error, Misspelt):
            break
    return error


def _retry(conversation: Conversation, words: str) -> Offer:
    return offer(clip(words, 40), words, conversation.thread)


def _first_word(words: str) -> tuple[str, str]:
    word, rest = [*words.split(maxsplit=1), "", ""][:2]
    return tidy(word[:100]).lower().removeprefix("/").replace("_", "-"), rest
