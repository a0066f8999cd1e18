"""The `[incidents]` and `[alertmanager]` tables of the settings."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from bot.settings.people import People
from diagnostics.site import Names, Section


class IncidentSettings(Section):
    on_call: People = ()
    """Ids of the Slack user groups and users to mention for a new or worsening incident. Unset: nobody is."""
    remind_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 15
    """How long an incident may go unacknowledged before its one reminder."""
    handover_at: Names = ()
    """Times of day at which a handover is posted, such as `["08:00", "20:00"]`. Unset: only when asked for."""
    time_zone: str = "UTC"
    """The zone of `handover_at`, such as `Europe/Berlin`."""
    sweep_minutes: Annotated[float, Field(ge=0, le=7 * 24 * 60)] = 10
    """How often the next part of each watched cluster is searched for early warnings. 0: never."""

    @field_validator("handover_at")
    @classmethod
    def _are_times(cls, times: tuple[str, ...]) -> tuple[str, ...]:
        for text in times:
            if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", text):
                raise ValueError(f'"{text}" is not a time of day, such as "08:00"')
        return times

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            if name != "UTC":  # which needs no zone database
                ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'"{name}" is not a time zone that this host knows, such as "Europe/Berlin"') from None
        return name

    def last_shift(self, now: datetime) -> tuple[datetime, datetime] | None:
        """The latest two times at which a handover was due."""
        zone = UTC if self.time_zone == "UTC" else ZoneInfo(self.time_zone)
        days = [now.astimezone(zone).date() - timedelta(days=back) for back in range(3)]
        times = [time.fromisoformat(text.zfill(5)) for text in self.handover_at]
        due = sorted({datetime.combine(day, at, zone).astimezone(UTC) for day in days for at in times})
        past = [moment for moment in due if moment <= now]
        return (past[-2], past[-1]) if past else None


class AlertmanagerSettings(Section):
    url: Names = ()
    """The address of Alertmanager, such as `http://alertmanager:9093`, or a list with each member of its cluster.
    Each incident that mentions `on_call` is then also an alert there. Unset: no alerts are sent."""

    @field_validator("url")
    @classmethod
    def _are_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            if "@" in url:  # not quoted back, as it holds a password
                raise ValueError("it holds a login; put that in the variable ALERTMANAGER_AUTHORIZATION instead")
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
                raise ValueError(f'"{url}" is not an address like http://alertmanager:9093')
        return tuple(re.sub(r"(/api/v[12](/alerts)?)?/*$", "", url) for url in urls)
