"""The shell script that runs a batch of calls on a host, and the reading of its reply.

The script goes to `/bin/sh -s` on standard input, so the account's own shell (tcsh, say) never parses any of it. Its
leading comments name the same calls as data: the gate reads only those, and runs its own copies.
"""

import secrets
import shlex
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256

from diagnostics.transport.commands import Call, Command, Output, source_of

GRACE_SECONDS = 5
REFUSED = 126  # the status of an action that the gate turned away
SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/opt/slurm/bin:/opt/slurm/sbin"
SEARCH_GLOBS = "/opt/slurm*/bin /opt/slurm/*/bin /usr/local/slurm*/bin /cm/shared/apps/slurm/current/bin"

# `call MAX_BYTES SCRIPT [NAME=VALUE...]` is one stage of a pipeline: all stages run at once, and each sends its frame
# when the one before it has ended. The deadline's signal ends all of a call but the shell that sends the frame. No
# signal ends a process in state D, so only `head` holds the frame open. No temporary file is used: a disk may be full.
_STAGE = r"""
send() { read -r _; printf "[%s[%s]%s]" "$fence" "$1" "$fence" >&4; }
call() {
  trap "" TERM
  frame=$(trap - TERM; exec </dev/null 4>&-
    _max_bytes=$1 _script=$2; shift 2
    for arg; do export "$arg"; done
    { errors=$(exec 2>&1 >&3 3>&-; eval "set --; $_script")
      printf "<%s:%s:%s:%s>" "$fence" "$?" "$errors" "$fence"
    } 3>&1 | head -c "$_max_bytes"; echo .)
  send "${frame%.}"
}"""

# `within SECONDS STAGES` runs stages under one deadline, as starting `timeout` and a shell costs more than most probes.
# It is a stage itself. Once its frames are sent, its trap kills what outlived the deadline's signal. The `:` gives even
# a lone call a shell of its own, so that its trap does not replace that one.
RUNTIME = rf"""
PATH=${{first:+$first:}}$PATH:{SEARCH_PATH}
command -v sinfo >/dev/null || for d in {SEARCH_GLOBS}; do
  [ -x "$d/sinfo" ] && PATH=$PATH:$d:${{d%bin}}sbin; done
unset POSIXLY_CORRECT SLURM_CLUSTERS SLURM_JSON SLURM_YAML \
  $(env | sed -nE 's/^((SQUEUE|SINFO|SCONTROL|SACCT|SACCTMGR|SPRIO|SSHARE)_[A-Z0-9_]*)=.*/\1/p')
export PATH mark LC_ALL=C TZ=UTC0 SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 SYSTEMD_COLORS=0
export SQUEUE_LOCAL=1 SINFO_LOCAL=1 SCONTROL_LOCAL=1 SPRIO_LOCAL=1 SACCT_LOCAL=1 # --local, for a federation
nice=
exec 4>&1
_stage='{_STAGE}'
within() ( # in the shell that reads this script, bash 4.4 would crash on 5<&0
  {{ printf '%s\n' "fence=$fence $_stage" "trap '(sleep 1; kill -KILL 0) >&- 2>&- 4>&- &' TERM" \
    "{{ $2 | :; }} <&5 5<&-" | $nice timeout "$1" sh -s; }} 5<&0
)
"""

# In a batch, this makes every call run under nice.
LOW_PRIORITY = Command("low-priority", "true")


@cache
def fingerprint(command: Command) -> str:
    """By this a gate knows that its copy is no longer the command that the bot means."""
    definition = (command.script, list(command.params.items()), command.seconds, command.max_bytes)
    return sha256(repr((*definition, command.changes, command.root_helps)).encode()).hexdigest()[:12]


