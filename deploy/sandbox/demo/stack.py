"""Starts the local Slack, the Marathon stand-in and the bot around a cluster, or around its recording."""

import json
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.settings import load_settings
from deploy.sandbox.bot import Bot
from deploy.sandbox.cluster import Cluster
from deploy.sandbox.demo.scene import RECORDING
from deploy.sandbox.mesos import LocalMesos
from deploy.sandbox.slack import LocalSlack
from handlers.slack.manifest import manifest

SETTINGS = """\
state_dir = {state_dir}

[slack]
incident_channel = "C0OPS"

[approvals]
approvers = ["S0ONCALL"]

[incidents]
on_call = ["S0ONCALL"]

[people]
email_domain = "example.org"

[clusters.hpc1]
channels = ["C0OPS", "C0GENERAL"]
{slurm}

[clusters.dcos]
kind = "marathon"
url = "{marathon}"
probe_nodes = false
{marathon_actions}
"""
LIVE = """\
ssh = "oncall@ctl"
ssh_config = {ssh_config}
actions = ["resume", "drain", "test", "release"]
watch_seconds = 5"""


@asynccontextmanager
async def demo_stack(
    folder: Path, cluster: Cluster | None, port: int = 0, ack_seconds: float = 3
) -> AsyncIterator[tuple[LocalSlack, Path]]:
    """Yields the local Slack and the bot's settings file."""
    settings = folder / "drainbot.toml"
    async with LocalMesos() as mesos:
        settings.write_text(
            SETTINGS.format(
                state_dir=_quoted(folder / "state"),
                slurm=LIVE.format(ssh_config=_quoted(cluster.ssh_config))
                if cluster
                else f"replay = {_quoted(RECORDING)}",
                marathon=mesos.url,
                marathon_actions='actions = ["reactivate"]' if cluster else "",
            )
        )
        app = manifest(load_settings(settings))
        async with LocalSlack(manifest=app, cluster=cluster, port=port, ack_seconds=ack_seconds) as slack:
            # Questions are answered without Redis.
            no_redis = {"REDIS_URL": "" if shutil.which("redis-server") else f"unix://{folder}/none"}
            async with Bot(settings, slack.env | no_redis):
                await slack.connected()
                yield slack, settings


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
