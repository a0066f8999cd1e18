"""What the evidence from the controller's host says of slurmctld."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Finding
from diagnostics.slurm.config.names import check_names
from diagnostics.slurm.node.checks.disks import disks_of
from diagnostics.slurm.node.checks.munge import check_key_and_clock
from diagnostics.slurm.node.checks.munged import check_munged
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import deepest
from diagnostics.transport.commands import Barrier

_FATAL_CAUSES = ("config.invalid", "config.unknown-node", "controller.state-dir", "accounting.unreachable")


def explain_controller(control: Control, dissenters: Sequence[Host], *, asked: bool) -> list[Finding]:
    """Faults of a controller that answers. `dissenters` agree with each other on MUNGE, and not with it."""
    is_loaded = control.via is None and not control.has_unloaded_edits  # then Slurm itself has accepted the file
    found = [] if is_loaded else list(_check_file(control))
    if asked and not found and control.has_unloaded_edits and control.host.name == control.name:
        evidence = (Evidence(f"scontrol show config on {control.name}", "HASH_VAL = Different"),)
        found.append(Observation("config.mismatch", "unloaded", evidence=evidence))
    findings = [seen.finding([control.name]) for seen in found]
    if asked and dissenters:
        names = [host.name for host in dissenters]
        disputes = check_key_and_clock(dissenters[0], control)
        findings += [replace(seen.finding(names), subjects=(control.name,)) for seen in disputes]
    return findings


def _check_file(control: Control) -> Iterator[Observation]:
    """Mistakes in the controller's slurm.conf, which a running slurmctld has yet to read."""
    for finding in check_names(control.conf) if control.conf else ():
        yield Observation.of(finding)


def check_controller(host: Host, control: Control) -> Iterator[Observation]:
    if control.uses_munge and host.outputs:
        yield from check_munged(host)
    if host.runs("slurmctld"):
        return
    measured = list(_check_file(control))
    disk, user = disks_of(host).get("StateSaveLocation"), host.identity.slurm_user if host.identity else "root"
    if disk:
        closed = disk.owner and not disk.mode & (0o200 if disk.owner == user else 0o022) and user != "root"
        if wording := "missing" if disk.missing else "full" if disk.lacks else "closed" if closed else "":
            seen = f"{disk.path} belongs to {disk.owner}, mode {disk.mode:o}" if closed else f"{disk.path} is {wording}"
            values = {"path": disk.path, "user": user, "owner": f"{user}:"}
            measured.append(
                Observation("controller.state-dir", wording, values, (Evidence(f"stat on {host.name}", seen),))
            )
    yield from measured
    log = host.last_run("slurmctld").matching("fatal")
    if not measured and (found := deepest(log.text, log.source, _FATAL_CAUSES)):
        values = {"controller": host.name}
        yield Observation(found.cause, "", values, log.evidence(), confidence=Confidence.LIKELY)


def why_silent(host: Host, control: Control, *, alone: bool) -> Observation:
    """What can be said of the daemon itself. `alone`: no other host could be asked for a second opinion."""
    down = Observation("controller.unreachable", values={"controller": control.name})
    unit = host.units.get("slurmctld")
    if host.runs("slurmctld") is False:
        evidence = (Evidence(f"systemctl on {host.name}", str(unit)),) if unit else ()
        return replace(
            down, wording="stopped", evidence=evidence + host.last_run("slurmctld").matching("fatal").evidence()
        )
    if host.runs("slurmctld"):
        return replace(down, wording="mute", confidence=Confidence.LIKELY)
    off = host.barrier and host.barrier.barrier is Barrier.NO_ANSWER
    confidence = Confidence.POSSIBLE if alone else Confidence.LIKELY
    return replace(down, wording="off" if off else "unseen", confidence=confidence)
