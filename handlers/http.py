"""The HTTP routes: `/healthz`, `/readyz`, `/metrics` and `/alertmanager`, beside Slack's own route in `http` mode."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from hmac import compare_digest

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from bot.incidents.alertmanager.check import WEBHOOK_TOKEN
from bot.incidents.alertmanager.inbound import receive
from bot.services import Services
from bot.settings import secret
from diagnostics.errors import BadInput, CannotAnswer, Refusal
from diagnostics.words import count
from handlers.metrics import scrape

CLOSE_SECONDS = 3

log = structlog.get_logger()


def http_routes(services: Services, slack_connected: Callable[[], Awaitable[bool]]) -> list[web.RouteDef]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        """Redis and the clusters have no say: all replicas share them, and without them there is still an answer."""
        if await slack_connected():
            return web.Response(text="ready\n")
        return web.Response(status=503, text="not connected to Slack\n")

    async def metrics(_: web.Request) -> web.Response:
        body = await scrape(services, await slack_connected())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    routes = [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]
    if token := secret(WEBHOOK_TOKEN):
        routes.append(web.post("/alertmanager", partial(_receive_alerts, services, token.get_secret_value())))
    return routes


async def _receive_alerts(services: Services, token: str, request: web.Request) -> web.Response:
    """Alertmanager tries again after a 5xx, and gives up after a 4xx. aiohttp refuses a body over 1 MiB with 413."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not compare_digest(given.encode(errors="replace"), token.encode()):
        text = f"Send the value of {WEBHOOK_TOKEN} as a bearer token.\n"
        return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
    try:
        taken = await receive(services.ledger, services.clusters.values(), await request.read())
    except Refusal as refusal:
        log.warning("alerts refused", why=str(refusal))
        return web.Response(status=400 if isinstance(refusal, BadInput) else 503, text=f"{refusal}\n")
    return web.Response(text=f"{count(taken, 'alert')} about watched nodes.\n")


@asynccontextmanager
async def listening(site: web.Application, address: str) -> AsyncIterator[None]:
    host, _, port = address.rpartition(":")
    runner = web.AppRunner(site, access_log=None, shutdown_timeout=CLOSE_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
        except (OSError, UnicodeError) as error:
            why = os.strerror(number).lower() if (number := getattr(error, "errno", None) or 0) > 0 else error
            raise CannotAnswer(f"drainbot cannot listen on {address} ({why}); change listen under [http].") from None
        yield
    finally:
        await runner.cleanup()
