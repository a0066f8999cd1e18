"""Everything that is known of a host, a controller and a node. A property is None where its probe was not read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import TypeVar

from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.config.slurm_conf import SlurmConf, parse_slurm_conf
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.evidence import (
    Disk,
    Identity,
    Munged,
    Processes,
    Reach,
    Route,
    Unit,
    pairs,
    parse_disks,
    parse_units,
)
from diagnostics.slurm.node.logs import Log
from diagnostics.system import PastReason
from diagnostics.transport.commands import Call, Command, Output, Unreachable

Parsed = TypeVar("Parsed")


@dataclass(frozen=True, kw_only=True)
class ConfigFiles:
    checksum: str
    path: str  # of slurm.conf; empty if there is none
    texts: Mapping[str, str]  # empty where they are the controller's
    devices: frozenset[str]

    @classmethod
    def parse(cls, output: Output) -> "ConfigFiles":
        head, *rest = output.stdout.split("\0")
        said = pairs(head)
        return cls(
            checksum=said.get("sum", "0"),
            path=said.get("conf", ""),
            texts=dict(zip(rest[::2], rest[1::2], strict=False)),
            devices=frozenset(said.get("devices", "").split()),
        )

    @cached_property
    def conf(self) -> SlurmConf | None:
        return parse_slurm_conf(self.path, self.texts) if self.path in self.texts else None

    def beside(self, name: str) -> str:
        return str(PurePosixPath(self.path).with_name(name)) if self.path else name


@dataclass(frozen=True)
class Host:
    name: str
    outputs: Mapping[Call, Output] = field(default_factory=dict)
    barrier: Unreachable | None = None  # why there are no outputs
    returned: Munged | None = None  # this host's credential, as the controller opened it

    def output(self, command: Command) -> Output | None:
        """Its output, if it could read what it was after."""
        return next((out for call, out in self.outputs.items() if call.command is command and out.ok), None)

    def read(self, command: Command, parse: Callable[[Output], Parsed]) -> Parsed | None:
        return parse(output) if (output := self.output(command)) else None

    def log(self, unit: str) -> Log:
        """Empty where it was not read: a missing line proves nothing."""
        output = self.outputs.get(probes.LOG(unit=unit))
        lines = Log.parse(output).lines if output and output.ok else ()
        return Log(f"{unit}'s log on {self.name}", lines)

    def last_run(self, unit: str) -> Log:
        """What a daemon that died has logged since it was last started."""
        state = self.units.get(unit)
        return self.log(unit).since(state.last_start) if state and state.failed and state.last_start else Log("", ())

    def runs(self, unit: str, command: str = "") -> bool | None:
        if self.processes:
            return bool(self.processes.named(command or unit))
        return self.units[unit].state == "active" if unit in self.units else None

    @cached_property
    def identity(self) -> Identity | None:
        return self.read(probes.IDENTITY, Identity.parse)

    @cached_property
    def made(self) -> Munged | None:
        return self.read(probes.ENCODE, Munged.parse)

    @cached_property
    def opened(self) -> Munged | None:
        """The controller's credential, as this host opened it."""
        return self.read(probes.DECODE, Munged.parse)

    @cached_property
    def units(self) -> Mapping[str, Unit]:
        return self.read(probes.UNITS, parse_units) or {}

    @cached_property
    def processes(self) -> Processes | None:
        return self.read(probes.PROCESSES, Processes.parse)

    @cached_property
    def slurmd(self) -> Mapping[str, str]:
        """What slurmd says of itself."""
        return self.read(probes.SLURMD, lambda output: pairs(output.stdout)) or {}

    @property
    def slurmd_answers(self) -> bool:
        return "Slurmd PID" in self.slurmd

    @cached_property
    def files(self) -> ConfigFiles | None:
        return self.read(probes.CONFIG_FILES, ConfigFiles.parse)

    @cached_property
    def route(self) -> Route | None:
        return self.read(probes.ROUTE, Route.parse)

    @property
    def is_heard(self) -> bool:
        """The controller accepts its requests."""
        return bool(self.route and self.route.answered)

    @property
    def authenticates(self) -> bool:
        """A credential got through, one way or the other."""
        return self.is_heard or bool(self.opened and self.opened.age is not None)

    @cached_property
    def disks(self) -> Mapping[str, Disk]:
        return self.read(probes.DISKS, parse_disks) or {}


@dataclass(frozen=True, kw_only=True)
class Control:
    """The controller's side, which each node is compared with."""

    name: str
    settings: Mapping[str, str]  # that slurmctld runs with; empty if it does not answer
    host: Host  # the controller, or the login host where that cannot be entered
    via: str | None  # how the transport names `host`
    barrier: Unreachable | None = None  # why the controller cannot be entered
    is_odd_one_out: bool = False  # the nodes agree with each other on the key or the time, and not with it

    @property
    def conf(self) -> SlurmConf | None:
        return self.host.files.conf if self.host.files else None

    def setting(self, key: str, default: str = "") -> str:
        if self.settings:
            return self.settings.get(key, default)
        return self.conf.setting(key.lower(), default) if self.conf else default

    @property
    def uses_munge(self) -> bool:
        return self.setting("AuthType", "auth/munge").endswith("munge")

    @property
    def credential_seconds(self) -> int:
        """How far apart two clocks may be."""
        ttl = re.search(r"ttl=([1-9]\d*)", self.setting("AuthInfo"))
        return int(ttl[1]) if ttl else 300 if self.uses_munge else 60

    @property
    def configless(self) -> bool:
        return "enable_configless" in self.setting("SlurmctldParameters").lower()

    @property
    def has_unloaded_edits(self) -> bool:
        """HASH_VAL is about the login host's file, so this is known only where that is the one compared with."""
        return self.via is None and self.settings.get("HASH_VAL", "").startswith("Different")

    def files_of(self, host: Host) -> ConfigFiles | None:
        """The host's files, with the texts that it had no need to send."""
        same = host.files and self.host.files and host.files.checksum == self.host.files.checksum
        return self.host.files if same else host.files


@dataclass(frozen=True, kw_only=True)
class Case:
    """One node, and all the evidence on it."""

    node: Node
    host: Host
    control: Control
    reach: Reach | None = None
    reasons: tuple[PastReason, ...] = ()  # since it was last in service, the present one first
    history_unread: bool = False
    slow_to_complete: bool = False
    reservation: str = ""
