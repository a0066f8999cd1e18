"""Fills a layout and returns it as a tree. This is the one place where values are made inert.

A layout is a Jinja2 template of these XML elements, which `slack`, `terminal` and `markdown` each know how to show:

    parts    <head> and <foot> stand on every page; an <item> stays on one page; <slack> is left out elsewhere
    blocks   <h> <p> <li> <note> (small print) <quote> <pre> <command> (never cut) <table><tr><td> <rule/>
             <buttons><button action= value= style= confirm=> <input id= label= hint= optional= long=/> (forms)
    inline   <b> <i> <code> <br/> <link href=> <user id=/> (or a group, by its id) <channel id=/> <time at=/>

White space is folded as in HTML, except in <quote>, <pre> and <command>.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal
from xml.etree.ElementTree import Element, fromstring

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from diagnostics import hostlist, words
from diagnostics.causes import cause
from templates.charts import bar

# Controls, direction overrides, and what XML cannot hold. They are shown as escapes, so that none acts and none hides.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def _printable(value: object) -> object:
    if value is None:
        return ""
    if isinstance(value, Markup):
        return value
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value).replace("\r\n", "\n"))


_JINJA = Environment(
    loader=PackageLoader("templates", "layouts"),
    autoescape=True,
    finalize=_printable,
    undefined=StrictUndefined,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_JINJA.filters |= {
    "age": words.age,
    "bar": bar,
    "brief": hostlist.brief,
    "cause_title": lambda cause_id: cause(cause_id).title,
    "clip": words.clip,
    "count": words.count,
    "fold": hostlist.fold,
    "listed": words.listed,
    "moment": words.moment,
}


def document(layout: str, /, **values: Any) -> Element:
    """`layouts/<layout>.xml.j2`, filled in."""
    return fromstring(f"<document>{_JINJA.get_template(f'{layout}.xml.j2').render(values)}</document>")


def blocks(part: Element, *, in_slack: bool = False) -> Iterator[Element]:
    """The blocks inside a part, in order."""
    for child in part:
        if child.tag in ("head", "foot", "item") or (child.tag == "slack" and in_slack):
            yield from blocks(child, in_slack=in_slack)
        elif child.tag != "slack":
            yield child


@dataclass(frozen=True, slots=True)
class Span:
    """A run of inline content."""

    text: str
    kind: Literal["text", "link", "user", "channel", "time"] = "text"
    target: str = ""  # a link's address, or an id
    styles: frozenset[str] = frozenset()  # of b, i and code

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.text)


def spans(block: Element) -> list[Span]:
    """A block's inline content, with white space folded."""
    folded: list[Span] = []
    for span in _spans(block, frozenset()):
        if span.text == "\n" and folded:
            folded[-1] = replace(folded[-1], text=folded[-1].text.rstrip(" "))
        after_space = not folded or folded[-1].text.endswith((" ", "\n"))
        if text := span.text.lstrip(" ") if after_space else span.text:
            folded.append(replace(span, text=text))
    if folded:
        folded[-1] = replace(folded[-1], text=folded[-1].text.rstrip())
    return [span for span in folded if span.text]


def plain(block: Element) -> str:
    return "".join(span.text for span in spans(block))


def verbatim(block: Element) -> str:
    """The text of a <quote>, <pre> or <command>."""
    return "".join(block.itertext()).strip("\n")


def _spans(element: Element, styles: frozenset[str]) -> Iterator[Span]:
    yield from _text(element.text, styles)
    for child in element:
        match child.tag:
            case "br":
                yield Span("\n")
            case "b" | "i" | "code":
                yield from _spans(child, styles | {child.tag})
            case "link" if re.fullmatch(r"https?://[^\s<>|]+", child.attrib["href"]):
                yield Span(plain(child) or child.attrib["href"], "link", child.attrib["href"], styles)
            case "link":
                yield from _spans(child, styles)
            case "user" | "channel" if not re.fullmatch(r"[A-Z][A-Z0-9]+", child.attrib["id"]):
                yield from _text(child.attrib["id"], styles)
            case "user":
                yield Span("@" + child.attrib["id"], "user", child.attrib["id"], styles)
            case "channel":
                yield Span("#" + child.attrib["id"], "channel", child.attrib["id"], styles)
            case "time":
                yield Span(words.moment(datetime.fromisoformat(child.attrib["at"])), "time", styles=styles)
            case _:
                raise ValueError(f"<{child.tag}> cannot stand inside <{element.tag}>")
        yield from _text(child.tail, styles)


def _text(text: str | None, styles: frozenset[str]) -> Iterator[Span]:
    text, start = re.sub(r"[ \t\n]+", " ", text or ""), 0
    for match in () if "code" in styles else words.MOMENT.finditer(text):
        if _is_time(match[0]):
            yield Span(text[start : match.start()], styles=styles)
            yield Span(match[0], "time", styles=styles)
            start = match.end()
    yield Span(text[start:], styles=styles)


def _is_time(text: str) -> bool:
    try:
        return 1970 < datetime.fromisoformat(text).year < 2200
    except ValueError:
        return False
