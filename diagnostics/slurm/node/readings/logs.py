"""Log lines with their times, so that an old error is never taken for today's cause."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from diagnostics.findings import Evidence, Finding
from diagnostics.masking import mask
from diagnostics.signatures.scan import scan
from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.transport.commands import Command, Output

# Defines `journal` and `denied`, and prints the host's time zone.
READ_JOURNAL = r"""
journal() { [ -n "$(journalctl -q -n 1 _UID=0 2>/dev/null)" ] && journalctl -q --no-pager -o short-iso "$@"; }
denied() { echo "permission denied; add the account to the group systemd-journal, or use drainbot gate" >&2; exit 1; }
(unset TZ; date +%z)
"""
LOG = Command(
    "node.log",
    rf"""{READ_CONF}{READ_JOURNAL}
    case $unit in munge) file=/var/log/munge/munged.log ;; *) setting "${{unit}}logfile"; file=$value ;; esac
    file=$(echo "$file" | sed "s/%[nh]/$(uname -n | cut -d. -f1)/g")
    lines=$(journal -n 300 -u "$unit") || [ -r "$file" ] || denied
    {{ echo "$lines"; [ ! -r "$file" ] || tail -n 300 "$file"; }} | cut -c -400""",
    {"unit": "slurmd|slurmctld|slurmdbd|munge"},
    label="journal",
    root_helps=True,
)

# As the journal, dmesg, Slurm and munged write it. Only Slurm leaves out the zone.
_STAMP = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)? ?([+-]\d\d:?\d\d|Z)?\]?")


@dataclass(frozen=True, slots=True)
class Log:
    source: str
    lines: tuple[tuple[datetime | None, str], ...]  # oldest first

    @classmethod
    def parse(cls, output: Output) -> "Log":
        """The first line is the host's zone."""
        zone, *texts = output.stdout.split("\n")
        lines, time = [], None
        for text in filter(str.strip, texts):
            if stamp := _STAMP.match(text):
                try:
                    time = datetime.fromisoformat(stamp[1] + (stamp[2] or zone.strip() or "Z"))
                except ValueError:
                    continue
            lines.append((time, text))
        return cls(output.source, tuple(sorted(lines, key=lambda line: line[0].timestamp() if line[0] else 0)))

    def since(self, start: datetime | None) -> "Log":
        kept = (line for line in self.lines if start is None or line[0] is None or line[0] >= start)
        return Log(self.source, tuple(kept))

    def matching(self, pattern: str) -> "Log":
        return Log(self.source, tuple(line for line in self.lines if re.search(pattern, line[1])))

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self.lines)

    def evidence(self, most: int = 3) -> tuple[Evidence, ...]:
        """Its last lines, if it has any."""
        return (quote(self.source, (text for _, text in self.lines[-most:])),) if self.lines else ()


def quote(source: str, lines: Iterable[str]) -> Evidence:
    return Evidence(source, mask("\n".join(lines)))


def deepest(text: str, source: str, causes: Collection[str]) -> Finding | None:
    """What the signature catalogue makes of the text, among the causes that the caller could believe."""
    return next((found for found in scan(text, source) if found.cause in causes), None) if text.strip() else None
