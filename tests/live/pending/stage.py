"""Stages pending jobs on a full cluster, and lets Slurm judge what drainbot said of them."""

import asyncio
import shlex

from diagnostics.slurm.pending.answer import why_pending

STARTED = "RUNNING,COMPLETING,COMPLETED,FAILED"
# `submit NAME USER OPTION...` leaves the job's id in $NAME.
SUBMIT = r"""cd /tmp
submit() {
  local id
  id=$(runuser -u "$2" -- sbatch --parsable -o /dev/null -J "$1" --wrap "${script:-true}" "${@:3}") || return
  printf -v "$1" %s "$id"; echo "$1 $id"
}
"""


def configure(cluster, edits=""):
    """Makes both schedulers pass every second, and applies sed commands to slurm.conf."""
    quick = "SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=500000"
    script = f"/^SchedulerParameters=/d; /^Prolog=/d; /^Epilog=/d\n{edits}\n/^ClusterName=/a {quick}"
    cluster.run("ctl", f"sed -i {shlex.quote(script)} /etc/slurm/slurm.conf")
    text = cluster.run("ctl", "cat /etc/slurm/slurm.conf")
    for node in cluster.nodes:
        cluster.run(node, f"printf %s {shlex.quote(text)} >/etc/slurm/slurm.conf")
    cluster.run("ctl", "systemctl restart slurmctld")
    for node in cluster.nodes:
        cluster.run(node, "systemctl restart slurmd")
    cluster.wait_for("ctl", "states=$(sinfo -hN -o %t) && ! grep -qE 'unk|\\*' <<<\"$states\"")


def stage(cluster, lines):
    """Runs lines of bash as root, and returns the ids of the jobs that they submit, by name."""
    output = cluster.run("ctl", SUBMIT + lines)
    return dict(words for line in output.splitlines() if len(words := line.split()) == 2 and words[1].isdecimal())


def fill(cluster):
    """Takes every free CPU with allocations that launch nothing."""
    cluster.run(
        "ctl",
        """cd /tmp; for node in $(sinfo -hNp batch -t idle,mix -o %N:%c); do for cpu in $(seq ${node#*:}); do
          runuser -u oncall -- salloc -Q --no-shell -I1 -J filler -w ${node%:*} -t 60 2>/dev/null & done; done; wait""",
    )


def empty(cluster, job_ids=()):
    cluster.run("ctl", f"scancel -n filler; for job in {' '.join(job_ids)}; do scancel $job; done")


def await_passes(cluster, passes=2):
    """Until the backfill scheduler has been through the queue that often, or has no job left to try."""
    count = r"sdiag | awk '/^Backfilling/ {b = 1} b && /Total cycles/ {print $3; exit}'"
    main = r"sdiag | awk '/Total cycles/ {print $3; exit}'"
    backfill_goal, main_goal = (int(cluster.run("ctl", line)) + passes * n for line, n in ((count, 1), (main, 4)))
    cluster.wait_for("ctl", f"(($({count}) >= {backfill_goal} || $({main}) >= {main_goal}))")


def not_started(cluster):
    """The jobs of which some part is still pending, each with Slurm's reason."""
    lines = cluster.run("ctl", "squeue -ah -t PD -o '%i %r'").splitlines()
    return {line.split()[0].partition("_")[0].partition("+")[0]: line.partition(" ")[2] for line in lines}


def run_dry(cluster):
    """Waits until nothing runs and the schedulers start nothing more, and returns what is still pending."""
    before = None
    while True:
        cluster.wait_for("ctl", '[ -z "$(squeue -ah -t R,CG,CF)" ]', seconds=300)
        left = not_started(cluster)
        if not left or left.keys() == before:
            return left
        before = left.keys()
        await_passes(cluster, 3)


def first_step(report, run_as=None):
    """The first command, or the first for that user."""
    steps = report.findings[0].next_steps
    return next((step for step in steps if step.command and run_as in (None, step.run_as)), None)


def run_steps(cluster, steps):
    """Runs each command as printed, as the user named. Returns the errors of those that failed."""
    lines = [
        f"runuser -u {step.run_as} -- sh -c {shlex.quote(step.command)} >/dev/null 2>/tmp/error"
        f" || echo {shlex.quote(step.command)}: $(cat /tmp/error)"
        for step in {step.command: step for step in steps}.values()
    ]
    return cluster.run("ctl", "\n".join(["cd /tmp", *lines])).splitlines()


async def ask_all(transport, ids):
    """The reports by name. Questions asked together share their reads."""
    reports, names = {}, list(ids)
    for start in range(0, len(names), 4):
        batch = names[start : start + 4]
        reports |= zip(batch, await asyncio.gather(*(why_pending(transport, ids[n]) for n in batch)), strict=True)
    return reports
