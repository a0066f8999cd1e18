"""A six-node cluster on which a test stages a few jobs and asks about them. Each node has 2 CPUs; node04 has 2 GPUs."""

from diagnostics.slurm.pending.answer import why_pending
from diagnostics.viewer import UNRESTRICTED
from tests.live.pending import stage

CONFIG = r"""/^NodeName=node01 /s/$/ Features=fast,quiet/
$a PreemptType=preempt/partition_prio
$a PreemptMode=REQUEUE
$a PartitionName=urgent Nodes=node[01-06] PriorityTier=10 DefaultTime=10 PreemptMode=OFF Hidden=YES
$a PartitionName=forever Nodes=node01 Hidden=YES"""
_CLEAR = """scancel -u alice; scancel -u bob; scancel -u oncall
while [ -n "$(squeue -ah)" ]; do sleep 0.1; done
scontrol -o show reservation | grep -o '^ReservationName=[^ ]*' | xargs -rn1 scontrol delete
out=$(sinfo -hp batch -t drain,down -o %N | paste -sd,); [ -z "$out" ] || scontrol update NodeName=$out State=RESUME
while sinfo -hp batch -o %t | grep -qvE '^(idle|plnd)$'; do sleep 0.1; done"""
# `run` is `submit` for a job that is to start. `planned` waits for backfill, and `shows` for a reason.
_HELPERS = """set -e; script='sleep 3000'
as() { runuser -u "$1" -- "${@:2}"; }
await() { local n; for n in {1..300}; do eval "$1" && return; sleep 0.1; done; squeue -al >&2; return 1; }
run() { submit "$@"; await "squeue -ahj ${!1} -o %t | grep -qx R"; }
planned() { await "squeue -ahj $1 -o %Y | grep -q node"; }
shows() { await "squeue -ahj $1 -o %r | grep -qE '$2'"; }
"""


class BusySite:
    def __init__(self, cluster, transport):
        self.cluster, self.transport, self.ids = cluster, transport, {}

    def stage(self, lines):
        known = "".join(f"{name}={job}\n" for name, job in self.ids.items())
        self.ids |= stage.stage(self.cluster, _HELPERS + known + lines)

    async def report(self, name="job", viewer=UNRESTRICTED):
        return await why_pending(self.transport, self.ids.get(name, name), viewer)

    async def ask(self, name="job"):
        report = await self.report(name)
        assert report.unread == ()
        return report.findings[0]

    def take(self, step):
        errors = stage.run_steps(self.cluster, [step])
        assert not errors, errors

    def starts(self, name="job"):
        self.stage(f'await "squeue -ahj ${name} -o %t | grep -qx R"')

    def clear(self):
        self.cluster.run("ctl", _CLEAR)
