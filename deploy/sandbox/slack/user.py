"""What a person can do in the local Slack. Tests and the web page both act through this."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from deploy.sandbox.slack import blockkit as kit
from deploy.sandbox.slack import mrkdwn
from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.delivery import Delivery
from deploy.sandbox.slack.display import Button
from deploy.sandbox.slack.errors import NotAcknowledged, NotPossible, Violation
from deploy.sandbox.slack.events import direct_message_event, home_opened_event, mention_event
from deploy.sandbox.slack.manifest import Command
from deploy.sandbox.slack.people import APP_ID, BOT, TEAM_ID, Channel, Person
from deploy.sandbox.slack.tickets import Tickets
from deploy.sandbox.slack.waiting import DEADLINE_SECONDS, wait_for
from deploy.sandbox.slack.workspace import Content, Home, Message, Modal, Workspace, new_id

Files = Mapping[str, str | bytes]  # contents by name


class User:
    def __init__(self, person: Person, workspace: Workspace, tickets: Tickets, delivery: Delivery) -> None:
        self.person = person
        self.id = person.id
        self.name = person.name
        self._workspace = workspace
        self._tickets = tickets
        self._delivery = delivery

    def __repr__(self) -> str:
        return self.name

    async def command(self, line: str, *, channel: Channel | None = None) -> None:
        """Run a slash command, and return once the app has acknowledged it."""
        name, _, typed = line.partition(" ")
        channel, manifest = self._writable(channel), self._workspace.manifest
        if self.person.is_outsider or (manifest.is_given and name not in manifest.commands):
            raise NotPossible(f"{name} is not a valid command for {self.name}.")
        should_escape = manifest.commands.get(name, Command(name)).should_escape
        payload = {
            "command": name,
            "text": self._on_the_wire(typed) if should_escape else mrkdwn.escape(typed),
            "api_app_id": APP_ID,
            "team_id": self.person.team_id,
            "team_domain": "sandbox",
            **({"enterprise_id": self._workspace.enterprise_id} if self._workspace.enterprise_id else {}),
            "is_enterprise_install": "false",
            "channel_id": channel.id,
            "channel_name": "directmessage" if channel.is_im else channel.name,
            "user_id": self.id,
            "user_name": self.name,
            "trigger_id": self._tickets.trigger_id(self.person),
            "response_url": self._tickets.response_url(self.person, channel),
        }
        if ack := await self._delivery.send("slash_commands", payload):
            only_for = None if ack.get("response_type") == "in_channel" else self.person
            with self._checking_ack(name):
                self._workspace.post(channel, self._workspace.content_from(ack), only_for=only_for)

    async def say(
        self, text: str, *, channel: Channel | None = None, thread: Message | None = None, files: Files | None = None
    ) -> Message:
        """Post a message. The app hears a direct message, and a mention in a channel that it has joined."""
        channel, wire_text = self._writable(thread.channel if thread else channel), self._on_the_wire(text)
        manifest, with_app = self._workspace.manifest, BOT.id in channel.members
        if channel.is_im and with_app and not manifest.has_messages_tab:
            raise NotPossible("Sending messages to this app has been turned off.")
        block = kit.RichText(type="rich_text", block_id=new_id(""), elements=[*mrkdwn.paragraphs(wire_text)])
        content = Content(wire_text, [block] if text else [])
        message = self._workspace.post(channel, content, author=self.person, thread_ts=thread.ts if thread else None)
        for name, data in (files or {}).items():
            message.files.append(self._workspace.add_file(name, data.encode() if isinstance(data, str) else data))
        if with_app and channel.is_im and manifest.hears("message.im"):
            await self._delivery.send_event(direct_message_event(message))
        elif with_app and not channel.is_im and BOT.id in message.pings and manifest.hears("app_mention"):
            await self._delivery.send_event(mention_event(message))
        return message

    @property
    def direct_channel(self) -> Channel:
        return self._workspace.direct_channel(self.person)

    async def direct(self, text: str, *, files: Files | None = None) -> Message:
        """Send the app a direct message."""
        return await self.say(text, channel=self.direct_channel, files=files)

    async def open_home(self, tab: str = "home") -> None:
        if self._workspace.manifest.hears("app_home_opened"):
            await self._delivery.send_event(home_opened_event(self._workspace, self.person, tab))

    async def home(self, containing: str = "", *, within: float = DEADLINE_SECONDS) -> Home:
        """Wait for the Home tab to have this text in it."""

        def look() -> Home | None:
            home = self._workspace.homes.get(self.id)
            return home if home and containing in home.text else None

        return await wait_for(self._workspace, f"a Home tab for {self.name} containing {containing!r}", look, within)

    async def mention(
        self, text: str, *, channel: Channel | None = None, thread: Message | None = None, files: Files | None = None
    ) -> Message:
        return await self.say(f"@{BOT.name} {text}".strip(), channel=channel, thread=thread, files=files)

    async def shortcut(self, callback_id: str, message: Message) -> None:
        self._check_sees(message)
        manifest = self._workspace.manifest
        if self.person.is_outsider or message.only_for or (manifest.is_given and callback_id not in manifest.shortcuts):
            raise NotPossible(f"{self.name} has no shortcut {callback_id!r} on {message!r}")
        await self._interact(
            type="message_action",
            callback_id=callback_id,
            action_ts=f"{time.time():.6f}",
            channel={"id": message.channel.id, "name": message.channel.name},
            message=message.to_json(),
            message_ts=message.ts,
            response_url=self._tickets.response_url(self.person, message.channel),
        )

    async def click(self, message: Message, button: str | Button) -> None:
        """Press a button, and confirm if asked. One kept from `message.button()` works like a stale screen."""
        self._check_sees(message)
        if isinstance(button, str):
            button = message.button(button)
        action = kit.to_json(button.element) | {"block_id": button.block_id, "action_ts": f"{time.time():.6f}"}
        if isinstance(message, Home):  # such a click has no channel and no response_url
            view = {"id": message.ts, "type": "home", "private_metadata": message.private_metadata}
            container = {"type": "view", "view_id": message.ts}
            await self._interact(type="block_actions", actions=[action], container=container, view=view)
            return
        is_ephemeral = message.only_for is not None
        container = {"type": "message", "message_ts": message.ts, "channel_id": message.channel.id}
        # Slack does not keep ephemeral messages, so a click on one says nothing of its content or its thread.
        if message.thread_ts and not is_ephemeral:
            container["thread_ts"] = message.thread_ts
        await self._interact(
            type="block_actions",
            actions=[action],
            container=container | {"is_ephemeral": is_ephemeral},
            channel={"id": message.channel.id, "name": message.channel.name},
            response_url=self._tickets.response_url(self.person, message.channel, clicked=message),
            **({} if is_ephemeral else {"message": message.to_json()}),
        )

    async def modal(self, containing: str = "", *, within: float = DEADLINE_SECONDS) -> Modal:
        """Wait for a form to be open with this text in it."""

        def look() -> Modal | None:
            modal = self._workspace.modals.get(self.id)
            return modal if modal and containing in f"{modal.title}\n{modal.text}" else None

        return await wait_for(self._workspace, f"a form for {self.name} containing {containing!r}", look, within)

    async def submit(self, modal: Modal, /, **values: str) -> dict[str, str]:
        """Fill in a form by block id and submit it. Return the errors shown under its fields."""
        if not modal.is_open or modal.person != self.person or not modal.view.submit or values.keys() - modal.fields:
            raise NotPossible(f"{self.name} cannot submit {sorted(values)} in {modal!r}")
        typed = [(block, values.get(block.block_id, block.element.initial_value)) for block in modal.view.inputs]
        if errors := {block.block_id: error for block, text in typed if (error := _field_error(block, text))}:
            return errors
        state = {
            block.block_id: {block.element.action_id: {"type": "plain_text_input", "value": text or None}}
            for block, text in typed
        }
        ack = await self._interact(type="view_submission", view=modal.to_json() | {"state": {"values": state}})
        with self._checking_ack("view_submission"):
            match ack.get("response_action"):
                case "errors" if not ack.get("errors") or ack["errors"].keys() - modal.fields:
                    raise Violation("invalid_errors", f"their keys must be among {modal.fields}")
                case "errors":
                    return dict(ack["errors"])
                case "update" | "push":
                    modal.show(kit.parse_view(ack.get("view")))
                case _:
                    self.close(modal)
        return {}

    def close(self, modal: Modal) -> None:
        if modal.is_open:
            del self._workspace.modals[modal.person.id]

    async def _interact(self, **payload: object) -> Json:
        enterprise_id = self._workspace.enterprise_id  # the app's, whoever it is that clicks
        common = {
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID, "domain": "sandbox"},
            "user": {"id": self.id, "username": self.name, "name": self.name, "team_id": self.person.team_id},
            "enterprise": {"id": enterprise_id} if enterprise_id else None,
            "is_enterprise_install": False,
            "trigger_id": self._tickets.trigger_id(self.person),
        }
        return await self._delivery.send("interactive", {**common, **payload})

    @contextmanager
    def _checking_ack(self, what: str) -> Iterator[None]:
        try:
            yield
        except Violation as violation:
            self._workspace.violations.append(f"ack of {what}: {violation}")
            raise NotAcknowledged(f"The app's answer to {what} was refused: {violation}") from None

    def _on_the_wire(self, typed: str) -> str:
        return mrkdwn.autolink(mrkdwn.escape(typed), self._workspace.names)

    def _writable(self, channel: Channel | None) -> Channel:
        channel = channel or self._workspace.channels["C0PARTNERS" if self.person.is_outsider else "C0OPS"]
        if self.id not in channel.members or channel.is_archived:
            raise NotPossible(f"{self.name} cannot write in #{channel.name}.")
        return channel

    def _check_sees(self, message: Message) -> None:
        if not message.is_visible_to(self.person):
            raise NotPossible(f"{self.name} cannot see {message!r}")


def _field_error(block: kit.Input, text: str) -> str | None:
    """What Slack's own client objects to, before the app is asked."""
    if not text:
        return None if block.optional else "Please complete this required field."
    if not block.element.min_length <= len(text) <= block.element.max_length:
        return f"Please enter {block.element.min_length} to {block.element.max_length} characters."
    return None
