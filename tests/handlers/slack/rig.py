"""The real Bolt app, in this process, between the local Slack and a cluster whose answers a test chooses."""

import asyncio
import re
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler

from bot.clusters import Cluster, Clusters
from bot.loops import Loops
from bot.services import Services
from bot.settings import Settings
from deploy.sandbox.slack import LocalSlack
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Output, source_of
from handlers.slack.app import Listeners
from handlers.slack.dispatcher import Dispatcher
from handlers.slack.features import build_routes
from handlers.slack.manifest import manifest
from handlers.slack.workspace import open_workspace

MUNGE_LOG = 'munged: Error: Logfile is insecure: "/var/log/munge/munged.log" should be owned by UID 126'


def node_record(name, state="IDLE", reason=None):
    why = f"\n   Reason={reason} [kim@1798180000]" if reason else ""
    return (
        f"NodeName={name} CoresPerSocket=1\n   CPUAlloc=0 CPUTot=64\n   Gres=gpu:4\n   State={state} Weight=1{why}\n\n"
    )


class Controller:
    """Lists the nodes that it is given. Any other command fails."""

    def __init__(self, *records):
        self.records, self.reads = records, 0
        self.private_data = "none"
        self.answering = asyncio.Event()
        self.answering.set()

    async def run(self, calls, host=None):
        await self.answering.wait()
        return [self._output(call, host) for call in calls]

    def _output(self, call, host):
        self.reads += call.command.id == "slurm.unwell-nodes"
        nodes = "".join(self.records)
        replies = {"slurm.unwell-nodes": f"{nodes}Total={len(self.records)}", "slurm.nodes": nodes}
        names = ",".join(re.findall(r"NodeName=(\S+)", nodes))
        stdout = (
            replies
            | {
                "slurm.partition-nodes": "",
                "slurm.node-names": names,
                "slurm.running-config": f"PrivateData = {self.private_data}",
            }
        ).get(call.command.id)
        status = 1 if stdout is None else 0
        return Output(source=source_of(call, host), at=datetime.now(UTC), status=status, stdout=stdout or "")

    async def close(self):
        pass


class Counted:
    def __init__(self, transport):
        self.transport, self.reads, self.close = transport, Counter(), transport.close

    async def run(self, calls, host=None):
        self.reads.update(calls)
        return await self.transport.run(calls, host)


@asynccontextmanager
async def bot_on(ledger, controllers, sites=None, loops=False, grid=False, **settings):
    """Yields the local Slack, and checks at the end that the bot broke none of its rules.

    A cluster is plain Slurm unless `sites` names it. With `loops`, cards are posted and approved actions carried out.
    """
    sites = {name: SlurmSite(actions="resume") for name in controllers} | (sites or {})
    settings = Settings(clusters=sites, **settings)
    clusters = Clusters(*(Cluster(name, sites[name], controller) for name, controller in controllers.items()))
    async with LocalSlack(manifest=manifest(settings), ack_seconds=30, grid=grid) as slack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in slack.env.items():
                patch.setenv(name, value)
            async with open_workspace() as workspace:
                routes = slack.routes = build_routes(Services(settings, clusters, ledger), workspace)
                dispatcher = Dispatcher(routes)
                socket = AsyncSocketModeHandler(Listeners(routes, dispatcher).app(None), slack.env["SLACK_APP_TOKEN"])
                await socket.connect_async()
                background = Loops(routes.services, routes.loops)
                if loops:
                    background.start()
                try:
                    await slack.connected(1)
                    yield slack
                finally:
                    await socket.close_async()
                    await dispatcher.finish(5)
                    await background.stop()
        assert slack.violations == []
