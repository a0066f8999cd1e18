"""Memory errors since the node booted, and memory that its peers have and it has not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from diagnostics.findings import Confidence, Evidence, Resume, Severity
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.transport.commands import Command, Output
from diagnostics.words import age

MEMORY_COUNTERS = Command(
    "node.memory",
    r"""grep -sHE '^([1-9]|MemTotal|HardwareCorrupted)' /proc/meminfo /sys/devices/system/edac/mc/mc*/[cu]e_count
    true""",
    label="memory counters",
)

_CORRECTED_A_DAY = 1000  # a sound DIMM corrects a few now and then
_SMALLEST_LOSS = 0.025  # one DIMM of 32 is 3%; firmware and kernels differ by far less


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    total_mb: int
    corrupted_kb: int
    corrected: int
    uncorrected: int

    @classmethod
    def parse(cls, output: Output) -> "Memory":
        def total(name: str) -> int:
            return sum(map(int, re.findall(rf"{name}: *(\d+)", output.stdout)))

        return cls(
            total_mb=total("MemTotal") // 1024,
            corrupted_kb=total("HardwareCorrupted"),
            corrected=total("ce_count"),
            uncorrected=total("ue_count"),
        )


def _rule(case: Case) -> Iterator[Observation]:
    output, memory = case.host.output(MEMORY_COUNTERS), case.host.read(MEMORY_COUNTERS, Memory.parse)
    if not (output and memory):
        return
    booted = case.host.identity.booted if case.host.identity else None
    uptime = output.at - (booted or output.at)
    counts = f"{memory.uncorrected:,} uncorrected and {memory.corrected:,} corrected errors in {age(uptime)}"
    evidence = (Evidence(output.source, f"{counts}; {memory.corrupted_kb:,} KiB taken out of use"),)
    if memory.uncorrected:
        yield Observation("node.memory-errors", "uncorrected", evidence=evidence)
    elif memory.corrected >= _CORRECTED_A_DAY * max(1, uptime / timedelta(days=1)):
        yield _warning(Observation("node.memory-errors", "corrected", evidence=evidence))
    elif memory.corrupted_kb:
        yield _warning(Observation("node.memory-errors", "retired", evidence=evidence))
    theirs = sorted(found.total_mb for peer in case.peers if (found := peer.read(MEMORY_COUNTERS, Memory.parse)))
    # With less than slurm.conf demands, it is the check of the hardware that speaks.
    if memory.total_mb >= case.node.memory_mb and usual(memory.total_mb < mb * (1 - _SMALLEST_LOSS) for mb in theirs):
        values = {"found": f"{memory.total_mb:,}", "usual": f"{theirs[len(theirs) // 2]:,}"}
        evidence = (Evidence(f"/proc/meminfo on {case.node.name}", f"MemTotal is {memory.total_mb:,} MiB"),)
        yield _warning(Observation("node.low-memory", "peers", values, evidence))


def _warning(seen: Observation) -> Observation:
    return replace(
        seen, resume=Resume.UNKNOWN, confidence=Confidence.LIKELY, severity=Severity.WARNING, role=Role.ASIDE
    )


MEMORY = NodeCheck(
    subject="hardware", probes=lambda case: [MEMORY_COUNTERS()], rule=_rule, needed_for=(), asks_peers=True
)
