"""The settings: one TOML file, overridden by `DRAINBOT_*` variables. Secrets come only from the environment."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, SecretStr, ValidationError, field_validator, model_validator

from bot.settings.approvals import ApprovalSettings
from bot.settings.incidents import AlertmanagerSettings, IncidentSettings
from bot.settings.people import People, PeopleSettings
from diagnostics.errors import BadInput
from diagnostics.registry import KINDS
from diagnostics.site import Names, Section, Site, UserPath
from diagnostics.textfile import read_secret, read_toml
from diagnostics.words import listed

PREFIX = "DRAINBOT_"
CONFIG_VARIABLE = "DRAINBOT_CONFIG"
_CHANNEL = r"[CG][A-Z0-9]{2,}"

Model = TypeVar("Model", bound=BaseModel)


def _default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "drainbot"


def _like(pattern: str, meaning: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value}" is not {meaning}')
        return value

    return AfterValidator(check)


def _listen_address(value: str) -> str:
    if not (match := re.fullmatch(r"\S*:([0-9]{1,5})", value)) or int(match[1]) > 65535:
        raise ValueError(f'"{value}" is not an address like 127.0.0.1:3000')
    return value


class SlackSettings(Section):
    mode: Literal["socket", "http"] = "socket"
    """How Slack reaches the bot: `socket` (outbound only) or `http` (signed requests at `/slack/events`)."""
    public_url: Annotated[str, _like(r"https?://\S+", "an address like https://drainbot.example.com")] | None = None
    """In `http` mode, the address at which Slack reaches the bot, for the manifest."""
    incident_channel: Annotated[str, _like(_CHANNEL, "the id of a channel, like C0123OPS")] | None = None
    """The id of the channel for incidents. Unset: the watcher records, and announces nothing."""
    askers: People = ()
    """Ids of the users and user groups who may use the bot at all. Unset: anybody in the organisation."""
    teams: Names = ()
    """Ids of further workspaces whose people count as colleagues. Those of your own Enterprise Grid always do."""
    command_prefix: Annotated[str, _like(r"[a-z0-9-]{0,18}", "up to 18 small letters, digits and dashes")] = ""
    """Put before each slash command's name, where another app has taken it: `hpc-` gives `/hpc-why-node`."""


class HttpSettings(Section):
    listen: Annotated[str, AfterValidator(_listen_address)] | None = None
    """The `host:port` for `/healthz`, `/readyz` and `/metrics`. Unset: none in `socket` mode, `127.0.0.1:3000` in
    `http` mode."""


class Settings(Section):
    state_dir: UserPath = Field(default_factory=_default_state_dir)
    """Where the audit log's last entry is noted, and where the private Redis keeps its files when `REDIS_URL` is not
    set. Unset: the user's state folder."""
    signatures: UserPath | None = None
    """A TOML file of the site's own log signatures and runbook links."""
    slack: SlackSettings = SlackSettings()
    http: HttpSettings = HttpSettings()
    people: PeopleSettings = PeopleSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    incidents: IncidentSettings = IncidentSettings()
    alertmanager: AlertmanagerSettings = AlertmanagerSettings()
    clusters: dict[str, Site] = Field(default_factory=dict)
    """One table for each cluster. Unset: one Slurm cluster, whose commands run on this host."""

    @model_validator(mode="after")
    def _channels_are_unambiguous(self) -> Self:
        channels = [channel for site in self.clusters.values() for channel in set(site.channels)]
        if named := [channel for channel in channels if not re.fullmatch(_CHANNEL, channel)]:
            raise ValueError(f'"{named[0]}" in channels is not the id of a channel, like C0123OPS')
        if shared := [channel for channel in channels if channels.count(channel) > 1]:
            raise ValueError(f"channel {shared[0]} is listed by two clusters")
        return self

    @field_validator("clusters")
    @classmethod
    def _names_are_words(cls, clusters: dict[str, Site]) -> dict[str, Site]:
        for name in clusters:
            if not re.fullmatch(r"[A-Za-z][\w.-]{0,39}", name, re.ASCII):
                raise ValueError(f'"{name}" is not a single word that starts with a letter')
        return clusters


