"""How the GPUs that the driver sees are doing: its own verdict, their clocks, NVLink, PCIe and the driver's version."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from diagnostics.findings import Confidence, Evidence, Resume, Severity, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.gpus import BUS, ERROR_CELL, NVIDIA_SMI
from diagnostics.slurm.node.checks.kernel import differs_from_peers
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.logs import quote
from diagnostics.slurm.node.readings.text import number, sections
from diagnostics.transport.commands import Command, Output

# A field that the driver does not know fails the whole query, so its help is asked first. nvidia-smi may hang where no
# signal ends it, so it is the reader that has the deadline. None of this gives a GPU any work.
GPU_QUERY = Command(
    "node.gpu-status",
    rf"""{NVIDIA_SMI}
    ! stuck || {{ printf '%s%s%s124' "$mark" "$mark" "$mark"; exit; }}
    known='gpu_recovery_action|fabric\.state|pcie\.link\.width\.current|utilization\.gpu'
    known="$known|clocks_throttle_reasons\.hw_(thermal|power_brake)_slowdown"
    said=$( ({{
      fields=$(nvidia-smi --help-query-gpu | grep '^"' | grep -oE "\"($known)\"" | sort -u | tr -d '"' | tr '\n' ,)
      echo "pci.bus_id,${{fields}}driver_version"
      nvidia-smi --format=csv,noheader,nounits "--query-gpu=pci.bus_id,${{fields}}driver_version"; printf %s "$mark"
      nvidia-smi nvlink -s; printf %s "$mark"
      nvidia-smi --format=csv,noheader,nounits --query-compute-apps=pid,used_gpu_memory
    }} 2>&1 &) | timeout 18 cat)
    printf '%s%s%s' "$said" "$mark" "$?" """,
    label="nvidia-smi",
    seconds=22,
)

_SLOWDOWNS = {
    "clocks_throttle_reasons.hw_thermal_slowdown": "heat",
    "clocks_throttle_reasons.hw_power_brake_slowdown": "its power supply",
}
_RECOVERY = re.compile(r"Reset|Reboot|Drain")
_BUSY_PERCENT = 50
_REBOOT = ("reboot",)


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuStatus:
    hung: bool
    gpus: tuple[Mapping[str, str], ...]  # by field
    nvlinks: int | None  # that are up; None in MIG mode, which hides them
    pids: frozenset[int]  # that hold a GPU

    @classmethod
    def parse(cls, output: Output) -> "GpuStatus":
        table, nvlink, apps = sections(output, 3)
        fields, *rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines() or [""])
        whole = [row for row in rows if len(row) == len(fields) and re.fullmatch(BUS, row[0])]
        return cls(
            hung=output.stdout.rpartition("\0")[2] == "124",
            gpus=tuple(dict(zip(fields, row, strict=True)) for row in whole),
            nvlinks=None if "MIG mode" in nvlink else len(re.findall(r"Link \d+: [1-9][\d.]* GB/s", nvlink)),
            pids=frozenset(map(int, re.findall(r"(?m)^(\d+),", apps))),
        )

    @property
    def driver(self) -> str:
        return self.gpus[0]["driver_version"] if self.gpus else ""

    def showing(self, field: str, pattern: str | re.Pattern[str]) -> list[Mapping[str, str]]:
        return [gpu for gpu in self.gpus if re.search(pattern, gpu.get(field, ""))]


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if not (status := case.host.read(GPU_QUERY, GpuStatus.parse)):
        return
    source = f"nvidia-smi on {case.node.name}"
    if status.hung:
        evidence = (Evidence(source, "no answer in 18 s"),)
        yield Observation("gpu.unresponsive", "measured", {}, evidence, Resume.UNKNOWN, Confidence.LIKELY)
    elif not status.gpus:
        yield Unread("the GPUs' status", "nvidia-smi reports on no GPU")
    else:
        yield from _check_states(status, source)
        theirs = [found for peer in case.peers if (found := peer.read(GPU_QUERY, GpuStatus.parse)) and found.gpus]
        yield from _compare(status, theirs, source)


def _quote(source: str, gpus: list[Mapping[str, str]], field: str) -> tuple[Evidence, ...]:
    return (quote(source, (f"{gpu['pci.bus_id']}: {field} is {gpu[field]}" for gpu in gpus)),)


def _check_states(status: GpuStatus, source: str) -> Iterator[Observation]:
    for field in status.gpus[0]:
        if bad := status.showing(field, ERROR_CELL) or (
            status.showing(field, _RECOVERY) if field == "gpu_recovery_action" else []
        ):
            said = bad[0][field] if ERROR_CELL.search(bad[0][field]) else f"recovery action: {bad[0][field]}"
            yield Observation(
                "gpu.needs-reset", "measured", {"said": said}, _quote(source, bad, field), actions=_REBOOT
            )
            break
    for field, why in _SLOWDOWNS.items():
        if slow := status.showing(field, "^Active"):
            yield Observation("gpu.slowdown", "clocks", {"why": why}, _quote(source, slow, field))
    if waiting := status.showing("fabric.state", "In Progress|Not Started"):
        evidence = _quote(source, waiting, "fabric.state")
        yield Observation("gpu.fabric-manager", "not-joined", evidence=evidence, confidence=Confidence.LIKELY)


def _compare(status: GpuStatus, theirs: list[GpuStatus], source: str) -> Iterator[Observation]:
    links = usual(other.nvlinks for other in theirs if other.nvlinks is not None)
    if links and status.nvlinks is not None and status.nvlinks < links and len(status.gpus) >= len(theirs[0].gpus):
        values = {"found": status.nvlinks, "usual": links}
        yield Observation(
            "gpu.nvlink", "fewer", values, (Evidence(source, f"{status.nvlinks} links up"),), actions=_REBOOT
        )
    # An idle GPU may narrow its link to save power. Some boards wire their slots unequally, so the narrowest counts.
    field = "pcie.link.width.current"
    lanes = usual(min(number(gpu.get(field)) or 0 for gpu in other.gpus) for other in theirs) or 0
    busy = [gpu for gpu in status.gpus if (number(gpu.get("utilization.gpu")) or 0) >= _BUSY_PERCENT]
    if narrow := [gpu for gpu in busy if (number(gpu.get(field)) or lanes) < lanes]:
        widths = {"found": narrow[0][field], "usual": lanes}
        evidence = _quote(source, narrow, field)
        yield Observation(
            "gpu.slowdown", "pcie", widths, evidence, Resume.UNKNOWN, severity=Severity.WARNING, role=Role.ASIDE
        )
    yield from differs_from_peers("NVIDIA driver", status.driver, [other.driver for other in theirs], source)


GPU_STATUS = NodeCheck(
    subject="GPUs",
    applies=lambda case: case.node.gpus > 0,
    probes=lambda case: [GPU_QUERY()],
    rule=_rule,
    asks_peers=True,
)
