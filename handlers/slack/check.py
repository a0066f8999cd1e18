"""Tests a site's Slack set-up: the tokens, the scopes, the channel and the approvers."""

from collections.abc import AsyncIterator

from bot.people.groups import is_group
from bot.settings import Settings
from diagnostics.findings import Check
from handlers.slack.incidents.check import check_paging
from handlers.slack.manifest import scopes
from handlers.slack.workspace import SlackFailed, Workspace, inbound_secret, is_shared, open_workspace


async def check_slack(settings: Settings) -> AsyncIterator[Check]:
    async with open_workspace() as workspace:
        yield Check("Bot token", True, f"signed in to {workspace.identity.get('team')}")
        missing = [f"{scope} ({use})" for scope, use in scopes(settings).items() if scope not in workspace.scopes]
        text = (
            f"the app lacks {', '.join(missing)}; update it from this, and reinstall it:" if missing else "all granted"
        )
        yield Check("Scopes", not missing, text, "drainbot manifest")
        if channel := settings.slack.incident_channel:
            yield await _channel(workspace, channel)
        for name, people in (("Approvers", settings.approvals.approvers), ("Askers", settings.slack.askers)):
            for group in filter(is_group, people):
                yield await _group(workspace, name, group)
        async for check in check_paging(workspace, settings):
            yield check
        secret = inbound_secret(settings)
        if settings.slack.mode == "socket":
            await workspace.socket_address(secret)
            yield Check("App token", True, "Socket Mode is open to it")


async def _channel(workspace: Workspace, channel: str) -> Check:
    try:
        about = (await workspace.call("conversations.info", channel=channel))["channel"]
    except SlackFailed as failure:
        text = f"{channel} cannot be seen ({failure.error}); check the id, and in a private channel type:"
        return Check("Incident channel", False, text, "/invite @drainbot")
    name = f"#{about.get('name')}"
    if about.get("is_archived") or is_shared(about):
        problem = "archived" if about.get("is_archived") else "shared with another organisation"
        return Check("Incident channel", False, f"{name} is {problem}; choose another.")
    text = f"the bot is in {name}" if about.get("is_member") else f"the bot is not in {name}; type there:"
    return Check("Incident channel", bool(about.get("is_member")), text, "/invite @drainbot")


async def _group(workspace: Workspace, name: str, group: str) -> Check:
    try:
        members = await workspace.members(group)
    except SlackFailed as failure:
        return Check(name, False, f"the user group {group} cannot be read ({failure.error}); check its id.")
    return Check(name, bool(members), f"{len(members)} in the user group {group}")
