"""A node's configuration against the controller's, and the controller's against the node's hardware."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from diagnostics.findings import Evidence, Finding, Resume, Severity, Step
from diagnostics.slurm.config.differences import Difference, compare
from diagnostics.slurm.config.gres import GresConf, check_gres, parse_gres_conf
from diagnostics.slurm.config.hardware import Hardware, check_hardware, parse_hardware
from diagnostics.slurm.config.lines import Line, read_lines
from diagnostics.slurm.config.slurm_conf import SlurmConf, parse_slurm_conf
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.host import Case, Control, Host
from diagnostics.slurm.node.observation import HERE, Observation, Role
from diagnostics.words import listed

# Settings on which two daemons must agree to talk at all.
_VITAL = re.compile(r"(?i)Slurmctld(Host|Addr|Port)|Control|SlurmdPort|Auth(Type|Info)|CredType|SlurmUser|ClusterName")
_RESTART = Step("Restart slurmd.", "systemctl restart slurmd", HERE, "root")
_FETCHED = "/run/slurm/conf/slurm.conf"
_LOADED = "the controller's running configuration"


def check_copy(host: Host, control: Control, *, silent: bool = False, refused: bool = False) -> Iterator[Observation]:
    """A difference may explain why the host is `silent`, or why its registration is `refused`."""
    if not host.files or (control.configless and host.files.path in ("", _FETCHED)):
        return
    values = {"controller": control.name, "path": control.conf.path if control.conf else "/etc/slurm/slurm.conf"}
    evidence: tuple[Evidence, ...]
    if not host.files.path and not host.is_heard and not host.slurmd_answers:
        evidence = (Evidence(f"files on {host.name}", "no slurm.conf in any usual place"),)
        yield Observation(
            "config.not-found", "absent", values | {"source": f"{control.name}:{values['path']}"}, evidence
        )
        return
    same = host.route.same_conf if host.route else None
    if same or (same is None and control.has_unloaded_edits):  # it is the controller's file that has moved on
        return
    meant = "NO_CONF_HASH" in control.setting("DebugFlags").upper()
    if difference := _difference(host, control, "slurm.conf"):
        values["keys"] = listed(difference.keys, 4)
        evidence = difference.evidence(control.host.name, host.name)
        steps = (_restore(difference, control, host.files.path), _RESTART)
        if any((silent and _VITAL.match(key)) or (refused and key.lower() == "nodename") for key in difference.keys):
            yield Observation("config.mismatch", "vital", values, evidence, severity=Severity.FAULT, steps=steps)
        elif not meant:
            yield Observation(
                "config.mismatch", "lines", values, evidence, Resume.UNKNOWN, steps=steps, role=Role.ASIDE
            )
    elif same is False and not control.conf and not meant:
        evidence = (Evidence(f"scontrol show config on {host.name}", "HASH_VAL = Different"),)
        yield Observation("config.mismatch", "hash", values, evidence, Resume.UNKNOWN, role=Role.ASIDE)


def restore_steps(case: Case, name: str = "") -> tuple[Step, ...] | None:
    """Steps that undo what this node alone has changed in the named file, or else in any."""
    for each in [name] if name else ["slurm.conf", "cgroup.conf", "gres.conf"]:
        if case.host.files and (difference := _difference(case.host, case.control, each)):
            return _restore(difference, case.control, case.host.files.beside(each)), _RESTART
    return None


def changed_lines(case: Case) -> list[Line]:
    """The lines of the node's slurm.conf that the controller's lacks."""
    difference = _difference(case.host, case.control, "slurm.conf")
    return list(difference.extra) if difference else []


def hardware_of(host: Host) -> Hardware | None:
    return next(iter((host.read(probes.HARDWARE, lambda output: parse_hardware(output.stdout)) or {}).values()), None)


def check_promises(cases: Sequence[Case], working: Collection[str]) -> Iterator[tuple[str, Observation]]:
    """Memory, CPUs and GRES, for all the nodes together, as those that share a line share its correction."""
    found = {case.node.name: hardware for case in cases if (hardware := hardware_of(case.host))}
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
    served = bool(case.host.files and case.host.files.path == _FETCHED and case.control.conf)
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


def _difference(host: Host, control: Control, name: str) -> Difference | None:
    ours, theirs = control.host.files, host.files
    if not (ours and theirs and ours.beside(name) in ours.texts and theirs.beside(name) in theirs.texts):
        return None
    return compare(read_lines(ours.beside(name), ours.texts)[0], read_lines(theirs.beside(name), theirs.texts)[0])


def _restore(difference: Difference, control: Control, path: str) -> Step:
    return Step(
        f"Make {path} the same as on {control.host.name}.", difference.restore(control.name, path), HERE, "root"
    )
