"""Reads what Slack sends: where a message stands, and what it says."""

from collections.abc import Iterator
from typing import Any

from handlers.typed import from_slack
from templates.blockkit import text_in

Payload = dict[str, Any]


def is_reply(message: Payload) -> bool:
    """One that was also sent to the channel is most likely read there."""
    return message.get("thread_ts") not in (None, message.get("ts")) and message.get("subtype") != "thread_broadcast"


def whole_text(message: Payload) -> str:
    """A person's blocks repeat the `text`. An app's hold the message, and its `text` is only the notification."""
    text, in_blocks = message.get("text") or "", text_in(message.get("blocks"))
    said = (in_blocks or text) if message.get("bot_id") else (text or in_blocks)
    return "\n".join([from_slack(said), *attached_text(message)])


def attached_text(message: Payload) -> Iterator[str]:
    """Attachments hold a forwarded message, and the alerts of monitoring tools."""
    for attachment in message.get("attachments") or ():
        parts = [attachment.get(key) for key in ("pretext", "title", "text")]
        parts += [f"{field.get('title', '')} {field.get('value', '')}" for field in attachment.get("fields") or ()]
        parts.append(text_in(attachment.get("blocks")))
        yield from_slack("\n".join(filter(None, parts)) or attachment.get("fallback") or "")
