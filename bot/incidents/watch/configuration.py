"""Notices what administrators change: partitions, reservations, limits and the configuration."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from bot.clusters import Cluster
from bot.incidents.records import IncidentEvent
from bot.ledger.entries import Draft, Record
from bot.ledger.store import Ledger
from diagnostics.errors import Refusal
from diagnostics.viewer import Private, Viewer
from diagnostics.words import clip, count, listed

EVERY_SECONDS = 300
READ_SECONDS = 20
_HIDDEN_BY = {
    "partition": {Private.PARTITIONS},
    "reservation": {Private.RESERVATIONS},
    "association": {Private.USERS, Private.ACCOUNTS, Private.USAGE},
}
_SHOWN_WHEN_NEW = {
    "partition": ("Nodes", "State", "MaxTime"),
    "reservation": ("Nodes", "StartTime", "EndTime", "Flags", "Users", "Accounts"),
}

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Change:
    kind: str
    text: str

    def is_for(self, viewer: Viewer) -> bool:
        return viewer.hidden.isdisjoint(_HIDDEN_BY.get(self.kind, ()))


@dataclass(frozen=True, slots=True)
class Comparison:
    changes: list[Change]
    writes: list[Record]  # they would bring the ledger up to date
    complete: bool


async def keep_comparing(ledger: Ledger, cluster: Cluster) -> None:
    """Until cancelled."""
    while True:
        try:
            await record_changes(ledger, cluster)
        except (Refusal, TimeoutError) as error:  # the watcher says so when it lasts
            log.warning("cannot compare the configuration", cluster=cluster.name, why=str(error) or "it took too long")
        await asyncio.sleep(EVERY_SECONDS)


async def record_changes(ledger: Ledger, cluster: Cluster) -> None:
    found = await compare(ledger, cluster)
    changes, writes = found.changes, found.writes
    if writes:
        what = count(len(changes), "change") if changes else "the first read"
        draft = Draft(
            kind=IncidentEvent.RECONFIGURED,
            text=f"Recorded {what} of {cluster.name}'s partitions, reservations, limits and configuration.",
            cluster=cluster.name,
            data={"changes": changes},
            writes=tuple(writes),
        )
        await ledger.append(draft)


async def compare(ledger: Ledger, cluster: Cluster) -> Comparison:
    """The cluster with what the ledger holds. The first read of a kind is no change."""
    table = f"configuration/{cluster.name}"
    async with asyncio.timeout(READ_SECONDS):
        current = await cluster.system.configuration()
    stored = await ledger.table(table)
    changes, writes = [], []
    for kind, items in current.items():
        before = {key.removeprefix(f"{kind}/"): values for key, values in stored.items() if key.startswith(f"{kind}/")}
        names = [name for name in sorted(before.keys() | items.keys()) if before.get(name) != items.get(name)]
        writes += [Record(table, f"{kind}/{name}", items.get(name)) for name in names]
        if kind in stored:
            changes += [Change(kind, _in_words(kind, name, before.get(name), items.get(name))) for name in names]
        else:
            writes.append(Record(table, kind, True))
    return Comparison(changes, writes, complete=all(kind in current for kind in stored if "/" not in kind))


def _in_words(kind: str, name: str, old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> str:
    subject = {"configuration": name, "association": f"Limits of {name}"}.get(
        kind, f"{kind[0].upper()}{kind[1:]} {name}"
    )
    if kind != "association":  # which is listed only while it has a limit
        if new is None:
            return f"{subject} has ended or was deleted." if kind == "reservation" else f"{subject} was deleted."
        if old is None:
            values = [f"{key}={clip(new[key], 80)}" for key in _SHOWN_WHEN_NEW.get(kind, new) if key in new]
            return f"{subject} is new: {', '.join(values) or 'no limits'}."
    old, new = old or {}, new or {}
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    values = [f"{key} {clip(old.get(key, 'unset'), 80)} → {clip(new.get(key, 'unset'), 80)}" for key in keys]
    return f"{subject}: {listed(values, 8)}."
