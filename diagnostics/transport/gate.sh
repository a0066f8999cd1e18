#!/bin/sh
@INSTRUCTIONS@
#
# A request is the comment lines at the top of what the bot sends. The script that follows them is never run.
#
#   #drainbot 1 FENCE MARK
#   #call ID FINGERPRINT
#   #arg NAME=VALUE
#   #end

key=$1 # read or act, from authorized_keys; root, from sudoers
gate=$0
first=@SEARCH_PATH@
use_sudo=@USE_SUDO@
newline='
'

# Whatever sudo lets through, root starts from an empty environment.
if [ "$key" = root ]; then
  cd / && exec /usr/bin/env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin /bin/sh "$gate" clean-root
  exit 1
fi

@RUNTIME@
eval "$_stage"

# look_up ID: sets kind, fingerprint, seconds, max_bytes, params (a line each, NAME=PATTERN) and script.
look_up() {
  case $1 in
@CATALOGUE@
    *) return 1 ;;
  esac
}

die() {
  echo "drainbot-gate: $1" >&2
  exit 126
}

matches() { printf '%s\n' "$1" | grep -aEqx -e "$2"; }

# admit CALL_LINE [NAME=VALUE...]: looks the call up, and sets `refusal` unless this key may make it.
admit() {
  id=${1#'#call '}
  wanted=${id#* } id=${id%% *}
  shift
  refusal="the gate is out of date for $id; generate it again with drainbot gate, and install it"
  look_up "$id" || return
  case $key:$kind in
    read:probe | read:root-probe | clean-root:root-probe | act:action) ;;
    *:disabled) refusal="the gate does not allow $id; enable the action, and generate the gate again" && return 1 ;;
    read:action) refusal="the gate lets the read key change nothing; set action_key to the gate's action key" && return 1 ;;
    act:*) refusal="the gate lets the action key read nothing; give the bot the read key in its SSH config" && return 1 ;;
    *) refusal="the gate does not run $id as root" && return 1 ;;
  esac
  [ "$wanted" = "$fingerprint" ] || return
  refusal="the gate does not accept these arguments for $id"
  for param in $params; do
    [ $# -gt 0 ] && matches "$1" "${param%%=*}=(${param#*=})" || return
    shift
  done
  [ $# -eq 0 ]
}

# Sudo is tried inside the call, so that the call's deadline also holds where sudo hangs.
with_sudo='if timeout $((_limit / 2 + 1)) sudo -n "$_gate" root </dev/null >/dev/null 2>&1
  then printf "%s\n" "$_request" | sudo -n "$_gate" root
  else sh -c "$_plain"; fi'

# answer CALL_LINE [NAME=VALUE...]: one stage of the pipeline, like `within`.
answer() {
  if ! admit "$@"; then
    send "<$fence:refused:$refusal:$fence>"
    return
  fi
  request=$opening$newline$1$newline
  shift
  if [ "$kind:$use_sudo" = root-probe:yes ]; then
    for arg; do request="$request#arg $arg$newline"; done
    set -- "$@" "_gate=$gate" "_request=$request#end" "_plain=$script" "_limit=$seconds"
    script=$with_sudo
  fi
  export _seconds="$seconds" _max_bytes="$max_bytes" _script="$script"
  for arg; do export "$arg"; done
  within "$_seconds" 'call "$_max_bytes" "$_script"'
}

# answer_as_root CALL_LINE [NAME=VALUE...]: trusts nothing that the gate checked before sudo, and adds no frame.
answer_as_root() {
  admit "$@" || die "$refusal"
  shift
  exec env "$@" timeout -k 1 "$seconds" sh -c "$script"
}

# serve LINE...: answers the first call beside all the others.
serve() {
  if [ "$1" = '#end' ]; then
    read -r _ # until the last frame is sent
    return 0
  fi
  lines=$1
  shift
  while [ "${1%% *}" = '#arg' ]; do
    lines=$lines$newline${1#'#arg '}
    shift
  done
  # shellcheck disable=SC2086
  if [ "$key" = clean-root ]; then answer_as_root $lines; else answer $lines | serve "$@"; fi
}

case $key in
  read | act) [ "$SSH_ORIGINAL_COMMAND" = '/bin/sh -s' ] || die "this key is drainbot's, and gives no shell" ;;
  clean-root) ;;
  *) die "its line in authorized_keys must end the command with read or act" ;;
esac

request=$(timeout 30 head -c @MOST_BYTES@ | sed '/^#end$/q')
[ "$key:$request" != clean-root: ] || exit 0 # only asked whether sudo is granted
set -f
IFS=$newline
# shellcheck disable=SC2086
set -- $request
opening=$1
matches "$opening" '#drainbot 1 [0-9a-f]{24} ~[A-Za-z0-9_-]{8}' ||
  die "this is no request that I know; after an upgrade, generate the gate again with drainbot gate"
[ "${request##*"$newline"}" = '#end' ] && [ $# -le @MOST_LINES@ ] || die "the request is cut short, or too large"
shift
if printf '%s\n' "$@" | grep -aEqvx '#call [a-z0-9_.-]+ [0-9a-f]{12}|#arg [a-z][a-z0-9_]*=.*|#end' ||
  [ "${1%% *}" != '#call' ]; then
  die "the request is malformed"
fi
mark=${opening##* } fence=${opening#'#drainbot 1 '}
fence=${fence% *}
case $request in *'#call low-priority '*) nice='nice' ;; esac
serve "$@" </dev/null
