"""Puts incidents together in Slack: the threads, and the words and buttons."""

from bot.incidents.watch.standby import Notice, Standby
from handlers.slack.announcer import Announcer
from handlers.slack.incidents.bulletins import Bulletins
from handlers.slack.incidents.incident_channel import IncidentChannel
from handlers.slack.incidents.notes import Notes
from handlers.slack.incidents.own_channel import OwnChannels
from handlers.slack.incidents.reports import Reports
from handlers.slack.incidents.responses import Responses
from handlers.slack.incidents.threads import Threads
from handlers.slack.routes import Routes


def add_incidents(routes: Routes, announcer: Announcer) -> None:
    services, say = routes.services, _to_nobody
    Responses(routes)
    Notes(routes)
    OwnChannels(routes)
    Reports(routes)
    if channel_id := services.settings.slack.incident_channel:
        channel = IncidentChannel(routes, announcer, channel_id)
        Threads(routes, announcer, channel)
        say = Bulletins(routes, announcer, channel).say_unrecorded
    if channel_id or services.settings.alertmanager.url:
        routes.loops["standby"] = Standby(services.ledger, services.clusters.values(), services.settings, say).run


async def _to_nobody(notice: Notice) -> None:
    """There is no incident channel."""
