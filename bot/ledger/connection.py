"""From a URL to a Redis client, and from every way in which Redis fails to one error."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.words import clip

TIMEOUT_SECONDS = 3
MOST_CONNECTIONS = 32
MOST_THROUGH_SENTINEL = 200  # its pool refuses, where the other makes a caller wait


class LedgerUnavailable(CannotAnswer):
    """The audit log cannot be used. Its kinds say what still works."""

    def __init__(self, trouble: str, remedy: str = "") -> None:
        self.trouble = trouble
        remedy = remedy or "changes are refused until that is mended, and diagnosis still works"
        super().__init__(f"The audit log is unavailable because {trouble}; {remedy}.")


class LedgerUnreachable(LedgerUnavailable):
    """Redis is down, hanging or refusing us, so nothing can be read or written."""


class LedgerFull(LedgerUnavailable):
    """Redis can be read, and takes no more entries."""


class LedgerWentBack(LedgerUnavailable):
    """Redis has lost entries that it once held, so its pins and decisions cannot be trusted."""


@dataclass(frozen=True, slots=True)
class Connection:
    redis: Any  # redis-py types each reply as a union of its sync and async clients' replies
    fails_over: bool = False  # then a write waits a moment for a replica


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Connection]:
    """Connects on first use, so that the bot starts and diagnoses while Redis is away."""
    async with AsyncExitStack() as stack:
        fails_over = url.startswith(("redis+sentinel://", "rediss+sentinel://"))
        try:
            client = _through_sentinel(url, stack) if fails_over else _direct(url)
        except (ValueError, TypeError):
            raise BadInput(  # never the URL itself, which may hold a password
                "REDIS_URL is not understood; write it like redis://host:6379/0, rediss://…, unix:///path "
                "or redis+sentinel://host1:26379,host2:26379/name."
            ) from None
        stack.push_async_callback(client.aclose)
        yield Connection(client, fails_over)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Goes around every use of the client."""
    task = asyncio.current_task()
    cancellations = task.cancelling() if task else 0
    try:
        yield
    except (exceptions.RedisError, OSError) as error:
        raise _unavailable(error) from error
    finally:
        # redis-py sends through asyncio.wait_for, which in Python 3.11 can swallow a cancellation. A loop would then
        # outlive its lease, or keep the bot from stopping.
        if task and task.cancelling() > cancellations:
            raise asyncio.CancelledError


def _unavailable(error: Exception) -> LedgerUnavailable:
    if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in str(error):
        return LedgerFull("Redis is full", "changes are refused until its maxmemory is raised")
    if "MISCONF" in str(error):
        return LedgerFull("Redis cannot write to its disk", "changes are refused until there is room on it")
    return LedgerUnreachable(f"Redis {_trouble(error)}")


def _trouble(error: Exception) -> str:
    if isinstance(error, exceptions.TimeoutError | TimeoutError):
        return f"did not answer within {TIMEOUT_SECONDS} s"
    if isinstance(error, exceptions.AuthenticationError):
        return "refused the password in REDIS_URL"
    if isinstance(error, exceptions.BusyLoadingError):
        return "is still loading its data"
    if isinstance(error, exceptions.ConnectionError | OSError):
        return "cannot be reached"
    return f'said "{clip(str(error).rpartition("caused error: ")[2], 160)}"'


def _options() -> dict[str, Any]:
    return {
        "protocol": 2,  # fixes the shape of replies
        "decode_responses": True,
        "encoding_errors": "replace",
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        # One retry replaces a connection that a restart closed. Every write here is safe to repeat.
        "retry": Retry(NoBackoff(), 1, supported_errors=(exceptions.ConnectionError,)),
    }


def _direct(url: str) -> Redis:
    pool: Any = BlockingConnectionPool.from_url(
        url, timeout=TIMEOUT_SECONDS, max_connections=MOST_CONNECTIONS, **_options()
    )
    pool.make_connection()  # refuses an unknown option now, rather than at the first command
    return Redis.from_pool(pool)


def _through_sentinel(url: str, stack: AsyncExitStack) -> Redis:
    """redis+sentinel://[user:password@]host[:port],…/name[/db][?sentinel_username=…&sentinel_password=…]"""
    parts = urlsplit(url)
    name, _, db = parts.path.strip("/").partition("/")
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    query = dict(parse_qsl(parts.query))
    login = {key: query.pop(f"sentinel_{key}", None) for key in ("username", "password")}
    if not name or not all(host.hostname for host in hosts) or not all(key.startswith("ssl_") for key in query):
        raise ValueError
    shared = _options() | {"max_connections": MOST_THROUGH_SENTINEL}
    shared |= {"ssl": True, **query} if parts.scheme.startswith("rediss") else {}
    quick = {"socket_timeout": 1, "socket_connect_timeout": 1}  # a dead sentinel must leave time to ask the next
    sentinel: Any = Sentinel(
        [(str(host.hostname), host.port or 26379) for host in hosts], sentinel_kwargs=shared | quick | login
    )
    for client in sentinel.sentinels:
        stack.push_async_callback(client.aclose)
    username, password = (unquote(text) if text else None for text in (parts.username, parts.password))
    primary: Redis = sentinel.master_for(name, db=int(db or 0), username=username, password=password, **shared)
    return primary
