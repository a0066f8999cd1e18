"""What the app was installed with. Without a manifest, it may do anything."""

from dataclasses import dataclass, field
from typing import Self

from deploy.sandbox.slack.blockkit import Json

_EVENT_SCOPES = {"app_mention": "app_mentions:read", "message.im": "im:history"}


@dataclass(frozen=True)
class Command:
    name: str
    description: str = ""
    usage_hint: str = ""
    should_escape: bool = False


@dataclass(frozen=True)
class Manifest:
    is_given: bool = False
    scopes: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    commands: dict[str, Command] = field(default_factory=dict)
    shortcuts: dict[str, str] = field(default_factory=dict)  # message shortcuts' names, by callback id
    has_home_tab: bool = True
    has_messages_tab: bool = True  # and people may write in it

    @classmethod
    def parse(cls, manifest: Json | None) -> Self:
        if manifest is None:
            return cls()
        features = manifest.get("features", {})
        home = features.get("app_home", {})
        commands = [
            Command(c["command"], c.get("description", ""), c.get("usage_hint", ""), c.get("should_escape", False))
            for c in features.get("slash_commands", [])
        ]
        return cls(
            is_given=True,
            scopes=manifest.get("oauth_config", {}).get("scopes", {}).get("bot", []),
            events=manifest.get("settings", {}).get("event_subscriptions", {}).get("bot_events", []),
            commands={command.name: command for command in commands},
            shortcuts={s["callback_id"]: s["name"] for s in features.get("shortcuts", []) if s["type"] == "message"},
            has_home_tab=home.get("home_tab_enabled", False),
            has_messages_tab=home.get("messages_tab_enabled", False)
            and not home.get("messages_tab_read_only_enabled", True),
        )

    def grants(self, scope: str) -> bool:
        return not self.is_given or scope in self.scopes

    def hears(self, event: str) -> bool:
        scope = _EVENT_SCOPES.get(event)
        return not self.is_given or (event in self.events and (scope is None or scope in self.scopes))
