"""Whether the configuration on disk is safe to load. A bad one can kill slurmctld, or stop it from starting again."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from diagnostics import hostlist
from diagnostics.slurm.client.daemons import PARSE_CONF, read_all_nodes, restarts_itself
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.config.differences import compare
from diagnostics.slurm.config.names import check_names
from diagnostics.slurm.config.slurm_conf import SlurmConf
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES
from diagnostics.slurm.node.visits import enter_node, read_control
from diagnostics.transport.commands import Output, Transport
from diagnostics.words import count, listed

MOST_NODES = 256  # that are logged in to; a larger cluster is sampled evenly


@dataclass(frozen=True, slots=True)
class Readiness:
    summary: str = "not inspected"
    checksum: str = ""  # of the controller's files
    refusal: str = ""


async def inspect_configuration(transport: Transport) -> Readiness:
    control, login, answer = await read_control(transport)
    require(answer)
    if control.barrier or not (control.host.files and control.conf):
        return Readiness(refusal=_unread([Host(control.name, control.host.outputs, control.barrier)]))
    checksum = control.host.files.checksum
    nodes = await read_all_nodes(transport)
    [parsed] = await transport.run([PARSE_CONF(path=control.conf.path)], control.via)
    if fault := next(_faults(control, control.conf, parsed, nodes), ""):
        return Readiness(refusal=fault)

    up = [node for node in nodes if node.awake and not node.silent]
    sample = up[:: -(-len(up) // MOST_NODES) or 1]
    entered = await asyncio.gather(*(enter_node(transport, n, [CONFIG_FILES(known=checksum)]) for n in sample))
    hosts = [host for host, _ in entered]
    # Without a copy of its own, a host of a configless cluster is sent the controller's.
    hosts = [host for host in [login, *hosts] if not control.configless or _has_own_copy(host)]
    compared = count(len(sample), "node") + (f" of {len(up):,}" if len(sample) < len(up) else "")
    where = "is sent to the nodes" if control.configless else f"is the same on {compared}"
    summary = f"{control.conf.path} on {control.name} parses, and {where}"
    return Readiness(summary, checksum, _disagreement(control, control.conf, hosts))


def _faults(control: Control, conf: SlurmConf, parsed: Output, nodes: Sequence[Node]) -> Iterator[str]:
    broken = f"the configuration on {control.name} is broken, and loading it could stop slurmctld"
    if conf.unread_includes:
        yield f"{listed(conf.unread_includes)}, which slurm.conf includes, cannot be read on {control.name}"
    if not parsed.ok:
        yield f"Slurm's commands fail on {control.name}, so its configuration may be broken ({parsed.why})"
    if loaded := parsed.stdout.strip():
        yield f"slurmctld loads {loaded}, and I found {conf.path}; set SLURM_CONF for the account on {control.name}"
    for finding in check_names(conf):
        yield f"{broken}. {finding.summary.removesuffix('.')}"
    if not restarts_itself(control.setting("SLURM_VERSION")) and _changes_nodes(control, conf, nodes):
        yield "slurm.conf adds or removes nodes, so on this Slurm a reconfigure would kill slurmctld; restart it"


def _changes_nodes(control: Control, conf: SlurmConf, nodes: Sequence[Node]) -> bool:
    """scontrol hides future nodes and may hide cloud nodes, so additions show only in the count."""
    if any(node.name not in conf.nodes for node in nodes if not node.flags & {"DYNAMIC_NORM", "DYNAMIC_FUTURE"}):
        return True
    stated = conf.setting("maxnodecount")
    room = max(len(conf.nodes), int(stated) if stated.isdecimal() else 0)
    return control.setting("MaxNodeCount", str(room)) != str(room)


def _has_own_copy(host: Host) -> bool:
    return bool(host.files and host.files.path and not host.files.path.startswith("/run/"))


def _disagreement(control: Control, conf: SlurmConf, hosts: Sequence[Host]) -> str:
    copies = {host.name: files.conf if (files := control.files_of(host)) else None for host in hosts}
    differences = {name: found for name, copy in copies.items() if copy and (found := compare(conf.lines, copy.lines))}
    if differences:
        keys = list(dict.fromkeys(key for difference in differences.values() for key in difference.keys))
        names = hostlist.brief(differences)
        return f"slurm.conf differs between {control.name} and {names}, in {listed(keys)}; make the copies the same"
    unread = [host for host in hosts if not copies[host.name]]
    return _unread(unread) if unread else ""


def _unread(hosts: Sequence[Host]) -> str:
    first = hosts[0]
    failed = (output.why for call, output in first.outputs.items() if call.command is CONFIG_FILES and not output.ok)
    why = str(first.barrier or next(failed, "no readable copy is in any usual place")).removesuffix(".")
    return f"slurm.conf cannot be read on {hostlist.brief(host.name for host in hosts)}, so it may not be safe ({why})"
