"""Whether jobs can write to /tmp and to the node's other local scratch space."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from diagnostics.findings import Evidence, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.disks import disks_of, shortage
from diagnostics.slurm.node.checks.mounts import is_local_mount, mount_points
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import Command, Output

# The usual places and each local mount, with the mount that holds it. Nothing on or under a network mount is touched,
# and no link is followed, because a stat of a dead mount may never end. Nothing is written.
SCRATCH_DIRS = Command(
    "node.scratch",
    r"""set --
    for pair in $(awk -v usual='/ /var /tmp /var/tmp /dev/shm /scratch /local /local/scratch /lscratch' '
      { local[$2] = $2 == "/" || $3 ~ /^(ext[234]|xfs|btrfs|zfs|tmpfs|overlay)$/ }
      $2 !~ "^/(proc|sys|dev|run|snap|boot|etc|tmp|var/(lib|tmp|spool))(/|$)|[\\\\:*?]" && ++n < 60 { dirs[$2] }
      END { for (i = split(usual, names, " "); i; i--) dirs[names[i]]
        for (dir in dirs) { mount = ""; safe = 1
          for (up = dir; up != ""; sub(/\/[^\/]*$/, "", up)) if (up in local) {
            safe = safe && local[up]; if (mount == "") mount = up }
          if (safe) print dir ":" (mount == "" ? "/" : mount) } }' /proc/self/mounts); do
      dir=${pair%:*}
      if [ -L "$dir" ] || [ -L "${dir%/*}" ]; then echo "link $dir"
      elif [ -d "$dir" ]; then echo "on $dir ${pair#*:}"; set -- "$@" "$dir"; fi
    done
    stat -c 'mode %n %a' "$@"; stat -f -c 'space %n %S %b %a %c %d' "$@"; true""",
    label="scratch space",
    seconds=10,
)

_OPEN_EVERYWHERE = ("/tmp", "/var/tmp", "/dev/shm")
_SYSTEM_DIRS = ("/", "/var", "/var/log")


@dataclass(frozen=True, slots=True, kw_only=True)
class Directory:
    mount: str
    mode: int
    lacks: str  # "space" or "inodes"

    @property
    def is_open(self) -> bool:
        return self.mode & 0o003 == 0o003


def _parse(output: Output) -> dict[str, Directory | None]:
    """None for a symbolic link."""
    said = {(kind, path): rest for kind, path, rest in re.findall(r"(?m)^(\w+) (/\S*) ?(.*)", output.stdout)}
    found: dict[str, Directory | None] = {path: None for kind, path in said if kind == "link"}
    for (kind, path), mount in said.items():
        if kind == "on" and (mode := said.get(("mode", path))) and (space := said.get(("space", path))):
            found[path] = Directory(mount=mount, mode=int(mode, 8), lacks=shortage(*map(int, space.split())))
    return found


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if not (ours := case.host.read(SCRATCH_DIRS, _parse)):
        return
    theirs = read_all(case.neighbours, SCRATCH_DIRS, _parse)
    for path in sorted({*_OPEN_EVERYWHERE, *ours}.union(*theirs)):
        others = [found.get(path) for found in theirs]
        yield from _check_open(case, path, ours, others)
    told = any(disk.lacks or "ro" in disk.options for disk in disks_of(case.host).values())
    full = {
        found.mount: found.lacks
        for path, found in sorted(ours.items())
        if found and found.lacks and (found.is_open or path in _SYSTEM_DIRS)
        # A read-only image is full on every node, and is meant to be.
        if found.is_open or usual(bool((other := each.get(path)) and not other.lacks) for each in theirs)
    }
    for mount, lacks in () if told else full.items():
        evidence = (Evidence(f"stat -f on {case.node.name}", f"{mount}: no {lacks} left"),)
        yield Observation("node.disk-full", f"local-{lacks}", {"path": mount}, evidence)


def _check_open(
    case: Case, path: str, ours: dict[str, Directory | None], others: list[Directory | None]
) -> Iterator[Observation | Unread]:
    mode = usual(other.mode if other else 0 for other in others)
    if mode is None and path in _OPEN_EVERYWHERE:  # the peers do not agree, or there are none
        mode = 0o1777
    if not mode or mode & 0o003 != 0o003:
        return
    found, source = ours.get(path), f"stat on {case.node.name}"
    # Where its peers have a mount and it has none, it is the check of the mounts that speaks.
    if usual(bool(other and other.mount == path) for other in others) and not (found and found.mount == path):
        if path not in ours and is_local_mount(case.host, path):  # as when XFS has shut down after an error
            yield Unread(path, "it is mounted, but stat fails on it, and works on the node's peers")
        return
    if found and not found.is_open:
        values = {"path": path, "found": f"{found.mode:o}", "usual": f"{mode:o}"}
        yield Observation("node.tmp-not-writable", "mode", values, (Evidence(source, f"{path}: mode {found.mode:o}"),))
    elif path not in ours and others and path not in (mount_points(case.host) or ()):
        evidence = (Evidence(source, f"{path}: No such file or directory"),)
        yield Observation("node.tmp-not-writable", "absent", {"path": path, "usual": f"{mode:o}"}, evidence)


SCRATCH = NodeCheck(subject="disks", probes=lambda case: [SCRATCH_DIRS()], rule=_rule, asks_peers=True)
