"""What slurmd says of itself and of its host. These commands run on a node."""

import re
from dataclasses import dataclass

from diagnostics.transport.commands import Command, Output

SLURMD_STATUS = Command(
    "node.slurmd",
    'timeout 8 scontrol show slurmd 2>&1; echo "status=$?"',
    label="scontrol show slurmd",
)
SLURMD_HARDWARE = Command(
    "node.hardware",
    r"""command -v slurmstepd >/dev/null || { d=$(readlink -f "$(command -v slurmd)"); [ -x "${d%/*}/slurmstepd" ]; } ||
      echo "no slurmstepd beside $d"
    slurmd -V; slurmd -C""",
    label="slurmd -C",
)

# With -G, slurmd reads its files and loads its plugins as it does at start, then exits. That shows an unprivileged
# account the errors that otherwise reach only root's log.
DRY_START = Command(
    "node.rehearsal",
    '{ timeout 6 slurmd -G -L /dev/stdout 2>&1; echo "status=$?"; } | tail -n 60',
    label="slurmd -G",
)


@dataclass(frozen=True, slots=True)
class SlurmdStatus:
    answers: bool
    version: str

    @classmethod
    def parse(cls, output: Output) -> "SlurmdStatus":
        version = re.search(r"^Version += (\S+)", output.stdout, re.MULTILINE)
        return cls(bool(re.search("^Slurmd PID ", output.stdout, re.MULTILINE)), version[1] if version else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Installation:
    version: str
    no_library: str  # the one that slurmd could not load
    no_slurmstepd: bool

    @classmethod
    def parse(cls, output: Output) -> "Installation":
        version = re.search(r"^slurm\S* (\d\d\.\d\d\S*)", output.stdout, re.MULTILINE)
        library = re.search(r"loading shared libraries: (\S+):", output.stderr)
        return cls(
            version=version[1] if version else "",
            no_library=library[1] if library else "",
            no_slurmstepd=output.ok and output.stdout.startswith("no slurmstepd "),
        )


@dataclass(frozen=True, slots=True)
class DryStart:
    passed: bool
    errors: str  # empty unless they stopped it

    @classmethod
    def parse(cls, output: Output) -> "DryStart":
        errors = "\n".join(line for line in output.stdout.splitlines() if re.search("error|fatal", line))
        return cls("status=0" in output.stdout, errors if re.search("fatal|initialization failed", errors) else "")
