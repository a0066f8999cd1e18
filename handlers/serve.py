"""Runs the bot until it is told to stop, and then finishes the work in hand."""

import asyncio
import ctypes
import os
import re
import signal
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import structlog
from aiohttp import web
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from bot.ledger.durability import check_durability
from bot.loops import Loops
from bot.services import Services, open_services
from bot.settings import Settings
from handlers.http import http_routes, listening
from handlers.slack.app import Listeners
from handlers.slack.dispatcher import Dispatcher
from handlers.slack.features import build_routes
from handlers.slack.incidents.slack_outage import watch_until_slack_answers
from handlers.slack.workspace import Workspace, inbound_secret, open_workspace

FINISH_SECONDS = 25
DEFAULT_LISTEN = "127.0.0.1:3000"
THREADS = 128  # name look-ups share these, and those of one dead cluster must not take them all

log = structlog.get_logger()


async def serve(settings: Settings) -> None:
    secret, stop = inbound_secret(settings), asyncio.Event()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))

    def stop_on_signals() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def without_slack() -> None:
        stop_on_signals()
        _tell_systemd("READY=1")

    await watch_until_slack_answers(settings, stop, without_slack)
    if stop.is_set():
        return
    async with open_workspace() as workspace:
        stop_on_signals()
        async with open_services(settings) as services:
            for check in await check_durability(services.ledger):
                if not check.passed:
                    log.warning("check failed", check=check.name, why=check.text, fix=check.fix)
            await _run(services, workspace, secret, stop)
    log.info("stopped")


async def _run(services: Services, workspace: Workspace, secret: str, stop: asyncio.Event) -> None:
    settings, routes = services.settings, build_routes(services, workspace)
    dispatcher = Dispatcher(routes)
    over_http = settings.slack.mode == "http"
    app = Listeners(routes, dispatcher).app(secret if over_http else None)
    address = settings.http.listen or (DEFAULT_LISTEN if over_http else None)
    loops = Loops(services, routes.loops)

    def ready() -> None:
        loops.start(on_end=stop.set)  # it is better to be restarted than to run with a loop missing
        log.info("ready", mode=settings.slack.mode, clusters=list(services.clusters), listen=address)
        _tell_systemd("READY=1")

    async with AsyncExitStack() as stack:  # unwinds backwards: no new requests, then questions end, then actions
        stack.callback(asyncio.create_task(_give_memory_back()).cancel)
        stack.push_async_callback(loops.stop)
        stack.push_async_callback(dispatcher.finish, FINISH_SECONDS)
        link = None if over_http else await stack.enter_async_context(_socket_client(app, workspace, secret))
        if address:
            site = app.web_app() if over_http else web.Application()
            site.add_routes(http_routes(services, link.is_connected if link else _always))
            await stack.enter_async_context(listening(site, address))
        if link:
            stack.callback(asyncio.create_task(_keep_connected(link, ready)).cancel)
        else:
            ready()
        await stop.wait()
        log.info("stopping")


@asynccontextmanager
async def _socket_client(app: AsyncApp, workspace: Workspace, token: str) -> AsyncIterator[SocketModeClient]:
    address = await workspace.socket_address(token)  # the client would retry a bad token for ever
    client = AsyncSocketModeHandler(app, token, proxy=workspace.client.proxy).client
    client.wss_uri = address
    try:
        yield client
    finally:
        await client.close()  # type: ignore[no-untyped-call]


async def _keep_connected(client: SocketModeClient, on_first: Callable[[], None]) -> None:
    """The client reconnects by itself, but after one failed try it would knock at a spent address for ever."""
    connecting = asyncio.create_task(client.connect())  # type: ignore[no-untyped-call]
    try:
        while not (await asyncio.wait([connecting], timeout=1))[0]:
            client.wss_uri = None
    finally:
        connecting.cancel()
    on_first()
    was_connected = True
    while True:
        client.wss_uri = None
        await asyncio.sleep(1)
        if (connected := await client.is_connected()) != was_connected:
            log.warning("Slack connection is back" if connected else "Slack connection lost")
        was_connected = connected


async def _always() -> bool:
    return True


async def _give_memory_back() -> None:
    """Left to itself, glibc keeps the room of each large reply, in a heap for each thread."""
    mmap_threshold, arena_max = -3, -8  # from malloc.h
    if not hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        return
    libc.mallopt(mmap_threshold, 1 << 20)
    libc.mallopt(arena_max, 2)
    while True:
        await asyncio.sleep(5)
        libc.malloc_trim(0)


def _tell_systemd(state: str) -> None:
    """So that `systemctl start` returns only once the bot works, and fails if it does not."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), re.sub("^@", "\0", address))
