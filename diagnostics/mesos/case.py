"""Everything that was read about one app."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from diagnostics.causes import cause
from diagnostics.findings import Confidence, Finding, Outlook
from diagnostics.mesos.marathon_api import App, CurrentAction, Deployment, Flags, Queued
from diagnostics.mesos.roster import Roster
from diagnostics.words import age

LATE = timedelta(minutes=15)


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    app: App
    queued: Queued | None
    deployment: Deployment | None
    flags: Flags
    roster: Roster | None  # None: Mesos was not read
    address: str
    now: datetime

    @property
    def action(self) -> CurrentAction | None:
        """What its deployment is doing to it just now."""
        actions = self.deployment.current_actions if self.deployment else ()
        return next((action for action in actions if action.app == self.app.id), None)

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles whose resources it can use."""
        own = (self.queued and self.queued.role) or self.app.role or self.flags.mesos_role
        return self.app.accepted_resource_roles or tuple(dict.fromkeys(("*", own or "*")))

    @property
    def is_pod(self) -> bool:
        return bool(self.queued and self.queued.pod)

    def finding(
        self, cause_id: str, wording: str, values: Mapping[str, object] | None = None, **fields: Any
    ) -> Finding:
        known = {"app": self.app.id, "delay_url": f"{self.address}/v2/queue{self.app.id}/delay", **(values or {})}
        return cause(cause_id).finding([self.app.id], wording, known, **{"outlook": Outlook.BLOCKED} | fields)

    def under_way(self, wording: str, values: Mapping[str, object] | None = None) -> Finding:
        """A step that normally ends by itself, which is no longer promised once it is late."""
        began = self.deployment.version if self.deployment else self.queued.since if self.queued else None
        if began is None or self.now - began < LATE:
            return self.finding("marathon.deploying", wording, values, outlook=Outlook.WAITING)
        finding = self.finding("marathon.deploying", wording, values, outlook=Outlook.UNKNOWN)
        what = "The deployment began" if self.deployment else "It entered the launch queue"
        return replace(finding, detail=f"{finding.detail} {what} {age(self.now - began)} ago.".strip())

    def unexplained(self, known: str) -> Finding:
        fields = {"outlook": Outlook.UNKNOWN, "confidence": Confidence.POSSIBLE}
        return replace(self.finding("marathon.unexplained", "open", {"known": known}, **fields), cause="unknown")
