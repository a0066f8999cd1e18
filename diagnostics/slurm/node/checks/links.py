"""InfiniBand and Ethernet ports against those of the node's peers. A port that is down everywhere is no fault."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from diagnostics.findings import Evidence
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, norm, usual
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import Command, Output
from diagnostics.words import listed

PORTS = Command(
    "node.links",
    r"""cd /sys/class || exit
    grep -sH . net/*/operstate net/*/speed net/*/mtu infiniband/*/ports/*/state infiniband/*/ports/*/rate; true""",
    label="/sys/class/net and infiniband",
)

_FILE = re.compile(r"^(?:net/([^/]+)|infiniband/([^/]+)/ports/(\d+))/(?:\w+/)?(\w+):(.*)", re.MULTILINE)
# Containers, virtual machines, tunnels and the BMC's own link come and go.
_VIRTUAL = re.compile(
    r"lo$|veth|docker|br-|virbr|vnet|tap|tun|wg|cali|cni|flannel|cilium|lx[cd]|podman|vxlan|kube|tailscale|usb|idrac"
    r"|enx|enp.*u\d"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Port:
    state: str
    rate_gb: float | None
    mtu: str | None

    @property
    def up(self) -> bool:
        return self.state in ("up", "unknown", "4: ACTIVE")  # some drivers never say more than "unknown"


def files_by_port(output: Output) -> dict[str, dict[str, str]]:
    """What `grep -H` found in each port's files. InfiniBand ports are named like mlx5_0:1."""
    ports: dict[str, dict[str, str]] = defaultdict(dict)
    for interface, adapter, port, file, text in _FILE.findall(output.stdout):
        if not _VIRTUAL.match(interface):
            ports[interface or f"{adapter}:{port}"][file] = text
    return dict(ports)


def _parse(output: Output) -> dict[str, Port]:
    ports = {}
    for name, files in files_by_port(output).items():
        gigabits, megabits = re.match(r"[\d.]+", files.get("rate", "")), files.get("speed", "")
        rate = float(gigabits[0]) if gigabits else int(megabits) / 1000 if megabits.isdecimal() else None
        ports[name] = Port(state=files.get("operstate") or files.get("state", ""), rate_gb=rate, mtu=files.get("mtu"))
    return ports


def _rule(case: Case) -> Iterator[Observation]:
    theirs = read_all(case.peers, PORTS, _parse)
    if (ours := case.host.read(PORTS, _parse)) is not None:
        source = f"/sys/class on {case.node.name}"
        yield from _check_down(ours, theirs, source)
        yield from _check_degraded(ours, theirs, source)


def _check_down(ours: Mapping[str, Port], theirs: Sequence[Mapping[str, Port]], source: str) -> Iterator[Observation]:
    up = {name for name, port in ours.items() if port.up}
    theirs_up = [{name for name, port in ports.items() if port.up} for ports in theirs]
    # With as many ports up as its peers, the node is only cabled or named differently.
    if not usual(len(names) > len(up) for names in theirs_up):
        return
    lost = sorted(name for name in set().union(*theirs_up) - up if usual(name in names for names in theirs_up))
    if lost:
        states = "\n".join(f"{name}: {ours[name].state if name in ours else 'no such port'}" for name in lost)
        wording = "down" if any(name in ours for name in lost) else "absent"
        yield Observation("node.link-down", wording, {"ports": listed(lost, 3)}, (Evidence(source, states),))


def _check_degraded(
    ours: Mapping[str, Port], theirs: Sequence[Mapping[str, Port]], source: str
) -> Iterator[Observation]:
    for name, port in sorted(ours.items()):
        others = [ports[name] for ports in theirs if name in ports and ports[name].up] if port.up else []
        rate, mtu = usual(other.rate_gb for other in others), norm(other.mtu for other in others)
        if rate and port.rate_gb and port.rate_gb < rate:
            values = {"port": name, "found": f"{port.rate_gb:g}", "usual": f"{rate:g}"}
            yield Observation(
                "node.link-degraded", "rate", values, (Evidence(source, f"{name}: {port.rate_gb:g} Gb/s"),)
            )
        elif mtu and port.mtu and port.mtu != mtu:
            values = {"port": name, "found": port.mtu, "usual": mtu}
            yield Observation("node.link-degraded", "mtu", values, (Evidence(source, f"{name}: MTU {port.mtu}"),))


LINKS = NodeCheck(
    subject="links", probes=lambda case: [PORTS()], rule=_rule, needed_for=(), asks_peers=True, needs_peers=True
)
