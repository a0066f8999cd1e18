"""Processes that cannot be killed, mounts that do not answer, and disks that are full."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from diagnostics.findings import Confidence, Evidence, Resume
from diagnostics.slurm.config.edits import redefine, roll_out
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.evidence import sections
from diagnostics.slurm.node.host import Case, Host
from diagnostics.slurm.node.logs import quote
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import Barrier
from diagnostics.words import listed

_ABSENT = "not mounted"


@dataclass(frozen=True, slots=True)
class DeadMount:
    path: str
    type: str
    source: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path} ({self.type}, from {self.source}): {self.problem}"


def mount_points(host: Host) -> list[str] | None:
    return host.read(probes.MOUNTS, lambda output: sections(output, 2)[0].split())


def check_storage(case: Case) -> Iterator[Observation]:
    yield from _check_stuck(case)
    yield from _check_fstab(case)
    yield from _check_spool(case)
    for disk in case.host.disks.values():
        values = {"path": disk.path, "setting": disk.setting}
        if "ro" in disk.options:
            mounted = Evidence(f"findmnt on {case.node.name}", f"{disk.path}: ro")
            yield Observation("node.disk-read-only", "measured", values, (mounted,))
            break
        if disk.lacks:
            evidence = (Evidence(f"stat -f on {case.node.name}", f"{disk.path}: no {disk.lacks} left"),)
            yield Observation("node.disk-full", disk.lacks, values, evidence)
            break  # they are usually one file system
    tmp, promised = case.host.disks.get("TmpFS"), case.node.tmp_disk_mb
    overridden = "config_overrides" in case.control.setting("SlurmdParameters").lower()
    if tmp and tmp.size_mb is not None and tmp.size_mb < promised and not overridden:
        sizes = {"path": tmp.path, "found": f"{tmp.size_mb:,}", "configured": f"{promised:,}"}
        evidence = (Evidence(f"stat -f on {case.node.name}", f"{tmp.path}: {tmp.size_mb} MiB"),)
        conf, names, steps = case.control.conf, [case.node.name], None
        if conf and case.node.name in conf.nodes:
            steps = roll_out(
                conf, redefine(conf, names, {"TmpDisk": tmp.size_mb * 98 // 100}), restart=True, nodes=names
            )
        yield Observation("node.low-tmp-disk", "measured", sizes, evidence, steps=steps)


def check_hung_login(case: Case) -> Iterator[Observation]:
    """sshd reads the account's key from its home, so the storage that holds a job can also keep drainbot out."""
    barrier = case.host.barrier
    if barrier and barrier.barrier is Barrier.LOGIN_HANGS and _job_ended(case):
        evidence = (Evidence("ssh", str(barrier)),)
        yield Observation("node.kill-task-failed", "login-hangs", {}, evidence, Resume.UNKNOWN, Confidence.POSSIBLE)


def _job_ended(case: Case) -> bool:
    return case.slow_to_complete or any(past.reason.startswith("Kill task") for past in case.reasons)


def _dead_mounts(host: Host) -> list[DeadMount]:
    text = host.read(probes.MOUNTS, lambda output: sections(output, 2)[1]) or ""
    return [DeadMount(*row) for row in re.findall(r"^(\S+) (\S+) (\S+) (.+)", text, re.MULTILINE)]


def _check_fstab(case: Case) -> Iterator[Observation]:
    """The entry may be one that nobody needs, so this only keeps the node from being called ready."""
    if absent := [mount for mount in _dead_mounts(case.host) if mount.problem == _ABSENT]:
        values = {"mounts": listed([mount.path for mount in absent], 3)}
        evidence = (quote(f"/etc/fstab on {case.node.name}", map(str, absent[:8])),)
        yield Observation("node.mount-missing", "fstab", values, evidence, Resume.UNKNOWN)


def _check_spool(case: Case) -> Iterator[Observation]:
    spool = case.host.disks.get("SlurmdSpoolDir")
    if not spool:
        return
    if "noexec" in spool.options:
        evidence = Evidence(f"findmnt on {case.node.name}", f"{spool.path}: noexec")
        yield Observation("node.spool-dir", "noexec", {"path": spool.path}, (evidence,))
    # slurmd makes it at start. A path with %n in it is only the probe's guess.
    elif spool.missing and case.host.slurmd_answers and spool.path == case.control.setting("SlurmdSpoolDir"):
        evidence = Evidence(f"stat on {case.node.name}", f"{spool.path}: No such file or directory")
        yield Observation("node.spool-dir", "missing", {"path": spool.path}, (evidence,), actions=("restart-slurmd",))


def _check_stuck(case: Case) -> Iterator[Observation]:
    host = case.host
    mounts = [mount for mount in _dead_mounts(host) if mount.problem != _ABSENT]
    blocked = [process for process in host.processes.notable if process.blocked] if host.processes else []
    # Waiting for a disk is normal. Outliving SIGKILL, or the end of one's job, is not.
    left_over = _job_ended(case) and case.node.base in ("IDLE", "DOWN")
    stuck = [each for each in blocked if each.killed or (left_over and each.user != "root" and each.seconds > 30)]
    evidence = []
    if shown := stuck or (blocked if mounts else []):
        evidence.append(quote(f"processes in state D on {host.name}", map(str, shown[:8])))
    if mounts:
        evidence.append(quote(f"stat -f on {host.name}", map(str, mounts[:8])))
    paths = sorted(mount.path for mount in mounts)
    values = {"mounts": listed(paths, 3), "path": paths[0]} if paths else {}
    if stuck and mounts:  # only root can see what a process waits for
        yield Observation("node.kill-task-failed", "storage", values, tuple(evidence), confidence=Confidence.LIKELY)
    elif stuck:
        yield Observation("node.kill-task-failed", "stuck", values, tuple(evidence), actions=("reboot",))
    elif mounts:
        yield Observation("node.hung-mount", "measured", values, tuple(evidence))
