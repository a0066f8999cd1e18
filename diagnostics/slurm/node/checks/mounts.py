"""File systems that do not answer, or that fstab or the node's peers have and the node has not."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from diagnostics.findings import Evidence, Resume, Severity, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.disks import disks_of
from diagnostics.slurm.node.host import Host, read_all
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import quote
from diagnostics.slurm.node.readings.text import sections
from diagnostics.transport.commands import Command, Output
from diagnostics.words import listed

# A stat of a dead mount may never end. So each is detached and known by its format string, and a mount that still has
# one waiting gets no second. What fstab mounts at boot and is not there is listed too.
MOUNT_STATUS = Command(
    "node.mounts",
    r"""network='nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|9p|fuse[.].*'
    awk -v types="^($network)$" -v mark="$mark" 'function trim() { sub(/\/$/, "", $1); sub(/\/$/, "", $2) }
      NR <= 2000 { print $2 }
      { trim(); up[$1]; up[$2] }
      END { printf "%s", mark
        while ((getline <"/etc/fstab") > 0) { trim()
          if ($1 !~ /^#/ && $3 ~ types && $4 !~ /noauto/ && !($1 in up || $2 in up)) print $2, $3, $1, "not mounted" } }
      ' /proc/self/mounts
    remote=$(awk -v types="^($network|fuse)$" '$3 ~ types && $3 !~ /gvfs|portal|lxcfs/ && $2 !~ /\\/ && !seen[$2]++ &&
      ++n <= 60 { print $2, $3, $1 }' /proc/self/mounts)
    [ -n "$remote" ] || exit 0
    command -v pgrep >/dev/null || { echo "pgrep is not installed" >&2; exit 127; }
    waiting() { pgrep -a -x stat | awk '$5 == "drainbot-probe" { print $6 }'; }
    before=$(waiting)
    echo "$remote" | while read -r path _; do
      echo "$before" | grep -qxF "$path" || setsid stat -f -c drainbot-probe "$path" >/dev/null 2>&1 </dev/null &
    done
    for pause in 0.1 0.2 0.7 1 1 1; do sleep $pause; stuck=$(waiting); [ -n "$stuck" ] || break; done
    echo "$remote" | while read -r path type source; do
      if echo "$stuck" | grep -qxF "$path"; then echo "$path $type $source no answer"
      else timeout 3 stat -f -c drainbot-probe "$path" 2>&1 | sed -nE \
        's/.*: (Stale .*|Transport endpoint .*|Input\/output .*|Host is down)/\1/p' |
        while read -r error; do echo "$path $type $source $error"; done
      fi
    done""",
    label="mounts",
)
# Of a mount's options only these are printed, as others may name an account.
MOUNT_TABLE = Command(
    "node.mount-table",
    r"""printf %s "$HOME$mark"
    awk '$2 !~ "^/(proc|sys|dev|run|snap|boot|etc|var/lib)(/|$)" && ++n <= 2000 { printf "%s %s %s", $2, $3, $1
      for (i = split($4, o, ","); i; i--) if (o[i] ~ /^(ro|noexec|user_id=[1-9].*)$/) printf " %s", o[i]
      print "" }' /proc/self/mounts""",
    label="/proc/self/mounts",
)

_ABSENT = "not mounted"
_LOCAL = re.compile(r"ext\d|xfs|btrfs|zfs|tmpfs|ramfs|overlay|rootfs")
# What a container runtime or a single job mounts comes and goes.
_TRANSIENT_TYPES = ("overlay", "squashfs", "nsfs")
_TRANSIENT_PATH = re.compile(r"^/(var/)?tmp/|^/var/spool/.+/|/\.|(/|job\D?)\d+(/|$)|beeond|docker|kubelet|container")


@dataclass(frozen=True, slots=True)
class Mount:
    path: str
    type: str
    source: str
    remark: str  # what is wrong with it, or in the table its options

    def __str__(self) -> str:
        return f"{self.path} ({self.type}, from {self.source})" + (f": {self.remark}" if self.remark else "")


@dataclass(frozen=True, slots=True)
class MountTable:
    home: str  # of drainbot's account
    mounts: Mapping[str, Mount]
    lasting: Mapping[str, Mount]  # those that are mounted whether or not anything uses them

    @classmethod
    def parse(cls, output: Output) -> "MountTable":
        home, text = sections(output, 2)
        rows = _rows(text)
        # An automounter or a file server mounts what lies under it only while that is in use.
        on_demand = {row.path for row in rows if row.path != "/" and not _LOCAL.fullmatch(row.type)}
        lasting = {
            row.path: row
            for row in reversed(rows)
            if row.type not in _TRANSIENT_TYPES
            and "user_id" not in row.remark
            and not _TRANSIENT_PATH.search(row.path)
            and on_demand.isdisjoint(map(str, PurePosixPath(row.path).parents))
        }
        return cls(home, {row.path: row for row in rows}, lasting)

    @property
    def home_mount(self) -> str | None:
        """The mount that holds the account's home, unless that is the root file system."""
        home = PurePosixPath(self.home)
        return next((str(path) for path in (home, *home.parents) if path.name and str(path) in self.lasting), None)


def _rows(text: str) -> list[Mount]:
    return [Mount(*row) for row in re.findall(r"^(/\S*) (\S+) (\S+) ?(.*)", text, re.MULTILINE)]


def _parse_status(output: Output) -> list[Mount]:
    return _rows(sections(output, 2)[1])


def mount_points(host: Host) -> list[str] | None:
    return host.read(MOUNT_STATUS, lambda output: sections(output, 2)[0].split())


def is_local_mount(host: Host, path: str) -> bool:
    table = host.read(MOUNT_TABLE, MountTable.parse)
    return bool(table and path in table.mounts and _LOCAL.fullmatch(table.mounts[path].type))


def dead_mounts(host: Host) -> list[Mount]:
    return [mount for mount in host.read(MOUNT_STATUS, _parse_status) or () if mount.remark != _ABSENT]


def neighbours_tables(case: Case) -> list[MountTable]:
    return read_all(case.neighbours, MOUNT_TABLE, MountTable.parse)


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if dead := dead_mounts(case.host):
        paths = sorted(mount.path for mount in dead)
        evidence = (quote(f"stat -f on {case.node.name}", map(str, dead[:8])),)
        yield Observation("node.hung-mount", "measured", {"mounts": listed(paths, 3), "path": paths[0]}, evidence)
    ours, theirs = case.host.read(MOUNT_TABLE, MountTable.parse), neighbours_tables(case)
    missing = _missing(ours, theirs) if ours else []
    if missing:
        values = {"mounts": listed([mount.path for mount in missing], 3), "path": missing[0].path}
        evidence = (quote(f"mounted on the peers of {case.node.name}", map(str, missing[:8])),)
        wording = "peers" if missing[0].path in _unmounted_in_fstab(case.host) else "peers-no-fstab"
        yield Observation("node.mount-missing", wording, values, evidence)
    else:
        yield from _check_fstab(case)
    if ours:
        yield from _check_options(case, ours, theirs)
    if len(theirs) < 2 <= len(case.neighbours):
        yield Unread("its peers' mounts", "it takes two peers to compare with, and too few could be read")


def _missing(ours: MountTable, theirs: list[MountTable]) -> list[Mount]:
    def lacked(mount: Mount | None) -> bool:
        """A local file system is no stand-in for a shared one."""
        own = mount and ours.mounts.get(mount.path)
        return bool(mount and (not own or (_LOCAL.fullmatch(own.type) and not _LOCAL.fullmatch(mount.type))))

    missing = {
        path: mount for table in theirs for path, mount in table.lasting.items() if path != "/" and lacked(mount)
    }
    return [missing[path] for path in sorted(missing) if usual(lacked(table.lasting.get(path)) for table in theirs)]


def _unmounted_in_fstab(host: Host) -> dict[str, Mount]:
    return {mount.path: mount for mount in host.read(MOUNT_STATUS, _parse_status) or () if mount.remark == _ABSENT}


def _check_fstab(case: Case) -> Iterator[Observation]:
    """The entry may be one that nobody needs, so this only keeps the node from being called ready."""
    theirs = [_unmounted_in_fstab(host) for host in case.neighbours if host.output(MOUNT_STATUS)]
    absent = list(_unmounted_in_fstab(case.host).values())
    if not absent:
        return
    values = {"mounts": listed([mount.path for mount in absent], 3)}
    evidence = (quote(f"/etc/fstab on {case.node.name}", map(str, absent[:8])),)
    if all(usual(mount.path in unmounted for unmounted in theirs) for mount in absent):
        # Either the entry is stale on every node, or every node has lost the file system.
        yield Observation(
            "node.mount-missing", "everywhere", values, evidence, Resume.UNKNOWN, severity=Severity.WARNING
        )
    else:
        yield Observation("node.mount-missing", "fstab", values, evidence, Resume.UNKNOWN)


def _check_options(case: Case, ours: MountTable, theirs: list[MountTable]) -> Iterator[Observation]:
    # The check of the disks speaks for the mounts under slurmd's own directories.
    told = [PurePosixPath(disk.path) for disk in disks_of(case.host).values() if "ro" in disk.options]
    for option, cause in (("ro", "node.disk-read-only"), ("noexec", "node.mount-options")):
        for path, mount in ours.mounts.items():
            if option not in mount.remark.split() or not (path == "/" or path in ours.lasting):
                continue
            if any(directory.is_relative_to(path) for directory in told):
                continue
            others = [table.mounts[path] for table in theirs if path in table.mounts]
            if usual(option not in other.remark.split() for other in others):
                evidence = (Evidence(f"/proc/self/mounts on {case.node.name}", str(mount)),)
                yield Observation(cause, "peers", {"path": path}, evidence)
                break


MOUNTS = NodeCheck(subject="mounts", probes=lambda case: [MOUNT_STATUS(), MOUNT_TABLE()], rule=_rule, asks_peers=True)
