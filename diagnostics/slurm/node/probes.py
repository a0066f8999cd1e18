"""What is run on a host. Each probe only reads, and exits non-zero only when it could not.

None takes a path or an address: a script finds those in the host's own slurm.conf, so a gate can allow any argument.
"""

from diagnostics.slurm.client.nodes import HOSTLIST
from diagnostics.transport.commands import WORD, Command

# Sets $conf, and defines `files` (a file and what it includes), `settings` (all values of a key) and `setting`.
_CONF = r"""
conf=
for f in "$SLURM_CONF" /etc/slurm/slurm.conf /etc/slurm-llnl/slurm.conf /run/slurm/conf/slurm.conf \
  "$(b=$(command -v sinfo); echo "${b%/bin/*}")/etc/slurm.conf" /usr/local/etc/slurm.conf \
  /cm/shared/apps/slurm/var/etc/*/slurm.conf; do [ -f "$f" ] && conf=$f && break; done
files() {
  [ -r "$1" ] && [ ${#2} -lt 4 ] || return 0
  echo "$1"
  for i in $(sed -nE 's/%c/*/g; s/^\s*include\s+"?([^" #\r]+).*/\1/Ip' "$1"); do
    case $i in /*) ;; *) i=${conf%/*}/$i ;; esac
    for j in $i; do (files "$j" "$2."); done
  done
}
confs=$(files "$conf")
settings() { sed -nE "s/^\s*($1)\s*=\s*\"?([^\"#[:space:]]*).*/\2/Ip" $confs /dev/null; }
setting() { settings "$1" | tail -n 1; }
"""

# `resolve NAME` prints its addresses, and `connect ADDRESSES PORT` how a TCP connection to the first ends. The clock
# starts once bash has, so a host that is merely busy does not pass for a blocked port.
_CONNECT = r"""
resolve() {
  { timeout 8 getent ahostsv4 "$1" || timeout 2 getent ahostsv6 "$1"; } |
    awk '!seen[$1]++ { printf "%s%s", comma, $1; comma = "," }'
}
connect() {
  command -v bash >/dev/null || { echo untested; return; }
  try='(sleep 4; kill $$) >/dev/null 2>&1 & true </dev/tcp/$0/$1 && echo open; kill $!'
  case $(bash -c "$try" "${1%%,*}" "$2" 2>&1) in *open*) echo open ;; *refused*) echo refused ;; *) echo silent ;; esac
}
"""

_MUNGE = rf"""{_CONF}
command -v unmunge >/dev/null || {{ echo "munge and unmunge are not installed" >&2; exit 127; }}
socket=$(setting AuthInfo | sed -nE 's/^(.*socket=)?(\/[^,]*).*/--socket=\2/p')
"""

IDENTITY = Command(
    "node.identity",
    rf"""echo "now=$(date +%s)"; echo "host=$(uname -n)"; echo "addresses=$(hostname -I)"
    read -r up _ </proc/uptime; echo "uptime=${{up%.*}}"
    {_CONF}
    user=$(setting SlurmUser); echo "slurm_user=$user"; echo "slurm_uid=$(timeout 3 id -u "${{user:-root}}")"
    echo ports=$(awk '$4 == "0A" {{ sub(/.*:/, "", $2); print $2 }}' /proc/net/tcp*)""",
    label="host name, clock and ports",
)

