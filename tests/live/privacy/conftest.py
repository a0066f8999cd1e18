"""A cluster that hides all it can, on which everything of bob's has a name that shows a leak at a glance."""

import re
from types import SimpleNamespace

import pytest

HIDE = "PrivateData=jobs,usage,users,accounts,reservations,events"
SET_UP = rf"""set -e; cd /tmp
sacctmgr -i add account secret-account >/dev/null
sacctmgr -i add user bob account=secret-account >/dev/null
sacctmgr -i add qos shared GrpTRES=cpu=1 >/dev/null
sacctmgr -i modify user alice,bob set qos+=shared >/dev/null
sacctmgr -i add account capped GrpTRES=cpu=1 GrpTRESMins=cpu=7654321 >/dev/null
sacctmgr -i add user alice,bob account=capped >/dev/null
sacctmgr -i modify user oncall set AdminLevel=Admin >/dev/null
echo {HIDE} | tee -a /etc/slurm/slurmdbd.conf >>/etc/slurm/slurm.conf
printf '%s\n' FirstJobId=881100 DebugFlags=NO_CONF_HASH SchedulerParameters=batch_sched_delay=0 >>/etc/slurm/slurm.conf
systemctl restart slurmdbd
until sacctmgr -n show cluster >/dev/null 2>&1; do sleep 0.2; done
systemctl restart slurmctld
"""
# Each line of output is a job's owner, its name in the tests and its id.
JOBS = r"""set -e; cd /tmp
submit() {
  id=$(runuser -u "$1" -- sbatch --parsable -t 60 -o /home/$1/%j.out --wrap "${script:-sleep 3000}" "${@:3}")
  printf -v "$2" %s "$id"; echo "$1 $2 $id"
}
bob() { submit bob "$1" -J secret-name -A secret-account "${@:2}"; }
started() { while squeue -hj "$1" -t PD,CF | grep -q .; do sleep 0.2; done; }
chmod 755 /home/alice /home/bob # so that drainbot can read the logs that it must not show
scontrol create reservation ReservationName=secret-window Users=bob Nodes=node03 StartTime=now Duration=600 >&2
script='echo ModuleNotFoundError: No module named secret_log; exit 1' bob bob_failed -w node02
script='echo ModuleNotFoundError: No module named alices_log; exit 1' submit alice failed -w node02
started $bob_failed; started $failed
bob bob_gpus -p gpu --gres=gpu:2 -L matlab:2
bob bob_qos -q shared -w node02
bob bob_account -A capped -w node01
started $bob_gpus; started $bob_qos; started $bob_account
bob bob_held -H
bob bob_never -p short -t 600
bob bob_ahead -p gpu --gres=gpu:1
submit alice gpus -p gpu --gres=gpu:1 --nice=100
submit alice licence -L matlab:1
submit alice qos -q shared
submit alice account -A capped
submit alice reserved -w node03
submit alice after_running -d afterok:$bob_gpus
submit alice after_held -d afterok:$bob_held
submit alice after_never -d afterok:$bob_never
submit alice never -p short -t 600
scontrol update NodeName=node04 State=DRAIN Reason='fan swap'
scontrol update NodeName=node04 State=RESUME
scontrol update NodeName=node01 State=DRAIN Reason='PSU swap'
"""


@pytest.fixture(scope="module")
def scene(cluster):
    cluster.grant_journal()
    cluster.run("ctl", SET_UP)
    cluster.wait_for("ctl", '[ "$(sinfo -hNp batch -o %t | sort -u)" = idle ]')
    rows = [line.split() for line in cluster.run("ctl", JOBS).splitlines()]
    jobs = {name: job for _, name, job in rows}
    cluster.wait_for("ctl", f"sacct -nXj {jobs['failed']},{jobs['bob_failed']} -o state | grep -c FAILED | grep 2")
    names = "|".join([r"\bbob\b", r"secret[-_]\w+", "7,?654,?321", *(job for user, _, job in rows if user == "bob")])

    def leaks(text, known=()):
        """Each name of bob's in the text, in its context, but for those that the reader typed."""
        found = (match for match in re.finditer(names, text) if match[0] not in known)
        return [text[max(0, match.start() - 60) : match.end() + 30] for match in found]

    # A job's own record names the job that it depends on.
    parents = {jobs[f"after_{kind}"]: jobs[f"bob_{of}"] for kind, of in PARENTS.items()}
    return SimpleNamespace(jobs=jobs, leaks=leaks, parents=parents)


PARENTS = {"running": "gpus", "held": "held", "never": "never"}
