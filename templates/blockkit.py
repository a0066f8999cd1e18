"""Turns a document's blocks into Slack's. Text travels as `rich_text`, whose elements are literal: it cannot ping."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from diagnostics.words import clip
from templates.document import Span, plain, spans, verbatim

Block = dict[str, Any]

MOST_CHARACTERS = 2800  # in one block
MOST_IN_VALUE = 2000
_MOST_SPANS = 40
_STYLES = {"b": "bold", "i": "italic", "code": "code"}
_DATE = "{time} {date_short_pretty}"  # a date that came first would have a capital: "since Today"


def to_blocks(elements: Iterable[Element]) -> list[Block]:
    """Neighbouring text shares one block."""
    result: list[Block] = []
    for block in filter(None, map(_block, elements)):
        if result and result[-1]["type"] == block["type"] == "rich_text":
            result[-1]["elements"] += block["elements"]
        else:
            result.append(block)
    return result


def escape(text: str) -> str:
    """For the places that take no rich text. Slack wants exactly these three escaped."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def label(text: str, most: int) -> Block:
    """A `plain_text` object. Its length counts after escaping."""
    length = most
    while len(escaped := escape(clip(text, length))) > most:
        length -= (len(escaped) - most + 4) // 5
    return {"type": "plain_text", "text": escaped, "emoji": False}


def text_in(part: Any) -> str:
    """What any app's blocks say, a line for each paragraph, escaped as a message's `text` is. Buttons are left out."""
    match part:
        case list():
            return "\n".join(filter(None, map(text_in, part)))
        case {"type": "actions"}:
            return ""
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted", "elements": list(inline)}:
            return escape("".join(each.get("text") or each.get("fallback") or each.get("url", "") for each in inline))
        case {"text": str(text)}:
            return text
        case dict():
            return text_in([part.get(key) for key in ("text", "fields", "elements", "rows")])
    return ""


def _block(element: Element) -> Block | None:
    match element.tag:
        case "h" | "p" | "li":
            return _paragraph(element)
        case "quote" | "pre" | "command" | "table":
            return _verbatim(element)
        case "note":
            return _note(element)
        case "buttons":
            buttons = [_button(button, position) for position, button in enumerate(element)]
            buttons = [button for button in buttons if len(button["value"]) <= MOST_IN_VALUE][:25]
            return {"type": "actions", "elements": buttons} if buttons else None
        case "input":
            return _input(element)
        case "rule":
            return {"type": "divider"}
    raise ValueError(f"<{element.tag}> is not a block")


def _rich_text(kind: str, elements: list[Block]) -> Block | None:
    return (
        {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": elements}]} if elements else None
    )


def _paragraph(element: Element) -> Block | None:
    content = _fitted(spans(element))
    if element.tag == "h":
        content = [replace(span, styles=span.styles | {"b"}) for span in content]
    bullet = [Span("• ")] if element.tag == "li" and content else []
    return _rich_text("section", [_inline(span) for span in bullet + content])


def _fitted(content: list[Span]) -> list[Span]:
    room = MOST_CHARACTERS
    for position, span in enumerate(content):
        if len(span.text) + len(span.target) > room or position == _MOST_SPANS:
            return [*content[:position], Span(span.text[:room] + "…", styles=span.styles)]
        room -= len(span.text) + len(span.target)
    return content


def _inline(span: Span) -> Block:
    style = {"style": {_STYLES[name]: True for name in sorted(span.styles)}} if span.styles else {}
    match span.kind:
        case "user" if span.target.startswith("S"):
            return {"type": "usergroup", "usergroup_id": span.target}
        case "user" | "channel":
            return {"type": span.kind, f"{span.kind}_id": span.target}
        case "time":
            return {"type": "date", "timestamp": int(span.time.timestamp()), "format": _DATE, "fallback": span.text}
        case "link":
            return {"type": "link", "url": span.target, "text": span.text}
    return {"type": "text", "text": span.text, **style}


def _verbatim(element: Element) -> Block | None:
    text = _aligned(element) if element.tag == "table" else verbatim(element)
    if len(text) > MOST_CHARACTERS and element.tag == "command":  # half a command is worse than none
        text = f"# Too long for Slack ({len(text):,} characters): ask about fewer nodes, or ask in a terminal."
    elif len(text) > MOST_CHARACTERS:
        text = f"{text[:MOST_CHARACTERS]}… ({len(text) - MOST_CHARACTERS:,} more characters)"
    kind = "quote" if element.tag == "quote" else "preformatted"
    return _rich_text(kind, [{"type": "text", "text": text}] if text.strip() else [])


def _aligned(table: Element) -> str:
    rows = [[plain(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _note(element: Element) -> Block | None:
    """Small print takes no rich text. `plain_text` keeps `idle*` from turning bold; only our own tokens are mrkdwn."""
    parts: list[Block] = []
    for span in _fitted(spans(element)):
        if token := _token(span):
            parts.append({"type": "mrkdwn", "text": token, "verbatim": True})
        elif span.text.strip():
            parts.append(label(span.text, MOST_CHARACTERS))
    if len(parts) > 10:
        return _paragraph(element)
    return {"type": "context", "elements": parts} if parts else None


def _token(span: Span) -> str:
    match span.kind:
        case "user":
            return f"<!subteam^{span.target}>" if span.target.startswith("S") else f"<@{span.target}>"
        case "channel":
            return f"<#{span.target}>"
        case "time":
            return f"<!date^{int(span.time.timestamp())}^{_DATE}|{span.text}>"
        case "link":
            return f"<{escape(span.target)}|{escape(span.text)}>"
    return ""


def _button(element: Element, position: int) -> Block:
    button: Block = {
        "type": "button",
        "text": label(plain(element), 75),
        "action_id": f"{element.attrib['action']}:{position}",  # unique within its block
        "value": element.get("value") or "-",
    }
    if style := element.get("style"):
        button["style"] = style
    if question := element.get("confirm"):
        button["confirm"] = {
            "title": label("Are you sure?", 100),
            "text": label(question, 300),
            "confirm": label(plain(element), 30),
            "deny": label("Cancel", 30),
        }
    return button


def _input(element: Element) -> Block:
    field = {"type": "plain_text_input", "action_id": "text", "multiline": "long" in element.attrib, "max_length": 1000}
    if value := element.get("value"):
        field["initial_value"] = value
    block: Block = {
        "type": "input",
        "block_id": element.attrib["id"],
        "label": label(element.attrib["label"], 2000),
        "optional": "optional" in element.attrib,
        "element": field,
    }
    if hint := element.get("hint"):
        block["hint"] = label(hint, 2000)
    return block