class Batch:
    """One round trip: the script for some calls, and their outputs from whatever came back."""

    def __init__(self, calls: Sequence[Call], host: str | None, search_path: str = "") -> None:
        self._host, self._search_path = host, search_path
        self._places = sorted(range(len(calls)), key=lambda place: calls[place].command.seconds)
        self._calls = [calls[place] for place in self._places]  # as they are sent: those with one deadline together
        self._fence = secrets.token_hex(12)
        self._mark = "~" + secrets.token_urlsafe(6)  # short, as it follows every field of a table
        self.seconds = max(call.command.seconds for call in calls) + GRACE_SECONDS
        self.max_bytes = sum(call.command.max_bytes for call in calls) + 100_000  # and room for a banner

    def script(self) -> bytes:
        header = [f"#drainbot 1 {self._fence} {self._mark}"]
        by_deadline = defaultdict(list)
        for call in self._calls:
            command, args = call.command, [f"{name}={value}" for name, value in call.args]
            header += [f"#call {command.id} {fingerprint(command)}", *(f"#arg {arg}" for arg in args)]
            by_deadline[command.seconds].append(shlex.join(["call", str(command.max_bytes), command.script, *args]))
        stages = [f"within {seconds} " + shlex.quote(" |\n".join(calls)) for seconds, calls in by_deadline.items()]
        settings = f"fence={self._fence} mark='{self._mark}' first={shlex.quote(self._search_path)}"
        runtime = f"{RUNTIME}nice=nice" if LOW_PRIORITY() in self._calls else RUNTIME
        # The braces make the shell read all of it before running any, so half a script does nothing.
        return "\n".join([*header, "#end", "{", settings, runtime, " |\n".join(stages), "} </dev/null", ""]).encode()

    def is_whole(self, reply: bytearray) -> bool:
        """Whether every frame is in. A process that an rc file started may keep the channel open for much longer."""
        end = f"]{self._fence}]".encode()
        return reply.endswith(end) and reply.count(end) == len(self._calls)

    def ran(self, reply: bytearray) -> bool:
        """Whether the script was started at all."""
        return self._fence.encode() in reply

    def outputs(self, reply: bytes | bytearray, problem: str) -> list[Output]:
        """Frames are known by their order, so if one is missing none is trusted, and `problem` is said of each call."""
        # First, as marks are half of a large table. A shell variable cannot hold NUL, so the cluster sent none.
        reply = reply.replace(self._mark.encode(), b"\0")
        now, opening, closing = datetime.now(UTC), f"[{self._fence}[".encode(), f"]{self._fence}]".encode()
        whole = reply.count(closing) == len(self._calls)
        outputs, end = [], 0  # by position, as a reply can be too large to copy about
        for call in self._calls:
            if whole:
                start = reply.find(opening, end) + len(opening)  # whatever rc files print comes before the first
                outputs.append(self._output(call, reply, start, end := reply.find(closing, start), now))
            else:
                outputs.append(Output(source=source_of(call, self._host), at=now, status=None, stderr=problem))
        return [output for _, output in sorted(zip(self._places, outputs, strict=True))]

    def _output(self, call: Call, reply: bytes | bytearray, start: int, end: int, now: datetime) -> Output:
        source, command, opening = source_of(call, self._host), call.command, f"<{self._fence}:"
        middle = found if (found := reply.find(opening.encode(), start, end)) >= 0 else end
        trailer, finished, _ = reply[middle + len(opening) : end].decode(errors="replace").partition(f":{self._fence}>")
        status, _, stderr = trailer.partition(":")
        if status == "refused":
            # A refused probe has no status, so that no reader can take the refusal for the command's own answer.
            return Output(source=source, at=now, status=REFUSED if command.changes else None, stderr=stderr)
        if finished and status not in ("124", "137"):
            stdout = str(memoryview(reply)[start:middle], errors="replace")
            return Output(source=source, at=now, status=int(status), stdout=stdout, stderr=stderr)
        too_large = end - start + reply.count(0, start, end) * (len(self._mark) - 1) >= command.max_bytes
        problem = f"more than {command.max_bytes:,} bytes" if too_large else f"no answer in {command.seconds} s"
        return Output(source=source, at=now, status=None, stderr=problem)
