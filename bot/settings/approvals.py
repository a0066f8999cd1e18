"""The `[approvals]` table of the settings."""

from typing import Annotated

from pydantic import Field

from bot.settings.people import People
from diagnostics.site import Section


class ApprovalSettings(Section):
    approvers: People = ()
    """Ids of the Slack users and user groups who may approve, deny and lift any pin. Unset: nobody can approve."""
    requesters: People = ()
    """Ids of the users and user groups who may request a change or pin a node, beside the approvers. Unset: anybody
    in the organisation."""
    self_approval: bool = False
    """Whether any approver may approve their own request, for when they are alone. It takes a written reason, and is
    announced and marked as an override."""
    expire_minutes: Annotated[float, Field(gt=0, le=7 * 24 * 60)] = 60
    """How long a request stays valid. Approvers are reminded when a quarter of it is left."""
    most_nodes: Annotated[int, Field(ge=1, le=1000)] = 64
    """The most nodes or jobs that one request may name. Unless it is set, a release may name 100 jobs."""
