"""A host's copy of the configuration against the controller's."""

import re
from collections.abc import Iterator

from diagnostics.findings import Evidence, Resume, Severity, Step
from diagnostics.slurm.config.differences import Difference, compare
from diagnostics.slurm.config.lines import Line, read_lines
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.checks.hardware import check_resources
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import HERE, Observation, Role
from diagnostics.slurm.node.readings.config_files import CONFIG_FILES, FETCHED
from diagnostics.slurm.node.readings.connections import ROUTE
from diagnostics.transport.commands import Call
from diagnostics.words import listed

# Settings on which two daemons must agree to talk at all.
_VITAL = re.compile(r"(?i)Slurmctld(Host|Addr|Port)|Control|SlurmdPort|Auth(Type|Info)|CredType|SlurmUser|ClusterName")
_RESTART = Step("Restart slurmd.", "systemctl restart slurmd", HERE, "root")


def files_probe(control: Control) -> Call:
    return CONFIG_FILES(known=control.host.files.checksum if control.host.files else "0")


def check_copy(host: Host, control: Control, *, silent: bool = False, refused: bool = False) -> Iterator[Observation]:
    """A difference may explain why the host is `silent`, or why its registration is `refused`."""
    if not host.files or (control.configless and host.files.path in ("", FETCHED)):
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


def _difference(host: Host, control: Control, name: str) -> Difference | None:
    ours, theirs = control.host.files, host.files
    if not (ours and theirs and ours.beside(name) in ours.texts and theirs.beside(name) in theirs.texts):
        return None
    return compare(read_lines(ours.beside(name), ours.texts)[0], read_lines(theirs.beside(name), theirs.texts)[0])


def _restore(difference: Difference, control: Control, path: str) -> Step:
    return Step(
        f"Make {path} the same as on {control.host.name}.", difference.restore(control.name, path), HERE, "root"
    )


def _rule(case: Case) -> Iterator[Observation]:
    silent = case.node.silent or bool(case.host.route and not case.host.is_heard)
    refused = "INVALID_REG" in case.node.flags and not any(check_resources([case]))
    return check_copy(case.host, case.control, silent=silent, refused=refused)


CONFIGURATION = NodeCheck(
    subject="slurm.conf",
    probes=lambda case: [files_probe(case.control)],
    # Only the controller can say whether a copy that differs from its file is the one that it has loaded.
    follow_up=lambda case: [ROUTE()] if case.host.files and case.host.files.texts else [],
    rule=_rule,
)
