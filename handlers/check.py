"""`drainbot check`: tests every part of a site's set-up, side by side."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from bot.clusters import Cluster
from bot.incidents.alertmanager.check import check_alertmanager, uses_alertmanager
from bot.ledger.durability import check_durability
from bot.people.privacy import channel_viewer
from bot.services import ledger_of
from bot.settings import Settings, secret
from diagnostics.errors import Refusal
from diagnostics.findings import Check
from diagnostics.signatures import site as site_signatures
from diagnostics.site import Site
from handlers.slack.check import check_slack


async def check_site(settings: Settings, sites: Mapping[str, Site]) -> dict[str, list[Check]]:
    parts = {f"Cluster {name}": _cluster(name, site, settings) for name, site in sites.items()}
    if settings.signatures:
        parts["Signatures"] = _signatures(settings)
    wants_slack = _wants_slack(settings)
    parts["Slack"] = check_slack(settings) if wants_slack else _terminal_only()
    if wants_slack or secret("REDIS_URL") or "state_dir" in settings.model_fields_set:
        parts["Redis"] = _redis(settings)
    if uses_alertmanager(settings):
        parts["Alertmanager"] = check_alertmanager(settings)
    return dict(zip(parts, await asyncio.gather(*map(_collect, parts.values())), strict=True))


def _wants_slack(settings: Settings) -> bool:
    return bool(secret("SLACK_BOT_TOKEN")) or "slack" in settings.model_fields_set


async def _collect(part: AsyncIterator[Check]) -> list[Check]:
    checks = []
    try:
        async for check in part:
            checks.append(check)  # noqa: PERF401  (those before a refusal are kept)
    except Refusal as refusal:
        checks.append(Check("Access", False, str(refusal)))
    return checks


async def _cluster(name: str, site: Site, settings: Settings) -> AsyncIterator[Check]:
    cluster = Cluster(name, site)
    try:
        checks = await site.check(cluster.system, cluster.transport)
        for check in checks:
            yield check
        reached = all(check.passed or not check.required for check in checks)
        if reached and _wants_slack(settings) and (await channel_viewer(cluster)).hidden:
            yield _people(settings)
        if site.actions and not settings.approvals.approvers:
            yield Check(
                "Approvers", False, "actions are enabled, but nobody can approve; set approvers under [approvals]."
            )
    finally:
        await cluster.close()


def _people(settings: Settings) -> Check:
    if not settings.approvals.approvers and not settings.incidents.on_call:
        text = "Only operators see what the cluster hides, and there is none; set on_call under [incidents]."
        return Check("People", False, text, required=False)
    if not settings.people.accounts and not settings.people.email_domain:
        text = "Only operators can ask about jobs; set accounts or email_domain under [people] to let users ask."
        return Check("People", False, text, required=False)
    return Check("People", True, "each is shown what the cluster would show to their account")


async def _signatures(settings: Settings) -> AsyncIterator[Check]:
    assert settings.signatures
    site_signatures.load(settings.signatures)
    yield Check("File", True, f"{settings.signatures} loads")


async def _redis(settings: Settings) -> AsyncIterator[Check]:
    async with ledger_of(settings) as ledger:
        for check in await check_durability(ledger):
            yield check


async def _terminal_only() -> AsyncIterator[Check]:
    yield Check("Bot token", False, "SLACK_BOT_TOKEN is not set, so only the terminal commands work.", required=False)
