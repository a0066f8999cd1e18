"""Reads how Slurm's daemons stand, before and after a restart or a reconfigure."""

import re
from dataclasses import dataclass
from datetime import datetime

from diagnostics.slurm.client.nodes import Node, parse_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config, release_of
from diagnostics.slurm.client.table import epoch
from diagnostics.threads import compute
from diagnostics.transport.commands import PATH, Command, Output, Transport

PING = Command("slurm.ping", "scontrol ping", label="scontrol ping", seconds=15)
UNIT = Command(
    "slurm.unit",
    """systemctl show -p LoadState,ActiveState,Result,InvocationID "$unit" || exit
started=$(systemctl show -p ExecMainStartTimestamp "$unit" | cut -d= -f2)
echo "Started=${started:+$(date -d "$started" +%s)}" """,
    {"unit": "slurmd|munge"},
    label="systemctl show",
)
# Slurm's commands parse their host's slurm.conf with the controller's own parser. Prints the file that slurmctld has
# loaded, if that is not the one at $path.
PARSE_CONF = Command(
    "slurm.parse-conf",
    """settings=$(scontrol show config) || exit
loaded=$(printf '%s\\n' "$settings" | sed -n 's/^SLURM_CONF *= //p')
[ "$(readlink -f "$loaded")" = "$(readlink -f "$path")" ] || echo "$loaded" """,
    {"path": PATH},
    label="scontrol show config",
)
_ALL_NODES = Command("slurm.all-nodes", "scontrol --all show node", label="scontrol show node", max_bytes=100_000_000)
_RPC_COUNTS = Command("slurm.rpc-counts", "sdiag", label="sdiag", max_bytes=10_000_000)


@dataclass(frozen=True, slots=True, kw_only=True)
class Unit:
    """A daemon as systemd shows it."""

    host: str
    load: str
    state: str
    result: str
    run: str  # systemd's id for this run of the daemon; empty unless it is active
    started: datetime | None


def parse_unit(host: str, output: Output) -> Unit:
    said = dict(line.partition("=")[::2] for line in output.stdout.splitlines())
    state = said.get("ActiveState", "unknown")
    return Unit(
        host=host,
        load=said.get("LoadState", "unknown"),
        state=state,
        result=said.get("Result", ""),
        run=said.get("InvocationID", said.get("Started", "")) if state == "active" else "",
        started=epoch(said.get("Started", "")),
    )


def no_controller_answers(ping: Output) -> bool:
    return " is DOWN" in ping.stdout and " is UP" not in ping.stdout


def restarts_itself(version: str) -> bool:
    """From 23.11 on, slurmctld starts afresh for a reconfigure."""
    return release_of(version) >= (23, 11)


async def read_settings(transport: Transport) -> dict[str, str]:
    [output] = await transport.run([RUNNING_CONFIG()])
    return parse_running_config(require(output))


async def read_generation(transport: Transport) -> tuple[int, int]:
    """What a reconfigure raises: slurmctld's start time from 23.11 on, and before that only its count of requests."""
    running, counts = await transport.run([RUNNING_CONFIG(), _RPC_COUNTS()])
    settings = parse_running_config(require(running))
    if restarts_itself(settings["SLURM_VERSION"]):
        return int(settings["BOOT_TIME"]), 0
    requests = re.search(r"REQUEST_RECONFIGURE .*? count:(\d+)", require(counts).stdout)
    return int(settings["BOOT_TIME"]), int(requests[1]) if requests else 0


async def read_all_nodes(transport: Transport) -> list[Node]:
    [listing] = await transport.run([_ALL_NODES()])
    return await compute(parse_nodes, require(listing))
