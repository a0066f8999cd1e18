"""The names in a cluster, and what somebody meant by one that is nearly right."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from diagnostics import hostlist
from diagnostics.errors import BadInput

_NUMBER = re.compile(r"[0-9]{1,18}")
_LIKENESS = 0.75


@dataclass(frozen=True)
class Names:
    nodes: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()

    def nodes_in(self, word: str) -> list[str]:
        """The nodes that a name or a hostlist stands for, in any case and with any domain. Empty if one is unknown."""
        try:
            found = [self._node(name) for name in hostlist.expand(word, len(self.nodes))]
        except BadInput:
            return []
        return found if all(found) else []

    def partition(self, word: str) -> str:
        same = [name for name in self.partitions if name.lower() == word.lower()]
        return word if word in same else min(same, default="")

    def spelling(self, word: str) -> str:
        """The cluster's own way to write these nodes or this partition. Empty if it has none such."""
        if word in self.partitions:
            return word
        if nodes := self.nodes_in(word):
            return word if nodes == hostlist.expand(word) else hostlist.fold(nodes)
        return self.partition(word)

    def nearest_node(self, word: str) -> str:
        """One with the same numbers and nearly the same letters. Other numbers mean another machine, not a slip."""
        letters, numbers = _shape(word)
        alike = self._by_numbers.get(numbers, {})
        return "".join(alike[match] for match in get_close_matches(letters, alike, 1, _LIKENESS))

    def nearest_partition(self, word: str) -> str:
        return "".join(get_close_matches(word.lower(), self.partitions, 1, _LIKENESS))

    def looks_like_a_node(self, word: str) -> bool:
        """Whether it differs from one only in its numbers."""
        letters, numbers = _shape(re.sub(r"\[.*]", "0", word))
        return bool(numbers) and any(letters in alike for alike in self._by_numbers.values())

    def _node(self, name: str) -> str:
        if name in self.nodes:
            return name
        return self._by_lower_case.get(name.lower()) or self._by_lower_case.get(name.lower().partition(".")[0], "")

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        return {name.lower(): name for name in self.nodes}

    @cached_property
    def _by_numbers(self) -> dict[tuple[int, ...], dict[str, str]]:
        index: dict[tuple[int, ...], dict[str, str]] = {}
        for name in sorted(self.nodes):
            letters, numbers = _shape(name)
            index.setdefault(numbers, {}).setdefault(letters, name)
        return index


def _shape(name: str) -> tuple[str, tuple[int, ...]]:
    """`GPU-a-07` as `("gpua", (7,))`."""
    return re.sub("[^a-z]", "", name.lower()), tuple(map(int, _NUMBER.findall(name)))
