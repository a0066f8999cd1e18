"""Two real replicas that watch the sandbox, between the local Slack and a real Redis."""

import asyncio
from contextlib import AsyncExitStack

from bot.ledger.store import Query
from bot.settings import load_settings
from deploy.sandbox.bot import Bot
from handlers.slack.manifest import manifest

SECONDS = 180  # for Slurm and the bot to notice anything on a loaded machine
SETTINGS = """
state_dir = "{folder}"
[slack]
incident_channel = "C0OPS"
[approvals]
approvers = ["S0ONCALL"]
[incidents]
on_call = ["S0ONCALL"]
sweep_minutes = {sweep_minutes}
[clusters.lab]
ssh = "ctl"
ssh_config = "{ssh_config}"
actions = ["resume"]
watch_seconds = 2
probe_nodes = {probe_nodes}
"""


class Scene(AsyncExitStack):
    def __init__(self, cluster, slack, ledger, redis_url, folder):
        super().__init__()
        self.cluster, self.slack, self.ledger, self.bots = cluster, slack, ledger, []
        self._redis_url, self._settings = redis_url, folder / "bot.toml"

    async def start(self, sweep_minutes=0, probe_nodes=True):
        """The first replica starts alone, and so holds every lease. Returns its first message."""
        values = {"sweep_minutes": sweep_minutes, "probe_nodes": str(probe_nodes).lower()}
        self._settings.write_text(
            SETTINGS.format(folder=self._settings.parent, ssh_config=self.cluster.ssh_config, **values)
        )
        self.slack.install(manifest(load_settings(self._settings)))
        await self.add_replica()
        first = await self.message("to watch lab")
        await self.add_replica()
        return first

    async def add_replica(self):
        env = self.slack.env | {"REDIS_URL": self._redis_url}
        self.bots.append(await self.enter_async_context(Bot(self._settings, env)))

    async def shell(self, line, *hosts):
        await asyncio.gather(*(asyncio.to_thread(self.cluster.run, host, line) for host in hosts or ["ctl"]))

    async def message(self, containing="", **conditions):
        return await self.slack.message(containing, within=SECONDS, **conditions)

    async def shows(self, message, text):
        await self.slack.until(lambda: text in message.text, within=SECONDS)

    async def recorded(self, node, *kinds, times=1):
        async with asyncio.timeout(SECONDS):
            while len(entries := await self.ledger.entries(Query(node=node, kinds=kinds))) < times:
                await asyncio.sleep(0.3)
        return entries

    def top_level(self, after):
        return self.slack.messages(channel=self.slack.ops, top_level=True, public=True, after=after)

    def calls(self):
        """The messages that woke those on call, approval cards aside."""
        return [one for one in self.slack.messages() if "S0ONCALL" in one.notified and "· request" not in one.text]
