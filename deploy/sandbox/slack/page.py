"""The web page's back end: what one person sees, as JSON, and their actions."""

import asyncio
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Protocol
from zoneinfo import ZoneInfo

from aiohttp import web

from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.display import Row
from deploy.sandbox.slack.errors import NotAcknowledged, NotPossible
from deploy.sandbox.slack.people import BOT
from deploy.sandbox.slack.user import User
from deploy.sandbox.slack.workspace import Message, Modal, Workspace

STATIC = Path(__file__).parent / "static"


class Breakable(Protocol):
    """A cluster whose nodes the page can break. Its methods may block."""

    @property
    def nodes(self) -> Iterable[str]: ...
    def faults(self) -> list[str]: ...
    def break_(self, fault: str, node: str, /) -> object: ...
    def mend(self, fault: str, node: str, /) -> object: ...


class Page:
    def __init__(self, workspace: Workspace, users: list[User], cluster: Breakable | None) -> None:
        self._workspace = workspace
        self._users = {user.name: user for user in users}
        self._cluster = cluster
        self._broken: set[tuple[str, str]] = set()
        self._one_fault_at_a_time = asyncio.Lock()

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._index),
            web.static("/static", STATIC),
            web.get("/page/cluster", self._describe_cluster),
            web.get("/page/files/{id}", self._file),
            web.get("/page/as/{user}", self._state),
            web.post("/page/as/{user}/{action}", self._act),
        ]

    async def _index(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": "default-src 'self'"})

    async def _describe_cluster(self, request: web.Request) -> web.Response:
        _check_is_local(request)
        if self._cluster is None:
            return web.json_response(None)
        faults = await asyncio.to_thread(self._cluster.faults)
        return web.json_response({"nodes": list(self._cluster.nodes), "faults": faults})

    async def _file(self, request: web.Request) -> web.Response:
        _check_is_local(request)
        if not (file := self._workspace.files.get(request.match_info["id"])):
            raise web.HTTPNotFound
        headers = {"X-Content-Type-Options": "nosniff"}
        return web.Response(body=file.content, content_type="text/plain", charset="utf-8", headers=headers)

    async def _state(self, request: web.Request) -> web.Response:
        person, workspace = self._user(request).person, self._workspace
        zone, modal = ZoneInfo(person.tz), workspace.modals.get(person.id)
        if not person.is_outsider:
            workspace.direct_channel(person)
        home = workspace.homes.get(person.id)
        channels = [channel for channel in workspace.channels.values() if person.id in channel.members]
        state = {
            "users": [{"name": name, "role": self._role(user)} for name, user in self._users.items()],
            "channels": [
                {"id": channel.id, "name": channel.name, "topic": channel.topic, "isDirect": channel.is_im}
                for channel in channels
            ],
            "commands": [asdict(command) for command in workspace.manifest.commands.values()],
            "shortcuts": {} if person.is_outsider else workspace.manifest.shortcuts,
            "messages": [_message(message, zone) for message in workspace.messages if message.is_visible_to(person)],
            "home": {"ts": home.ts, "rows": [_row(row) for row in home.rows(zone)]} if home else None,
            "modal": _modal(modal, zone) if modal else None,
            "broken": sorted(self._broken),
        }
        return web.json_response(state)

    async def _act(self, request: web.Request) -> web.Response:
        user = self._user(request)
        # Another site's page cannot send JSON here without a preflight, which is never granted.
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        try:
            field_errors = await self._perform(user, request.match_info["action"], await request.json())
        except (NotAcknowledged, NotPossible) as error:
            return web.json_response({"problem": str(error)})
        return web.json_response({"errors": field_errors or {}})

    async def _perform(self, user: User, action: str, body: Json) -> dict[str, str] | None:
        modal = self._workspace.modals.get(user.id)
        match action:
            case "send":
                await self._send(user, body)
            case "click":
                message = self._find(body["ts"])
                await user.click(message, message.button(body["label"], body["nth"]))
            case "home":
                await user.open_home()
            case "shortcut":
                await user.shortcut(body["callback_id"], self._find(body["ts"]))
            case "submit" if modal:
                return await user.submit(modal, **body)
            case "close" if modal:
                user.close(modal)
            case "break" | "mend":
                await self._change_node(body["fault"], body["node"], is_broken=action == "break")
            case _:
                raise NotPossible(f"There is nothing to {action}.")
        return None

    async def _send(self, user: User, body: Json) -> None:
        channel, text = self._workspace.channels[body["channel"]], body["text"]
        thread = self._find(body["thread"]) if body.get("thread") else None
        if not text.startswith("/"):
            await user.say(text, channel=channel, thread=thread, files=body.get("files"))
        elif thread:
            raise NotPossible(f"Slash commands do not work in threads. Try @{BOT.name} {text[1:]}")
        else:
            await user.command(text, channel=channel)

    async def _change_node(self, fault: str, node: str, *, is_broken: bool) -> None:
        cluster = self._cluster
        if cluster is None or node not in cluster.nodes or fault not in await asyncio.to_thread(cluster.faults):
            raise NotPossible(f"There is no fault {fault!r} for a node {node!r}.")
        async with self._one_fault_at_a_time:
            try:
                await asyncio.to_thread(cluster.break_ if is_broken else cluster.mend, fault, node)
            except Exception as error:  # whatever the cluster raises belongs on the page
                raise NotPossible(f"{fault} on {node}: {error}") from error
        (self._broken.add if is_broken else self._broken.discard)((fault, node))

    def _user(self, request: web.Request) -> User:
        _check_is_local(request)
        if not (user := self._users.get(request.match_info["user"])):
            raise web.HTTPNotFound
        return user

    def _find(self, ts: str) -> Message:
        shown = [*self._workspace.messages, *self._workspace.homes.values()]
        if not (message := next((each for each in shown if each.ts == ts), None)):
            raise NotPossible("That message is gone.")
        return message

    def _role(self, user: User) -> str:
        if user.person.is_outsider:
            return "another organisation"
        return "on call" if any(user.id in members for members in self._workspace.groups.values()) else ""


def _check_is_local(request: web.Request) -> None:
    """Turn away a site that points its own name at loopback: this page can break nodes."""
    if request.url.host not in ("127.0.0.1", "localhost"):
        raise web.HTTPForbidden


def _message(message: Message, zone: ZoneInfo) -> Json:
    return {
        "ts": message.ts,
        "time": f"{datetime.fromtimestamp(float(message.ts), zone):%H:%M}",
        "channel": message.channel.id,
        "thread": message.thread_ts,
        "broadcast": message.broadcast,
        "author": message.author.name,
        "isApp": message.author == BOT,
        "isPrivate": message.only_for is not None,
        "rows": [_row(row) for row in message.rows(zone)],
        "files": [
            {"id": file.id, "name": file.name, "preview": file.content[:600].decode(errors="replace")}
            for file in message.files
        ],
    }


def _modal(modal: Modal, zone: ZoneInfo) -> Json:
    submit, close = modal.view.submit, modal.view.close
    labels = {"title": modal.title, "submit": submit.text if submit else None, "close": close.text if close else None}
    return {"hash": modal.hash, **labels, "rows": [_row(row) for row in modal.rows(zone)]}


def _row(row: Row) -> Json:
    return {
        "kind": row.kind,
        "spans": [asdict(span) for span in row.spans],
        "buttons": [{"label": button.label, **button.element.model_dump()} for button in row.buttons],
        "input": row.input.model_dump() if row.input else None,
    }
