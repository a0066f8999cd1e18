"""A real `drainbot serve` process, pointed at the local Slack."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

START_SECONDS = 90
DRAINBOT = Path(sys.executable).with_name("drainbot")


class Bot:
    """`async with Bot(settings_file, slack.env) as bot:` waits until it is ready. Its log is kept beside the file."""

    def __init__(self, settings: Path, env: Mapping[str, str], program: Path = DRAINBOT) -> None:
        if "SLACK_API_URL" not in env:
            raise ValueError("without SLACK_API_URL the bot would call the real Slack")
        self._command = [str(program), "serve", "--config", str(settings)]
        self.settings, self._folder = settings, settings.parent
        self._env = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()} | dict(env)

    async def __aenter__(self) -> Self:
        with NamedTemporaryFile(dir=self._folder, prefix="bot-", suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = await asyncio.create_subprocess_exec(
                *self._command, env=self._env, cwd=self._folder, stdout=log, stderr=log, start_new_session=True
            )
        try:
            await self.logged("ready", START_SECONDS)
        except BaseException:
            await self.kill()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def events(self, name: str) -> list[dict[str, Any]]:
        lines = [json.loads(line) for line in self.log.splitlines() if line.startswith("{") and line.endswith("}")]
        return [line for line in lines if line.get("event") == name]

    async def logged(self, name: str, seconds: float = 60) -> dict[str, Any]:
        """Waits for an event in the log."""
        give_up = asyncio.get_running_loop().time() + seconds
        while not (found := self.events(name)):
            if self.process.returncode is not None or asyncio.get_running_loop().time() > give_up:
                raise RuntimeError(f'The bot did not log "{name}". Its log:\n{self.log}')
            await asyncio.sleep(0.05)
        return found[-1]

    async def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        with suppress(ProcessLookupError):
            self.process.send_signal(signal.SIGTERM)
        try:
            return await asyncio.wait_for(self.process.wait(), 60)
        finally:
            await self.kill()

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
