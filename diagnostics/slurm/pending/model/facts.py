"""What is known of the cluster."""

from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import datetime

from diagnostics.findings import Unread
from diagnostics.slurm.client import units
from diagnostics.slurm.client.accounting import (
    Accounting,
    Qos,
)
from diagnostics.slurm.client.history import EarlierRun, PastJob
from diagnostics.slurm.client.inventory import NodeGroup
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.client.partitions import Partition
from diagnostics.slurm.client.queue import Load, Priorities, ReadyJobs, RunningJob
from diagnostics.slurm.client.reservations import (
    Licence,
    Reservation,
)
from diagnostics.slurm.client.running_config import has_slurmdbd

FLAGS_UNREAD = "a flag on its QOS could lift this, and the flags could not be read"
ACCOUNTS_UNREAD = "an account above its own may be admitted, and those could not be read"
HIDDEN_LIMITS = "user and account limits"
HIDDEN_RESERVATIONS = "reservations"


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """None stands for what could not be read."""

    now: datetime
    config: dict[str, str] = field(default_factory=dict)
    partitions: dict[str, Partition] | None = None
    inventory: dict[str, list[NodeGroup]] | None = None
    reservations: dict[str, Reservation] | None = None
    licences: dict[str, Licence] | None = None
    accounting: Accounting | None = None
    groups: dict[str, frozenset[str]] = field(default_factory=dict)
    past_jobs: dict[str, PastJob] = field(default_factory=dict)
    script_options: dict[str, str] = field(default_factory=dict)  # from a job's #SBATCH lines
    earlier_runs: dict[str, EarlierRun] = field(default_factory=dict)
    load: Load | None = None
    running: tuple[RunningJob, ...] | None = None  # at least those that count towards the limits that are in use
    ready: dict[str, ReadyJobs] = field(default_factory=dict)  # by a job's list of partitions
    priorities: Priorities = field(default_factory=Priorities)
    unread: tuple[Unread, ...] = ()

    def has(self, setting: str, word: str) -> bool:
        return word.lower() in self.config.get(setting, "").lower().split(",")

    def enforces(self, what: str) -> bool:
        return self.has("AccountingStorageEnforce", what)

    @property
    def has_slurmdbd(self) -> bool:
        return has_slurmdbd(self.config)

    @property
    def release(self) -> str:
        """22.05, say."""
        return self.config.get("SLURM_VERSION", "")[:5]

    @property
    def flags_read(self) -> bool:
        """Whether every QOS flag that could lift a limit is known."""
        return self.accounting is not None and self.accounting.flags_read

    def selects(self, unit: str) -> bool:
        """Whether Slurm allocates by CORE, SOCKET or MEMORY."""
        return unit in self.config.get("SelectTypeParameters", "").partition(",")[0].upper()

    def rank(self, job: Job) -> tuple[list[tuple[int, int]], int]:
        """The jobs that are ready to run beside it, in order, and how many of them are ahead of it."""
        ready = self.ready.get(job.request.partition, {}).get(job.request.reservation, [])
        return ready, bisect_left(ready, (-job.priority, job.number))

    def submit_line(self, job: Job) -> str:
        """As if its script's options had been on the command line, which accounting keeps without them."""
        past = self.past_jobs.get(job.family)
        if not past or not past.submit_line or "+" in job.id:
            return ""
        command, *arguments = past.submit_line.split()
        return " ".join([command, *self.script_options.get(job.family, "").split(), *arguments])

    def max_memory_per_cpu(self, request: Request) -> int:
        """Slurm adds CPUs to a job until its memory is within this."""
        cluster_wide = units.number(self.config.get("MaxMemPerCPU", ""))
        return self.partition(request).max_memory_per_cpu_mb or cluster_wide

    def accounts_from(self, account: str) -> list[str]:
        """An account and those above it. Empty if they could not be read."""
        return [above.account for above in self.accounting.lineage(account)] if self.accounting else []

    def is_privileged(self, user: str) -> bool:
        return user in ("root", self.config.get("SlurmUser", "").partition("(")[0])

    def qos(self, name: str) -> Qos:
        return (self.accounting and self.accounting.qoses.get(name)) or Qos(name=name)

    def partition(self, request: Request) -> Partition:
        """One that could not be read sets no limits."""
        return (self.partitions or {}).get(request.partition) or Partition(name=request.partition)
