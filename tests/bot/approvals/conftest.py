import pytest

from bot.approvals import following
from tests.bot.approvals.rig import Rig
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401


@pytest.fixture
def rig(ledger, monkeypatch):  # noqa: F811
    monkeypatch.setattr(following, "FIRST_POLL_SECONDS", 0)
    return Rig(ledger)
