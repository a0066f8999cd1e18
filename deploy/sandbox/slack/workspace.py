"""What the local Slack holds: messages, files, forms and Home tabs."""

import itertools
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from deploy.sandbox.slack import blockkit as kit
from deploy.sandbox.slack import display, mrkdwn
from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.errors import NotPossible, Violation
from deploy.sandbox.slack.manifest import Manifest
from deploy.sandbox.slack.people import (
    APP_ID,
    BOT,
    BOT_ID,
    ENTERPRISE_ID,
    OUTSIDER,
    SIBLING,
    STAFF,
    TEAM_ID,
    Channel,
    Email,
    Person,
)


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(5).upper()


@dataclass
class File:
    id: str
    name: str
    url: str
    content: bytes = field(default=b"", repr=False)
    is_withheld: bool = False  # the app has no access to it

    def to_json(self) -> Json:
        about = {"id": self.id, "name": self.name, "title": self.name, "size": len(self.content)}
        kind = {"mimetype": "text/plain", "filetype": "text", "mode": "snippet"}
        return about | kind | dict.fromkeys(("url_private", "url_private_download", "permalink"), self.url)


@dataclass(frozen=True)
class Content:
    text: str  # as on the wire; beside blocks it is only the notification
    blocks: list[kit.Block] = field(default_factory=list)
    metadata: Json | None = None


@dataclass(eq=False, repr=False)
class Message:
    """One message. It is live: an edit changes this very object."""

    workspace: "Workspace"
    ts: str
    channel: Channel
    author: Person
    content: Content
    thread_ts: str | None = None
    broadcast: bool = False  # a reply that also shows in the channel
    only_for: Person | None = None
    files: list[File] = field(default_factory=list)
    notified: set[str] = field(default_factory=set)  # `pings` when it was posted: an edit wakes nobody
    woke: set[str] = field(default_factory=set)  # the users whose phones rang for it
    edits: int = 0
    deleted: bool = False

    def rows(self, zone: tzinfo = UTC) -> list[display.Row]:
        reader = display.Reader(self.workspace.names, zone)
        return reader.rows(self.content.blocks) or reader.markup(self.content.text)

    @property
    def text(self) -> str:
        """What a reader in UTC sees, without the buttons."""
        return display.plain_text(self.rows())

    @property
    def notification(self) -> str:
        """What a lock screen shows."""
        return display.plain_text(self._notification_rows())

    @property
    def pings(self) -> set[str]:
        """The live mentions: user and group ids, "here", "channel" and "everyone"."""
        return display.pings(self.rows() + self._notification_rows())

    @property
    def links(self) -> list[str]:
        return [span.url for row in self.rows() for span in row.spans if span.url]

    @property
    def buttons(self) -> list[str]:
        return [button.label for row in self.rows() for button in row.buttons]

    @property
    def replies(self) -> list["Message"]:
        return [message for message in self.workspace.messages if message.thread_ts == self.ts]

    def button(self, label: str, nth: int = 0) -> display.Button:
        found = [button for row in self.rows() for button in row.buttons if button.label == label]
        if nth >= len(found):
            raise NotPossible(f"There is no button {label!r} on {self!r}")
        return found[nth]

    def is_visible_to(self, person: Person) -> bool:
        return self.only_for == person if self.only_for else person.id in self.channel.members

    def edit(self, content: Content) -> None:
        self.content = content
        self.edits += 1

    def delete(self) -> None:
        self.deleted = True
        self.workspace.messages.remove(self)

    def to_json(self) -> Json:
        by_bot = self.author == BOT
        replies = sum(not reply.only_for for reply in self.replies)
        optional = {
            "blocks": [kit.to_json(block) for block in self.content.blocks],
            "metadata": self.content.metadata,
            "thread_ts": self.ts if replies else self.thread_ts,
            "subtype": self.broadcast and "thread_broadcast",
            "reply_count": replies,
            "files": [_stub(file) if self.channel.is_ext_shared else file.to_json() for file in self.files],
            "bot_id": by_bot and BOT_ID,
            "app_id": by_bot and APP_ID,
        }
        always = {"type": "message", "ts": self.ts, "user": self.author.id, "team": self.author.team_id}
        return always | {"text": self.content.text} | {key: value for key, value in optional.items() if value}

    def _notification_rows(self) -> list[display.Row]:
        return display.Reader(self.workspace.names).markup(self.content.text)

    def __repr__(self) -> str:
        thread = f" in thread {self.thread_ts}" if self.thread_ts else ""
        private = f" only for {self.only_for.name}" if self.only_for else ""
        extras = "".join(f" [{name}]" for name in [*self.buttons, *(file.name for file in self.files)])
        return f"<{self.ts} {self.author.name} in #{self.channel.name}{thread}{private}: {self.text!r}{extras}>"


class Home(Message):
    """One person's Home tab. It reads and is clicked like a message, and lies in no channel's history."""

    private_metadata = ""


def _stub(file: File) -> Json:
    """All that an event says of a file in a Slack Connect channel."""
    return {"id": file.id, "mode": "file_access", "file_access": "check_file_info", "created": 0, "user": ""}


