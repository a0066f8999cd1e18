"""Puts incidents together in Slack: the threads, and the words and buttons."""

from handlers.slack.announcer import Announcer
from handlers.slack.incidents.bulletins import Bulletins
from handlers.slack.incidents.own_channel import OwnChannels
from handlers.slack.incidents.reports import Reports
from handlers.slack.incidents.responses import Responses
from handlers.slack.incidents.threads import Threads
from handlers.slack.routes import Routes


def add_incidents(routes: Routes, announcer: Announcer) -> None:
    services = routes.services
    Responses(routes)
    OwnChannels(routes)
    Reports(routes)
    if channel := services.settings.slack.incident_channel:
        Threads(routes, announcer, channel)
        Bulletins(routes, announcer, channel)
