"""Whether a node has the memory, CPUs and GRES that the controller's configuration gives it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from diagnostics.findings import Finding
from diagnostics.slurm.client.slurmd import SLURMD_HARDWARE
from diagnostics.slurm.config.gres import GresConf, check_gres, parse_gres_conf
from diagnostics.slurm.config.hardware import Hardware, check_hardware, parse_hardware
from diagnostics.slurm.config.slurm_conf import SlurmConf, parse_slurm_conf
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.config_files import FETCHED

_LOADED = "the controller's running configuration"


def hardware_of(host: Host) -> Hardware | None:
    return next(iter((host.read(SLURMD_HARDWARE, lambda output: parse_hardware(output.stdout)) or {}).values()), None)


def check_resources(cases: Sequence[Case]) -> Iterator[tuple[str, Observation]]:
    """Memory, CPUs and GRES, for all the nodes together, as those that share a line share its correction."""
    found = {case.node.name: hardware for case in cases if (hardware := hardware_of(case.host))}
    working = {name for case in cases for name in case.working_siblings}
    yield from _against_both(
        cases, lambda conf, names: check_hardware(conf, {n: found[n] for n in names if n in found}, working)
    )
    alike: dict[tuple[str, frozenset[str]], list[Case]] = defaultdict(list)
    for case in cases:
        if case.host.files and case.host.files.path and case.node.gres:
            alike[case.host.files.checksum, case.host.files.devices].append(case)
    for (_, devices), group in alike.items():
        gres, accepted = (
            _gres_conf(group[0]),
            {case.node.name for case in group if "INVALID_REG" not in case.node.flags},
        )
        for name, seen in _against_both(group, partial(_check_gres, gres, devices)):
            if "node.gres-count" not in (seen.cause, seen.alias) or name not in accepted:  # Slurm's count outranks ours
                yield name, seen


def _gres_conf(case: Case) -> GresConf:
    """As the node reads it, at the place where it is edited."""
    served = bool(case.host.files and case.host.files.path == FETCHED and case.control.conf)
    files = case.control.host.files if served else case.control.files_of(case.host)
    assert files
    path = files.beside("gres.conf")
    return replace(parse_gres_conf(path, {path: "", **files.texts}), served=served)


def _check_gres(gres: GresConf, devices: Collection[str], conf: SlurmConf, names: Collection[str]) -> list[Finding]:
    return check_gres(conf, gres, names, devices)


def _against_both(
    cases: Sequence[Case], check: Callable[[SlurmConf, Collection[str]], list[Finding]]
) -> Iterator[tuple[str, Observation]]:
    """What the controller has loaded decides whether there is a fault, and its file gives the line to correct."""
    if not cases:
        return
    conf = cases[0].control.conf
    loaded = check(_loaded_conf(cases), [case.node.name for case in cases])
    in_file = check(conf, sorted({name for finding in loaded for name in finding.subjects})) if conf and loaded else []
    for finding in loaded:
        for name in finding.subjects:
            if same := next((each for each in in_file if each.cause == finding.cause and name in each.subjects), None):
                yield name, Observation.of(same)
            elif conf and name in conf.nodes:
                values = {"controller": conf.controller}
                yield (
                    name,
                    Observation(
                        "node.invalid-registration", "not-loaded", values, finding.evidence, alias=finding.cause
                    ),
                )
            else:
                yield name, Observation.of(finding)


def _loaded_conf(cases: Sequence[Case]) -> SlurmConf:
    control = cases[0].control
    lines = [f"SlurmctldHost={control.name}"]
    lines += [f"{key}={control.setting(key)}" for key in ("SlurmdParameters", "SlurmctldParameters")]
    lines += [
        f"NodeName={node.name} Sockets={node.sockets} CoresPerSocket={node.cores_per_socket}"
        f" ThreadsPerCore={node.threads_per_core} RealMemory={node.memory_mb}"
        + (f" Gres={node.gres}" if node.gres else "")
        + (" State=CLOUD" if "CLOUD" in node.flags else "")
        for node in (case.node for case in cases)
    ]
    return parse_slurm_conf(_LOADED, {_LOADED: "\n".join(lines)})


HARDWARE = NodeCheck(
    subject="hardware",
    probes=lambda case: [SLURMD_HARDWARE()],
    joint_rule=check_resources,
    needed_for={"node.low-memory", "node.cpu-topology"},
)