@dataclass(eq=False, repr=False)
class Modal:
    workspace: "Workspace"
    person: Person
    view: kit.View
    id: str = field(default_factory=lambda: new_id("V"))
    hash: str = field(default_factory=lambda: new_id(""))

    def rows(self, zone: tzinfo = UTC) -> list[display.Row]:
        return display.Reader(self.workspace.names, zone).rows(self.view.blocks)

    @property
    def title(self) -> str:
        return self.view.title.text

    @property
    def text(self) -> str:
        return display.plain_text(self.rows())

    @property
    def fields(self) -> list[str]:
        return [block.block_id for block in self.view.inputs]

    @property
    def is_open(self) -> bool:
        return self.workspace.modals.get(self.person.id) is self

    def show(self, view: kit.View) -> None:
        self.view, self.hash = view, new_id("")

    def to_json(self) -> Json:
        ids = {"id": self.id, "root_view_id": self.id, "hash": self.hash, "team_id": TEAM_ID, "app_id": APP_ID}
        return {"callback_id": "", "private_metadata": "", "state": {"values": {}}} | kit.to_json(self.view) | ids

    def __repr__(self) -> str:
        return f"<form {self.title!r} with fields {self.fields}: {self.text!r}>"


class Workspace:
    def __init__(self, manifest: Manifest, grid: bool = False) -> None:
        self.manifest = manifest
        self.enterprise_id = ENTERPRISE_ID if grid else None
        self.url = ""  # known once the server listens
        self.grid_files_url = ""  # on Enterprise Grid, the other host that downloads are sent on to
        self.bot_token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}"
        colleagues = (*STAFF, SIBLING) if grid else STAFF
        self.people = {person.id: person for person in (*colleagues, OUTSIDER, BOT)}
        self.emails = {person.id: Email(f"{person.name}@example.org") for person in colleagues}
        self.groups = {"S0ONCALL": ["U0KIM", "U0LEE"]}
        staff = {person.id for person in colleagues}
        channels = (
            Channel("C0OPS", "ops", staff | {BOT.id}, "Cluster operations and on-call"),
            Channel("C0GENERAL", "general", staff, "The bot is not a member here"),
            Channel("C0PARTNERS", "partners", set(self.people), "Shared with another organisation", is_ext_shared=True),
        )
        self.channels = {channel.id: channel for channel in channels}
        self.messages: list[Message] = []
        self.files: dict[str, File] = {}
        self.modals: dict[str, Modal] = {}  # the open one, by user id
        self.homes: dict[str, Home] = {}  # by user id
        self.on_direct_post: Callable[[Message], None] = lambda message: None
        self.violations: list[str] = []
        self.skipped_seconds = 0.0
        self._serial = itertools.count(1)

    def now(self) -> float:
        """The clock that lifetimes and rate limits run on."""
        return time.monotonic() + self.skipped_seconds

    @property
    def names(self) -> dict[str, str]:
        people = {person.id: f"@{person.name}" for person in self.people.values()}
        groups = {id_: f"@{id_.removeprefix('S0').lower()}" for id_ in self.groups}
        return people | groups | {channel.id: f"#{channel.name}" for channel in self.channels.values()}

    def post(
        self,
        channel: Channel,
        content: Content,
        *,
        author: Person = BOT,
        thread_ts: str | None = None,
        only_for: Person | None = None,
    ) -> Message:
        # Slack files a reply to a reply under the same parent, and one to no known message in the channel.
        parent = self.find(channel, thread_ts)
        root_ts = (parent.thread_ts or parent.ts) if parent else None
        ts = f"{int(time.time())}.{next(self._serial):06}"
        message = Message(self, ts, channel, author, content, root_ts, only_for=only_for)
        if not only_for:
            message.notified, message.woke = message.pings, self._woken_by(message)
        self.messages.append(message)
        if channel.is_im and author == BOT and not only_for:
            self.on_direct_post(message)
        return message

    def _woken_by(self, message: Message) -> set[str]:
        """A mention wakes only those who are in the channel."""
        members = message.channel.members - {message.author.id}
        if message.channel.is_im or message.channel.is_mpim or message.pings & {"here", "channel", "everyone"}:
            return members
        return members & {user for ping in message.pings for user in self.groups.get(ping, [ping])}

    def direct_channel(self, person: Person) -> Channel:
        """The person's direct messages with the app."""
        channel = Channel(f"D{person.id[1:]}", BOT.name, {BOT.id, person.id}, is_private=True, is_im=True)
        return self.channels.setdefault(channel.id, channel)

    def find(self, channel: Channel, ts: str | None) -> Message | None:
        """Find a message as the Web API can: ephemeral ones are out of its reach."""
        return next((m for m in self.messages if m.ts == ts and m.channel is channel and not m.only_for), None)

    def add_file(self, name: str, content: bytes = b"") -> File:
        id_ = new_id("F")
        self.files[id_] = File(id_, name, f"{self.url}/files/{id_}", content)
        return self.files[id_]

    def content_from(self, body: Mapping[str, object]) -> Content:
        """Check a message that the app sent, by whichever road."""
        text, metadata = str(body.get("text") or "")[:40_000], body.get("metadata")
        blocks = kit.parse_blocks(body.get("blocks") or [])
        if not text.strip() and not blocks:
            raise Violation("no_text")
        if metadata and not (isinstance(metadata, dict) and metadata.keys() >= {"event_type", "event_payload"}):
            raise Violation("invalid_metadata_format")
        if body.get("link_names") or body.get("parse") in ("full", "client"):
            text = mrkdwn.autolink(text, self.names)
        return Content(text, blocks, metadata if isinstance(metadata, dict) else None)
