"""What `drainbot check` says about pages: whether the bot may post them, and whom a mention would not reach."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from bot.settings import Settings
from diagnostics.findings import Check
from diagnostics.words import count, listed
from handlers.slack.announcer import channel_members, users_among
from handlers.slack.incidents.names import with_names
from handlers.slack.workspace import SlackFailed, Workspace

MOST_NAMED = 10


async def check_paging(workspace: Workspace, settings: Settings) -> AsyncIterator[Check]:
    if not (channel := settings.slack.incident_channel):
        return
    yield await _may_post(workspace, channel)
    members, on_call = await channel_members(workspace, channel), settings.incidents.on_call
    if on_call:
        yield await _reach(workspace, "On call", on_call, members)
    elif not settings.alertmanager.url and any(site.watch_seconds for site in settings.clusters.values()):
        yield Check("On call", False, "an incident mentions nobody; set on_call under [incidents].", required=False)
    if settings.approvals.approvers:
        yield await _reach(workspace, "Approvers' mentions", settings.approvals.approvers, members)


async def _may_post(workspace: Workspace, channel: str) -> Check:
    """Only a post shows whether the workspace's rules allow one."""
    try:
        posted = await workspace.call("chat.postMessage", channel=channel, text="drainbot check: a test post.")
    except SlackFailed as failure:
        text = f"Slack refused a test post ({failure.error}); let the app post in the incident channel."
        return Check("Posting", False, text)
    with suppress(SlackFailed):
        await workspace.call("chat.delete", channel=channel, ts=posted["ts"])
    return Check("Posting", True, "the bot may post in the incident channel")


async def _reach(workspace: Workspace, name: str, people: Collection[str], members: set[str]) -> Check:
    if not (users := await users_among(workspace, people)):
        return Check(name, False, f"{listed(list(people))} holds nobody, or cannot be read; check the ids.")
    if not (outside := sorted(users - members)):
        return Check(name, True, f"{count(len(users), 'person', 'people')}, all in the incident channel")
    names = await with_names(workspace, listed([f"<@{user}>" for user in outside], MOST_NAMED))
    text = f"not in the incident channel, and so told by direct message instead of a mention: {names}."
    return Check(name, False, text, required=False)
