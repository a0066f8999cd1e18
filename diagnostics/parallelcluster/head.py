"""Recognises a ParallelCluster head node, and reads what it knows that Slurm does not."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Evidence, Unread
from diagnostics.parallelcluster.logs import LOG, LOG_NAMES, Line, parse_log
from diagnostics.parallelcluster.version import Version
from diagnostics.slurm.client.partitions import PARTITIONS, parse_partitions
from diagnostics.slurm.client.reservations import RESERVATIONS, parse_reservations
from diagnostics.transport.commands import Command, Output, Transport

HEARTBEAT_TIMEOUT = timedelta(seconds=300)  # past this, ParallelCluster itself launches nothing
_STATUS_TIMEOUT = timedelta(minutes=20)  # both daemons log it every minute, but pause while the fleet stops or starts
BLOCK_RESERVATION = "pcluster-cr-"  # how the name of an inactive Capacity Block's Slurm reservation begins

VERSION = Command(
    "pcluster.version",
    "[ ! -e /opt/parallelcluster/.bootstrapped ] || cat /opt/parallelcluster/.bootstrapped",
    label="ParallelCluster's version",
    seconds=5,
)
# Without TZ, as the logs are in the host's own zone. A setting that cannot be read has its default.
SETTINGS = Command(
    "pcluster.settings",
    """echo "host=$(uname -n)"; echo "now=$(env -u TZ date +%FT%T%z)"
    grep -hsE '^(stack_name|cfn_region|cfn_node_type|terminate_(down|drain)_nodes) *[=:]' \\
        /etc/parallelcluster/cfnconfig /etc/parallelcluster/slurm_plugin/parallelcluster_clustermgtd.conf; true""",
    label="ParallelCluster's settings",
)
HEARTBEAT = Command(
    "pcluster.heartbeat",
    "cat /opt/slurm/etc/pcluster/.slurm_plugin/clustermgtd_heartbeat",
    label="clustermgtd's heartbeat",
)
FLEET_FILE = Command(
    "pcluster.fleet-file", "cat /opt/parallelcluster/shared/computefleet-status.json", label="computefleet-status.json"
)
HEAD_CONFIG = Command(
    "pcluster.config", "cat /opt/parallelcluster/shared/cluster-config.yaml", label="cluster-config.yaml"
)

_STATUS = re.compile(r"Current compute fleet status: ([A-Z_]+)$")


@dataclass(frozen=True, slots=True)
class Fleet:
    status: str  # RUNNING, STOPPED, PROTECTED ...
    since: datetime | None  # at the latest
    evidence: Evidence


@dataclass(frozen=True, slots=True, kw_only=True)
class Head:
    version: Version
    now: datetime  # by the head node's own clock and in its zone
    host: str | None = None
    cluster: str | None = None
    region: str | None = None
    is_login_node: bool = False
    terminates_down: bool = True
    terminates_drained: bool = True
    heartbeat: datetime | None = None  # None: not read
    fleet: Fleet | None = None  # None: not read
    inactive_partitions: frozenset[str] = frozenset()
    blocks: Mapping[str, str] = field(default_factory=dict)  # node: the id of its Capacity Block, which is not active
    errors: tuple[Line, ...] = ()  # oldest first
    unread: tuple[Unread, ...] = ()

    @property
    def manager_silent(self) -> bool:
        return self.heartbeat is not None and self.now - self.heartbeat > HEARTBEAT_TIMEOUT

    @property
    def values(self) -> dict[str, object]:
        """For the holes in a cause's commands."""
        return {"head": None if self.is_login_node else self.host, "cluster": self.cluster, "region": self.region}


async def read_version(transport: Transport) -> Version | None:
    """None on any other kind of host. Raises CannotAnswer if that is not known."""
    [output] = await transport.run([VERSION()])
    if not output.ok:
        raise CannotAnswer(f"{output.source} could not be read: {output.why}.")
    match = re.search(r"\d{1,3}\.\d{1,3}\.\d{1,3}", output.stdout)
    return Version.parse(match[0]) if match else None


async def read_head(transport: Transport, version: Version) -> Head:
    calls = [
        SETTINGS(),
        HEARTBEAT(),
        FLEET_FILE(),
        PARTITIONS(),
        RESERVATIONS(),
        *(LOG(name=name) for name in LOG_NAMES),
    ]
    settings, heartbeat, fleet_file, partitions, blocks, *logs = await transport.run(calls)
    setting = dict(re.findall(r"^(\w+) *[=:] *(\S+)", settings.stdout, re.MULTILINE))
    now = _time(setting.get("now", "")) or settings.at
    lines = [parse_log(name, log, now.tzinfo) for name, log in zip(LOG_NAMES, logs, strict=True)]
    beat = _time(heartbeat.stdout)
    fleet = _logged_fleet(lines, now) or _filed_fleet(fleet_file)

    unread = [output.unread() for output in (settings, partitions, blocks) if not output.ok]
    unread += [Unread(f"the {name} log", log.why) for name, log in zip(LOG_NAMES, logs, strict=True) if not log.ok]
    if not beat:
        unread.append(Unread(heartbeat.source, "it holds no time" if heartbeat.ok else heartbeat.why))
    if not fleet:
        unread.append(Unread("the compute fleet's status", "no daemon has logged it lately"))
    return Head(
        version=version,
        now=now,
        host=setting.get("host"),
        cluster=setting.get("stack_name"),
        region=setting.get("cfn_region"),
        is_login_node=setting.get("cfn_node_type") == "LoginNode",
        terminates_down=_is_on(setting.get("terminate_down_nodes", "")),
        terminates_drained=_is_on(setting.get("terminate_drain_nodes", "")),
        heartbeat=beat,
        fleet=fleet,
        inactive_partitions=frozenset(
            name for name, row in parse_partitions(partitions).items() if row.state == "INACTIVE"
        ),
        blocks=_blocks(blocks),
        errors=tuple(sorted((line for log in lines for line in log if line.level != "INFO"), key=lambda line: line.at)),
        unread=tuple(unread),
    )


def _blocks(reservations: Output) -> dict[str, str]:
    return {
        node: name.removeprefix("pcluster-")
        for name, reservation in parse_reservations(reservations).items()
        if name.startswith(BLOCK_RESERVATION)
        for node in hostlist.expand(reservation.hosts)
    }


def _logged_fleet(logs: Sequence[Sequence[Line]], now: datetime) -> Fleet | None:
    reports = [(line, match[1]) for log in logs for line in log if (match := _STATUS.search(line.text))]
    reports = sorted(reports, key=lambda report: report[0].at)[::-1]  # within a second, the later line counts
    if not reports or now - reports[0][0].at > _STATUS_TIMEOUT:
        return None
    latest, status = reports[0]
    since = latest.at
    for line, earlier in reports:
        if earlier != status:
            break
        since = line.at
    return Fleet(status, since, latest.evidence)


def _filed_fleet(output: Output) -> Fleet | None:
    """The file is written as a stop or start begins, and never after: STARTING may by now be RUNNING or PROTECTED."""
    try:
        stored = json.loads(output.stdout)
        status, since = str(stored["status"]), _time(str(stored.get("lastStatusUpdatedTime")))
    except (ValueError, TypeError, KeyError):
        return None
    if status in ("STARTING", "UNKNOWN"):
        return None
    return Fleet("STOPPED" if status == "STOPPING" else status, since, Evidence(output.source, f"status: {status}"))


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return time if time.tzinfo else None


def _is_on(value: str) -> bool:
    return value.lower() not in ("false", "no", "off", "0")
