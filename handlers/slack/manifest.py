"""The Slack app manifest for a site's settings, with only the scopes that those settings need."""

from typing import Any

from bot.people.groups import is_group
from bot.questions.table import QUESTIONS
from bot.settings import Settings

EXPLAIN_SHORTCUT = "explain"
SLASH_COMMANDS = {
    **{name: (each.usage, each.about) for name, each in QUESTIONS.items() if each.slash_command},
    "drainbot": ("status | resume | handover | help", "Ask anything, or ask for a change"),
}


def scopes(settings: Settings) -> dict[str, str]:
    """Each scope, and what it is for."""
    needed = {
        "commands": "slash commands and the shortcut",
        "chat:write": "answers, cards and incidents",
        "app_mentions:read": "questions in a channel or a thread",
        "im:history": "questions in a direct message",
        "files:read": "explaining an attached log",
        "channels:history": "reading the message above an 'explain this', and finding its own after a crash",
        "groups:history": "the same, in a private channel",
        "channels:read": "keeping details out of channels that are shared with another organisation",
        "groups:read": "the same, for private channels",
        "im:read": "the same, for direct messages",
        "mpim:read": "the same, for group direct messages",
        "users:read": "people's names, and telling colleagues from outsiders on Enterprise Grid",
    }
    if settings.people.email_domain:
        needed["users:read.email"] = "finding somebody's account on the cluster by their address"
    approvals = settings.approvals
    if any(
        map(
            is_group, (*approvals.approvers, *approvals.requesters, *settings.slack.askers, *settings.incidents.on_call)
        )
    ):
        needed["usergroups:read"] = "who is in a user group"
    if any(site.watch_seconds for site in settings.clusters.values()):
        needed["files:write"] = "uploading an RCA"
    if settings.slack.incident_channel:
        needed["channels:manage"] = "giving an incident its own channel"
        needed["groups:write"] = "the same, when the incident channel is private"
    return needed


def manifest(settings: Settings) -> dict[str, Any]:
    socket = settings.slack.mode == "socket"
    url = f"{(settings.slack.public_url or 'https://drainbot.example.com').rstrip('/')}/slack/events"
    request_url = {} if socket else {"request_url": url}
    commands = [
        {"command": f"/{settings.slack.command_prefix}{name}", "description": about, "usage_hint": usage}
        | ({} if socket else {"url": url})
        for name, (usage, about) in SLASH_COMMANDS.items()
    ]
    shortcut = {
        "name": "Explain this",
        "type": "message",
        "callback_id": EXPLAIN_SHORTCUT,
        "description": "Name the cause in this pasted output",
    }
    return {
        "display_information": {"name": "drainbot", "description": "Why a job waits, and why a node is out"},
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "drainbot", "always_online": False},
            "slash_commands": commands,
            "shortcuts": [shortcut],
        },
        "oauth_config": {"scopes": {"bot": list(scopes(settings))}},
        "settings": {
            "socket_mode_enabled": socket,
            "interactivity": {"is_enabled": True, **request_url},
            "event_subscriptions": {"bot_events": ["app_mention", "message.im", "app_home_opened"], **request_url},
        },
    }
