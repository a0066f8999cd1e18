"""Runs calls over SSH: on the first login host that answers, and on nodes through it."""

import asyncio
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import asyncssh
from async_lru import alru_cache

from diagnostics.transport.commands import Barrier, Call, Output, Unreachable
from diagnostics.transport.local import Local
from diagnostics.transport.script import Batch
from diagnostics.transport.ssh_config import Route, SshConfig
from diagnostics.transport.ssh_connections import CONNECT_SECONDS, Connections, Link
from diagnostics.transport.ssh_keys import KNOWN_HOSTS, HostKeys, host_keys, own_host_keys, parse_known_hosts
from diagnostics.words import clip

NODES_AT_ONCE = 64
RENEW_SECONDS = 5  # a connection younger than this already has the account's present groups
_OPEN_SECONDS = 6
_KNOWN_HOSTS_SECONDS = 30
_DENIED = re.compile(r"(?<!/)[Pp]ermission denied")  # Slurm's "Access/permission denied" is not about groups


class _Reply(asyncssh.SSHClientSession[bytes]):
    """Collects bytes up to a cap. Text mode would let one invalid byte close the whole connection."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.stdout, self.stderr = bytearray(), bytearray()
        self.exited = False
        self.ended = asyncio.Event()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if not self.ended.is_set():
            (self.stderr if datatype else self.stdout).extend(data)
        if len(self.stdout) + len(self.stderr) > self._batch.max_bytes or self._batch.is_whole(self.stdout):
            self.ended.set()

    def exit_status_received(self, status: int) -> None:
        self.exited = True

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def problem(self) -> str:
        """Why a call's output may be missing."""
        if not self.ended.is_set():
            return f"no answer in {self._batch.seconds} s"
        if len(self.stdout) + len(self.stderr) > self._batch.max_bytes:
            return f"more than {self._batch.max_bytes:,} bytes"
        if self.exited and not self._batch.ran(self.stdout):
            return (
                f"the account ran no command: {clip((self.stderr or self.stdout)[-300:].decode(errors='replace'), 200)}"
            )
        return "the SSH connection was lost before the reply was whole"


