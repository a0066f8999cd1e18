"""Alerts that Alertmanager sends to drainbot. They are stored for the watcher, and never change a cluster."""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from bot.clusters import Cluster
from bot.incidents.records import IncidentEvent
from bot.ledger.entries import Draft, Record, canonical, typed
from bot.ledger.store import Ledger
from diagnostics.errors import BadInput, CannotAnswer, Refusal
from diagnostics.hostlist import brief
from diagnostics.masking import mask
from diagnostics.words import clip

LATEST = "latest-alerts"  # a cluster: a value that changes with each new alert, for the watcher to wake on
NODE_LABELS = ("node", "nodename", "hostname", "Hostname", "host", "instance")
RENEW_AFTER = timedelta(hours=6)  # a repeat is stored only this seldom
LOOKUP_SECONDS = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeAlert:
    node: str
    name: str
    summary: str
    received: datetime
    incident: int | None = None  # once the watcher has put it in one


class _Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str] | None = None

    @property
    def key(self) -> str:
        return sha256(canonical(self.labels).encode()).hexdigest()[:16]

    def candidates(self) -> Iterator[str]:
        """The names that may be its node's, the likeliest first: `gpu01.example.org:9100` may be gpu01."""
        for label in NODE_LABELS:
            host = re.sub(r":[0-9]+$", "", self.labels.get(label, ""))
            yield from filter(None, (host, host.lower(), host.partition(".")[0], host.partition(".")[0].lower()))


class _Notification(BaseModel):
    alerts: list[_Alert]


def alerts_table(cluster: str) -> str:
    return f"alerts/{cluster}"


async def receive(ledger: Ledger, clusters: Collection[Cluster], body: bytes) -> int:
    """Returns how many of the alerts name a watched node. After CannotAnswer, the sender should try again."""
    try:
        alerts = _Notification.model_validate_json(body).alerts
    except ValidationError as errors:
        error = errors.errors()[0]
        where = clip(".".join(map(str, error["loc"])), 80) or "the body"
        raise BadInput(f"This is not an Alertmanager notification; in {where}: {error['msg']}.") from None
    # An incident that went out as an alert must not come back as another.
    alerts = [alert for alert in alerts if not alert.labels.get("alertname", "").startswith("Drainbot")]
    watched = {cluster.name: cluster for cluster in clusters if cluster.site.watch_seconds}
    taken, failure = 0, None
    for name, cluster in watched.items():
        others = {each.name for each in clusters} - {name}
        ours = [alert for alert in alerts if alert.labels.get("cluster") not in others]
        try:
            taken += await _store(ledger, name, await _with_nodes(cluster, ours))
        except Refusal as refusal:  # the other clusters still get theirs
            failure = refusal
    if failure:
        raise CannotAnswer(str(failure))
    return taken


async def _with_nodes(cluster: Cluster, alerts: Sequence[_Alert]) -> list[tuple[_Alert, str]]:
    if not (names := {name for alert in alerts for name in alert.candidates()}):
        return []
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            nodes = await cluster.system.listed(names)
    except TimeoutError:
        raise CannotAnswer(f"{cluster.name} did not list its nodes within {LOOKUP_SECONDS} s.") from None
    found = ((alert, next((name for name in alert.candidates() if name in nodes), "")) for alert in alerts)
    return [(alert, node) for alert, node in found if node]


async def _store(ledger: Ledger, cluster: str, alerts: Sequence[tuple[_Alert, str]]) -> int:
    table, now = alerts_table(cluster), ledger.now()
    stored = await ledger.records(table, [alert.key for alert, _ in alerts])
    changes: dict[tuple[str, str], list[tuple[str, Record]]] = {}
    for (alert, node), record in zip(alerts, stored, strict=True):
        known = typed(NodeAlert, record.value) if record.value else None
        name, notes = _inert(alert.labels.get("alertname") or "unnamed", 80), alert.annotations or {}
        if alert.status == "firing" and not known:
            summary = _inert(notes.get("summary") or notes.get("description") or notes.get("message", ""), 300)
            verb, value = "is firing", NodeAlert(node=node, name=name, summary=summary, received=now)
        elif alert.status == "firing" and known and now - known.received >= RENEW_AFTER:
            verb, value = "is still firing", replace(known, received=now)
        elif alert.status == "resolved" and known:
            verb, value = "has ended", None
        else:
            continue
        changes.setdefault((name, verb), []).append((node, Record(table, alert.key, value)))
    drafts = []
    for (name, verb), changed in changes.items():
        nodes, writes = tuple(sorted({node for node, _ in changed})), [record for _, record in changed]
        kind = IncidentEvent.ALERT_RECEIVED if writes[0].value else IncidentEvent.ALERT_ENDED
        text, wake = f'The alert "{name}" {verb} for {brief(nodes)}.', Record(LATEST, cluster, uuid4().hex)
        drafts.append(Draft(kind=kind, text=text, cluster=cluster, nodes=nodes, writes=(*writes, wake)))
    await ledger.append(*drafts)
    return len(alerts)


def _inert(text: str, most: int) -> str:
    return clip(mask(text[: 10 * most]), most)
