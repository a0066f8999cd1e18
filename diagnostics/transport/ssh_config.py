"""How a host is reached, as OpenSSH itself says: `ssh -G` reads the config, and this module reads its answer."""

import hashlib
import os
import pwd
import re
import shlex
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from cachetools import TTLCache, cachedmethod

from diagnostics.errors import BadInput
from diagnostics.words import clip

KEEP_SECONDS = 24 * 3600  # unless the route fails, or the config is edited
_MOST_KEPT = 20_000
_MOST_HOPS = 8
_RESOLVE_SECONDS = 20  # `Match exec` runs programs, and CanonicalizeHostname asks DNS
_NO_USER = "drainbot-no-user"
_FREEIPA_KEY_LOOKUP = "sss_ssh_knownhostsproxy"  # set for every host, though it gives none a way of its own

_Options = defaultdict[str, list[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """What to log in with."""

    keys: tuple[str, ...]
    certificates: tuple[str, ...] = ()
    only_these: bool = False  # of the agent's keys too
    agent: str | None = None  # None: SSH_AUTH_SOCK. Empty: no agent
    pkcs11_provider: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """One host and the way to it. Equal routes share a connection."""

    host: str  # as it was asked for
    address: str
    user: str
    port: int
    via: "Route | None" = None
    proxy_command: str | None = None
    own_way: bool = False  # the config says how to reach it
    only_key: Path | None = None  # in place of the identity
    identity: Identity
    known_hosts: tuple[str, ...]
    host_key_alias: str | None = None
    family: str = "any"
    bind_address: str | None = None
    algorithms: tuple[str, str, str]  # key exchange, ciphers and MACs, each a list with commas
    compression: bool = False


class SshConfig:
    """It runs `ssh`, so call it off the event loop. A host is looked up only when it is needed, and then remembered."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._routes: TTLCache[object, Route] = TTLCache(_MOST_KEPT, KEEP_SECONDS)
        self._jumps: TTLCache[object, Route] = TTLCache(_MOST_KEPT, KEEP_SECONDS)
        self._lock = threading.Lock()

    def _key(self, *arguments: object) -> object:
        try:
            return arguments, (self._path or Path.home() / ".ssh/config").stat().st_mtime_ns
        except OSError:
            return arguments, None

    @cachedmethod(lambda self: self._routes, key=_key, lock=lambda self: self._lock)
    def route(self, destination: str) -> Route:
        """For `[user@]host[:port]`."""
        return self._route(destination, None, 0)

    @cachedmethod(lambda self: self._routes, key=_key, lock=lambda self: self._lock)
    def node_route(self, node: str, login: Route | None) -> Route:
        """Through the login host and as its account, except where the config says otherwise."""
        if login and node == login.host:
            return login
        route = self._route(node, None, 0)
        if login is None:
            return route
        if route.via and route.via.host == login.host:
            route = replace(route, via=login)
        elif not route.own_way:
            route = replace(route, via=login, proxy_command=None, address=node)
        if route.user != login.user and not self._names_user(route):
            route = replace(route, user=login.user)
        if route.identity.keys == _paths(_defaults()["identityfile"], {}):
            route = replace(route, identity=login.identity)
        return replace(route, known_hosts=tuple(dict.fromkeys(route.known_hosts + login.known_hosts)))

    def forget(self, *arguments: object) -> None:
        """Given the arguments of `route` or `node_route`."""
        with self._lock:
            self._routes.pop(self._key(*arguments), None)
            self._jumps.clear()

    @cachedmethod(lambda self: self._jumps, key=_key, lock=lambda self: self._lock)
    def _jump(self, destination: str, via: Route | None, hops: int) -> Route:
        return self._route(destination, via, hops)

    def _route(self, destination: str, via: Route | None, hops: int) -> Route:
        """Jump hosts become routes of their own, as asyncssh would not check their keys."""
        if hops > _MOST_HOPS:
            raise BadInput(f"The ProxyJump lines for {destination} go round in a circle; mend the SSH config.")
        user, host, port = _split(destination)
        file = self._file()
        flags = {"-F": file, "-l": user, "-p": port}
        options = _resolve(host, [str(word) for flag in flags.items() if flag[1] for word in flag])
        if via is None:
            for hop in ",".join(options["proxyjump"]).split(",") if options["proxyjump"] else ():
                via = self._jump(hop, via, hops + 1)
        return _as_route(host, options, via)

    def _file(self) -> Path | None:
        """OpenSSH looks in the home folder of the password file, whatever HOME says; a service often has its own."""
        in_home = Path.home() / ".ssh/config"
        return self._path or (in_home if Path.home() != _account_home() and in_home.is_file() else None)

    def _names_user(self, route: Route) -> bool:
        """Where no User is set, `ssh -G` prints the local one. A default at the end of the config tells them apart."""
        if route.user != _defaults()["user"][0]:
            return True
        files = [self._file()] if self._file() else [_account_home() / ".ssh/config", "/etc/ssh/ssh_config"]
        includes = "".join(f'Include "{Path(str(file)).absolute()}"\n' for file in files)
        try:
            options = _resolve(route.host, ["-F", "/dev/stdin"], f"{includes}Host *\nUser {_NO_USER}\n")
        except BadInput:  # OpenSSH is stricter about the mode of a file that is included
            return False
        return options["user"] != [_NO_USER]


def _resolve(host: str, flags: list[str], config: str = "") -> _Options:
    try:
        done = subprocess.run(
            ["ssh", "-G", "-T", *flags, "--", host],
            input=os.fsencode(config),
            capture_output=True,
            timeout=_RESOLVE_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise BadInput("drainbot needs OpenSSH's ssh to read SSH configs; install openssh-client.") from None
    except subprocess.TimeoutExpired:
        raise BadInput(f"ssh -G {host} did not end in {_RESOLVE_SECONDS} s; check Match exec in the config.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise BadInput(f"The SSH config cannot be used ({clip(said, 300)}); mend it, or name another.")
    options: _Options = defaultdict(list)
    for line in os.fsdecode(done.stdout).splitlines():
        name, _, value = line.partition(" ")
        options[name].append(sys.intern(value))  # thousands of nodes have the same values
    return options


@cache
def _defaults() -> _Options:
    return _resolve("any-host", ["-F", os.devnull])


def _as_route(host: str, options: _Options, via: Route | None) -> Route:
    one = defaultdict(str, {name: values[0] for name, values in options.items() if values and values[0] != "none"})
    tokens = _tokens(host, one)
    # Several files are printed on one line, and a name may hold a space.
    lists = [one["userknownhostsfile"], one["globalknownhostsfile"]]
    files = [name for names in lists for name in (*names.split(), *re.split(" (?=[/~])", names)) if name]
    if options["userknownhostsfile"] == _defaults()["userknownhostsfile"]:
        files.append("~/.ssh/known_hosts")  # in HOME
    for_shell = {letter: shlex.quote(value) for letter, value in tokens.items()}
    return Route(
        host=host,
        address=one["hostname"],
        user=one["user"],
        port=int(one["port"]),
        via=via,
        proxy_command=_expand(one["proxycommand"], for_shell) if one["proxycommand"] and not via else None,
        own_way=_has_own_way(host, one),
        identity=Identity(
            keys=_paths(options["identityfile"], tokens),
            certificates=_paths(options["certificatefile"], tokens),
            only_these=one["identitiesonly"] == "yes",
            agent=_agent(options["identityagent"], tokens),
            pkcs11_provider=one["pkcs11provider"] or None,
        ),
        known_hosts=_paths(files, {}),
        host_key_alias=one["hostkeyalias"] or None,
        family=one["addressfamily"],
        bind_address=one["bindaddress"] or None,
        algorithms=(one["kexalgorithms"], one["ciphers"], one["macs"]),
        compression=one["compression"] == "yes",
    )


def _has_own_way(host: str, one: dict[str, str]) -> bool:
    proxied = one["proxyjump"] or (one["proxycommand"] and _FREEIPA_KEY_LOOKUP not in one["proxycommand"])
    same_names = [host, *(f"{host}.{domain}" for domain in one["canonicaldomains"].split())]
    return bool(proxied) or one["hostname"] not in map(str.lower, same_names)


def _agent(values: list[str], tokens: dict[str, str]) -> str | None:
    match values:
        case [] | ["SSH_AUTH_SOCK"]:
            return None
        case ["none"]:
            return ""
        case [variable] if re.fullmatch(r"\$\w+", variable):
            return os.environ.get(variable[1:], "")
    return _paths(values, tokens)[0]


def _tokens(host: str, one: dict[str, str]) -> dict[str, str]:
    """`ssh -G` leaves these unexpanded in the names of keys and in ProxyCommand. See TOKENS in ssh_config(5)."""
    here = socket.gethostname()
    tokens = {"h": one["hostname"], "n": host, "p": one["port"], "r": one["user"], "k": one["hostkeyalias"] or host}
    tokens |= {"l": here, "L": here.partition(".")[0], "u": _defaults()["user"][0], "i": str(os.getuid())}
    joined = os.fsencode("".join(tokens[letter] for letter in "lhpr"))
    return tokens | {"d": str(_account_home()), "C": hashlib.sha1(joined, usedforsecurity=False).hexdigest(), "%": "%"}


def _expand(text: str, tokens: dict[str, str]) -> str:
    return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)


def _paths(names: list[str], tokens: dict[str, str]) -> tuple[str, ...]:
    """By os.path, which unlike pathlib raises nothing for an unknown ~user."""
    paths = (os.path.expanduser(os.path.expandvars(_expand(name, tokens))) for name in names)  # noqa: PTH111
    return tuple(dict.fromkeys(map(sys.intern, paths)))


def _account_home() -> Path:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # a container run under a bare uid
        raise BadInput(f"OpenSSH needs the account that runs drainbot in /etc/passwd; add uid {os.getuid()}.") from None


def _split(destination: str) -> tuple[str | None, str, int | None]:
    user, _, address = destination.removeprefix("ssh://").rpartition("@")
    try:
        port = None if address.count(":") > 1 and "]" not in address else urlsplit(f"//{address}").port
    except ValueError:
        port, address = None, ""
    host = (address.rpartition(":")[0] if port else address).strip("[]")
    if ":" in user:
        raise BadInput("An SSH host takes no password; write it as [user@]host[:port], and use a key.")
    if not host or host.startswith("-") or host.count(":") == 1 or re.search(r"[\s\0]", destination):
        raise BadInput(f'"{destination}" is not an SSH host; write it as [user@]host[:port].')
    return user or None, host, port