class Ssh:
    def __init__(
        self,
        logins: Sequence[str],
        *,
        config: Path | None,
        action_key: Path | None,
        probe_nodes: bool,
        search_path: str,
    ) -> None:
        """With no login host, commands run on this host, and nodes are reached from it."""
        self._logins, self._action_key = logins, action_key
        self._probe_nodes, self._search_path = probe_nodes, search_path
        self._config = SshConfig(config)
        self._connections = Connections(self._trusted_keys)
        self._nodes = asyncio.Semaphore(NODES_AT_ONCE)
        self._login_routes: set[Route] = set()
        self._known_to_login = alru_cache(ttl=_KNOWN_HOSTS_SECONDS)(self._read_known_hosts)

    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        if host is None:
            if not self._logins:
                return await Local(self._search_path).run(calls)
            return await self._run_on(await self._login(), calls, None)
        if not self._probe_nodes:
            raise Unreachable(Barrier.NO_ACCESS, "Logging in to nodes is turned off; set probe_nodes to allow it.")
        try:
            login = await self._login() if self._logins else None
        except Unreachable as error:
            raise Unreachable(Barrier.JUMP_HOST, f"The way to {host} is shut. {error}") from None
        async with self._nodes:
            try:
                return await self._run_on(await asyncio.to_thread(self._config.node_route, host, login), calls, host)
            except Unreachable:
                self._config.forget(host, login)
                raise

    async def close(self) -> None:
        await self._known_to_login.cache_close()
        await self._connections.close()

    async def _login(self) -> Route:
        """The login host that is connected, or else the first that answers."""
        routes = await asyncio.to_thread(lambda: {name: self._config.route(name) for name in self._logins})
        self._login_routes.update(routes.values())
        failures = []
        for name in sorted(routes, key=lambda name: not self._connections.link(routes[name]).open_connection()):
            link = self._connections.link(routes[name])
            try:
                async with link.held():
                    await link.connection()
                return routes[name]
            except Unreachable as error:
                self._config.forget(name)
                failures.append(error)
        raise Unreachable(failures[0].barrier, " ".join(map(str, failures)))

    async def _trusted_keys(self, route: Route) -> HostKeys:
        """A node that this host does not know is trusted as the login host, whose own key was checked, trusts it."""
        own = await asyncio.to_thread(own_host_keys, route)
        if own.known or route.via not in self._login_routes or route in self._login_routes:
            return own
        theirs = await asyncio.to_thread(host_keys, await self._known_to_login(route.via), route)
        return theirs._replace(revoked=[*theirs.revoked, *own.revoked])

    async def _read_known_hosts(self, login: Route) -> asyncssh.SSHKnownHosts:
        [output] = await self._exchange(login, Batch([KNOWN_HOSTS()], None))
        return await asyncio.to_thread(parse_known_hosts, output.stdout)

    async def _run_on(self, route: Route, calls: Sequence[Call], host: str | None) -> list[Output]:
        """A read that is denied is tried once more after a new login, as the account may have joined a group since."""
        if any(call.command.changes for call in calls):
            route = replace(route, only_key=self._action_key)
            return await self._exchange(route, Batch(calls, host, self._search_path))
        outputs = await self._exchange(route, Batch(calls, host, self._search_path))
        denied = [call for call, out in zip(calls, outputs, strict=True) if not out.ok and _DENIED.search(out.stderr)]
        if not denied or not self._connections.link(route).renew(RENEW_SECONDS):
            return outputs
        try:
            again = await self._exchange(route, Batch(denied, host, self._search_path))
        except Unreachable:
            return outputs
        renewed = dict(zip(denied, again, strict=True))
        return [renewed.get(call, output) for call, output in zip(calls, outputs, strict=True)]

    async def _exchange(self, route: Route, batch: Batch) -> list[Output]:
        link = self._connections.link(route)
        async with link.held(), link.sessions:
            channel, reply = await _open_shell(link, batch)
            try:
                with suppress(OSError):  # the shell has ended already, and its last words are still to come
                    channel.write(batch.script())
                    channel.write_eof()
                with suppress(TimeoutError):
                    await asyncio.wait_for(reply.ended.wait(), batch.seconds)
                return batch.outputs(reply.stdout, reply.problem())
            finally:
                if not batch.is_whole(reply.stdout):
                    with suppress(OSError):
                        channel.terminate()  # closing alone would leave it running, and holding its slot
                channel.close()


async def _open_shell(link: Link, batch: Batch) -> tuple[asyncssh.SSHClientChannel[bytes], _Reply]:
    """Nothing runs until the script is sent, so every failure here is safe to retry."""
    loop, reconnected = asyncio.get_running_loop(), False
    give_up = loop.time() + CONNECT_SECONDS + batch.seconds
    while True:
        connection, reply = await link.connection(), _Reply(batch)
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                channel, _ = await connection.create_session(
                    lambda reply=reply: reply,  # type: ignore[misc]
                    "/bin/sh -s",
                    encoding=None,
                    request_pty=False,
                )
            return channel, reply
        except (OSError, asyncssh.Error) as error:
            past_max_sessions = isinstance(error, asyncssh.ChannelOpenError) and not connection.is_closed()
            if loop.time() > give_up or (reconnected and not past_max_sessions):
                why = clip(str(error), 200) or "timed out"
                text = f"{link.route.host} takes the login but starts no shell ({why}); check its load."
                raise Unreachable(Barrier.LOGIN_DENIED, text) from None
        if past_max_sessions:
            await asyncio.sleep(random.uniform(0.05, 0.3))
        else:  # a kept connection can die unnoticed
            connection.abort()
            await connection.wait_closed()
            reconnected = True
