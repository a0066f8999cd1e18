"""The Events API's payloads."""

import time

from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.people import APP_ID, BOT, TEAM_ID, Channel, Person
from deploy.sandbox.slack.workspace import Message, Workspace, new_id


def mention_event(message: Message) -> Json:
    team = message.author.team_id
    event = {"type": "app_mention", "event_ts": message.ts, "user_team": team, "source_team": team}
    return _envelope(message.workspace, message.channel, message.to_json() | event)


def direct_message_event(message: Message) -> Json:
    event = message.to_json() | {"channel_type": "im", "event_ts": message.ts}
    if message.files:  # an upload has a subtype, and names no team
        event["subtype"] = "file_share"
        del event["team"]
    return _envelope(message.workspace, message.channel, event)


def home_opened_event(workspace: Workspace, person: Person, tab: str) -> Json:
    event = {"type": "app_home_opened", "user": person.id, "tab": tab, "event_ts": f"{time.time():.6f}"}
    return _envelope(workspace, workspace.direct_channel(person), event)


def _envelope(workspace: Workspace, channel: Channel, event: Json) -> Json:
    return {
        "type": "event_callback",
        "event_id": new_id("Ev"),
        "event_time": int(time.time()),
        "team_id": TEAM_ID,
        **({"enterprise_id": workspace.enterprise_id} if workspace.enterprise_id else {}),
        "api_app_id": APP_ID,
        "authorizations": [{"team_id": TEAM_ID, "user_id": BOT.id, "is_bot": True, "is_enterprise_install": False}],
        "is_ext_shared_channel": channel.is_ext_shared,
        "event": event | {"channel": channel.id},
    }
