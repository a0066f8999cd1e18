"""Puts approvals together: the words and buttons, the cards, and the work behind them."""

from handlers.slack.announcer import Announcer
from handlers.slack.approvals.audit import Audit
from handlers.slack.approvals.cards import Cards
from handlers.slack.approvals.deciding import Deciding
from handlers.slack.approvals.pinning import Pinning
from handlers.slack.approvals.requesting import Requesting
from handlers.slack.routes import Routes


def add_approvals(routes: Routes, announcer: Announcer) -> None:
    Requesting(routes)
    Deciding(routes)
    Pinning(routes)
    Audit(routes)
    Cards(routes, announcer)
