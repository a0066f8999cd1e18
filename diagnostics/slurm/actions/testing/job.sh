#!/bin/sh
# The test job. It is given $node, $gpus, $shared_home, $site_script and $minutes.
# It leaves its last lines in its own Comment, as the node and the login host may share no file system.

fail() { echo "$*"; exit 1; }

check_mounts() {
  findmnt --fstab -rn -o TARGET,FSTYPE,OPTIONS | while read -r target type options; do
    case $type,$options, in swap,* | *,noauto,* | *,x-systemd.automount,*) continue ;; esac
    target=$(printf '%b' "$target")
    findmnt -n --mountpoint "$target" >/dev/null || fail "$target is in fstab and is not mounted"
  done || exit
  findmnt -rn -o TARGET -t nfs,nfs4,lustre,gpfs,beegfs,ceph,cifs,panfs,wekafs,fuse,fuse.glusterfs | while read -r target; do
    # No signal ends a process that waits for a dead server, so only the reader has the deadline.
    said=$( (stat -f -c answers "$(printf '%b' "$target")" 2>&1 &) </dev/null 2>/dev/null | timeout 15 head -n 1)
    case $said in answers | *"Permission denied") ;; *) fail "$target does not answer${said:+: $said}" ;; esac
  done || exit
  [ -z "$shared_home" ] || [ -d "$shared_home" ] || fail "$shared_home is missing"
}

check_scratch() {
  for folder in /tmp /dev/shm "${TMPDIR:-/tmp}" "$(scontrol show config | sed -n 's/^TmpFS *= //p')"; do
    file=$(mktemp "${folder:-/tmp}/drainbot-test.XXXXXX") && head -c 1048576 /dev/zero >"$file"
    written=$?
    rm -f "$file"
    [ "$written" = 0 ] || fail "$folder cannot be written"
  done
}

check_gpus() {
  [ "$gpus" -gt 0 ] || return 0
  if command -v nvidia-smi >/dev/null; then
    said=$(nvidia-smi 2>&1) || fail "nvidia-smi failed: $said"
    ! echo "$said" | grep -E 'ERR!|requires reset|Unknown Error|Unable to determine' || fail "nvidia-smi shows a fault"
    # A GPU that is split by MIG counts as its parts, as it does in Slurm.
    found=$(nvidia-smi -L | awk '/^GPU /{n++; whole=1} /^ +MIG /{if (!whole) n++; whole=0} END{print n+0}')
  elif [ -d /sys/class/kfd ]; then
    found=$(cat /sys/class/kfd/kfd/topology/nodes/*/gpu_id | grep -cv '^0$')
  else
    [ -n "$site_script" ] || fail "there is neither nvidia-smi nor an AMD driver to prove its $gpus GPUs with"
    return 0
  fi
  [ "$found" -ge "$gpus" ] || fail "$found of its $gpus GPUs answer"
}

if [ "$1" = checks ]; then
  srun --ntasks=1 true || fail "srun could not launch a step"
  check_mounts
  check_scratch
  check_gpus
  [ -z "$site_script" ] || "$site_script" || fail "$site_script exited with status $?"
  exit 0
fi

# The status gets a line of its own, even if the site's script did not end its last one.
output=$({ timeout -k 10 "${minutes}m" sh "$0" checks 2>&1; printf '\n%s\n' "$?"; } | sed '/^$/d' | tail -n 6 | cut -c 1-200)
status=$(echo "$output" | tail -n 1)
lines=$(echo "$output" | sed '$d')
case $status in 124 | 137) lines="$lines
it was stopped at its limit of $minutes min" ;; esac
scontrol update JobId="$SLURM_JOB_ID" Comment="$(printf '%s' "$lines" | tr -c '[:print:]\n' '?')"
[ "$status" = 0 ]
