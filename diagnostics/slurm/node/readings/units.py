"""The state of the systemd units that a node needs."""

import re
from dataclasses import dataclass
from datetime import datetime

from diagnostics.slurm.node.readings.text import pairs
from diagnostics.transport.commands import Command, Output

# A unit that is not installed costs systemd several times as much to look up as one that is.
UNITS = Command(
    "node.units",
    r"""[ -d /run/systemd/system ] || exit 0
    for unit in slurmctld slurmdbd chrony chronyd ntp ntpd ntpsec systemd-timesyncd nvidia-fabricmanager; do
      for folder in /etc/systemd/system* /run/systemd/* /usr/local/lib/systemd/system /usr/lib/systemd/system \
        /lib/systemd/system; do [ -e "$folder/$unit.service" ] && set -- "$@" "$unit" && break; done
    done
    systemctl show -p Id,LoadState,ActiveState,Result,User,InactiveExitTimestamp slurmd munge "$@" """,
    label="systemctl show",
)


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
