"""A cluster of any size whose nodes all answer as one recorded, healthy node did."""

import asyncio
from collections import Counter
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.transport.replay import Replay
from tests.diagnostics.slurm.node.scenes import RECORDINGS


class Simulated:
    """`seconds(host)` is how long a round trip takes. `edit(host, probe, stdout)` gives a node a fault."""

    def __init__(self, size, seconds=lambda host: 0, edit=lambda host, probe, stdout: stdout):
        self.names = [f"n{number:05}" for number in range(size)]
        self.visits, self.asked_of_login = Counter(), Counter()
        self.at_once = self.most_at_once = 0
        self._replay = Replay.load(RECORDINGS / "26.05" / "healthy.json.gz")
        self._seconds, self._edit, self._recorded = seconds, edit, {}

    async def run(self, calls, host=None):
        outputs = [await self._answer(call, host) for call in calls]
        if host is None:
            self.asked_of_login.update(call.command.id for call in calls)
            await asyncio.sleep(self._seconds(None))
            return outputs
        self.visits[host] += 1
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(self._seconds(host))
        self.at_once -= 1
        return outputs

    async def _answer(self, call, host):
        probe, nodes = call.command.id, dict(call.args).get("nodes")
        key = call.command(nodes="node[01-04]") if nodes else call, host and "node01"
        if key not in self._recorded:
            [self._recorded[key]] = await self._replay.run([key[0]], key[1])
        output = self._recorded[key]
        if host:
            return replace(output, stdout=self._edit(host, probe, output.stdout.replace("node01", host)))
        if probe == "slurm.nodes":
            record = output.stdout.partition("\n\n")[0]
            return replace(
                output, stdout="\n\n".join(record.replace("node01", name) for name in hostlist.expand(nodes))
            )
        if probe == "slurm.nodes-in-service":
            cells = "2", "1000", "(null)", "(null)", hostlist.fold(self.names), "\n"
            return replace(output, stdout="".join("\0".join(["idle", name, *cells]) for name in ("batch", "short")))
        return output
