"""A real Alertmanager on loopback, whose one route posts to a webhook."""

import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager

import aiohttp

from tests.bot.ledger.sentinels import free_port
from tests.bot.ledger.servers import eventually

PROGRAM = shutil.which("prometheus-alertmanager") or "alertmanager"


class Server:
    def __init__(self, folder, webhook, token):
        self.port, self._folder = free_port(), folder
        self.url = f"http://127.0.0.1:{self.port}"
        hook = {"url": webhook, "send_resolved": True, "http_config": {"authorization": {"credentials": token}}}
        route = {"receiver": "hook", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "200ms"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [hook]}]}
        (folder / "alertmanager.yml").write_text(json.dumps(config))

    async def start(self):
        options = [f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address="]
        options += ["--config.file=alertmanager.yml", "--storage.path=data"]
        self._process = subprocess.Popen([PROGRAM, *options], cwd=self._folder, stderr=subprocess.DEVNULL)
        await eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    async def get(self, path):
        async with aiohttp.request("GET", f"{self.url}/api/v2/{path}", raise_for_status=True) as reply:
            return await reply.json()

    async def post(self, path, body):
        async with aiohttp.request("POST", f"{self.url}/api/v2/{path}", json=body, raise_for_status=True):
            pass

    async def states(self):
        return [alert["status"]["state"] for alert in await self.get("alerts")]

    async def _answers(self):
        assert self._process.poll() is None, "Alertmanager did not start"
        try:
            return await self.get("status")
        except aiohttp.ClientError:
            await asyncio.sleep(0.02)


@asynccontextmanager
async def alertmanager(folder, webhook, token="none"):
    server = Server(folder, webhook, token)
    await server.start()
    try:
        yield server
    finally:
        server.kill()
