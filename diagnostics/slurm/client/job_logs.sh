# shellcheck shell=sh disable=SC2154
# Runs as drainbot's account or as the job's owner, with Slurm's record of the job in its environment.
# Prints the script's directives, then five cells for each file: path, status, head, tail and middle.
head_bytes=16384 tail_bytes=65536 searched_bytes=8388608
cell() { printf '%s%s' "$1" "$mark"; }

# open_owned PATH: opens it as descriptor 3. What was opened is checked, as the path may change in between.
open_owned() {
  [ -f "$1" ] && [ -r "$1" ] && command exec 3<"$1" && [ -f /dev/fd/3 ] && [ "$(stat -L -c %u /dev/fd/3)" = "$uid" ]
}

absolute() { case $1 in /*) printf %s "$1" ;; *) printf %s "${folder%/}/$1" ;; esac; }

# expand PATTERN: fills in sbatch's filename pattern. A backslash anywhere turns that off.
expand() {
  pattern=$(absolute "$1") awk 'BEGIN {
    rest = ENVIRON["pattern"]
    if (gsub(/\\/, "", rest)) { printf "%s", rest; exit }
    array = split(ENVIRON["id"], id, "_") > 1
    v["j"] = v["J"] = ENVIRON["number"]; v["A"] = array ? id[1] : v["j"]; v["a"] = array ? id[2] : "4294967294"
    v["b"] = substr(v["a"], length(v["a"])); v["n"] = v["t"] = 0; v["s"] = "batch"; v["%"] = "%"
    v["u"] = ENVIRON["user"]; v["x"] = ENVIRON["name"]; v["N"] = ENVIRON["host"]
    while (match(rest, /%[0-9]*./)) {
      key = substr(rest, RSTART + RLENGTH - 1, 1); width = substr(rest, RSTART + 1, RLENGTH - 2) + 0
      value = key in v ? v[key] : substr(rest, RSTART, RLENGTH)
      while (key ~ /[AaJjnt]/ && length(value) < width && length(value) < 10) value = "0" value
      printf "%s%s", substr(rest, 1, RSTART - 1), value; rest = substr(rest, RSTART + RLENGTH)
    }
    printf "%s", rest
  }'
}

# option LETTER NAME: its last value among the script's directives and the command line.
option() {
  printf '%s\n%s\n' "$directives" "${submit_line%% --wrap*}" | tr -d "\"'" |
    sed -nE "s/.*[[:space:]](-$1[[:space:]]*|--$2[=[:space:]]+)([^[:space:]]+).*/\\2/p" | tail -n 1
}

# Slurm keeps no #SBATCH line, so they come from the first word of the command line that is a file of the owner's.
find_directives() {
  set -f
  for word in ${submit_line#* }; do
    open_owned "$(absolute "$word")" && head -c "$head_bytes" <&3 | grep -a '^#SBATCH' && return
  done
}

# The files near the job's folder that have its id in their names, as nearly every log does.
find_by_id() {
  find "$folder" -maxdepth 2 -type f -uid "$uid" -regextype posix-extended \
    -regex ".*/([^/]*[^0-9/])?0*($number|$id)([^0-9/][^/]*)?" -iregex '.*[./_-](out|err|log|[oe][0-9]+)[^/]*' | head -n 2
}

show() {
  cell "$1"
  if ! open_owned "$1"; then
    case $(stat -L -c found -- "$1" 2>&1) in
      found) [ -f "$1" ] && [ "$(stat -L -c %u -- "$1")" = "$uid" ] && cell denied || cell foreign ;;
      *'Permission denied') cell denied ;;
      *) [ -d "${1%/*}/" ] && cell missing || cell no-folder ;;
    esac
    cell; cell; cell
    return
  fi
  status=$(stat -L -c '%s %Y' /dev/fd/3)
  size=${status% *}
  cell "$status"
  if [ "$size" -le $((head_bytes + tail_bytes)) ]; then
    head -c "$size" <&3 | tr -d '\0'; cell; cell; cell
    return
  fi
  part 0 "$head_bytes" | tr -d '\0'; cell
  end=$((size - tail_bytes))
  part "$end" "$tail_bytes" | tr -d '\0'; cell
  # Hundreds of ranks can bury the first error under megabytes of their own, so each kind of line is kept three times.
  start=$((end - searched_bytes > head_bytes ? end - searched_bytes : head_bytes))
  part "$start" $((end - start)) |
    grep -aE 'Error|error:|ERROR|Exception|Traceback|FATAL|[Ff]atal|fault|Killed|NCCL WARN|No space|quota|Xid|ECC' |
    cut -c -600 | tr -d '\0' | awk '{ kind = $0; gsub(/[0-9]+/, "", kind) } seen[kind]++ < 3' | head -n 200
  cell
}

part() { dd if=/dev/fd/3 bs=64K iflag=skip_bytes,count_bytes skip="$1" count="$2"; }

directives=$(find_directives)
cell "$(printf '%s\n' "$directives" | grep -aE -e '--(mem|exclude|nodelist)|[[:space:]]-[xw]')"
case $host in *[[,]*) host=$(scontrol show hostnames "$host" | head -n 1) ;; esac
[ "$err" != '(null)' ] && [ "$err" != "$out" ] || err=
# The squeue of 22.05 gives an array's task the default name of a plain job.
case $id in *_*) [ "$out" != "${folder%/}/slurm-$number.out" ] || [ -e "$out" ] || out=slurm-%A_%a.out ;; esac
if [ -z "$out" ] || [ "$out" = '(null)' ]; then
  case $id in *_*) default=slurm-%A_%a.out ;; *) default=slurm-%j.out ;; esac
  out=$(option o output) err=${err:-$(option e error)}
  out=${out:-$default}
  if [ ! -e "$(expand "$out")" ] && found=$(find_by_id) && [ "$found" ]; then
    printf '%s\n' "$found" | while IFS= read -r path; do show "$path"; done
    exit
  fi
fi
out=$(expand "$out") err=${err:+$(expand "$err")}
show "$out"
[ -z "$err" ] || [ "$err" = "$out" ] || show "$err"
