"""The configured clusters, ready to be asked, and the choice among them."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Protocol, runtime_checkable

from bot.settings import Settings
from bot.together import Together
from diagnostics.actions import Action
from diagnostics.errors import BadInput
from diagnostics.findings import Report
from diagnostics.registry import KINDS
from diagnostics.site import Site
from diagnostics.transport.commands import Transport
from diagnostics.transport.replay import Replay
from diagnostics.transport.shared import SharedReads
from diagnostics.words import clip, listed

UNNAMED = "slurm"


@runtime_checkable
class Claimant(Protocol):
    """A site that can tell its own kind of subject by its looks."""

    def claim(self, text: str) -> int:
        """Above 0 if the text must be about such a site, and below 0 if it cannot be."""


class Cluster:
    def __init__(self, name: str, site: Site, transport: Transport | None = None) -> None:
        self.name, self.site = name, site
        self.transport = transport or open_transport(site)
        self.reads = site.with_breaker(self.transport)
        self._shared = SharedReads(self.reads)
        self.system = site.system(self._shared)
        self.fresh = site.system(self.reads)  # for whatever an action rests on
        self.system.share_history(self.fresh)
        self.actions: Mapping[str, Action] = site.enabled_actions()
        self.together = Together[Report]()

    async def close(self) -> None:
        self.together.cancel()
        await self._shared.close()
        await self.transport.close()


class Clusters(Mapping[str, Cluster]):
    def __init__(self, *clusters: Cluster) -> None:
        self._by_name = {cluster.name: cluster for cluster in clusters}

    def __getitem__(self, name: str) -> Cluster:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def named(self, word: str) -> Cluster | None:
        """In any case, as phones add capitals."""
        return self.get(word) or next((self[name] for name in self if name.lower() == word.lower()), None)

    def claims(self, text: str) -> bool:
        """Whether the text, by its looks, must be about one of them."""
        return any(isinstance(each.site, Claimant) and each.site.claim(text) > 0 for each in self.values())

    def choose(self, text: str, channel: str | None = None, default: str | None = None) -> tuple[Cluster, str]:
        """The cluster that the first or last word names, else the default, the channel's or the only one.

        A cluster that the text cannot be about is passed over. Also returns the text without the cluster's name.
        """
        first, _, after = text.partition(" ")
        before, _, last = text.rpartition(" ")
        for word, rest in ((first, after), (last, before)):
            if named := self.named(word):
                return named, rest
        claims = {name: c.site.claim(text) if isinstance(c.site, Claimant) else 0 for name, c in self.items()}
        likely = [name for name in self if claims[name] == max(claims.values())]
        here = [name for name in likely if channel in self[name].site.channels or len(likely) == 1]
        if default in likely or here:
            return self[default if default and default in likely else here[0]], text
        raise BadInput(f"Say which cluster, as the first word: {listed(likely, 20, 'or')}.")

    async def close(self) -> None:
        await asyncio.gather(*(cluster.close() for cluster in self.values()))


def open_transport(site: Site) -> Transport:
    return Replay.load(site.replay) if site.replay else site.transport()


def sites(settings: Settings) -> Mapping[str, Site]:
    return settings.clusters or {UNNAMED: KINDS["slurm"](kind="slurm")}


def site_named(settings: Settings, name: str | None) -> tuple[str, Site]:
    known = sites(settings)
    if name is None and len(known) == 1:
        return next(iter(known.items()))
    if name is None or name not in known:
        problem = f'No cluster is named "{clip(name, 40)}"' if name else "Several clusters are configured"
        raise BadInput(f"{problem}; give --cluster {listed(list(known), 20, 'or')}.")
    return name, known[name]
