"""The real Bolt app and announcer, between the local Slack and a scripted cluster that a test polls itself."""

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler

from bot.clusters import Clusters
from bot.ledger import sharing
from bot.services import Services
from bot.settings import Settings
from deploy.sandbox.slack import LocalSlack
from diagnostics.slurm.site import SlurmSite
from handlers.slack import announcer, workspace
from handlers.slack.app import Listeners
from handlers.slack.dispatcher import Dispatcher
from handlers.slack.features import build_routes
from handlers.slack.manifest import manifest
from tests.bot.incidents.conftest import ledger, rig, shared_redis  # noqa: F401
from tests.bot.ledger.servers import running

SETTINGS = {
    "slack": {"incident_channel": "C0OPS"},
    "incidents": {"on_call": "S0ONCALL"},
    "approvals": {"requesters": "U0ALICE"},
}


@pytest.fixture
async def slack(rig, monkeypatch):  # noqa: F811
    """Slack's pace is lifted, and a failed announcement comes again at once."""
    monkeypatch.setattr(announcer, "BURST", 1000)
    monkeypatch.setattr(announcer, "Follower", lambda *args: sharing.Follower(*args, reclaim_seconds=0.05))
    monkeypatch.setattr(workspace, "SHARING_SECONDS", 0)
    rig.cluster.site, rig.cluster.actions = SlurmSite(), {}
    async with LocalSlack(
        manifest=manifest(Settings(clusters={"hpc1": SlurmSite(watch_seconds=30)}, **SETTINGS)), ack_seconds=30
    ) as slack:
        for name, value in slack.env.items():
            monkeypatch.setenv(name, value)
        async with workspace.open_workspace() as opened:
            routes = build_routes(Services(Settings(**SETTINGS), Clusters(rig.cluster), rig.ledger), opened)
            slack.routes = routes
            dispatcher = Dispatcher(routes)
            socket = AsyncSocketModeHandler(Listeners(routes, dispatcher).app(None), slack.env["SLACK_APP_TOKEN"])
            await socket.connect_async()
            try:
                async with running(*(loop() for loop in routes.loops.values())):
                    await slack.connected(1)
                    await slack.message("Began to watch hpc1: no node is out")
                    yield slack
            finally:
                await socket.close_async()
                await dispatcher.finish(5)
        assert slack.violations == []
