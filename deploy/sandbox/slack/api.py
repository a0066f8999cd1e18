"""What the app calls: the Web API, response URLs and files, behind tokens, scopes, rate limits and mishaps."""

import json
import math
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

from deploy.sandbox.slack.blockkit import Json
from deploy.sandbox.slack.errors import Refusal, Violation
from deploy.sandbox.slack.methods import METHODS, Methods
from deploy.sandbox.slack.tickets import Tickets
from deploy.sandbox.slack.workspace import Workspace

RESPONSE_URL = "response_url"  # stands where a method's name would, in calls and mishaps
UPLOAD = "upload"  # likewise, for the bytes of a file
POSTS_IN_A_BURST = 5  # Slack says only "short bursts"
JSON_ARGUMENTS = {"blocks", "files", "metadata", "view"}
FLAGS = {"force", "include_all_metadata", "inclusive", "is_private", "link_names"}
PRIVATE_SCOPES = {
    "channels:read": "groups:read",
    "channels:history": "groups:history",
    "channels:manage": "groups:write",
}


class RateLimited(Refusal):
    def __init__(self, retry_after: int) -> None:
        super().__init__("ratelimited")
        self.retry_after = retry_after


class LostReply:
    """The call takes effect, and the connection drops before the reply."""


@dataclass
class Call:
    method: str
    args: Json
    error: str | None = None


class Api:
    def __init__(self, workspace: Workspace, tickets: Tickets) -> None:
        self.calls: list[Call] = []
        self.mishaps: defaultdict[str, deque[Refusal | LostReply]] = defaultdict(deque)
        self.is_down = False
        self._workspace = workspace
        self._tickets = tickets
        self._methods = Methods(workspace, tickets)
        self._busy_until: dict[str, float] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route("*", "/api/{method}", self._serve),
            web.post("/respond/{key}", self._serve),
            web.post("/files/{id}", self._upload),
            web.get("/files/{id}", self._download),
        ]

    async def _serve(self, request: web.Request) -> web.Response:
        call = Call(request.match_info.get("method", RESPONSE_URL), await _arguments(request))
        self.calls.append(call)
        if self.is_down:
            call.error = "service_unavailable"
            raise web.HTTPServiceUnavailable
        pending = self.mishaps[call.method]
        mishap = pending.popleft() if pending else None
        try:
            if isinstance(mishap, Refusal):
                raise mishap
            response = web.json_response({"ok": True} | self._run(call, request))
        except Refusal as refusal:
            response = self._refuse(call, refusal)
        if isinstance(mishap, LostReply) and request.transport:
            request.transport.abort()
        if self._workspace.manifest.is_given:
            response.headers["x-oauth-scopes"] = ",".join(self._workspace.manifest.scopes)
        return response

    def _run(self, call: Call, request: web.Request) -> Json:
        if "key" in request.match_info:
            self._tickets.respond(request.match_info["key"], call.args)
            return {}
        method = METHODS.get(call.method)
        if method is None:
            raise Violation("unknown_method", "the local Slack does not have it")
        self._check_token(call.method, _token(request))
        if method.scope:
            self._check_scope(method.scope, call.args)
        if missing := [name for name in method.required if name not in call.args]:
            raise Violation("invalid_arguments", f"missing {', '.join(missing)}")
        self._pace(call.method, seconds_each=60 / method.per_minute, burst=method.per_minute)
        if call.method == "chat.postMessage":
            self._pace(call.args["channel"], seconds_each=1, burst=POSTS_IN_A_BURST)
        return method.handler(self._methods, call.args)

    def _check_token(self, method: str, token: str) -> None:
        bot, app = self._workspace.bot_token, self._workspace.app_token
        if token not in (bot, app):
            raise Violation("invalid_auth" if token else "not_authed")
        if token != (app if method == "apps.connections.open" else bot):
            raise Violation("not_allowed_token_type")

    def _check_scope(self, scope: str, args: Json) -> None:
        channel = self._workspace.channels.get(args.get("channel", ""))
        if channel and scope.startswith("channels:") and (channel.is_im or channel.is_mpim):
            scope = scope.replace("channels", "im" if channel.is_im else "mpim")
        elif args.get("is_private") or (channel and channel.is_private):
            scope = PRIVATE_SCOPES.get(scope, scope)
        if not self._workspace.manifest.grants(scope):
            raise Violation("missing_scope", scope)

    def _pace(self, bucket: str, *, seconds_each: float, burst: int) -> None:
        now = self._workspace.now()
        backlog = max(self._busy_until.get(bucket, now) - now, 0)
        wait = backlog - (burst - 1) * seconds_each
        if wait > 0:
            raise RateLimited(math.ceil(wait))
        self._busy_until[bucket] = now + backlog + seconds_each

    def _refuse(self, call: Call, refusal: Refusal) -> web.Response:
        call.error = refusal.code
        if isinstance(refusal, Violation):
            self._workspace.violations.append(f"{call.method}: {refusal}")
        body: Json = {"ok": False, "error": refusal.code}
        if isinstance(refusal, RateLimited):
            return web.json_response(body, status=429, headers={"Retry-After": str(refusal.retry_after)})
        if call.method == RESPONSE_URL:
            return web.json_response(body, status=404 if refusal.code.endswith("_url") else 400)
        if refusal.code == "missing_scope":
            body["needed"] = refusal.detail
        elif refusal.detail:
            body["response_metadata"] = {"messages": [refusal.detail]}
        return web.json_response(body)

    async def _upload(self, request: web.Request) -> web.Response:
        self._check_file(request)
        if self.mishaps[UPLOAD]:
            self.mishaps[UPLOAD].popleft()
            raise web.HTTPInternalServerError
        self._workspace.files[request.match_info["id"]].content = await request.read()
        return web.Response(text="OK")

    async def _download(self, request: web.Request) -> web.Response:
        self._check_file(request)
        workspace = self._workspace
        file = workspace.files[request.match_info["id"]]
        if workspace.grid_files_url and str(request.url.origin()) != workspace.grid_files_url:
            raise web.HTTPFound(workspace.grid_files_url + request.path)
        has_token = _token(request) == workspace.bot_token and workspace.manifest.grants("files:read")
        if not has_token:
            workspace.violations.append("file download: needs the bot token and files:read")
        if file.is_withheld or not has_token:
            # Slack does not refuse: it sends its sign-in page, which a careless app takes for the file.
            return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
        return web.Response(body=file.content, content_type="text/plain")

    def _check_file(self, request: web.Request) -> None:
        if self.is_down:
            raise web.HTTPServiceUnavailable
        if request.match_info["id"] not in self._workspace.files:
            raise web.HTTPNotFound


def _token(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def _arguments(request: web.Request) -> Json:
    """Slack takes arguments from the query, a form or a JSON body, and structures as JSON text in any of them."""
    has_json = request.content_type == "application/json" and request.body_exists
    try:
        given = {**request.query, **(await request.json() if has_json else await request.post())}
        return {name: _decode(name, value) for name, value in given.items() if value is not None}
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"invalid_json: {error}") from None


def _decode(name: str, value: object) -> object:
    if name in FLAGS:
        return value in (True, "1", "true")
    return json.loads(value) if name in JSON_ARGUMENTS and isinstance(value, str) else value
