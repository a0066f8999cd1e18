import pytest

from bot.settings import Settings
from deploy.sandbox.slack import LocalSlack
from diagnostics.slurm.site import SlurmSite
from handlers.check import check_site
from handlers.slack.manifest import manifest
from handlers.slack.workspace import Workspace

FULL = {
    "slack": {"incident_channel": "C0OPS"},
    "approvals": {"approvers": "S0ONCALL"},
    "clusters": {"hpc1": SlurmSite(watch_seconds=30)},
}


def scopes_of(**settings):
    return set(manifest(Settings(**settings))["oauth_config"]["scopes"]["bot"])


def test_a_scope_is_asked_for_only_when_a_setting_needs_it():
    assert scopes_of(**FULL) - scopes_of() == {
        *("usergroups:read", "files:write"),
        *("channels:manage", "groups:write"),
    }
    assert scopes_of(approvals={"approvers": "U0KIM"}) == scopes_of()


def test_only_http_mode_names_an_address():
    assert "url" not in str(manifest(Settings()))
    signed = manifest(Settings(slack={"mode": "http", "public_url": "https://bot.example.org/"}))
    addresses = {command["url"] for command in signed["features"]["slash_commands"]}
    addresses |= {signed["settings"][part]["request_url"] for part in ("interactivity", "event_subscriptions")}
    assert (addresses, signed["settings"]["socket_mode_enabled"]) == ({"https://bot.example.org/slack/events"}, False)


@pytest.mark.parametrize(
    ("installed_for", "changes", "variables", "complaint"),
    [
        (FULL, {}, {}, None),
        ({}, {}, {}, "lacks usergroups:read"),
        (FULL, {"slack": {"incident_channel": "C0GENERAL"}}, {}, "the bot is not in #general"),
        (FULL, {"slack": {"incident_channel": "C0PARTNERS"}}, {}, "shared with another organisation"),
        (FULL, {"approvals": {"approvers": "S0NOBODY"}}, {}, "S0NOBODY cannot be read"),
        (FULL, {}, {"SLACK_BOT_TOKEN": "xoxb-wrong"}, "check SLACK_BOT_TOKEN"),
        (FULL, {}, {"SLACK_APP_TOKEN": "xapp-wrong"}, "does not accept SLACK_APP_TOKEN"),
    ],
)
async def test_check_names_what_is_wrong_in_slack(tmp_path, monkeypatch, installed_for, changes, variables, complaint):
    async with LocalSlack(manifest=manifest(Settings(**installed_for))) as slack:
        for name, value in (slack.env | variables).items():
            monkeypatch.setenv(name, value)
        sections = await check_site(Settings(**FULL | changes, state_dir=tmp_path), {})
    failed = [check.text for check in sections["Slack"] + sections["Redis"] if check.required and not check.passed]
    assert complaint in failed[0] if complaint else failed == []


async def test_check_refuses_a_channel_to_which_another_organisation_is_invited(tmp_path, monkeypatch):
    """Announcements wait for such a channel, though nobody has accepted yet."""
    call = Workspace.call

    async def invited(workspace, method, **arguments):
        reply = await call(workspace, method, **arguments)
        if method == "conversations.info":
            reply["channel"]["is_pending_ext_shared"] = True
        return reply

    monkeypatch.setattr(Workspace, "call", invited)
    async with LocalSlack(manifest=manifest(Settings(**FULL))) as slack:
        for name, value in slack.env.items():
            monkeypatch.setenv(name, value)
        sections = await check_site(Settings(**FULL, state_dir=tmp_path), {})
    failed = [check.text for check in sections["Slack"] if check.required and not check.passed]
    assert failed == ["#ops is shared with another organisation; choose another."]
