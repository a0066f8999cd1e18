# shellcheck shell=bash
# A large cluster as the controller sees it: nodes without slurmd, a tenth of them drained and the rest busy.

scale() {
  [[ $* =~ ^[1-9][0-9]{2,4}\ (0|[1-9][0-9]{0,4})$ ]] || die "usage: scale NODES JOBS (at most 99999 jobs)"
  local count=$1 jobs=$2
  ((count % 250 == 0 && count <= 60000)) || die "NODES must be a multiple of 250, at most 60000"
  require_up
  ! on ctl grep -q PartitionName=big "$SLURM_CONF" || die "the cluster '$SANDBOX_NAME' is already scaled"

  # Jobs first, into a closed partition: sbatch is far slower once it has the nodes to read.
  on ctl scontrol create PartitionName=big Nodes=node01 DefaultTime=10 State=DOWN
  submit_many "$jobs"
  add_nodes "$count"
  drain_a_tenth "$count"
  # An allocation that launches nothing fills every usable node, so that the jobs stay pending.
  on bob@ctl salloc -Q --no-shell -J filler -p fill -N $((count * 9 / 10)) --exclusive -t 1-0
  on ctl scontrol update PartitionName=big State=UP
}

submit_many() {
  on alice@ctl "seq $1 | xargs -r -P4 -I{} sbatch -Q -p big -J job{} -o /dev/null --wrap true" >/dev/null
}

# A ping would mark the nodes as not responding. With SlurmdTimeout=0 slurmctld pings only once, as it starts,
# and skips FUTURE nodes. So they are FUTURE until then, and slurmctld must not be restarted afterwards.
add_nodes() {
  local names node first
  names=$(printf 's[00001-%05d]' "$1")
  edit_conf_everywhere "s/^SlurmdTimeout=.*/SlurmdTimeout=0/
    \$a NodeName=$names NodeAddr=127.1.[1-$(($1 / 250))].[1-250] CPUs=64 RealMemory=256000 State=FUTURE
    \$a PartitionName=big Nodes=$names MaxTime=1-0 DefaultTime=10 State=DOWN
    \$a PartitionName=fill Nodes=$names MaxTime=1-0"
  restart ctl slurmctld
  await 600 on ctl 'sinfo && ! sinfo -p batch | grep unk' # that ping has been answered
  for node in $(nodes); do on "$node" systemctl try-restart slurmd; done
  for first in $(seq 1 250 "$1"); do # all at once outlasts scontrol's patience
    names=$(printf 's[%05d-%05d]' "$first" $((first + 249)))
    await 600 on ctl scontrol update NodeName="$names" State=DOWN Reason=installing # FUTURE cannot turn IDLE directly
    await 600 on ctl scontrol update NodeName="$names" State=IDLE
  done
}

# Every tenth node, for one of 50 reasons.
drain_a_tenth() {
  local ticket names
  for ticket in {0..49}; do
    names=$(seq -s, -f s%05g $((ticket * 10 + 1)) 500 "$1")
    [[ -z $names ]] || await 600 on ctl scontrol update NodeName="$names" State=DRAIN Reason="hardware ticket $ticket"
  done
}
