"""The part of Block Kit that the local Slack knows, with Slack's limits. Anything else is refused."""

import json
import secrets
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from deploy.sandbox.slack.errors import Violation

Json = dict[str, Any]

MAX_BLOCKS_CHARACTERS = 13_000  # undocumented; apps report refusals from about 13,200
BY_TYPE = Field(discriminator="type")
Id = Annotated[str, Field(min_length=1, max_length=255, default_factory=lambda: secrets.token_hex(3))]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class PlainText(Strict):
    type: Literal["plain_text"]
    text: str = Field(min_length=1, max_length=3000)
    emoji: bool = True


class Mrkdwn(Strict):
    type: Literal["mrkdwn"]
    text: str = Field(min_length=1, max_length=3000)
    verbatim: bool = False


Text = Annotated[PlainText | Mrkdwn, BY_TYPE]


def at_most(characters: int) -> AfterValidator:
    def check(label: Text) -> Text:
        if len(label.text) > characters:
            raise ValueError(f"text should have at most {characters} characters")
        return label

    return AfterValidator(check)


def require_unique(name: str, ids: Sequence[str]) -> None:
    if repeated := {each for each in ids if ids.count(each) > 1}:
        raise ValueError(f"{name} {min(repeated)!r} is used twice")


class Inline(Strict):
    style: dict[Literal["bold", "italic", "strike", "code"], bool] = {}


class Words(Inline):
    type: Literal["text"]
    text: str = Field(min_length=1)


class Link(Inline):
    type: Literal["link"]
    url: str = Field(min_length=1, max_length=3000)
    text: str | None = None


class UserMention(Inline):
    type: Literal["user"]
    user_id: str = Field(pattern=r"^[UW][A-Z0-9]+$")


class GroupMention(Inline):
    type: Literal["usergroup"]
    usergroup_id: str = Field(pattern=r"^S[A-Z0-9]+$")


class ChannelMention(Inline):
    type: Literal["channel"]
    channel_id: str = Field(pattern=r"^[CDG][A-Z0-9]+$")


class Broadcast(Inline):
    type: Literal["broadcast"]
    range: Literal["here", "channel", "everyone"]


class Date(Inline):
    type: Literal["date"]
    timestamp: int
    format: str = Field(min_length=1)
    fallback: str | None = None


Element = Annotated[Words | Link | UserMention | GroupMention | ChannelMention | Broadcast | Date, BY_TYPE]


class Paragraph(Strict):
    type: Literal["rich_text_section", "rich_text_preformatted", "rich_text_quote"]
    elements: list[Element]
    border: int = 0


class RichList(Strict):
    type: Literal["rich_text_list"]
    style: Literal["bullet", "ordered"]
    elements: list[Paragraph]
    indent: int = 0
    offset: int = 0
    border: int = 0


class Confirm(Strict):
    title: Annotated[PlainText, at_most(100)]
    text: Annotated[Text, at_most(300)]
    confirm: Annotated[PlainText, at_most(30)]
    deny: Annotated[PlainText, at_most(30)]
    style: Literal["primary", "danger"] | None = None


class ButtonElement(Strict):
    type: Literal["button"]
    text: Annotated[PlainText, at_most(75)]
    action_id: Id
    value: str | None = Field(None, min_length=1, max_length=2000)
    url: str | None = Field(None, max_length=3000)
    style: Literal["primary", "danger"] | None = None
    confirm: Confirm | None = None
    accessibility_label: str | None = Field(None, max_length=75)


class TextInput(Strict):
    type: Literal["plain_text_input"]
    action_id: Id
    initial_value: str = ""
    multiline: bool = False
    min_length: int = Field(0, ge=0, le=3000)
    max_length: int = Field(3000, ge=1, le=3000)
    placeholder: Annotated[PlainText, at_most(150)] | None = None
    focus_on_load: bool = False


class BaseBlock(Strict):
    block_id: Id


class RichText(BaseBlock):
    type: Literal["rich_text"]
    elements: list[Annotated[Paragraph | RichList, BY_TYPE]]


class Section(BaseBlock):
    type: Literal["section"]
    text: Text | None = None
    fields: list[Annotated[Text, at_most(2000)]] = Field([], max_length=10)
    accessory: ButtonElement | None = None
    expand: bool = False

    @model_validator(mode="after")
    def says_something(self) -> Self:
        if not self.text and not self.fields:
            raise ValueError("a section needs text or fields")
        return self


class Header(BaseBlock):
    type: Literal["header"]
    text: Annotated[PlainText, at_most(150)]


class Context(BaseBlock):
    type: Literal["context"]
    elements: list[Text] = Field(min_length=1, max_length=10)


class Divider(BaseBlock):
    type: Literal["divider"]


class Actions(BaseBlock):
    type: Literal["actions"]
    elements: list[ButtonElement] = Field(min_length=1, max_length=25)

    @model_validator(mode="after")
    def has_distinct_actions(self) -> Self:
        require_unique("action_id", [button.action_id for button in self.elements])
        return self


class Input(BaseBlock):
    type: Literal["input"]
    label: Annotated[PlainText, at_most(2000)]
    element: TextInput
    hint: Annotated[PlainText, at_most(2000)] | None = None
    optional: bool = False


Block = Annotated[RichText | Section | Header | Context | Divider | Actions | Input, BY_TYPE]


class Surface(Strict):
    blocks: list[Block] = Field(max_length=50)

    @model_validator(mode="after")
    def has_distinct_blocks(self) -> Self:
        require_unique("block_id", [block.block_id for block in self.blocks])
        return self


class View(Surface):
    type: Literal["modal"]
    blocks: list[Block] = Field(max_length=100)
    title: Annotated[PlainText, at_most(24)]
    submit: Annotated[PlainText, at_most(24)] | None = None
    close: Annotated[PlainText, at_most(24)] | None = None
    callback_id: str = Field("", max_length=255)
    private_metadata: str = Field("", max_length=3000)
    clear_on_close: bool = False

    @property
    def inputs(self) -> list[Input]:
        return [block for block in self.blocks if isinstance(block, Input)]

    @model_validator(mode="after")
    def can_be_submitted(self) -> Self:
        if self.inputs and not self.submit:
            raise ValueError("a modal with an input needs a submit button")
        return self


class HomeView(Surface):
    type: Literal["home"]
    blocks: list[Block] = Field(max_length=100)
    private_metadata: str = Field("", max_length=3000)


AnySurface = TypeVar("AnySurface", bound=Surface)


def parse_blocks(blocks: object) -> list[Block]:
    surface = _parse(Surface, {"blocks": blocks}, "invalid_blocks")
    size = len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")))
    if size > MAX_BLOCKS_CHARACTERS:
        raise Violation("msg_blocks_too_long", f"{size} characters")
    return surface.blocks


def parse_view(view: object) -> View:
    if len(json.dumps(view)) > 250_000:
        raise Violation("view_too_large")
    return _parse(View, view, "invalid_arguments")


def parse_home(view: object) -> HomeView:
    return _parse(HomeView, view, "invalid_arguments")


def to_json(model: Strict) -> Json:
    return model.model_dump(exclude_defaults=True)


def _parse(model: type[AnySurface], data: object, code: str) -> AnySurface:
    try:
        return model.model_validate_json(json.dumps(data))
    except ValidationError as error:
        problems = [f"{'/'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise Violation(code, "; ".join(problems[:3])) from None
