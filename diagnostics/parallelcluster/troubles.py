"""What the head node's evidence says of the fleet, and of each node. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache

from diagnostics.causes import cause
from diagnostics.findings import Evidence, Finding, Resume
from diagnostics.parallelcluster.head import Head
from diagnostics.parallelcluster.logs import Line
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.words import age, moment

STOPPED = "pcluster.fleet-stopped"
PROTECTED = "pcluster.protected-mode"
MANAGER_DOWN = "pcluster.clustermgtd-down"
BLOCK_INACTIVE = "pcluster.capacity-block-inactive"
_BOOTSTRAP = "pcluster.bootstrap-failed"
_LAUNCH = "pcluster.launch-failed"
_LAUNCH_CAUSES = ("pcluster.quota", "pcluster.insufficient-capacity", "pcluster.reservation-ended")

_NAME = re.compile(r"(?P<resource>.+-(st|dy)-.+-)[0-9]+")
_LOG_WINDOW = timedelta(minutes=15)  # how long before a node went out a line may still be about it
_PATIENCE = {"STOP_REQUESTED": 5, "START_REQUESTED": 5, "STOPPING": 20, "STARTING": 20}  # minutes


@dataclass(frozen=True, slots=True)
class Trouble:
    """Nodes with equal troubles share a finding, which shows the evidence of the first."""

    cause: str
    wording: str = "node"
    values: tuple[tuple[str, str], ...] = ()
    evidence: tuple[Evidence, ...] = field(default=(), compare=False)

    def finding(self, head: Head, names: Sequence[str] = ()) -> Finding:
        values = head.values | dict(self.values)
        resume = Resume.WILL_FAIL if names and self.wording != "draining" else None
        return cause(self.cause).finding(names, self.wording, values, evidence=self.evidence, resume=resume)


def has_managed_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def fleet_troubles(head: Head) -> list[Trouble]:
    """Worst first."""
    troubles, fleet = [], head.fleet
    if head.heartbeat and head.manager_silent:
        beat = Evidence("clustermgtd's last heartbeat", moment(head.heartbeat))
        silence = (("age", age(head.now - head.heartbeat)),)
        errors = [line for line in head.errors if line.log == "clustermgtd" and line.at >= head.heartbeat]
        troubles.append(Trouble(MANAGER_DOWN, "fleet", silence, (beat, *_last(errors, 2))))
    if not fleet:
        return troubles
    waited = head.now - (fleet.since or head.now)
    if fleet.status == "PROTECTED":
        failures = [line for line in head.errors if "Node bootstrap error" in line.text]
        troubles.append(Trouble(PROTECTED, "fleet", evidence=(fleet.evidence, *_last(failures, 3))))
    elif fleet.status in _PATIENCE and waited > timedelta(minutes=_PATIENCE[fleet.status]):
        values = (("status", fleet.status), ("age", age(waited)))
        troubles.append(Trouble("pcluster.fleet-request-stuck", "fleet", values, (fleet.evidence,)))
    elif fleet.status in ("STOPPED", "STOPPING"):
        troubles.append(Trouble(STOPPED, "fleet", evidence=(fleet.evidence,)))
    return troubles


def group(nodes: Iterable[Node], head: Head) -> dict[Trouble, list[Node]]:
    """The nodes whose deepest cause lies with ParallelCluster, by that cause."""
    fleet = {trouble.cause: trouble for trouble in fleet_troubles(head)}
    groups: defaultdict[Trouble, list[Node]] = defaultdict(list)
    for node in nodes:
        if _is_managed(node) and (trouble := _shared_trouble(node, head, fleet) or _own_trouble(node, head)):
            groups[trouble].append(node)
    return groups


def doom(node: Node, head: Head) -> Trouble | None:
    """What clustermgtd will do to a node that something else took out."""
    if not _is_managed(node) or node.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"}:
        return None
    drain = "DRAIN" in node.flags and head.terminates_drained
    if node.base == "DOWN" and head.terminates_down:
        return Trouble("pcluster.instance-doomed", "out")
    return Trouble("pcluster.instance-doomed", "draining" if node.busy else "out") if drain else None


def _is_managed(node: Node) -> bool:
    """A cluster can also hold nodes of the site's own, which ParallelCluster leaves alone."""
    return has_managed_name(node.name) or _reason_cause(node).startswith("pcluster.")


