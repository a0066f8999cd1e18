"""MUNGE credentials that one host makes and another opens."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum

from diagnostics.findings import Evidence
from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.slurm.node.readings.text import number, pairs
from diagnostics.transport.commands import WORD, Command, Output
from diagnostics.words import clip

_MUNGE = rf"""{READ_CONF}
command -v unmunge >/dev/null || {{ echo "munge and unmunge are not installed" >&2; exit 127; }}
setting authinfo; socket=${{value##*socket=}}
case $socket in /*) socket=--socket=${{socket%%,*}} ;; *) socket= ;; esac
"""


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


class MungeStatus(IntEnum):
    """How unmunge, or the timeout around it, exits."""

    NO_DAEMON = 6
    INVALID = 14
    UNAUTHORIZED = 18  # the key is right, but the account has another uid on this host
    TIMED_OUT = 124


@dataclass(frozen=True, slots=True, kw_only=True)
class Munged:
    """A credential that one munged made, or opened, or both."""

    output: Output
    status: int | None
    credential: str
    encoded: int | None  # by the clock of the munged that made it
    decoded: int | None  # by the clock of this one
    host_time: int | None

    @classmethod
    def parse(cls, output: Output) -> "Munged":
        said = pairs(output.stdout)
        return cls(
            output=output,
            status=number(said.get("status")),
            credential=said.get("credential", ""),
            encoded=number(said.get("ENCODE_TIME")),
            decoded=number(said.get("DECODE_TIME")),
            host_time=number(said.get("now")),
        )

    @property
    def age(self) -> int | None:
        """Seconds between the two clocks, plus the time in transit. None: the credential could not be opened."""
        return self.decoded - self.encoded if self.decoded and self.encoded else None

    @property
    def same_key(self) -> bool:
        return self.age is not None or self.status == MungeStatus.UNAUTHORIZED

    @property
    def no_daemon(self) -> bool:
        return self.status == MungeStatus.NO_DAEMON or bool(re.search("Failed to (access|conn)", self.output.stdout))

    def evidence(self) -> Evidence:
        if not (self.encoded and self.decoded):
            return Evidence(self.output.source, clip(self.output.stdout.partition("status=")[0], 300) or "no answer")
        times = [f"{datetime.fromtimestamp(time, UTC):%F %T}" for time in (self.encoded, self.decoded)]
        verdict = "Rewound credential" if self.decoded < self.encoded else "Expired credential"
        return Evidence(self.output.source, f"{verdict}: encoded {times[0]}, decoded {times[1]} UTC")
