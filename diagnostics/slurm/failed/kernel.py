"""The kernel's log of a job's node, for the errors that end jobs."""

import re
from collections.abc import Iterator
from datetime import datetime

from diagnostics.masking import mask
from diagnostics.slurm.failed.case import KernelEvent
from diagnostics.transport.commands import NUMBER, Command, Output

# The journal outlives a reboot, and the ring buffer serves where there is no journal.
KERNEL_ERRORS = Command(
    "failed.kernel-errors",
    r"""[ -n "$(journalctl -q -n 1 _UID=0 2>/dev/null)" ] && journal=yes
    ring=$(dmesg --time-format iso 2>/dev/null) || [ "$journal" ] || {
      echo "permission denied; add the account to the group systemd-journal, or use drainbot gate" >&2; exit 1; }
    { journalctl -q --no-pager -o short-iso --since "@$start" --until "@$end" -n 20000 \
        _TRANSPORT=kernel + SYSLOG_IDENTIFIER=kernel _UID=0 2>/dev/null; printf '%s\n' "$ring"; } |
      grep -E 'NVRM|Killed process|Memory failure|I/O error, dev|-fs error|Remounting filesystem' |
      tail -n 400 | cut -c -400""",
    {"start": NUMBER, "end": NUMBER},
    label="kernel log",
    seconds=10,
    root_helps=True,
)

_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:[.,]\d+)?([+-]\d\d:?\d\d|Z)")
# The Xids are those of failing hardware. A program's own bug raises 13, 31 or 43.
_ERRORS = {
    "failure.gpu-fault": re.compile(r"Xid \([^)]*\): (?:48|62|64|74|79|94|95|119|120|140)\b|fallen off the bus"),
    "failure.out-of-memory": re.compile(r"Killed process .*\bUID:(?P<uid>\d+)"),
    "failure.crash": re.compile(r"Memory failure: .*(?:Killing|SIGBUS)"),
    "failure.filesystem": re.compile(r"I/O error, dev (?!fd|sr|loop)|-fs error|Remounting filesystem read-only"),
}


def parse_kernel_errors(output: Output, node: str, start: datetime, end: datetime) -> Iterator[KernelEvent]:
    for line in output.stdout.splitlines():
        stamp = _STAMP.match(line)
        if stamp and start <= (at := datetime.fromisoformat(stamp[1] + stamp[2])) <= end:
            for cause, pattern in _ERRORS.items():
                if match := pattern.search(line):
                    yield KernelEvent(node, at, cause, mask(line), match.groupdict().get("uid", ""))