# The credential lasts one second and only this account may open it, so no Slurm daemon would accept it. Once it has
# expired it still proves the key, and unmunge still prints both clocks.
ENCODE = Command(
    "node.munge-encode",
    rf"""{_MUNGE}
    if credential=$(timeout 8 munge -s drainbot -t 1 -u "$(id -u)" $socket 2>&1); then
      echo "credential=$credential"; echo "$credential" | unmunge -N -o /dev/null $socket 2>&1
      echo "now=$(date +%s)"
    else echo "$credential"; fi""",
    label="munge",
)
DECODE = Command(
    "node.munge-decode",
    rf"""{_MUNGE}
    printf %s "$credential" | timeout 8 unmunge -N -o /dev/null $socket 2>&1
    echo "status=$?"; echo "now=$(date +%s)" """,
    {"sender": WORD, "credential": r".{1,250}"},  # a recording masks the credential, and tells calls apart by sender
    label="unmunge",
)
MUNGE_FILES = Command(
    "node.munge-files",
    r"""exec 2>/dev/null
    stat -L -c '%n %U %G %a' / /etc /etc/munge /etc/munge/munge.key /var /var/log /var/log/munge \
      /var/log/munge/munged.log /var/lib /var/lib/munge /run /run/munge
    printf %s "$mark"; grep -hE '^\s*create\b' /etc/logrotate.d/munge
    printf %s "$mark"; stat -f -c %T /""",
    label="owners and modes of MUNGE's files",
    root_helps=True,
)
TIME_SYNC = Command("node.time-sync", "timedatectl 2>&1 | grep -i synchronized; true", label="timedatectl")

UNITS = Command(
    "node.units",
    r"""[ -d /run/systemd/system ] || exit 0
    systemctl show -p Id,LoadState,ActiveState,Result,User,InactiveExitTimestamp slurmd munge slurmctld slurmdbd \
      chrony chronyd ntp ntpd ntpsec systemd-timesyncd nvidia-fabricmanager""",
    label="systemctl show",
)

# A busy process is often in state D for a moment, so those are looked at twice. SIGKILL is bit 0x100 of the masks.
# This account's slurmd under a shell is one of these probes, and no daemon.
# Only root's commands are printed, and only their first words: a user's arguments may be secret.
PROCESSES = Command(
    "node.processes",
    r"""all=$(ps -eo pid=,ppid=,user:32=,stat=,etimes=,comm=) || exit
    echo "$all" | awk -v me="$(id -un)" '$3 == me && $6 ~ /^(sh|timeout)$/ { shell[$1] }
      $2 != 2 && ($4 ~ /^D/ || $1 == 1 || $6 ~ /^(slurm|munged)/) { row[NR] = $0; parent[NR] = $2 }
      END { for (n = 1; n <= NR; n++) if (n in row && !(parent[n] in shell && row[n] ~ / slurmd$/)) print row[n] }'
    printf %s "$mark"
    ps -u root -o pid=,ppid=,etimes=,args= | awk '$2 > 2 { print $1, $2, $3, $4, $5 ~ /^\// ? $5 : "" }'
    printf %s "$mark"
    waiting=$(echo "$all" | awk '$2 != 2 && $4 ~ /^D/ && $5 > 2 && $6 != "stat" { print $1 }' | head -n 200)
    [ -z "$waiting" ] || sleep 1
    for pid in $waiting; do
      awk -v pid="$pid" '/^State:/ { d = $2 == "D" } /^(Sig|Shd)Pnd:/ && $2 ~ /[13579bdf]..$/ { killed = 1 }
        END { if (d) print pid, killed + 0 }' "/proc/$pid/status" 2>/dev/null
    done; true""",
    label="ps",
)

SLURMD = Command(
    "node.slurmd",
    'timeout 8 scontrol show slurmd 2>&1; echo "status=$?"',
    label="scontrol show slurmd",
)
HARDWARE = Command(
    "node.hardware",
    r"""command -v slurmstepd >/dev/null || { d=$(readlink -f "$(command -v slurmd)"); [ -e "${d%/*}/slurmstepd" ]; } ||
      echo "no slurmstepd beside $d"
    slurmd -V; slurmd -C""",
    label="slurmd -C",
)

# With -G, slurmd reads its files and loads its plugins as it does at start, then exits. That shows an unprivileged
# account the errors that otherwise reach only root's log.
REHEARSAL = Command(
    "node.rehearsal",
    '{ timeout 6 slurmd -G -L /dev/stdout 2>&1; echo "status=$?"; } | tail -n 60',
    label="slurmd -G",
)

