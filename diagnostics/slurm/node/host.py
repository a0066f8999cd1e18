"""What is known of a host and of the controller. A property is None where its probe was not read."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from diagnostics.slurm.client.slurmd import SLURMD_STATUS, SlurmdStatus
from diagnostics.slurm.config.slurm_conf import SlurmConf
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES, ConfigFiles
from diagnostics.slurm.node.readings.connections import ROUTE, Route
from diagnostics.slurm.node.readings.credentials import DECODE, ENCODE, Munged
from diagnostics.slurm.node.readings.identity import IDENTITY, Identity
from diagnostics.slurm.node.readings.logs import LOG, Log
from diagnostics.slurm.node.readings.processes import PROCESSES, Processes
from diagnostics.slurm.node.readings.units import UNITS, Unit, parse_units
from diagnostics.transport.commands import Call, Command, Output, Unreachable

Parsed = TypeVar("Parsed")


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
        """Its output as a record. That is kept, because each of a node's peers asks for it."""
        if (command, parse) not in self._parsed:
            self._parsed[command, parse] = parse(output) if (output := self.output(command)) else None
        parsed: Parsed | None = self._parsed[command, parse]
        return parsed

    @cached_property
    def _parsed(self) -> dict[tuple[Command, object], Any]:
        return {}

    def log(self, unit: str) -> Log:
        """Empty where it was not read: a missing line proves nothing."""
        output = self.outputs.get(LOG(unit=unit))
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

    @property
    def identity(self) -> Identity | None:
        return self.read(IDENTITY, Identity.parse)

    @property
    def made(self) -> Munged | None:
        return self.read(ENCODE, Munged.parse)

    @property
    def opened(self) -> Munged | None:
        """The controller's credential, as this host opened it."""
        return self.read(DECODE, Munged.parse)

    @property
    def units(self) -> Mapping[str, Unit]:
        return self.read(UNITS, parse_units) or {}

    @property
    def processes(self) -> Processes | None:
        return self.read(PROCESSES, Processes.parse)

    @property
    def slurmd(self) -> SlurmdStatus | None:
        return self.read(SLURMD_STATUS, SlurmdStatus.parse)

    @property
    def slurmd_answers(self) -> bool:
        return bool(self.slurmd and self.slurmd.answers)

    @property
    def files(self) -> ConfigFiles | None:
        return self.read(CONFIG_FILES, ConfigFiles.parse)

    @property
    def route(self) -> Route | None:
        return self.read(ROUTE, Route.parse)

    @property
    def is_heard(self) -> bool:
        """The controller accepts its requests."""
        return bool(self.route and self.route.answered)

    @property
    def authenticates(self) -> bool:
        """A credential got through, one way or the other."""
        return self.is_heard or bool(self.opened and self.opened.age is not None)


def read_all(hosts: Iterable[Host], command: Command, parse: Callable[[Output], Parsed]) -> list[Parsed]:
    """The records of those hosts on which the probe was read."""
    return [record for host in hosts if (record := host.read(command, parse)) is not None]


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
