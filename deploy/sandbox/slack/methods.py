"""The Web API's methods, each with its rate and its scope."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from deploy.sandbox.slack import blockkit as kit
from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.errors import Refusal, Violation
from deploy.sandbox.slack.people import BOT, BOT_ID, TEAM_ID, Channel, Person
from deploy.sandbox.slack.tickets import Tickets
from deploy.sandbox.slack.workspace import Content, File, Home, Message, Modal, Workspace, new_id

TIER_2, TIER_3, TIER_4, GENEROUS = 20, 50, 100, 300  # calls a minute

Handler = Callable[["Methods", Json], Json]


@dataclass(frozen=True)
class Method:
    handler: Handler
    per_minute: int
    scope: str | None
    required: list[str]


METHODS: dict[str, Method] = {}


def method(name: str, per_minute: int, scope: str | None = None, needs: str = "") -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        METHODS[name] = Method(handler, per_minute, scope, needs.split())
        return handler

    return register


@dataclass(frozen=True)
class Methods:
    workspace: Workspace
    tickets: Tickets

    @method("auth.test", GENEROUS)
    def auth_test(self, args: Json) -> Json:
        team = {"url": f"{self.workspace.url}/", "team": "Sandbox", "team_id": TEAM_ID}
        if self.workspace.enterprise_id:
            team["enterprise_id"] = self.workspace.enterprise_id
        return team | {"user": BOT.name, "user_id": BOT.id, "bot_id": BOT_ID, "is_enterprise_install": False}

    @method("apps.connections.open", TIER_3)
    def open_connection(self, args: Json) -> Json:
        return {"url": f"{self.workspace.url.replace('http', 'ws', 1)}/socket"}

    @method("chat.postMessage", GENEROUS, "chat:write", needs="channel")
    def post_message(self, args: Json) -> Json:
        channel = self._destination(args["channel"])
        if channel.read_only:
            raise Refusal("restricted_action")
        message = self.workspace.post(channel, self.workspace.content_from(args), thread_ts=args.get("thread_ts"))
        message.broadcast = str(args.get("reply_broadcast")).lower() in ("1", "true")
        return {"channel": channel.id, "ts": message.ts, "message": message.to_json()}

    @method("chat.postEphemeral", TIER_4, "chat:write", needs="channel user")
    def post_ephemeral(self, args: Json) -> Json:
        channel, person = self._destination(args["channel"]), self._person(args["user"])
        if person.id not in channel.members:
            raise Refusal("user_not_in_channel")
        content, thread_ts = self.workspace.content_from(args), args.get("thread_ts")
        parent = self.workspace.find(channel, thread_ts)
        if parent and "thread_ts" not in parent.to_json():
            self.workspace.violations.append("chat.postEphemeral: nobody sees it in a thread that has no replies")
            return {"message_ts": parent.ts}
        return {"message_ts": self.workspace.post(channel, content, thread_ts=thread_ts, only_for=person).ts}

    @method("chat.update", TIER_3, "chat:write", needs="channel ts")
    def update_message(self, args: Json) -> Json:
        message = self._message(self._joined(args["channel"]), args["ts"])
        if message.author != BOT:
            raise Violation("cant_update_message")
        if len(args.get("text", "")) > 4000:
            raise Violation("msg_too_long")
        content = self.workspace.content_from({"parse": "client"} | args)
        message.edit(content if "metadata" in args else replace(content, metadata=message.content.metadata))
        return {"channel": message.channel.id, "ts": message.ts, "message": message.to_json()}

    @method("chat.delete", TIER_3, "chat:write", needs="channel ts")
    def delete_message(self, args: Json) -> Json:
        message = self._message(self._joined(args["channel"]), args["ts"])
        if message.author != BOT:
            raise Violation("cant_delete_message")
        message.delete()
        return {"channel": message.channel.id, "ts": message.ts}

    @method("chat.getPermalink", GENEROUS, needs="channel message_ts")
    def permalink(self, args: Json) -> Json:
        message = self._message(self._channel(args["channel"]), args["message_ts"])
        place = f"{message.channel.id}/{message.thread_ts or message.ts}"
        return {"channel": message.channel.id, "permalink": f"{self.workspace.url}/#{place}"}

    @method("views.open", TIER_4, needs="trigger_id view")
    def open_view(self, args: Json) -> Json:
        view = kit.parse_view(args["view"])
        person = self.tickets.exchange(args["trigger_id"])
        modal = self.workspace.modals[person.id] = Modal(self.workspace, person, view)
        return {"view": modal.to_json()}

    @method("views.update", TIER_4, needs="view_id view")
    def update_view(self, args: Json) -> Json:
        view = kit.parse_view(args["view"])
        modal = next((modal for modal in self.workspace.modals.values() if modal.id == args["view_id"]), None)
        if modal is None:
            raise Refusal("not_found")
        if args.get("hash", modal.hash) != modal.hash:
            raise Refusal("hash_conflict")
        modal.show(view)
        return {"view": modal.to_json()}

    @method("views.publish", TIER_4, needs="user_id view")
    def publish_view(self, args: Json) -> Json:
        view, person = kit.parse_home(args["view"]), self._person(args["user_id"])
        if not self.workspace.manifest.has_home_tab:
            raise Violation("not_enabled")
        content, channel = Content("", view.blocks), self.workspace.direct_channel(person)
        home = self.workspace.homes[person.id] = Home(self.workspace, new_id("V"), channel, BOT, content)
        home.private_metadata = view.private_metadata
        return {"view": {"id": home.ts}}

    @method("usergroups.users.list", TIER_2, "usergroups:read", needs="usergroup")
    def group_members(self, args: Json) -> Json:
        if args["usergroup"] not in self.workspace.groups:
            raise Refusal("no_such_subteam")
        return {"users": self.workspace.groups[args["usergroup"]]}

    @method("users.info", TIER_4, "users:read", needs="user")
    def user_info(self, args: Json) -> Json:
        person = self._person(args["user"])
        offset = datetime.now(ZoneInfo(person.tz)).utcoffset() or timedelta()
        email, profile = self.workspace.emails.get(person.id), {"display_name": person.name}
        if email and self.workspace.manifest.grants("users:read.email"):
            profile["email"] = email.address
        names: Json = {"name": person.name, "real_name": person.name, "profile": profile}
        if self.workspace.enterprise_id and not person.is_outsider:
            names["enterprise_user"] = {"enterprise_id": self.workspace.enterprise_id, "teams": [person.team_id]}
        place = {"team_id": person.team_id, "tz": person.tz, "tz_offset": int(offset.total_seconds())}
        flags = {"deleted": False, "is_bot": person == BOT, "is_stranger": person.is_outsider}
        flags["is_email_confirmed"] = bool(email and email.is_confirmed)
        return {"user": {"id": person.id, **names, **place, **flags}}

    @method("conversations.info", TIER_3, "channels:read", needs="channel")
    def channel_info(self, args: Json) -> Json:
        return _describe(self._channel(args["channel"]))

    @method("conversations.members", TIER_4, "channels:read", needs="channel")
    def channel_members(self, args: Json) -> Json:
        members, start = sorted(self._channel(args["channel"]).members), int(args.get("cursor") or 0)
        end = start + int(args.get("limit", 100))
        cursor = str(end) if end < len(members) else ""
        return {"members": members[start:end], "response_metadata": {"next_cursor": cursor}}

    @method("conversations.create", TIER_2, "channels:manage", needs="name")
    def create_channel(self, args: Json) -> Json:
        name = args["name"]
        if len(name) > 80:
            raise Violation("invalid_name_maxlength")
        if not re.fullmatch(r"[a-z0-9_-]+", name):
            raise Violation("invalid_name_specials")
        if any(channel.name == name for channel in self.workspace.channels.values()):
            raise Refusal("name_taken")
        channel = Channel(new_id("C"), name, {BOT.id}, is_private=bool(args.get("is_private")))
        self.workspace.channels[channel.id] = channel
        return _describe(channel)

    @method("conversations.invite", TIER_3, "channels:manage", needs="channel users")
    def invite(self, args: Json) -> Json:
        channel, invited = self._joined(args["channel"]), set(args["users"].split(","))
        known = {person.id for person in self.workspace.people.values() if not person.is_outsider}
        if BOT.id in invited:
            raise Violation("cant_invite_self")
        if invited - known and not args.get("force"):
            raise Refusal("user_not_found")
        if invited <= channel.members:
            raise Refusal("already_in_channel")
        channel.members |= invited & known
        return _describe(channel)

    @method("conversations.join", TIER_3, "channels:join", needs="channel")
    def join(self, args: Json) -> Json:
        channel = self._unarchived(args["channel"])
        channel.members.add(BOT.id)
        return _describe(channel)

    @method("conversations.setTopic", TIER_2, "channels:manage", needs="channel topic")
    def set_topic(self, args: Json) -> Json:
        channel = self._joined(args["channel"])
        if len(args["topic"]) > 250:
            raise Violation("too_long")
        channel.topic = args["topic"]
        return _describe(channel)

    @method("conversations.history", TIER_3, "channels:history", needs="channel")
    def history(self, args: Json) -> Json:
        channel = self._readable(args["channel"])
        return _page([m for m in reversed(self.workspace.messages) if m.channel is channel and not m.thread_ts], args)

    @method("conversations.replies", TIER_3, "channels:history", needs="channel ts")
    def replies(self, args: Json) -> Json:
        parent = self.workspace.find(self._readable(args["channel"]), args["ts"])
        if parent is None:
            raise Refusal("thread_not_found")
        return _page([parent, *parent.replies], args)

    @method("files.info", TIER_4, "files:read", needs="file")
    def file_info(self, args: Json) -> Json:
        return {"file": self._file(args["file"]).to_json()}

    @method("files.getUploadURLExternal", TIER_4, "files:write", needs="filename length")
    def start_upload(self, args: Json) -> Json:
        if int(args["length"]) == 0:
            raise Violation("invalid_arguments", "the file is empty")
        file = self.workspace.add_file(args["filename"])
        return {"file_id": file.id, "upload_url": file.url}

    @method("files.completeUploadExternal", TIER_4, "files:write", needs="files")
    def complete_upload(self, args: Json) -> Json:
        files = [self._file(file["id"]) for file in args["files"]]
        if "channel_id" in args:
            channel, comment = self._joined(args["channel_id"]), Content(args.get("initial_comment", ""))
            self.workspace.post(channel, comment, thread_ts=args.get("thread_ts")).files = files
        return {"files": [file.to_json() for file in files]}

    def _person(self, id_: str) -> Person:
        if id_ not in self.workspace.people:
            raise Refusal("user_not_found")
        return self.workspace.people[id_]

    def _file(self, id_: str) -> File:
        if id_ not in self.workspace.files:
            raise Refusal("file_not_found")
        return self.workspace.files[id_]

    def _message(self, channel: Channel, ts: str) -> Message:
        message = self.workspace.find(channel, ts)
        if message is None:
            raise Refusal("message_not_found")
        return message

    def _channel(self, id_: str) -> Channel:
        channel = self.workspace.channels.get(id_)
        if channel is None or (channel.is_private and BOT.id not in channel.members):
            raise Refusal("channel_not_found")
        return channel

    def _readable(self, id_: str) -> Channel:
        channel = self._channel(id_)
        if BOT.id not in channel.members:
            raise Refusal("not_in_channel")
        return channel

    def _unarchived(self, id_: str) -> Channel:
        channel = self._channel(id_)
        if channel.is_archived:
            raise Refusal("is_archived")
        return channel

    def _joined(self, id_: str) -> Channel:
        return self._readable(self._unarchived(id_).id)

    def _destination(self, id_: str) -> Channel:
        """Where a message may go: a joined channel, or the direct conversation that a user id stands for."""
        if person := self.workspace.people.get(id_):
            return self.workspace.direct_channel(person)
        return self._unarchived(id_) if "chat:write.public" in self.workspace.manifest.scopes else self._joined(id_)


def _describe(channel: Channel) -> Json:
    about = {"id": channel.id, "name": channel.name, "topic": {"value": channel.topic}}
    state = {"is_private": channel.is_private, "is_archived": channel.is_archived}
    state |= {"is_im": channel.is_im, "is_mpim": channel.is_mpim}
    sharing = {"is_ext_shared": channel.is_ext_shared, "is_shared": channel.is_ext_shared}
    return {"channel": {**about, **state, **sharing, "is_member": BOT.id in channel.members}}


def _page(messages: list[Message], args: Json) -> Json:
    oldest, latest = float(args.get("oldest", 0)), float(args.get("latest", "inf"))
    edges = (oldest, latest) if args.get("inclusive") else ()
    wanted = [m for m in messages if not m.only_for and (oldest < float(m.ts) < latest or float(m.ts) in edges)]
    start = int(args.get("cursor") or 0)
    end = start + int(args.get("limit", 100))
    page = [message.to_json() for message in wanted[start:end]]
    if not args.get("include_all_metadata"):
        for message in page:
            if "metadata" in message:
                message["metadata"] = {"event_type": message["metadata"]["event_type"]}
    has_more = end < len(wanted)
    return {"messages": page, "has_more": has_more, "response_metadata": {"next_cursor": str(end) if has_more else ""}}
