"""The keys that a login offers, and the host keys that it trusts. Files are read here: call it off the event loop."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import asyncssh

from diagnostics.transport.commands import Command
from diagnostics.transport.ssh_config import Identity, Route

# The third file is where FreeIPA keeps them.
KNOWN_HOSTS = Command(
    "ssh.known-hosts",
    """for file in /etc/ssh/ssh_known_hosts "$HOME/.ssh/known_hosts" /var/lib/sss/pubconf/known_hosts; do
  [ ! -r "$file" ] || { cat "$file"; echo; }; done""",
    label="known_hosts",
    max_bytes=30_000_000,
)


class HostKeys(NamedTuple):
    """In the order in which asyncssh takes them."""

    keys: Sequence[asyncssh.SSHKey] = ()
    authorities: Sequence[asyncssh.SSHKey] = ()
    revoked: Sequence[asyncssh.SSHKey] = ()

    @property
    def known(self) -> bool:
        return bool(self.keys or self.authorities)


def own_host_keys(route: Route) -> HostKeys:
    """From this host's files. With no file no host is trusted, whatever StrictHostKeyChecking says."""
    files = tuple((path, path.stat().st_mtime_ns) for path in _readable(route.known_hosts))
    return host_keys(_read_known_hosts(files), route)


def host_keys(known: asyncssh.SSHKnownHosts, route: Route) -> HostKeys:
    port = None if route.port == 22 else route.port
    return HostKeys(*known.match((route.host_key_alias or route.address).lower(), "", port)[:3])


@lru_cache(maxsize=4)
def parse_known_hosts(text: str) -> asyncssh.SSHKnownHosts:
    """OpenSSH passes over a line that it cannot read; asyncssh would refuse the file."""
    known = asyncssh.SSHKnownHosts()
    for line in text.splitlines():
        with suppress(ValueError):
            known.load(line)
    return known


def login_options(identity: Identity) -> dict[str, Any]:
    """For asyncssh. As in OpenSSH, a file that is missing, locked or a public key is left to the agent."""
    certificates: list[asyncssh.SSHCertificate] = []
    for path in _readable(identity.certificates):
        with suppress(ValueError):
            certificates += asyncssh.load_certificates(path)
    pairs: list[asyncssh.SSHKeyPair] = []
    for path in _readable(identity.keys):
        with suppress(ValueError):
            pairs += asyncssh.load_keypairs(path, certlist=certificates)
    agent = os.environ.get("SSH_AUTH_SOCK", "") if identity.agent is None else identity.agent
    from_agent: list[asyncssh.SSHKey | asyncssh.SSHCertificate] = []
    if identity.only_these:
        from_agent = [*_public_keys(identity.keys), *certificates]
        agent = agent if from_agent else ""
    return {
        "client_keys": pairs or iter(()),  # given [], asyncssh loads the default keys; given None, it asks no agent
        "agent_path": agent,
        "agent_identities": from_agent or None,
        "pkcs11_provider": identity.pkcs11_provider,
    }


def _public_keys(names: Sequence[str]) -> Iterable[asyncssh.SSHKey]:
    for path in _readable([*names, *(f"{name}.pub" for name in names)]):
        with suppress(ValueError):
            yield asyncssh.read_public_key(path)


@lru_cache(maxsize=8)
def _read_known_hosts(files: tuple[tuple[Path, int], ...]) -> asyncssh.SSHKnownHosts:
    return parse_known_hosts("\n".join(path.read_text(errors="replace") for path, _ in files))


def _readable(names: Iterable[str]) -> list[Path]:
    """By os.path, which unlike pathlib raises nothing for a folder that is shut."""
    return [Path(name) for name in names if os.path.isfile(name) and os.access(name, os.R_OK)]  # noqa: PTH113
