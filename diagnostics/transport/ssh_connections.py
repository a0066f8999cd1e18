"""Opens SSH connections, and keeps them for reuse."""

import asyncio
import random
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import asyncssh
from asyncssh.encryption import get_encryption_algs
from asyncssh.kex import get_kex_algs
from asyncssh.mac import get_mac_algs

from diagnostics.transport.commands import Barrier, Unreachable
from diagnostics.transport.ssh_config import Route
from diagnostics.transport.ssh_failures import LoginProgress, explain
from diagnostics.transport.ssh_keys import HostKeys, login_options

CONNECT_SECONDS = 12
IDLE_SECONDS = 120
MOST_IDLE = 128  # each is a tunnel, and so a file descriptor, on the login host
LIFETIME_SECONDS = 3600  # a connection outlives a revoked key, and keeps the groups that it logged in with
SESSIONS = 8  # sshd allows 10 on a connection
_TRIES = 3
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


class Link:
    """The connection for one route. All who want it wait for the same attempt, and it closes when left idle."""

    def __init__(self, route: Route, pool: "Connections") -> None:
        self.route, self._pool = route, pool
        self.sessions = asyncio.Semaphore(SESSIONS)
        self._attempt: asyncio.Task[asyncssh.SSHClientConnection] | None = None
        self._opened_at = 0.0
        self._replaced: list[asyncssh.SSHClientConnection] = []  # closed once nobody holds the link
        self._users = 0
        self._expiry: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Keeps this link, and those that it goes through, from expiring."""
        self._users += 1
        self._pool.idle.pop(self.route, None)
        if self._expiry:
            self._expiry.cancel()
        try:
            async with self._pool.link(self.route.via).held() if self.route.via else nullcontext():
                yield
        finally:
            self._users -= 1
            if not self._users:
                self._close_replaced()
                self._expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._pool.forget, self.route)
                self._pool.set_idle(self.route)

    def renew(self, older_than: float) -> bool:
        """Makes the next user log in afresh, if the connection is that many seconds old. Work under way goes on."""
        connection = self.open_connection()
        if not connection or time.monotonic() - self._opened_at < older_than:
            return False
        self._replaced.append(connection)
        self._attempt = None
        return True

    async def connection(self) -> asyncssh.SSHClientConnection:
        self.renew(LIFETIME_SECONDS)
        if self._attempt is None or (self._attempt.done() and not self.open_connection()):
            self._attempt = asyncio.create_task(self._connect())
            self._attempt.add_done_callback(lambda attempt: attempt.cancelled() or attempt.exception())
        return await asyncio.shield(self._attempt)

    def open_connection(self) -> asyncssh.SSHClientConnection | None:
        attempt = self._attempt
        if not attempt or not attempt.done() or attempt.cancelled() or attempt.exception():
            return None
        return None if attempt.result().is_closed() else attempt.result()

    def close(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._close_replaced()
        if connection := self.open_connection():
            connection.close()
        elif self._attempt:
            self._attempt.cancel()

    def _close_replaced(self) -> None:
        while self._replaced:
            self._replaced.pop().close()

    async def _connect(self) -> asyncssh.SSHClientConnection:
        tries = 0
        while True:
            client, tunnel = LoginProgress(), await self._tunnel()
            trusted = await self._pool.trusted_keys(self.route)
            self._opened_at = time.monotonic()
            try:
                return await self._log_in(client, tunnel, trusted)
            except (OSError, ValueError, asyncssh.Error) as error:
                tries += 1
                # Past MaxStartups, sshd hangs up at random before it says hello.
                hung_up = isinstance(error, asyncssh.ConnectionLost | ConnectionResetError | BrokenPipeError)
                if not hung_up or client.authenticating or tries == _TRIES:
                    raise explain(error, self.route, client, trusted) from None
            await asyncio.sleep(random.uniform(0.1, 0.5) * tries)

    async def _tunnel(self) -> asyncssh.SSHClientConnection | None:
        try:
            return await self._pool.link(self.route.via).connection() if self.route.via else None
        except Unreachable as error:
            raise Unreachable(Barrier.JUMP_HOST, f"The way to {self.route.host} is shut. {error}") from None

    async def _log_in(
        self, client: LoginProgress, tunnel: asyncssh.SSHClientConnection | None, trusted: HostKeys
    ) -> asyncssh.SSHClientConnection:
        route = self.route
        identity: dict[str, Any] = {"client_keys": [route.only_key], "agent_path": None}
        if not route.only_key:
            identity = await asyncio.to_thread(login_options, route.identity)
        kex, ciphers, macs = route.algorithms
        return await asyncssh.connect(
            route.address,
            route.port,
            config=None,
            username=route.user,
            tunnel=tunnel,
            proxy_command=["/bin/sh", "-c", f"exec {route.proxy_command}"] if route.proxy_command else None,
            family=_FAMILIES.get(route.family, socket.AF_UNSPEC),
            local_addr=(route.bind_address, 0) if route.bind_address else None,
            kex_algs=_supported(kex, get_kex_algs()),
            # Of the ciphers that the config allows, AES-GCM goes first: asyncssh's ChaCha20 is several times dearer.
            encryption_algs=sorted(_supported(ciphers, get_encryption_algs()), key=lambda name: "gcm" not in name),
            mac_algs=_supported(macs, get_mac_algs()),
            compression_algs=["zlib@openssh.com", "none"] if route.compression else ["none", "zlib@openssh.com"],
            known_hosts=trusted,
            host_key_alias=route.host_key_alias,  # the name that a host certificate must bear
            client_factory=lambda: client,
            connect_timeout=CONNECT_SECONDS,
            keepalive_interval=10,
            agent_forwarding=False,
            x11_forwarding=False,
            **identity,
        )


def _supported(wanted: str, known: list[bytes]) -> list[str]:
    return [name for name in wanted.split(",") if name.encode() in known]


class Connections:
    def __init__(self, trusted_keys: Callable[[Route], Awaitable[HostKeys]]) -> None:
        self.trusted_keys = trusted_keys
        self.idle: dict[Route, None] = {}  # the longest idle first
        self._links: dict[Route, Link] = {}

    def link(self, route: Route) -> Link:
        if route not in self._links:
            self._links[route] = Link(route, self)
        return self._links[route]

    def set_idle(self, route: Route) -> None:
        self.idle[route] = None
        if len(self.idle) > MOST_IDLE:
            self.forget(next(iter(self.idle)))

    def forget(self, route: Route) -> None:
        self.idle.pop(route, None)
        if link := self._links.pop(route, None):
            link.close()

    async def close(self) -> None:
        connections = [connection for link in self._links.values() if (connection := link.open_connection())]
        for route in reversed(list(self._links)):
            self.forget(route)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*(connection.wait_closed() for connection in connections)), 2)
