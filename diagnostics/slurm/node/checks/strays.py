"""Processes outside any job that hold GPUs, memory or CPUs, which Slurm takes to be free."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from diagnostics.findings import Confidence, Unread
from diagnostics.slurm.client.fleet import USERS_ON_NODE
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.gpu_status import GPU_QUERY, GpuStatus
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import quote
from diagnostics.transport.commands import Call, Command, Output
from diagnostics.words import listed

# The largest processes that are in no job, of users who have no process in one. A job's processes descend from
# slurmstepd or are in its cgroup. This account's newest are the probes. Arguments may be secret, so none is printed.
JOBLESS = Command(
    "node.jobless-processes",
    r"""ps -eo pid=,ppid=,uid=,user:32=,rss=,pcpu=,etimes=,cgroup:400=,comm= --sort=-rss | awk -v self=$$ '
      { parent[$1] = $2; uid[$1] = $3; job[$1] = $9 == "slurmstepd" || $8 ~ /slurmstepd\.scope|\/job_[0-9]/
        young[$1] = $7 < 60 || $7 > 1e9
        order[NR] = $1; row[$1] = $5 ? $1 " " $3 " " $4 " " $5 " " $6 " " $7 " " $9 : "" }
      END { me = uid[self]
        for (pid in uid) { if (young[pid] && uid[pid] == me) row[pid] = ""
          for (up = pid; up > 1 && !job[up]; up = parent[up]) ;
          if (up > 1) { row[pid] = ""; if (uid[pid]) busy[uid[pid]] } }
        for (n = 1; n <= NR && shown < 80; n++) if (row[order[n]] != "" && !(uid[order[n]] in busy)) {
          print row[order[n]]; shown++ } }'""",
    label="ps",
)

_FIRST_USER, _NOBODY = 1000, 65534
_MEMORY_SHARE = 0.1
_BUSY_PERCENT, _BUSY_SECONDS = 80, 60
_GPU_SERVICES = re.compile(r"nv-|nvidia|dcgm|Xorg")


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    uid: int
    user: str
    memory_mb: int
    cpu_percent: int
    seconds: int
    command: str

    def __str__(self) -> str:
        return f"{self.pid} {self.user} {self.command}: {self.memory_mb:,} MiB, {self.cpu_percent}% CPU"


def _parse(output: Output) -> list[Process]:
    rows = re.findall(r"(?m)^(\d+) (\d+) (\S+) (\d+) (\d+)\S* (\d+) (.*)", output.stdout)
    return [
        Process(int(pid), int(uid), user, int(kb) // 1024, int(cpu), int(seconds), command)
        for pid, uid, user, kb, cpu, seconds, command in rows
    ]


def _holders(host: Host, memory_mb: int) -> dict[str, list[Process]]:
    """The processes that hold each thing. The system's own accounts count only for GPUs."""
    processes, status = host.read(JOBLESS, _parse) or [], host.read(GPU_QUERY, GpuStatus.parse)
    of_users = [each for each in processes if each.uid >= _FIRST_USER and each.uid != _NOBODY]
    held: Counter[str] = Counter()
    for each in of_users:
        held[each.user] += each.memory_mb
    return {
        "a GPU": [
            each for each in processes if status and each.pid in status.pids and not _GPU_SERVICES.match(each.command)
        ],
        "memory": [each for each in of_users if held[each.user] >= max(64, memory_mb * _MEMORY_SHARE)],
        "CPUs": [
            each for each in of_users if each.cpu_percent >= _BUSY_PERCENT and _BUSY_SECONDS <= each.seconds < 10**9
        ],
    }


def _follow_up(case: Case) -> list[Call]:
    """A user who has a job on the node may work there over SSH, where no process shows the job."""
    suspect = any(_holders(case.host, case.node.memory_mb).values())
    return [USERS_ON_NODE(node=case.node.name)] if suspect else []


def _rule(case: Case) -> Iterator[Observation | Unread]:
    held = _holders(case.host, case.node.memory_mb)
    if not any(held.values()):
        return
    owners = case.host.read(USERS_ON_NODE, lambda output: set(output.stdout.split()))
    has_jobs = case.node.busy
    theirs = [
        {(each.user, each.command) for each in found}
        for host in case.neighbours
        if (found := host.read(JOBLESS, _parse))
    ]

    def is_stray(process: Process) -> bool:
        """A job may have asked a daemon such as Docker for it, and what runs on most nodes is a service."""
        for_a_job = process.user in (owners or ()) or (has_jobs and process.uid < _FIRST_USER)
        return not for_a_job and not usual((process.user, process.command) in running for running in theirs)

    holders = {what: list(filter(is_stray, found)) for what, found in held.items()}
    strays = list(dict.fromkeys(each for found in holders.values() for each in found))[:8]
    if strays and (owners is None or (has_jobs and not owners)):  # squeue failed, or PrivateData hides the jobs
        yield Unread("the owners of the jobs", "without them, processes outside any job cannot be judged")
    elif strays:
        memory = f"{sum(each.memory_mb for each in holders['memory']):,} MiB of memory"
        values = {
            "what": listed([memory if what == "memory" else what for what, found in holders.items() if found]),
            "pids": ",".join(str(each.pid) for each in strays),
        }
        evidence = (quote(f"ps on {case.node.name}", map(str, strays)),)
        yield Observation("node.stray-processes", "measured", values, evidence, confidence=Confidence.LIKELY)


STRAYS = NodeCheck(
    subject="processes",
    probes=lambda case: [JOBLESS()],
    follow_up=_follow_up,
    rule=_rule,
    needed_for=(),
    asks_peers=True,
)
