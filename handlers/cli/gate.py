"""`drainbot gate`."""

from typing import Annotated

import typer

from handlers.cli.options import ClusterName, Config

Account = Annotated[
    str | None,
    typer.Option("--account", metavar="NAME", help="The bot's account on the cluster. Default: the one it logs in as."),
]
Nodes = Annotated[
    str | None,
    typer.Option("--nodes", metavar="HOSTLIST", help="The only hosts that the read key may jump to. Default: any."),
]
NoSudo = Annotated[bool, typer.Option("--no-sudo", help="Never try to read logs as root.")]
JobLogs = Annotated[
    bool, typer.Option("--job-logs", help="Let why-failed read a job's log as the job's owner, where homes are closed.")
]


def gate(
    account: Account = None,
    nodes: Nodes = None,
    no_sudo: NoSudo = False,
    job_logs: JobLogs = False,
    config: Config = None,
    cluster: ClusterName = None,
) -> None:
    """Print the script that limits the bot's SSH keys to its probes and the enabled actions."""
    import getpass

    from bot.clusters import site_named
    from bot.settings import load_settings
    from diagnostics import hostlist
    from diagnostics.transport.gate import MOST_NODES, Gate
    from diagnostics.transport.ssh_config import SshConfig

    _, site = site_named(load_settings(config), cluster)
    if account is None:
        account = SshConfig(site.ssh_config).route(site.ssh[0]).user if site.ssh else getpass.getuser()
    jump_to = ["*"] if nodes is None else hostlist.expand(nodes, MOST_NODES)
    made = Gate(
        account=account,
        actions=list(site.enabled_actions().values()),
        search_path=site.search_path(),
        use_sudo=not no_sudo,
        job_logs=job_logs,
        jump_to=jump_to if site.ssh and site.probe_nodes else (),
    )
    print(made.script(), end="")
