from contextlib import AsyncExitStack

import pytest

from diagnostics.slurm.site import SlurmSite
from tests.diagnostics.transport.sshd import Sshd


@pytest.fixture
async def serve(tmp_path):
    """Starts an sshd with the given options, and returns it with a transport."""
    async with AsyncExitStack() as stack:

        def start(*options, **settings):
            server = stack.enter_context(Sshd(tmp_path, *options))
            transport = SlurmSite(**{"ssh": "login", "ssh_config": server.ssh_config} | settings).transport()
            stack.push_async_callback(transport.close)
            return server, transport

        yield start
