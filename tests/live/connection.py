from contextlib import asynccontextmanager

from diagnostics.slurm.site import SlurmSite


@asynccontextmanager
async def connected(cluster, ssh="ctl", **settings):
    """New connections to a sandbox cluster, so the account's groups are read afresh."""
    transport = SlurmSite(ssh=ssh, ssh_config=cluster.ssh_config, **settings).transport()
    try:
        yield transport
    finally:
        await transport.close()
