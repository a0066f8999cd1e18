"""Whether this Redis would keep an audit log."""

import asyncio
from contextlib import suppress

from redis.exceptions import ResponseError

from bot.ledger.connection import LedgerUnavailable, LedgerWentBack, plain_errors
from bot.ledger.entries import Head, LaterFormat
from bot.ledger.last_head import LastHead
from bot.ledger.store import Ledger
from diagnostics.findings import Check

OLDEST_MAJOR_VERSION = 7


async def check_durability(ledger: Ledger) -> list[Check]:
    try:
        head = await ledger.head()
        with plain_errors():
            info = await ledger.redis.info()
            fsync = None
            with suppress(ResponseError):  # hosted services bar CONFIG
                fsync = (await ledger.redis.config_get("appendfsync")).get("appendfsync")
    except (LaterFormat, LedgerWentBack) as error:
        return [Check("Audit log", False, str(error))]
    except LedgerUnavailable as error:
        return [Check("Redis", False, str(error), "Check REDIS_URL and the server.")]
    version = str(info.get("redis_version", "0"))
    if int(version.partition(".")[0]) < OLDEST_MAJOR_VERSION:
        return [Check("Redis", False, f"Version {version} is too old.", "Use Redis 7.0 or later, or Valkey.")]
    return [
        Check("Redis", True, f"Version {info.get('valkey_version', version)} answers."),
        _persistence(bool(info.get("aof_enabled")), fsync),
        _eviction(info.get("maxmemory_policy", "unknown"), info.get("maxmemory", 0)),
        *await asyncio.to_thread(_last_head, ledger.last_head, head),
    ]


def _last_head(last_head: LastHead, head: Head) -> list[Check]:
    """Nothing, if it can be written."""
    last_head.write(head)
    if not last_head.problem:
        return []
    text = f"{last_head.path} cannot be written ({last_head.problem}), so a loss of entries could go unnoticed."
    return [Check("State folder", False, text, "Set state_dir to a folder that lasts, and that drainbot may write.")]


def _persistence(append_only: bool, fsync: str | None) -> Check:
    name, fix = "Redis persistence", "Set appendonly yes and appendfsync always."
    if append_only and fsync == "always":
        return Check(name, True, "Every entry is on disk before it counts.")
    if not append_only:
        text = "Redis has no append-only file, so a restart loses the audit log back to its last snapshot."
    elif fsync is None:
        text = "Redis does not say how often it writes to disk, so a crash may lose the latest entries."
    else:
        text = f"With appendfsync {fsync}, a crash can lose the latest entries."
    return Check(name, False, text, fix, required=False)


def _eviction(policy: str, most_bytes: int) -> Check:
    name = "Redis eviction"
    if policy == "noeviction" or not most_bytes:
        return Check(name, True, "Redis deletes nothing to make room.")
    lost = "leases and the memory of requests already seen" if policy.startswith("volatile") else "the audit log"
    text = f"With maxmemory-policy {policy}, a full Redis may delete {lost}."
    return Check(name, False, text, "Set maxmemory-policy noeviction.", required=False)
