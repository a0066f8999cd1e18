"""Reads the ends of a job's output and error files.

The job's owner chooses their paths, and may aim them at any file. So the command takes only a job id, finds the paths
in Slurm's record, never opens a file as root, and reads only a regular file that belongs to the job's owner.
"""

import re
import shlex
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from diagnostics.slurm.client.jobs import JOB_ID
from diagnostics.slurm.client.table import SEPARATOR, columns, epoch
from diagnostics.transport.commands import Command, Output

_READER = Path(__file__).with_suffix(".sh").read_text()
_QUEUED = ("JobID", "JobArrayID", "UserID", "UserName", "Name", "WorkDir", "BatchHost", "Command", "StdOut", "StdErr")

# sacct has StdOut and StdErr from 24.05. The reader is detached, as no signal ends a read of a dead mount.
JOB_LOG = Command(
    "slurm.job-log",
    rf"""reader={shlex.quote(_READER)}
    record=$(timeout 3 squeue -h --all -t all -S i -j "$job" {columns(_QUEUED)} 2>/dev/null)
    if [ -z "$record" ]; then
      sacct --helpformat | grep -qw StdOut && paths=,StdOut,StdErr || paths=
      record=$(sacct -nXp --delimiter="$mark" -j "$job" \
        -o "JobIDRaw,JobID,UID,User,JobName,WorkDir,NodeList,SubmitLine$paths") || exit
    fi
    for field in number id uid user name folder host submit_line out err; do
      export "$field=${{record%%"$mark"*}}"; record=${{record#*"$mark"}}
      [ "$field" != submit_line ] || [ "${{paths-known}}" ] || record=
    done
    case $uid in '' | *[!0-9]*) echo "Slurm has no record of the job" >&2; exit 1 ;; esac
    set -- sh -c "$reader"
    if [ "$(id -u)" = 0 ]; then
      [ "$uid" != 0 ] || {{ echo "the job is root's, and no log is read as root" >&2; exit 1; }}
      group=$(id -g -- "$uid") || exit
      set -- setpriv --reuid "$uid" --regid "$group" --init-groups --no-new-privs "$@"
    fi
    cd / && (timeout 4 "$@" 2>/dev/null &) | timeout 4 cat; true""",
    {"job": JOB_ID},
    label="the job's log",
    seconds=15,
    owner_helps=True,
)


class Access(StrEnum):
    READ = "read"
    MISSING = "missing"
    NO_FOLDER = "no-folder"
    DENIED = "denied"
    FOREIGN = "foreign"  # not a regular file of the job's owner
    HUNG = "hung"
    OLDER = "older"  # than the run that is asked about
    REWRITTEN = "rewritten"  # since that run ended


@dataclass(frozen=True, slots=True)
class LogFile:
    path: str
    access: Access
    size: int = 0
    modified: datetime | None = None
    text: str = ""  # of a long file: its start, the lines before its end that look like errors, and its end


@dataclass(frozen=True, slots=True)
class JobLog:
    files: tuple[LogFile, ...] = ()
    directives: str = ""  # the script's #SBATCH lines about memory and nodes, if it could be read
    problem: str = ""  # why there is no file to speak of


def parse_job_log(output: Output) -> JobLog:
    if not output.ok:
        return JobLog(problem=output.why)
    directives, started, rest = output.stdout.partition(SEPARATOR)
    if not started:
        return JobLog(problem="its folder did not answer in 4 s, or setpriv is missing")
    cells = rest.split(SEPARATOR)
    return JobLog(tuple(_file(*cells[at : at + 6]) for at in range(0, len(cells), 5) if cells[at]), directives)


def _file(path: str, status: str = "", head: str = "", tail: str = "", *rest: str) -> LogFile:
    """A cell is whole only if another follows it. Without the whole tail, no line is known to be the last."""
    if stat := re.fullmatch(r"(\d+) (\d+)", status):
        if tail:  # the lines at the cuts are not whole
            head, tail = head.rpartition("\n")[0], tail.partition("\n")[2] or tail
        text = "\n".join(part.rstrip("\n") for part in (head, rest[0], tail) if part) if rest else ""
        access = Access.READ if len(rest) > 1 and (text or stat[1] == "0" or head) else Access.HUNG
        return LogFile(path, access, int(stat[1]), epoch(stat[2]), text)
    return LogFile(path, Access(status) if status in set(Access) else Access.HUNG)
