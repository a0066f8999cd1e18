"""The daemons, what they have started, and the processes that wait in state D."""

import re
from dataclasses import dataclass

from diagnostics.slurm.node.readings.text import sections
from diagnostics.transport.commands import Command, Output

# A busy process is often in state D for a moment, so those are watched for up to a second.
# SIGKILL is bit 0x100 of the masks.
# This account's slurmd under a shell is one of these probes, and no daemon.
# Commands are read only if a Slurm daemon has started something. Only root's are printed, and only their first words: a
# user's arguments may be secret.
PROCESSES = Command(
    "node.processes",
    r"""all=$(ps -eo pid=,ppid=,user:32=,stat=,etimes=,comm=) || exit
    echo "$all" | awk -v self=$$ '{ pid[NR] = $1; parent[$1] = $2; user[$1] = $3; name[$1] = $6 }
      $2 != 2 && ($4 ~ /^D/ || $1 == 1 || $6 ~ /^(slurm|munged)/) { row[NR] = $0 }
      END { for (n = 1; n <= NR; n++) { up = parent[pid[n]]
          probe = name[pid[n]] == "slurmd" && name[up] ~ /^(sh|timeout)$/ && user[up] == user[self]
          if (n in row && !probe) print row[n]
          if (name[up] ~ /^slurm/) started = 1 }
        exit !started }'
    idle=$?; printf %s "$mark"
    [ $idle = 1 ] ||
      ps -u root -o pid=,ppid=,etimes=,args= | awk '$2 > 2 { print $1, $2, $3, $4, $5 ~ /^\// ? $5 : "" }'
    printf %s "$mark"
    case $all in *' D'*) ;; *) exit 0 ;; esac
    waiting=$(echo "$all" | awk '$2 != 2 && $4 ~ /^D/ && $5 > 2 && $6 != "stat" && ++n <= 200 {
      print "/proc/" $1 "/status" }')
    for pause in 0.1 0.2 0.7; do
      [ -z "$waiting" ] || { sleep $pause; waiting=$(grep -ls '^State:.D' $waiting); }
    done
    for status in $waiting; do
      awk '/^Pid:/ { pid = $2 } /^(Sig|Shd)Pnd:/ && $2 ~ /[13579bdf]..$/ { killed = 1 }
        END { if (pid) print pid, killed + 0 }' "$status" 2>/dev/null
    done; true""",
    label="ps",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Process:
    pid: int
    parent: int
    seconds: int
    command: str
    user: str = "root"
    state: str = ""
    blocked: bool = False  # in state D at every look
    killed: bool = False  # SIGKILL is pending

    def __str__(self) -> str:
        return f"{self.pid} {self.user} {self.state} {self.command}" + (" (SIGKILL pending)" if self.killed else "")


@dataclass(frozen=True, slots=True)
class Processes:
    notable: tuple[Process, ...]  # init, the daemons, and whatever is in state D
    roots: tuple[Process, ...]  # what root's daemons have started

    @classmethod
    def parse(cls, output: Output) -> "Processes | None":
        """None where /proc hides other users' processes."""
        notable_text, roots_text, blocked_text = sections(output, 3)
        blocked = dict(re.findall(r"^(\d+) ([01])$", blocked_text, re.MULTILINE))
        notable = tuple(
            Process(
                pid=int(pid),
                parent=int(parent),
                seconds=_age(age),
                command=command,
                user=user,
                state=state,
                blocked=pid in blocked,
                killed=blocked.get(pid) == "1",
            )
            for pid, parent, user, state, age, command in re.findall(
                r"^ *(\d+) +(\d+) +(\S+) +(\S+) +(\d+) +(.*)", notable_text, re.MULTILINE
            )
        )
        roots = tuple(
            Process(pid=int(pid), parent=int(parent), seconds=_age(age), command=command.strip())
            for pid, parent, age, command in re.findall(r"^(\d+) (\d+) (\d+) (.*)", roots_text, re.MULTILINE)
        )
        return cls(notable, roots) if any(process.pid == 1 for process in notable) else None

    def named(self, command: str) -> list[Process]:
        return [process for process in self.notable if process.command == command and process.state[0] != "Z"]


def _age(etimes: str) -> int:
    """For a process that starts while ps runs, ps gives a negative number without its sign: 130 years."""
    return int(etimes) if int(etimes) < 10**9 else 0
