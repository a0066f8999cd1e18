"""Every key that drainbot keeps in Redis."""

from bot.ledger.entries import Entry

STREAM = "drainbot:ledger"  # the entries; all else is derived from them, or can be lost
HEAD = "drainbot:head"
IDS = "drainbot:ids"  # an entry's id: its position in the stream
RESTORED = "drainbot:restored"  # where consumer groups start
POLLED = "drainbot:polled"  # a cluster: when the watcher last saw it
FOLLOWS = "drainbot:follows"  # who follows which job


def table(name: str) -> str:
    return f"drainbot:table:{name}"


def index(by: str, value: str) -> str:
    """A stream of the positions of the entries about one node, person or topic."""
    return f"drainbot:index:{by}:{value}"


def indexes(entry: Entry) -> list[str]:
    pairs = [("topic", entry.topic), ("person", entry.by), ("person", entry.by_name)]
    pairs += [("node", node) for node in entry.nodes]
    return [index(by, value) for by, value in dict.fromkeys(pairs) if value]


def lease(name: str) -> str:
    return f"drainbot:lease:{name}"


def seen(name: str) -> str:
    return f"drainbot:seen:{name}"
