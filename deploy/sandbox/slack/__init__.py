"""A local Slack for the demo and the tests. It follows Slack's documentation; it was never compared with Slack."""

from deploy.sandbox.slack.errors import NotAcknowledged, NotPossible
from deploy.sandbox.slack.people import Channel, Email
from deploy.sandbox.slack.server import LocalSlack
from deploy.sandbox.slack.user import User
from deploy.sandbox.slack.workspace import Message, Modal

__all__ = ["Channel", "Email", "LocalSlack", "Message", "Modal", "NotAcknowledged", "NotPossible", "User"]
