"""The output of each probe as a typed record."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum, StrEnum

from diagnostics.findings import Evidence
from diagnostics.transport.commands import Output
from diagnostics.words import clip


def pairs(text: str) -> dict[str, str]:
    """Lines of `key=value`, `KEY: value` or `Key name = value`."""
    return dict(re.findall(r"^(\w+(?: \w+)*) *[=:] *(.*?) *$", text, re.MULTILINE))


def sections(output: Output, count: int) -> list[str]:
    return [*output.stdout.split("\0"), *[""] * count][:count]


def number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    host: str
    addresses: tuple[str, ...]
    ports: frozenset[int]  # that something listens on
    slurm_user: str
    slurm_uid: int | None
    clock_offset: float | None  # from drainbot's clock, and too low by as long as the slowest probe took
    booted: datetime | None

    @classmethod
    def parse(cls, output: Output) -> "Identity":
        said = pairs(output.stdout)
        now, uptime = number(said.get("now")), number(said.get("uptime"))
        return cls(
            host=said.get("host", "").partition(".")[0],
            addresses=tuple(said.get("addresses", "").split()),
            ports=frozenset(int(port, 16) for port in re.findall(r"\b[0-9A-F]{4}\b", said.get("ports", ""))),
            slurm_user=said.get("slurm_user") or "root",
            slurm_uid=number(said.get("slurm_uid")),
            clock_offset=now - output.at.timestamp() if now else None,
            booted=datetime.fromtimestamp(now - uptime, UTC) if now and uptime is not None else None,
        )


class MungeStatus(IntEnum):
    """How unmunge, or the timeout around it, exits."""

    NO_DAEMON = 6
    INVALID = 14
    UNAUTHORIZED = 18  # the key is right, but the account has another uid on this host
    TIMED_OUT = 124


@dataclass(frozen=True, slots=True, kw_only=True)
class Munged:
    """A credential that one munged made, or opened, or both."""

    output: Output
    status: int | None
    credential: str
    encoded: int | None  # by the clock of the munged that made it
    decoded: int | None  # by the clock of this one
    host_time: int | None

    @classmethod
    def parse(cls, output: Output) -> "Munged":
        said = pairs(output.stdout)
        return cls(
            output=output,
            status=number(said.get("status")),
            credential=said.get("credential", ""),
            encoded=number(said.get("ENCODE_TIME")),
            decoded=number(said.get("DECODE_TIME")),
            host_time=number(said.get("now")),
        )

    @property
    def age(self) -> int | None:
        """Seconds between the two clocks, plus the time in transit. None: the credential could not be opened."""
        return self.decoded - self.encoded if self.decoded and self.encoded else None

    @property
    def same_key(self) -> bool:
        return self.age is not None or self.status == MungeStatus.UNAUTHORIZED

    @property
    def no_daemon(self) -> bool:
        return self.status == MungeStatus.NO_DAEMON or bool(re.search("Failed to (access|conn)", self.output.stdout))

    def evidence(self) -> Evidence:
        if not (self.encoded and self.decoded):
            return Evidence(self.output.source, clip(self.output.stdout.partition("status=")[0], 300) or "no answer")
        times = [f"{datetime.fromtimestamp(time, UTC):%F %T}" for time in (self.encoded, self.decoded)]
        verdict = "Rewound credential" if self.decoded < self.encoded else "Expired credential"
        return Evidence(self.output.source, f"{verdict}: encoded {times[0]}, decoded {times[1]} UTC")


@dataclass(frozen=True, slots=True, kw_only=True)
class Unit:
    name: str
    load: str  # loaded, masked, not-found
    state: str  # active, activating, inactive, failed
    result: str
    user: str
    last_start: datetime | None

    @property
    def failed(self) -> bool:
        """It ended by itself. A unit that was stopped on purpose has no error to explain."""
        return self.state != "active" and self.result != "success"

    def __str__(self) -> str:
        return f"{self.name} is {'masked' if self.load == 'masked' else self.state} (result: {self.result})"


def parse_units(output: Output) -> dict[str, Unit]:
    units = {}
    for said in map(pairs, output.stdout.split("\n\n")):
        if said.get("LoadState", "not-found") != "not-found":
            name = said.get("Id", "").removesuffix(".service")
            started = re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", said.get("InactiveExitTimestamp", ""))
            units[name] = Unit(
                name=name,
                load=said["LoadState"],
                state=said.get("ActiveState", ""),
                result=said.get("Result", "success"),
                user=said.get("User", ""),
                last_start=datetime.fromisoformat(started[0] + "Z") if started else None,
            )
    return units


@dataclass(frozen=True, slots=True, kw_only=True)
class Process:
    pid: int
    parent: int
    seconds: int
    command: str
    user: str = "root"
    state: str = ""
    blocked: bool = False  # in state D on two looks
    killed: bool = False  # SIGKILL is pending

    def __str__(self) -> str:
        return f"{self.pid} {self.user} {self.state} {self.command}" + (" (SIGKILL pending)" if self.killed else "")


@dataclass(frozen=True, slots=True)
class Processes:
    notable: tuple[Process, ...]  # init, the daemons, and whatever is in state D
    roots: tuple[Process, ...]  # what root's daemons have started

    @classmethod
    def parse(cls, output: Output) -> "Processes | None":
        """None where /proc hides other users' processes."""
        notable_text, roots_text, blocked_text = sections(output, 3)
        blocked = dict(re.findall(r"^(\d+) ([01])$", blocked_text, re.MULTILINE))
        notable = tuple(
            Process(
                pid=int(pid),
                parent=int(parent),
                seconds=_age(age),
                command=command,
                user=user,
                state=state,
                blocked=pid in blocked,
                killed=blocked.get(pid) == "1",
            )
            for pid, parent, user, state, age, command in re.findall(
                r"^ *(\d+) +(\d+) +(\S+) +(\S+) +(\d+) +(.*)", notable_text, re.MULTILINE
            )
        )
        roots = tuple(
            Process(pid=int(pid), parent=int(parent), seconds=_age(age), command=command.strip())
            for pid, parent, age, command in re.findall(r"^(\d+) (\d+) (\d+) (.*)", roots_text, re.MULTILINE)
        )
        return cls(notable, roots) if any(process.pid == 1 for process in notable) else None

    def named(self, command: str) -> list[Process]:
        return [process for process in self.notable if process.command == command and process.state[0] != "Z"]


