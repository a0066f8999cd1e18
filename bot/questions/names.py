"""Matches what people type to the names that the clusters have."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from async_lru import alru_cache

from bot.clusters import Cluster
from diagnostics.errors import BadInput, Refusal
from diagnostics.names import Names

NAMES_SECONDS = 300
PATIENCE_SECONDS = 3.0


class Misspelt(BadInput):
    """A name is unknown, and one like it is known."""

    def __init__(self, error: BadInput, word: str, meant: str) -> None:
        super().__init__(f"{error} Did you mean {meant}?")
        self.word, self.meant = word, meant


async def names_of(cluster: Cluster, seconds: float = PATIENCE_SECONDS) -> Names:
    """None from a cluster that is slow or away. The read goes on, and serves the next who asks."""
    with suppress(Refusal, TimeoutError):
        return await asyncio.wait_for(asyncio.shield(_names(cluster)), seconds)
    return Names()


async def users_of(cluster: Cluster) -> frozenset[str]:
    with suppress(Refusal, TimeoutError):
        return await asyncio.wait_for(asyncio.shield(_users(cluster)), PATIENCE_SECONDS)
    return frozenset()


def respelt(text: str, names: Names) -> str:
    """The text, with the names at its start as the cluster writes them. What follows them may be a reason."""
    words = text.split(" ")
    for position, word in enumerate(words):
        if not (spelling := names.spelling(word)):
            break
        words[position] = spelling
    return " ".join(words)


def with_suggestion(error: BadInput, words: Iterable[str], names: Names, partitions: bool = True) -> BadInput:
    for word in words:
        meant = names.spelling(word) or names.nearest_node(word) or (partitions and names.nearest_partition(word))
        if meant and meant != word:
            return Misspelt(error, word, meant)
    return error


@alru_cache(ttl=NAMES_SECONDS)
async def _names(cluster: Cluster) -> Names:
    return await cluster.system.names()


@alru_cache(ttl=NAMES_SECONDS)
async def _users(cluster: Cluster) -> frozenset[str]:
    return await cluster.system.users()
