import pytest

from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401
from tests.handlers.slack.rig import Controller, bot_on, node_record


@pytest.fixture
def controller():
    return Controller(node_record("n1"), node_record("n2", "IDLE+DRAIN", "<!channel> PSU *swap*"))


@pytest.fixture
def start(ledger, controller):  # noqa: F811
    return lambda controllers=None, **settings: bot_on(ledger, controllers or {"hpc1": controller}, **settings)


@pytest.fixture
async def slack(start):
    async with start() as slack:
        yield slack