def _age(etimes: str) -> int:
    """For a process that starts while ps runs, ps gives a negative number without its sign: 130 years."""
    return int(etimes) if int(etimes) < 10**9 else 0


class Connection(StrEnum):
    OPEN = "open"
    REFUSED = "refused"
    SILENT = "silent"
    UNRESOLVED = "unresolved"
    UNTESTED = "untested"

    @classmethod
    def parse(cls, word: str) -> "Connection":
        return next((member for member in cls if member == word), cls.UNRESOLVED)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reach:
    """A TCP connection to a daemon."""

    source: str
    port: int
    connection: Connection
    addresses: tuple[str, ...]

    def evidence(self, target: str) -> Evidence:
        if self.connection is Connection.UNRESOLVED:
            return Evidence(self.source, f"getent finds no address for {target}")
        outcome = "no answer" if self.connection is Connection.SILENT else self.connection
        return Evidence(self.source, f"{target} ({', '.join(self.addresses)}) port {self.port}: {outcome}")


def parse_reach(output: Output) -> dict[str, Reach]:
    return {
        name: Reach(
            source=output.source, port=int(port), connection=Connection.parse(how), addresses=tuple(found.split(","))
        )
        for name, port, how, found in re.findall(r"^(\S+) (\d+) ?(\w*) ?(\S*)$", output.stdout, re.MULTILINE)
    }


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """A request from a host to the controller."""

    answered: bool
    same_conf: bool | None  # as the one that the controller has loaded
    target: str
    reach: Reach | None  # tried only if the request failed
    error: str

    @classmethod
    def parse(cls, output: Output) -> "Route":
        facts, error = sections(output, 2)
        said = pairs(facts)
        reach = Reach(
            source=output.source,
            port=number(said.get("port")) or 0,
            connection=Connection.parse(said.get("connection", "")),
            addresses=tuple(said.get("address", "").split(",")),
        )
        return cls(
            answered="version" in said,
            same_conf=said["hash"] == "Match" if "hash" in said else None,
            target=said.get("target", ""),
            reach=reach if said.get("target") else None,
            error=error.strip(),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Disk:
    setting: str
    path: str
    missing: bool = False
    owner: str = ""
    mode: int = 0
    size_mb: int | None = None
    options: tuple[str, ...] = ()  # of "ro" and "noexec", those that it is mounted with
    lacks: str = ""  # "space" or "inodes"


def parse_disks(output: Output) -> dict[str, Disk]:
    disks = {}
    for setting, path, rest in re.findall(r"^(\w+) (\S+) (.*)", output.stdout, re.MULTILINE):
        if not (match := re.fullmatch(r"(\S+) ([0-7]+) (\d+) (\d+) (\d+) (\d+) (\d+)([\w ]*)", rest)):
            disks[setting] = Disk(setting=setting, path=path, missing="No such file" in rest)
            continue
        block, blocks, free, inodes, free_inodes = map(int, match.groups()[2:7])
        no_space = free * block < 2**20 and free * 100 < blocks
        disks[setting] = Disk(
            setting=setting,
            path=path,
            owner=match[1],
            mode=int(match[2], 8),
            size_mb=blocks * block // 2**20,
            options=tuple(match[8].split()),
            lacks="space" if no_space else "inodes" if inodes and not free_inodes else "",
        )
    return disks
