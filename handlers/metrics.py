"""What `/metrics` shows. Counters follow this replica's log; gauges are read at each scrape, never from a cluster."""

import asyncio
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import REGISTRY, Counter, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from bot.approvals.requests import OPEN, Outcome, RequestEvent
from bot.incidents.gauges import last_polls, out_by_cause
from bot.ledger.connection import LedgerUnavailable
from bot.services import Services

LEDGER_SECONDS = 2


def _counter(name: str, meaning: str, label: str, values: list[str]) -> dict[str, Counter]:
    """Every series starts at zero, or Prometheus would not see its first rise."""
    counter = Counter(name, meaning, [label])
    return {value: counter.labels(value) for value in values}


disable_created_metrics()  # type: ignore[no-untyped-call]
_REQUESTS = _counter("drainbot_requests", "Commands, clicks and forms.", "outcome", ["answered", "refused", "failed"])
_ACTIONS = _counter("drainbot_actions", "Nodes or jobs of approved requests.", "outcome", list(Outcome))
_APPROVALS = _counter(
    "drainbot_approvals",
    "Requests for a change, and decisions on them.",
    "step",
    ["made", "approved", "overridden", "denied", "withdrawn", "expired"],
)
_REFUSED = _counter(
    "drainbot_announcements_refused",
    "Posts that Slack refused, by what was sent instead.",
    "outcome",
    ["plain-text", "new-message", "direct-message", "dropped"],
)


def count(event: Mapping[str, Any]) -> None:
    """Given each event of the bot's own log."""
    if event["event"] in _REQUESTS:
        _REQUESTS[event["event"]].inc()
    elif event["event"] == "announcement refused":
        _REFUSED[event["outcome"]].inc()
    elif event["event"] == "audit":
        entry = event["entry"]
        family, _, step = entry["kind"].partition(".")
        if family == "request" and step in _APPROVALS:
            _APPROVALS[step].inc()
        elif entry["kind"] in (RequestEvent.SKIPPED, RequestEvent.VERIFIED):
            _ACTIONS[entry["data"]["outcome"]].inc(len(entry["nodes"]))


@dataclass(frozen=True, slots=True)
class _Scrape:
    gauges: list[Metric]

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()
        yield from self.gauges


async def scrape(services: Services, slack_connected: bool) -> bytes:
    """Without Redis its gauges are left out: zero would say that no node is out."""
    try:
        async with asyncio.timeout(LEDGER_SECONDS):
            stored = await _from_ledger(services)
    except (LedgerUnavailable, TimeoutError):
        stored = []
    own: list[Metric] = [
        GaugeMetricFamily("drainbot_slack_connected", "Whether Slack can reach this replica.", int(slack_connected)),
        GaugeMetricFamily("drainbot_ledger_up", "Whether Redis answered this scrape.", int(bool(stored))),
    ]
    return generate_latest(_Scrape(own + stored))


async def _from_ledger(services: Services) -> list[Metric]:
    ledger = services.ledger
    out = _by_cluster("drainbot_nodes_out", "Nodes that were out at the watcher's last poll.", "cause")
    age = _by_cluster("drainbot_watcher_age_seconds", "Time since the watcher last read the cluster.")
    interval = _by_cluster("drainbot_watcher_interval_seconds", "The setting watch_seconds.")
    polls = await last_polls(ledger)
    for name, cluster in services.clusters.items():
        if cluster.site.watch_seconds:
            interval.add_metric([name], cluster.site.watch_seconds)
            age.add_metric([name], (ledger.now() - polls[name]).total_seconds() if name in polls else math.inf)
            for cause, nodes in (await out_by_cause(ledger, name)).items():
                out.add_metric([name, cause], nodes)
    waiting = len(await ledger.table(OPEN))
    return [out, age, interval, GaugeMetricFamily("drainbot_approvals_open", "Requests not yet closed.", waiting)]


def _by_cluster(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, meaning, labels=["cluster", *labels])
