"""serve, check and manifest."""

import typer

from handlers.cli.options import ClusterName, Config, Json, SshConfig, SshHost, silence_logs


def serve(config: Config = None) -> None:
    """Run the bot."""
    import asyncio

    from bot.settings import load_settings
    from handlers.logs import configure_logs
    from handlers.serve import serve

    settings = load_settings(config)
    configure_logs()
    asyncio.run(serve(settings))


def check(
    as_json: Json = False,
    config: Config = None,
    cluster: ClusterName = None,
    ssh: SshHost = None,
    ssh_config: SshConfig = None,
) -> None:
    """Test this site's set-up, and say what to fix."""
    import asyncio

    from bot.clusters import sites
    from bot.settings import load_settings
    from handlers.check import check_site
    from handlers.cli.reach import Reach
    from templates.document import document
    from templates.reports import to_json
    from templates.terminal import show

    silence_logs()
    settings = load_settings(config)
    chosen = cluster or ssh or ssh_config
    targets = dict([Reach(config, cluster, ssh, ssh_config).site(settings)]) if chosen else sites(settings)
    sections = asyncio.run(check_site(settings, targets))
    passed = all(check.passed or not check.required for checks in sections.values() for check in checks)
    if as_json:
        print(to_json(passed=passed, checks=sections))
    else:
        show(document("checks", sections=sections))
    raise typer.Exit(0 if passed else 1)


def manifest(config: Config = None, as_json: Json = False) -> None:
    """Print the Slack app manifest for these settings. It is JSON, with or without --json."""
    import json

    from bot.settings import load_settings
    from handlers.slack.manifest import manifest

    print(json.dumps(manifest(load_settings(config)), indent=2))
