"""Fits a document to Slack's limits: the one place that decides what goes on a page."""

import json
from collections.abc import Callable
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from templates.blockkit import Block, label, text_in, to_blocks
from templates.document import blocks, plain

MOST_JSON = 10_000  # Slack refuses a message's blocks at an undocumented total, seen as low as 11,341
_ROOM_FOR_MORE = 500
MOST_BLOCKS = 48
MOST_HOME_BLOCKS = 100
MOST_TEXT = 3900  # chat.update refuses more than 4,000
MOST_ITEMS = 10  # on one page, for the reader's sake

Message = dict[str, Any]


def message(
    document: Element, start: int = 0, more: Callable[[int], str] | None = None, action: str = "view"
) -> Message:
    """The arguments for posting or updating.

    A long document ends in a button with this `action` and the value `more(start of the next page)`.
    """
    first = next((block for block in blocks(document, in_slack=True) if block.tag in ("h", "p")), None)
    return {
        "text": label(plain(first) if first is not None else "drainbot", 300)["text"],  # the notification
        "blocks": _page(document, start, more, action),
        "mrkdwn": False,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
    }


def without_blocks(whole: Message) -> Message:
    """For when Slack refuses a message's blocks: its words alone, cut between lines."""
    text = text_in(whole["blocks"])
    if len(text) > MOST_TEXT:
        text = (text[:MOST_TEXT].rpartition("\n")[0] or whole["text"]) + "\n…"
    return {key: value for key, value in whole.items() if key != "blocks"} | {"text": text}


def form(document: Element, callback_id: str, metadata: str = "") -> dict[str, Any]:
    """A modal, from a document whose <head> has a `title` and, if there is something to send, a `submit`."""
    [head] = document.findall("head")
    submit = {"submit": label(head.attrib["submit"], 24)} if head.get("submit") else {}
    return {
        "type": "modal",
        "callback_id": callback_id,
        "private_metadata": metadata,
        "title": label(head.attrib["title"], 24),
        "close": label("Cancel" if submit else "Close", 24),
        "blocks": _page(document, 0, None, ""),
        **submit,
    }


def home(document: Element, metadata: str) -> dict[str, Any]:
    """A Home tab, which has room for 100 blocks. Its <foot> is always shown."""
    body = to_blocks(block for part in document if part.tag != "foot" for block in _inside(part))
    foot = to_blocks(block for part in document.findall("foot") for block in _inside(part))
    return {"type": "home", "private_metadata": metadata, "blocks": body[: MOST_HOME_BLOCKS - len(foot)] + foot}


def _page(document: Element, start: int, more: Callable[[int], str] | None, action: str) -> list[Block]:
    head, foot = ([block for part in document.findall(tag) for block in _inside(part)] for tag in ("head", "foot"))
    while head and not _fits(head + foot, MOST_JSON // 2 if len(head) > 1 else MOST_JSON):
        head.pop()
    body = [(part, block) for part in document if part.tag not in ("head", "foot") for block in _inside(part)][start:]
    shown: list[Element] = []
    add = _filling([*head, *foot])
    for count, (_, group) in enumerate(groupby(body, key=itemgetter(0))):
        item = [block for _, block in group]
        fitting = list(takewhile(add, item))
        if shown and (fitting != item or (more and count == MOST_ITEMS)):
            break
        shown += fitting or item[:1]  # only an item that is larger than a page is taken apart
        if fitting != item:
            break
    left = len({part for part, _ in body[len(shown) :]})
    rest = [_rest(left, more(start + len(shown)) if more else None, action)] if left else []
    return to_blocks([*head, *shown, *rest, *foot])


def _filling(page: list[Element]) -> Callable[[Element], bool]:
    """Adds each block that it is given to the page, and says whether the page still fits."""
    rendered = to_blocks(page)
    count, size = len(rendered), _size(rendered)

    def add(block: Element) -> bool:
        nonlocal count, size
        added = to_blocks([block])
        count, size = count + len(added), size + _size(added)
        return count <= MOST_BLOCKS and size <= MOST_JSON - _ROOM_FOR_MORE

    return add


def _inside(unit: Element) -> list[Element]:
    return list(blocks(unit, in_slack=True)) if unit.tag in ("head", "foot", "item", "slack") else [unit]


def _rest(left: int, value: str | None, action: str) -> Element:
    if value is None:
        note = Element("note")
        note.text = f"{left:,} more did not fit here."
        return note
    buttons = Element("buttons")
    SubElement(buttons, "button", action=action, value=value).text = f"Show more ({left:,} left)"
    return buttons


def _fits(elements: list[Element], room: int) -> bool:
    rendered = to_blocks(elements)
    return len(rendered) <= MOST_BLOCKS and _size(rendered) <= room


def _size(rendered: list[Block]) -> int:
    return len(json.dumps(rendered, ensure_ascii=False, separators=(",", ":")))
