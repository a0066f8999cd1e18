"""The one place where these tests get their way into a cluster."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from diagnostics.slurm.system import Slurm
from diagnostics.transport.replay import Recorder
from tests.diagnostics.slurm.node.scenes import RECORDINGS
from tests.live.connection import connected


class FewAtOnce:
    """Every node of the sandbox runs on this machine's few cores, so probes take turns or would time out."""

    def __init__(self, transport):
        self._transport, self._turns = transport, asyncio.Semaphore(5)

    async def run(self, calls, host=None):
        if host is None:
            return await self._transport.run(calls)
        async with self._turns:
            return await self._transport.run(calls, host)


@pytest.fixture(scope="session")
def connect():
    """`async with connect(cluster) as transport`: new connections, so the account's groups are read afresh."""

    @asynccontextmanager
    async def connect(cluster, **settings):
        async with connected(cluster, **settings) as transport:
            yield FewAtOnce(transport)

    return connect


@pytest.fixture(scope="session")
def ask(connect, recording):
    """`await ask(cluster, nodes)`: the report, kept as the recording `keep` when recording."""

    async def ask(cluster, nodes, keep="", **settings):
        async with connect(cluster, **settings) as transport:
            recorder = Recorder(transport, "slurm")
            report = await Slurm(recorder).why_node(nodes)
        if recording and keep:
            recorder.save(RECORDINGS / cluster.version / f"{keep}.json.gz")
        return report

    return ask
