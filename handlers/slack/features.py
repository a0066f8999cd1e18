"""Puts the features together."""

from bot.approvals.service import ApprovalService
from bot.incidents.history import with_history
from bot.people.directory import Directory
from bot.services import Services
from handlers.slack.announcer import Announcer
from handlers.slack.answers import Answers
from handlers.slack.approvals.feature import add_approvals
from handlers.slack.following import Following
from handlers.slack.help import add_help
from handlers.slack.home import Home
from handlers.slack.incidents.feature import add_incidents
from handlers.slack.interpreter import Interpreter
from handlers.slack.pastes import Pastes
from handlers.slack.questions import Questions
from handlers.slack.routes import Routes
from handlers.slack.workspace import Workspace


def build_routes(services: Services, workspace: Workspace) -> Routes:
    directory = Directory(services.settings, workspace.members, workspace.confirmed_email)  # approvers as they are now
    routes = Routes(services, workspace, ApprovalService(services.ledger, directory, with_history))
    answers = Answers(routes)
    Questions(routes, answers)
    routes.hear = Interpreter(routes, Pastes(routes, answers)).hear
    Following(routes, answers)
    Home(routes)
    announcer = Announcer(routes)
    add_approvals(routes, announcer)
    add_incidents(routes, announcer)
    add_help(routes)
    return routes
