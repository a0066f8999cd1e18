"""Says in a sentence why an SSH connection could not be had."""

import socket

import asyncssh

from diagnostics.transport.commands import Barrier, Unreachable
from diagnostics.transport.ssh_config import Route
from diagnostics.transport.ssh_keys import HostKeys
from diagnostics.words import clip


class LoginProgress(asyncssh.SSHClient):
    """Notes how far a login got."""

    banner = ""
    authenticating = False

    def begin_auth(self, username: str) -> None:
        self.authenticating = True

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg


def explain(error: Exception, route: Route, client: LoginProgress, trusted: HostKeys) -> Unreachable:
    host, said = route.host, clip(str(error), 200)
    if isinstance(error, asyncssh.HostKeyNotVerifiable):
        if trusted.known:
            text = f"{host}'s SSH host key has changed; if the host was reinstalled, replace its known_hosts entry."
        else:
            where = "here or on the login host" if route.via else "on this host"
            text = f"{host}'s SSH host key is unknown; verify it, and put it in known_hosts {where}."
        return Unreachable(Barrier.HOST_KEY, text)
    if client.authenticating and (isinstance(error, asyncssh.ConnectionLost) or "denied" in client.banner.lower()):
        why = f' ("{clip(client.banner, 150)}")' if client.banner else ""
        text = f"{host} is up but denies {route.user} a login{why}; exempt the account in its PAM or access rules."
        return Unreachable(Barrier.LOGIN_DENIED, text)
    if client.authenticating and isinstance(error, TimeoutError):
        text = f"{host} is up, but the login hangs; check its home directories and its directory service."
        return Unreachable(Barrier.LOGIN_HANGS, text)
    if isinstance(error, asyncssh.PermissionDenied):
        text = f"{host} is up but refused the SSH key for {route.user}; add the key to its authorized_keys."
        return Unreachable(Barrier.KEY_REFUSED, text)
    if isinstance(error, ValueError | FileNotFoundError | PermissionError):
        return Unreachable(
            Barrier.NO_ACCESS, f"A file for SSH to {host} cannot be used ({said}); check the SSH config."
        )
    return _explain_network(error, route, said)


def _explain_network(error: Exception, route: Route, said: str) -> Unreachable:
    host = route.host
    refusal = error.code if isinstance(error, asyncssh.ChannelOpenError) else None
    if route.via and (refusal == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED or (refusal and said == "open failed")):
        text = f"{route.via.host} will not forward SSH to {host}; allow TCP forwarding for {route.via.user} there."
        return Unreachable(Barrier.JUMP_HOST, text)
    if isinstance(error, socket.gaierror) or (refusal and "name" in said.lower()):
        return Unreachable(
            Barrier.NAME, f"The name {host} does not resolve; check its spelling, DNS or the SSH config."
        )
    if isinstance(error, ConnectionRefusedError) or "refused" in said.lower() or "Errno 111" in said:
        return Unreachable(Barrier.PORT_CLOSED, f"{host} refuses SSH on port {route.port}; check that sshd runs there.")
    if isinstance(error, asyncssh.DisconnectError | ConnectionResetError):
        return Unreachable(
            Barrier.PORT_CLOSED, f"SSH to {host} was cut before login ({said}); check sshd and any proxy."
        )
    why = said or "timed out"
    return Unreachable(Barrier.NO_ANSWER, f"{host} does not answer SSH ({why}); check its power and network.")