def load_settings(path: Path | None = None) -> Settings:
    """From `path`, or the file that DRAINBOT_CONFIG names, or the user's own file if there is one."""
    path = named_file(path) or _usual_file()
    table = read_toml(path) if path else {}
    origin = " or ".join(filter(None, [str(path or ""), "a DRAINBOT_ variable" if _override(table) else ""]))
    clusters = table.get("clusters", {})
    if not isinstance(clusters, dict) or not all(isinstance(site, dict) for site in clusters.values()):
        raise BadInput(f"In {origin}, each cluster needs a table of its own, such as [clusters.hpc1].")
    sites = {name: _site(name, site, origin) for name, site in clusters.items()}
    return _validate(Settings, {**table, "clusters": sites}, (), origin)


def named_file(path: Path | None) -> Path | None:
    return path or (Path(named) if (named := os.environ.get(CONFIG_VARIABLE)) else None)


def _usual_file() -> Path | None:
    """By os.path, which raises nothing where a service has no home folder, or may not look in it."""
    folders = filter(None, (os.environ.get("XDG_CONFIG_HOME"), os.path.expanduser("~/.config")))  # noqa: PTH111
    return next(filter(os.path.lexists, (Path(folder, "drainbot/drainbot.toml") for folder in folders)), None)


def secret(name: str) -> SecretStr | None:
    """From the variable, or from the file that `<name>_FILE` names."""
    file = os.environ.get(f"{name}_FILE")
    value = read_secret(Path(file) if file and not os.environ.get(name) else None, name)
    return SecretStr(value) if value else None


def _override(table: dict[str, Any]) -> bool:
    """Applies `DRAINBOT_SLACK__MODE=http` and its like, and says whether there were any."""
    overrides = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(PREFIX) and ("__" in name or name.removeprefix(PREFIX).lower() in Settings.model_fields)
    }
    for name, value in overrides.items():
        *parents, key = name.removeprefix(PREFIX).lower().split("__")
        section = table
        for parent in parents:
            spelt = next((known for known in section if re.sub(r"\W", "_", known.lower()) == parent), parent)
            section = section.setdefault(spelt, {})
            if not isinstance(section, dict):
                raise BadInput(f"{name} names no setting; see docs/settings.md.")
        section[key.upper() if parents == ["people", "accounts"] else key] = value
    return bool(overrides)


def _site(name: str, table: dict[str, Any], origin: str) -> Site:
    kind = table.get("kind", "slurm")
    if not isinstance(kind, str) or kind not in KINDS:
        raise BadInput(f'In {origin}, clusters.{name}.kind is "{kind}"; write {listed(list(KINDS), conjunction="or")}.')
    for key in table.keys() - KINDS[kind].model_fields.keys():
        if others := [other for other, site in KINDS.items() if key in site.model_fields]:
            raise BadInput(f'In {origin}, clusters.{name}.{key} is a setting only where kind = "{others[0]}".')
    return _validate(KINDS[kind], table, ("clusters", name), origin)


def _validate(model: type[Model], table: dict[str, Any], place: tuple[str, ...], origin: str) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as errors:
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
    except RuntimeError:  # from Path.expanduser
        raise BadInput("A path in the settings starts with a ~ that has no home folder; write it in full.") from None
    path = [str(part) for part in error["loc"] if isinstance(part, str)]
    setting = ".".join([*place, *path]) or "the settings"
    if error["type"] != "extra_forbidden":
        problem = error["msg"].removeprefix("Value error, ").removesuffix(".")
        raise BadInput(f"In {origin}, {setting} is wrong: {problem[0].lower()}{problem[1:]}.")
    section: Any = model
    for name in path[:-1]:
        section = section.model_fields[name].annotation
    if guess := get_close_matches(path[-1].lower(), section.model_fields, 1):
        raise BadInput(f"In {origin}, {setting} is not a setting; did you mean {guess[0]}?")
    raise BadInput(f"In {origin}, {setting} is not a setting; choose from {listed(list(section.model_fields), 20)}.")