# The files are sent only where they differ from the controller's, whose checksum is `known`.
CONFIG_FILES = Command(
    "node.config-files",
    rf"""{_CONF}
    gres=$(files "${{conf%/*}}/gres.conf")
    text=$(for f in $confs $gres $(files "${{conf%/*}}/cgroup.conf"); do
      printf '\001%s\001' "$f"; sed -E 's/^(\s*\w*Pass\s*=).*/\1hidden/I' "$f"; done)
    sum=$(printf %s "$text" | cksum); echo "sum=${{sum% *}}"; echo "conf=$conf"
    echo devices=$(ls -d /dev/nvidia* $(sed -E 's/#.*//' $gres /dev/null | grep -oE '/dev/[A-Za-z0-9_/.-]*' |
      sed 's/$/*/') 2>/dev/null)
    [ "${{sum% *}}" = "$known" ] || printf %s "$text" | sed "s/\x01/$mark/g" """,
    {"known": "[0-9]{1,10}"},
    label="slurm.conf",
    max_bytes=8_000_000,
)

# An authenticated request the other way, from this host to the controller. If it fails, how far a connection gets.
ROUTE = Command(
    "node.route",
    rf"""{_CONF}{_CONNECT}
    said=$(timeout 6 scontrol show config 2>&1)
    echo "$said" | sed -nE 's/^HASH_VAL += (\w+).*/hash=\1/p; s/^SLURM_VERSION += /version=/p' | grep . && exit
    target=$(settings 'SlurmctldHost|ControlAddr' | head -n 1); target=${{target:-$(setting ControlMachine)}}
    target=${{target%%,*}}; target=${{target#*\(}}; target=${{target%\)}}
    port=$(setting SlurmctldPort); port=${{port%-*}}; port=${{port:-6817}}
    address=$(resolve "$target")
    echo "target=$target"; echo "port=$port"; echo "address=$address"
    [ -z "$address" ] || echo "connection=$(connect "$address" "$port")"
    printf %s "$mark"; echo "$said" | tail -n 8""",
    label="scontrol show config",
    seconds=25,
)

# Run on the controller: each node's address, and how a connection to its slurmd ends.
REACH = Command(
    "node.reach",
    rf"""{_CONF}{_CONNECT}
    usual=$(setting SlurmdPort)
    scontrol --all -o show node "$nodes" | awk -v usual="${{usual:-6818}}" '/^NodeName=/ {{
      addr = ""; port = usual
      for (i = 2; i <= NF && $i !~ /^(OS|RealMemory)=/; i++) {{
        if ($i ~ /^NodeAddr=/) addr = substr($i, 10); else if ($i ~ /^Port=/) port = substr($i, 6) }}
      if (addr) print substr($1, 10), port, addr }}' | head -n 256 | {{
      while read -r name port addr; do
        (address=$(resolve "$addr"); echo "$name $port ${{address:+$(connect "$address" "$port") $address}}") &
      done; wait; }} | sort""",
    {"nodes": HOSTLIST},
    label="connections to slurmd",
    seconds=25,
)

