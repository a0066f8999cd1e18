"""From a command's options to the cluster that it asks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bot.approvals.annotations import slash_command
from bot.clusters import Cluster, open_transport, site_named, sites
from bot.people.directory import TERMINAL
from bot.questions.answering import answer
from bot.questions.table import Question
from bot.services import has_ledger, ledger_of
from bot.settings import Settings, load_settings, named_file
from diagnostics.errors import BadInput, Refusal
from diagnostics.findings import Report, Unread
from diagnostics.registry import KINDS
from diagnostics.site import Site
from diagnostics.system import Progress
from diagnostics.transport.commands import Transport
from diagnostics.transport.replay import Recorder, Replay, check_writable
from handlers.cli.options import silence_logs

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Reach:
    config: Path | None = None
    cluster: str | None = None
    ssh: str | None = None
    ssh_config: Path | None = None
    record: Path | None = None
    replay: Path | None = None

    def answer(self, question: Question, subject: str, progress: Progress | None = None) -> tuple[str, Report]:
        """With pins and history, if the bot's ledger can be reached from here and is about this cluster."""

        async def ask(cluster: Cluster) -> Report:
            settings = load_settings(self.config)
            configured = not self.replay and cluster.name in sites(settings)
            async with AsyncExitStack() as stack:
                ledger, unread = None, []
                try:
                    if configured and has_ledger(settings):
                        ledger = await stack.enter_async_context(ledger_of(settings))
                except Refusal as refusal:
                    unread.append(Unread("pins and history in the ledger", str(refusal)))
                command = slash_command(settings)
                report = await answer(
                    question, cluster, subject, asker=TERMINAL, ledger=ledger, progress=progress, command=command
                )
            return replace(report, unread=(*report.unread, *unread))

        return self.ask(ask)

    def ask(self, question: Callable[[Cluster], Awaitable[Answer]]) -> tuple[str, Answer]:
        """The cluster's name, and its answer."""
        if self.replay and self.ssh:
            raise BadInput("Give --replay or --ssh, not both.")
        if self.record:
            check_writable(self.record)
        silence_logs()
        return asyncio.run(self._ask(question))

    def site(self, settings: Settings) -> tuple[str, Site]:
        if self.ssh and not self.cluster and not self._is_the_configured_one(settings, self.ssh):
            settings = Settings()  # --ssh names a cluster of its own
        name, site = site_named(settings, self.cluster)
        if self.ssh:
            site = site.model_copy(update={"ssh": (self.ssh,), "replay": None})
        if self.ssh_config:
            site = site.model_copy(update={"ssh_config": self.ssh_config})
        return self.ssh.rpartition("@")[2] if self.ssh and not settings.clusters else name, site

    def _is_the_configured_one(self, settings: Settings, ssh: str) -> bool:
        """Settings that nobody asked for must not lend their name, and their pins, to another cluster."""
        site, *others = sites(settings).values()
        hosts = {login.rpartition("@")[2] for login in site.ssh}
        return not others and (bool(named_file(self.config)) or ssh.rpartition("@")[2] in hosts)

    async def _ask(self, question: Callable[[Cluster], Awaitable[Answer]]) -> tuple[str, Answer]:
        name, site, transport = self._open(load_settings(self.config))
        recorder = Recorder(transport, site.kind) if self.record else None
        cluster = Cluster(name, site, recorder or transport)
        try:
            return name, await question(cluster)
        except (BadInput, asyncio.CancelledError):
            recorder = None  # a slip or Ctrl-C must not wipe an earlier recording
            raise
        finally:
            await cluster.close()
            if recorder and self.record:
                recorder.save(self.record)

    def _open(self, settings: Settings) -> tuple[str, Site, Transport]:
        if not self.replay:
            name, site = self.site(settings)
            return name, site, open_transport(site)
        replay = Replay.load(self.replay)
        if replay.kind not in KINDS:
            raise BadInput(
                f"{self.replay} was recorded from a kind of cluster that is new to this drainbot; upgrade it."
            )
        return self.replay.name, KINDS[replay.kind].model_construct(kind=replay.kind), replay
