"""Turns Slack's tokens for people and channels into names, which mean something outside Slack too."""

import re
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element

from bot.people.groups import Person
from handlers.slack.conversation import Conversation
from handlers.slack.workspace import SlackFailed, Workspace

_TOKEN = re.compile(r"<(@|#|!subteam\^|!)(\w+)(?:\|@?([^<>]*))?>")
MOST_LOOKUPS = 50


async def named(conversation: Conversation) -> Person:
    """A mention carries only an id, which says nothing in a report."""
    person = conversation.person
    return person if person.name else replace(person, name=await _name(conversation.workspace, "@", person.id))


async def with_names(workspace: Workspace, text: str) -> str:
    for token in list({match[0]: match for match in _TOKEN.finditer(text)}.values())[:MOST_LOOKUPS]:
        kind, slack_id, label = token.groups()
        name = label or await _name(workspace, kind, slack_id) or slack_id
        text = text.replace(token[0], f"#{name}" if kind == "#" else f"@{name}")
    return text


async def name_all(workspace: Workspace, layout: Element) -> Element:
    """For what was stored with tokens in it."""
    for element in layout.iter():
        element.text = element.text and await with_names(workspace, element.text)
        element.tail = element.tail and await with_names(workspace, element.tail)
    return layout


async def _name(workspace: Workspace, kind: str, slack_id: str) -> str:
    with suppress(SlackFailed):
        if kind == "@":
            return str((await workspace.user(slack_id))["name"])
        if kind == "#":
            return str((await workspace.call("conversations.info", channel=slack_id))["channel"].get("name", ""))
    return ""