def _reason_cause(node: Node) -> str:
    """Empty with no reason."""
    recognised = recognise_reason(node.reason)
    return recognised[0].id if recognised else "unknown" if node.reason else ""


def _shared_trouble(node: Node, head: Head, fleet: dict[str, Trouble]) -> Trouble | None:
    """What would keep the node from launching, whatever its own history."""
    if block := head.blocks.get(node.name):
        evidence = Evidence("scontrol show reservation", f"pcluster-{block}")
        return Trouble(BLOCK_INACTIVE, values=(("id", block),), evidence=(evidence,))
    stated = _reason_cause(node)
    if not (node.flags & {"POWERED_DOWN", "POWERING_DOWN"} or (node.out and stated.startswith("pcluster."))):
        return None
    inactive = bool(node.partitions) and head.inactive_partitions.issuperset(node.partitions)
    if STOPPED in fleet:
        return fleet[STOPPED]
    if PROTECTED in fleet and (inactive or stated == "pcluster.inactive-partition"):
        return fleet[PROTECTED]
    if inactive:
        return Trouble("pcluster.inactive-partition", evidence=(Evidence("sinfo", "the partition is inactive"),))
    return fleet.get(MANAGER_DOWN)


def _own_trouble(node: Node, head: Head) -> Trouble | None:
    if not (node.out or "POWERING_DOWN" in node.flags):
        return None  # whatever reason it still carries is history
    stated = _reason_cause(node)
    launching = stated in (_LAUNCH, *_LAUNCH_CAUSES)
    if launching or stated in cause(_BOOTSTRAP).symptoms:
        for line in _lines_about(node, head, with_kin=launching):
            logged = _cause_of(line)
            if logged == _BOOTSTRAP and not launching:
                return Trouble(logged, evidence=(line.evidence,))
            if logged != _BOOTSTRAP and stated.startswith("pcluster."):
                # The code in a reason can mask EC2's real error, so the log has the last word if it names one.
                return Trouble(stated if launching and logged == _LAUNCH else logged, evidence=(line.evidence,))
    return Trouble(stated) if stated.startswith("pcluster.") else None


def _lines_about(node: Node, head: Head, with_kin: bool) -> Iterable[Line]:
    """Newest first: its bootstrap errors and failed launches, and `with_kin` those launches of its compute resource."""
    match = _NAME.fullmatch(node.name)
    launched = rf"'{re.escape(match['resource'])}[0-9]+'" if match and with_kin else f"'{re.escape(node.name)}'"
    start = (node.since or head.now) - _LOG_WINDOW
    for line in reversed(head.errors):
        if line.at < start:
            return
        bootstrap = f" {node.name}(" in line.text and "Node bootstrap error" in line.text
        if bootstrap or ("exception when launching instances" in line.text and re.search(launched, line.text)):
            yield line


@lru_cache(maxsize=1024)
def _cause_of(line: Line) -> str:
    from diagnostics.signatures.scan import scan  # slow to import, and a plain Slurm cluster never needs it

    if "Node bootstrap error" in line.text:
        return _BOOTSTRAP
    found = {finding.cause for finding in scan(line.text, line.log)}
    if "pcluster.expired-reservation" in found:  # at a launch, that is not the CLI's fault
        return "pcluster.reservation-ended"
    return next((known for known in _LAUNCH_CAUSES if known in found), _LAUNCH)


def _last(lines: Sequence[Line], most: int) -> tuple[Evidence, ...]:
    return tuple(line.evidence for line in lines[-most:])
