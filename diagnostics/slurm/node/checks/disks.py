"""The disks under slurmd's spool directory and TmpFS."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from diagnostics.findings import Evidence, Unread
from diagnostics.slurm.config.edits import redefine, roll_out
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.transport.commands import Command, Output

FREE_SPACE = Command(
    "node.disks",
    rf"""{READ_CONF}
    for key in $keys; do
      case $key in
        SlurmdSpoolDir) setting slurmdspooldir /var/spool/slurmd ;;
        TmpFS) setting tmpfs /tmp ;;
        StateSaveLocation) setting statesavelocation ;;
      esac
      path=$value
      case $path in *%*) path=$(echo "$path" | sed "s/%[nh]/$(uname -n | cut -d. -f1)/g") ;; esac
      [ -z "$path" ] || echo "$key $path" $(stat -L -c '%U %a' "$path" 2>&1 && stat -f -c '%S %b %a %c %d' "$path" &&
        for top in '' $(findmnt -n -o OPTIONS -T "$path"); do :; done &&
        for option in ro noexec; do case ,$top, in *,$option,*) echo $option ;; esac; done)
    done""",
    {"keys": "SlurmdSpoolDir TmpFS|StateSaveLocation"},
    label="free space",
    seconds=10,
)

_DRAINS_FOR = {"SlurmdSpoolDir": "node.disk-full", "TmpFS": "node.low-tmp-disk"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Disk:
    setting: str
    path: str
    error: str = ""  # what stat printed in place of its figures
    owner: str = ""
    mode: int = 0
    size_mb: int | None = None
    options: tuple[str, ...] = ()  # of "ro" and "noexec", those that it is mounted with
    lacks: str = ""  # "space" or "inodes"

    @property
    def missing(self) -> bool:
        return "No such file" in self.error


def _parse(output: Output) -> dict[str, Disk]:
    disks = {}
    for setting, path, rest in re.findall(r"^(\w+) (\S+) (.*)", output.stdout, re.MULTILINE):
        if not (match := re.fullmatch(r"(\S+) ([0-7]+) (\d+) (\d+) (\d+) (\d+) (\d+)([\w ]*)", rest)):
            disks[setting] = Disk(setting=setting, path=path, error=rest)
            continue
        block, blocks, free, inodes, free_inodes = map(int, match.groups()[2:7])
        disks[setting] = Disk(
            setting=setting,
            path=path,
            owner=match[1],
            mode=int(match[2], 8),
            size_mb=blocks * block // 2**20,
            options=tuple(match[8].split()),
            lacks=shortage(block, blocks, free, inodes, free_inodes),
        )
    return disks


def shortage(block_bytes: int, blocks: int, free: int, inodes: int, free_inodes: int) -> str:
    """What a file system has run out of, by the figures of `stat -f`: "space", "inodes" or nothing."""
    if free * block_bytes < 2**20 and free * 100 < blocks:
        return "space"
    return "inodes" if inodes and not free_inodes else ""


def disks_of(host: Host) -> Mapping[str, Disk]:
    return host.read(FREE_SPACE, _parse) or {}


def _rule(case: Case) -> Iterator[Observation | Unread]:
    yield from _unmeasured(case)
    yield from _check_spool(case)
    for disk in disks_of(case.host).values():
        values = {"path": disk.path, "setting": disk.setting}
        if "ro" in disk.options:
            mounted = Evidence(f"findmnt on {case.node.name}", f"{disk.path}: ro")
            yield Observation("node.disk-read-only", "measured", values, (mounted,))
            break
        if disk.lacks:
            evidence = (Evidence(f"stat -f on {case.node.name}", f"{disk.path}: no {disk.lacks} left"),)
            yield Observation("node.disk-full", disk.lacks, values, evidence)
            break  # they are usually one file system
    tmp, promised = disks_of(case.host).get("TmpFS"), case.node.tmp_disk_mb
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


def _unmeasured(case: Case) -> Iterator[Unread]:
    """A path that is closed to the account, or wrongly guessed, matters only if the node went out for that disk."""
    for disk in disks_of(case.host).values():
        out_of_sight = disk.missing or "Permission denied" in disk.error
        if disk.error and (not out_of_sight or _DRAINS_FOR[disk.setting] in case.causes):
            yield Unread(disk.setting, disk.error)


def _check_spool(case: Case) -> Iterator[Observation]:
    spool = disks_of(case.host).get("SlurmdSpoolDir")
    if not spool:
        return
    if "noexec" in spool.options:
        evidence = Evidence(f"findmnt on {case.node.name}", f"{spool.path}: noexec")
        yield Observation("node.spool-dir", "noexec", {"path": spool.path}, (evidence,))
    # slurmd makes it at start. A path with %n in it is only the probe's guess.
    elif spool.missing and case.host.slurmd_answers and spool.path == case.control.setting("SlurmdSpoolDir"):
        evidence = Evidence(f"stat on {case.node.name}", f"{spool.path}: No such file or directory")
        yield Observation("node.spool-dir", "missing", {"path": spool.path}, (evidence,), actions=("restart-slurmd",))


DISKS = NodeCheck(subject="disks", probes=lambda case: [FREE_SPACE(keys="SlurmdSpoolDir TmpFS")], rule=_rule)
# Lists every unmeasured disk as not tested. Only those that DISKS reports keep a node from being ready.
UNSEEN_DISKS = NodeCheck(
    subject="disks",
    rule=lambda case: [Unread(disk.setting, disk.error) for disk in disks_of(case.host).values() if disk.error],
    needed_for=(),
)
