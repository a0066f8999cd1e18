"""Alertmanager's API, version 2."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import aiohttp

from bot.settings import secret
from diagnostics.errors import CannotAnswer
from diagnostics.words import clip

TIMEOUT_SECONDS = 5
AUTHOR = "drainbot"
# Alertmanager takes an alert for resolved once its end has passed. A bot that has died must not end any.
LIFETIME = timedelta(days=365)


@dataclass(frozen=True, slots=True, kw_only=True)
class Alert:
    labels: dict[str, str]  # they identify it, and so never change
    annotations: dict[str, str]
    starts: datetime
    url: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Silence:
    labels: dict[str, str]  # of the alerts that it silences
    until: datetime
    comment: str


class Alertmanager:
    """Each method raises CannotAnswer. It holds no state: whatever Alertmanager shows is what gets corrected."""

    def __init__(self, url: str, session: aiohttp.ClientSession) -> None:
        self.url, self._session = url, session

    async def version(self) -> str:
        return str((await self._call("GET", "status"))["versionInfo"]["version"])

    async def set_alerts(self, name: str, clusters: Collection[str], alerts: Sequence[Alert], now: datetime) -> None:
        """Fires these, and ends all others of that name about those clusters."""
        body = [
            {
                "labels": alert.labels,
                "annotations": alert.annotations,
                "startsAt": alert.starts.isoformat(),
                "endsAt": (now + LIFETIME).isoformat(),
                **({"generatorURL": alert.url} if alert.url else {}),
            }
            for alert in alerts
        ]
        wanted = [alert.labels for alert in alerts]
        for old in await self._call("GET", "alerts", params={"filter": f'alertname="{name}"'}):
            if old["labels"].get("cluster") in clusters and old["labels"] not in wanted:
                # An end that lies ahead by Alertmanager's clock would lose against the later one that it has.
                ended = old["updatedAt"]
                times = {"startsAt": min(old["startsAt"], ended, key=datetime.fromisoformat), "endsAt": ended}
                body.append({key: old[key] for key in ("labels", "annotations", "generatorURL") if key in old} | times)
        if body:
            await self._call("POST", "alerts", json=body)

    async def set_silences(
        self, name: str, clusters: Collection[str], silences: Sequence[Silence], now: datetime
    ) -> None:
        """Makes these, and then expires drainbot's others. Silences that people made there are left alone."""
        standing = [
            (old["id"], {one["name"]: one["value"] for one in old["matchers"]}, _second(old["endsAt"]))
            for old in await self._call("GET", "silences", params={"filter": f'alertname="{name}"'})
            if old["createdBy"] == AUTHOR and old["status"]["state"] != "expired"
        ]
        wanted = [(silence.labels, silence.until.replace(microsecond=0)) for silence in silences]
        for silence, (labels, until) in zip(silences, wanted, strict=True):
            if (labels, until) not in [old[1:] for old in standing]:
                body = {
                    "matchers": [{"name": key, "value": value, "isRegex": False} for key, value in labels.items()],
                    "startsAt": (now - timedelta(hours=1)).isoformat(),  # Alertmanager moves it up to its own now
                    "endsAt": until.isoformat(),
                    "createdBy": AUTHOR,
                    "comment": silence.comment,
                }
                await self._call("POST", "silences", json=body)
        for silence_id, labels, until in standing:
            if labels.get("cluster") in clusters and (labels, until) not in wanted:
                await self._call("DELETE", f"silence/{silence_id}")

    async def _call(self, method: str, path: str, **arguments: Any) -> Any:
        try:
            request = self._session.request(method, f"{self.url}/api/v2/{path}", allow_redirects=False, **arguments)
            async with request as reply:
                if reply.status in (401, 403):
                    raise CannotAnswer(
                        f"{self.url} refused drainbot (HTTP {reply.status}); set ALERTMANAGER_AUTHORIZATION."
                    )
                if reply.status != 200:
                    said = clip(await reply.text(errors="replace"), 120)
                    raise CannotAnswer(
                        f"{self.url} answered HTTP {reply.status} ({said}); check url under [alertmanager]."
                    )
                return await reply.json() if method == "GET" else None
        except (aiohttp.ContentTypeError, ValueError):
            raise CannotAnswer(f"{self.url} is not an Alertmanager; check url under [alertmanager].") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or f"no answer within {TIMEOUT_SECONDS} s"
            raise CannotAnswer(f"{self.url} cannot be reached ({why}); check that Alertmanager runs.") from None


@asynccontextmanager
async def open_alertmanager(url: str) -> AsyncIterator[Alertmanager]:
    login = secret("ALERTMANAGER_AUTHORIZATION")
    headers = {"Authorization": login.get_secret_value()} if login else {}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session:
        yield Alertmanager(url, session)


def _second(time: str) -> datetime:
    return datetime.fromisoformat(time).replace(microsecond=0)
