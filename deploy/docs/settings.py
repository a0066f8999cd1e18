"""Writes docs/settings.md from the settings models, whose fields' docstrings are its entries."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from bot.settings import Settings
from diagnostics.registry import KINDS
from diagnostics.site import Site

_HEAD = """# Settings

This page is generated from the settings models by `./dev docs`. [Set-up](setup.md) builds a file step by step.

Settings are one TOML file. drainbot reads the one named by `--config FILE`, or else by `DRAINBOT_CONFIG`, or else
`drainbot/drainbot.toml` in `XDG_CONFIG_HOME` or `~/.config`. None is needed to ask a question in a
terminal. An unknown key is an error. Where a list is expected, a single string will do. The bot reads the file once, at
its start.

## Variables

A variable overrides the file. Its name is `DRAINBOT_` and the setting's path in capitals, with two underscores between
the parts. A list is written `a,b`, and a dash or dot in a cluster's name as `_`.

    DRAINBOT_STATE_DIR=/var/lib/drainbot
    DRAINBOT_SLACK__MODE=http
    DRAINBOT_APPROVALS__APPROVERS=U0123KIM,S0123ONCALL
    DRAINBOT_CLUSTERS__HPC1__WATCH_SECONDS=30
    DRAINBOT_PEOPLE__ACCOUNTS__U0123ABC=alice

## Secrets

Secrets are never in the settings file. Set the variable, or name a file that holds the value in the same variable with
`_FILE` added, as in `SLACK_BOT_TOKEN_FILE=/run/secrets/bot-token`. If both are set, the variable wins.

| Variable | Meaning |
|---|---|
| `SLACK_BOT_TOKEN` | The bot token (`xoxb-`). Always needed to serve. |
| `SLACK_APP_TOKEN` | The app-level token (`xapp-`), with `connections:write`. Needed in `socket` mode. |
| `SLACK_SIGNING_SECRET` | Needed in `http` mode. |
| `ALERTMANAGER_AUTHORIZATION` | The `Authorization` header for requests to [Alertmanager](alertmanager.md). |
| `ALERTMANAGER_WEBHOOK_TOKEN` | The bearer token that Alertmanager's webhook must send. |
| `REDIS_URL` | [Where the audit log is kept](audit.md#where-it-is-kept). Unset: a private Redis in `state_dir`. |

`SLACK_API_URL` names another address for Slack's Web API, such as GovSlack's, and `HTTPS_PROXY` a proxy to reach it
through. These two have no `_FILE` form.
"""
_TYPES = {"string": "text", "integer": "whole number", "boolean": "`true`, `false`", "array": "list", "object": "table"}
_BOUNDS = {"exclusiveMinimum": "above", "minimum": "at least", "maximum": "at most"}


def page() -> str:
    tables = {name: field.default for name, field in Settings.model_fields.items() if _is_table(field)}
    lines = [_HEAD, "## Top level", "", *_table(Settings, _without(Settings, [*tables, "clusters"]))]
    for name, table in tables.items():
        lines += [f"## `[{name}]`", "", *_table(type(table), type(table).model_fields)]
    lines += ["## `[clusters.NAME]`", "", _meaning("clusters", Settings.model_fields["clusters"]), ""]
    lines += ["Every kind of cluster takes these.", "", *_table(Site, _without(Site, ["kind"]))]
    for kind, site in KINDS.items():
        actions = ", ".join(f"`{action}`" for action in site.offered_actions)
        about = f"{site.model_fields['kind'].description or ''} Its `actions`: {actions}.".strip()
        lines += [f'### `kind = "{kind}"`', "", about, "", *_table(site, _without(site, Site.model_fields))]
    return "\n".join(lines)


def _is_table(field: FieldInfo) -> bool:
    return isinstance(field.default, BaseModel)


def _without(model: type[BaseModel], names: Iterable[str]) -> list[str]:
    left_out = set(names)
    return [name for name in model.model_fields if name not in left_out]


def _table(model: type[BaseModel], names: Iterable[str]) -> Iterator[str]:
    yield from ("| Key | Takes | Default | Meaning |", "|---|---|---|---|")
    for name in names:
        field = model.model_fields[name]
        takes = _takes(TypeAdapter(field.rebuild_annotation()).json_schema())
        yield f"| `{name}` | {takes} | {_default(field)} | {_meaning(name, field)} |"
    yield ""


def _takes(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_takes(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in schema["enum"])
    kind = schema.get("format") or _TYPES.get(schema["type"], schema["type"])
    return ", ".join([kind, *(f"{words} {schema[bound]:g}" for bound, words in _BOUNDS.items() if bound in schema)])


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default_factory or field.default in (None, (), "") else f"`{json.dumps(field.default)}`"


def _meaning(name: str, field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"the setting {name} needs a docstring")
    return " ".join(field.description.split()).replace("|", r"\|")