# A stat of a dead mount may never end. So each is detached and known by its format string, and a mount that still has
# one waiting gets no second. What fstab mounts at boot and is not there is listed too.
MOUNTS = Command(
    "node.mounts",
    r"""awk '{ print $2 }' /proc/self/mounts | head -n 2000; printf %s "$mark"
    network='nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|9p|fuse[.].*'
    awk -v types="^($network)$" '{ for (i = 1; i <= 2; i++) sub(/\/$/, "", $i) } NR == FNR { up[$1]; up[$2]; next }
      $1 !~ /^#/ && $3 ~ types && $4 !~ /noauto/ && !($1 in up || $2 in up) { print $2, $3, $1, "not mounted" }' \
      /proc/self/mounts /etc/fstab 2>/dev/null
    remote=$(awk -v types="^($network|fuse)$" '$3 ~ types && $3 !~ /gvfs|portal|lxcfs/ && $2 !~ /\\/ && !seen[$2]++ {
      print $2, $3, $1 }' /proc/self/mounts | head -n 60)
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

DISKS = Command(
    "node.disks",
    rf"""{_CONF}
    for key in $keys; do
      path=$(setting "$key" | sed "s/%[nh]/$(uname -n | cut -d. -f1)/g")
      case $key in TmpFS) : "${{path:=/tmp}}" ;; SlurmdSpoolDir) : "${{path:=/var/spool/slurmd}}" ;; esac
      [ -z "$path" ] || echo "$key $path" $(stat -L -c '%U %a' "$path" 2>&1 && stat -f -c '%S %b %a %c %d' "$path" &&
        findmnt -n -o OPTIONS -T "$path" | tail -n 1 | tr , '\n' | grep -xE 'ro|noexec')
    done""",
    {"keys": "SlurmdSpoolDir TmpFS|StateSaveLocation"},
    label="free space",
    seconds=10,
)

# Each script's mode and change time, and what is wrong with its first line: crlf, or an interpreter that is absent.
SCRIPTS = Command(
    "node.scripts",
    rf"""{_CONF}
    for key in Prolog Epilog; do for path in $(settings $key); do
      status=$(stat -L -c '%a %Z' "$path" 2>&1)
      flaw=$(sed -nE 's/^#!.*\r$/crlf/p; s/^#! *(\/\S*).*/\1/p; q' "$path" 2>/dev/null)
      case $flaw in /*) case $(stat -L "$flaw" 2>&1) in *'No such file'*) ;; *) flaw= ;; esac ;; esac
      echo "$key $path $status" $flaw; done; done""",
    label="prolog and epilog",
    seconds=10,
)

GPUS = Command(
    "node.gpus",
    r"""command -v nvidia-smi >/dev/null || { echo "it is not installed" >&2; exit 127; }
    exec 2>&1
    nvidia-smi -L; printf %s "$mark"
    nvidia-smi --format=csv,noheader --query-gpu=pci.bus_id,ecc.errors.uncorrected.volatile.total,retired_pages.pending
    printf %s "$mark"
    nvidia-smi --format=csv,noheader --query-remapped-rows=gpu_bus_id,remapped_rows.pending,remapped_rows.failure
    true""",
    label="nvidia-smi",
)

_JOURNAL = r"""
journal() { [ -n "$(journalctl -q -n 1 _UID=0 2>/dev/null)" ] && journalctl -q --no-pager -o short-iso "$@"; }
denied() { echo "permission denied; add the account to the group systemd-journal, or use drainbot gate" >&2; exit 1; }
(unset TZ; date +%z)
"""
KERNEL_LOG = Command(
    "node.kernel-log",
    rf"""{_JOURNAL}
    lines=$(journal -b -n 5000 _TRANSPORT=kernel + SYSLOG_IDENTIFIER=kernel _UID=0) && allowed=yes
    ring=$(dmesg --time-format iso 2>/dev/null) || [ "$allowed" ] || denied
    printf '%s\n%s\n' "$lines" "$ring" | grep NVRM | tail -n 100 | cut -c -400""",
    label="kernel log",
    root_helps=True,
)
LOG = Command(
    "node.log",
    rf"""{_CONF}{_JOURNAL}
    case $unit in munge) file=/var/log/munge/munged.log ;; *) file=$(setting "${{unit}}LogFile") ;; esac
    file=$(echo "$file" | sed "s/%[nh]/$(uname -n | cut -d. -f1)/g")
    lines=$(journal -n 300 -u "$unit") || [ -r "$file" ] || denied
    {{ echo "$lines"; [ ! -r "$file" ] || tail -n 300 "$file"; }} | cut -c -400""",
    {"unit": "slurmd|slurmctld|slurmdbd|munge"},
    label="journal",
    root_helps=True,
)

RESERVATIONS = Command("node.reservations", "scontrol -o show reservation", label="scontrol show reservation")
