"""The routes to 2,000 nodes, beside a shell loop that runs `ssh -G` once for each."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from diagnostics.transport.ssh_config import SshConfig
from tests.benchmarks.rig import report, shell, timed

NODES = [f"node{number}" for number in range(2000)]


async def measure(path):
    config = SshConfig(path)
    login = config.route("oncall@login1")

    async def resolve():
        await asyncio.gather(*(asyncio.to_thread(config.node_route, node, login) for node in NODES))

    loop = shell("xargs", "-n", "1", "ssh", "-GT", "-F", path, stdin="\n".join(NODES).encode())
    return await timed(resolve()), await timed(resolve()), await timed(loop)


def main():
    with TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_text("Host login1\n  IdentityFile ~/.ssh/cluster\n")
        first, again, loop = asyncio.run(measure(path))
    report(f"SSH routes to {len(NODES):,} nodes, the first time", first, loop)
    report(f"SSH routes to {len(NODES):,} nodes, again", again, loop)
