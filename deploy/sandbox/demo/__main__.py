"""Runs the demo until Ctrl-C."""

import argparse
import asyncio
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from deploy.sandbox.bot import DRAINBOT
from deploy.sandbox.cluster import Cluster, ClusterError
from deploy.sandbox.demo import scene
from deploy.sandbox.demo.stack import demo_stack

INVITATION = """
The local Slack is at {url}

In #ops, type /drainbot status or /drain-report, or mention @drainbot with a question. Under Apps, drainbot has a
Home tab, and answers direct messages such as these:

  why is job {stuck} pending?     why did job {failed} fail?     what's down in hpc1?     why is /shop/web not starting?
{changes}
Ctrl-C ends the demo and removes it."""
CHANGES = """
Press Diagnose, or Resume... on node05 and then sign in as kim to approve it. /drainbot audit shows what was done.
{black_hole} is a black hole: ask about it, drain it, mend {fault} in the side panel, and have it tested and returned.
The side panel breaks and mends nodes. To work on the cluster yourself, in another terminal:

  SANDBOX_NAME={name} ./dev sandbox ssh ctl
  SANDBOX_NAME={name} ./dev sandbox exec alice@ctl sbatch --wrap 'sleep 60'
"""


def main() -> None:
    parser = argparse.ArgumentParser("./dev demo", description=__doc__)
    parser.add_argument("--recorded", action="store_true", help="serve the recording instead of booting a cluster")
    parser.add_argument("--port", type=int, default=0, help="of the local Slack (default: a free one)")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("DRAINBOT_", "SLACK_", "REDIS_URL"))]:
        del os.environ[name]  # a real site's settings have no place here
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="drainbot-demo-")))
        cluster = None if options.recorded else _boot(stack)
        asyncio.run(_serve(folder, cluster, options.port))


def _boot(stack: ExitStack) -> Cluster | None:
    print("Booting a real Slurm cluster...", flush=True)
    try:
        cluster = stack.enter_context(Cluster(name=os.environ.get("SANDBOX_NAME"), nodes=scene.NODES))
    except (ClusterError, OSError) as error:
        print(f"{error}\nNo cluster can be booted here, so the demo serves a recording of one, read-only.", flush=True)
        return None
    print("Breaking four nodes, and waiting about a minute for Slurm to notice...", flush=True)
    scene.stage(cluster)
    return cluster


async def _serve(folder: Path, cluster: Cluster | None, port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with demo_stack(folder, cluster, port) as (slack, settings):
        for words in (["status"], ["why-pending", scene.STUCK_JOB]):
            print(f"\n$ drainbot {' '.join(words)}", flush=True)
            asked = await asyncio.create_subprocess_exec(DRAINBOT, *words, "--config", settings, "--cluster", "hpc1")
            await asked.wait()
        changes = ""
        if cluster:
            changes = CHANGES.format(name=cluster.name, black_hole=scene.BLACK_HOLE, fault=scene.BLACK_HOLE_FAULT)
        invitation = INVITATION.format(url=slack.url, stuck=scene.STUCK_JOB, failed=scene.FAILED_JOB, changes=changes)
        print(invitation, flush=True)
        await stop.wait()


if __name__ == "__main__":
    main()
