from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from handlers.http import listening
from tests.bot.incidents.alertmanager.server import alertmanager
from tests.bot.incidents.rig import Rig
from tests.bot.ledger.sentinels import free_port


@pytest.fixture
async def rig(ledger):
    """Its clock starts a little behind Alertmanager's."""
    rig = Rig(ledger)
    rig.time = datetime.now(UTC) - timedelta(minutes=10)
    await rig.poll(1)
    return rig


@pytest.fixture
async def server(tmp_path):
    """`server.pages` holds each alert that it passes on, as a pager would get it."""
    pages, site, address = [], web.Application(), f"127.0.0.1:{free_port()}"

    async def pager(request):
        pages.extend((await request.json())["alerts"])
        return web.Response()

    site.add_routes([web.post("/", pager)])
    async with listening(site, address), alertmanager(tmp_path, f"http://{address}/") as started:
        started.pages = pages
        yield started
