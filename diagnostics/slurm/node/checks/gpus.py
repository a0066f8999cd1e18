"""Whether the NVIDIA driver sees every GPU, with sound memory. Output that is not recognised never passes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from diagnostics.findings import Confidence, Evidence, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import deepest, quote
from diagnostics.slurm.node.readings.text import sections
from diagnostics.transport.commands import Command, Output
from diagnostics.words import clip, count

# Ends the probe without nvidia-smi. Defines `stuck`: an earlier one still waits in the driver, and so would another.
NVIDIA_SMI = r"""
command -v nvidia-smi >/dev/null || { echo "nvidia-smi is not installed" >&2; exit 127; }
stuck() { ps -C nvidia-smi -o stat=,etimes= | awk '/^D/ && $2 > 60 { n++ } END { exit !n }'; }
"""
GPU_LIST = Command(
    "node.gpus",
    rf"""{NVIDIA_SMI}
    ! stuck || {{ echo "an earlier nvidia-smi still hangs" >&2; exit 1; }}
    exec 2>&1
    nvidia-smi -L; printf %s "$mark"
    nvidia-smi --format=csv,noheader --query-gpu=pci.bus_id,ecc.errors.uncorrected.volatile.total,retired_pages.pending
    printf %s "$mark"
    nvidia-smi --format=csv,noheader --query-remapped-rows=gpu_bus_id,remapped_rows.pending,remapped_rows.failure
    true""",
    label="nvidia-smi",
)

BUS = r"[0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.\d"
NOT_AVAILABLE = r"\[?(?:N/A|Not Supported|Insufficient Permissions)\]?"
ERROR_CELL = re.compile(r"\[GPU requires reset\]|\[Unknown Error\]|\[GPU is lost\]|ERR!")
_ROW = rf"{BUS}(?:, *(?:\d+|Yes|No|{NOT_AVAILABLE})){{2}}"
_KNOWN_LINES = (  # of each section
    r"GPU \d+: .*\(UUID: GPU-\S+\)|MIG \S+ +Device +\d+:.*",
    _ROW,
    rf"{_ROW}|ERROR: Option .*not recognized.*|Invalid combination of input arguments.*",  # drivers before 450
)
_DRIVER_CAUSES = ("gpu.fallen-off-bus", "gpu.driver-mismatch", "gpu.driver-not-loaded")
_MIG_GRES = re.compile(r"gpu:[^:,]*\dg\.\d+gb[^:,]*:(\d+)")
_REBOOT = ("reboot",)


@dataclass(frozen=True, slots=True, kw_only=True)
class Gpus:
    listing: tuple[str, ...]
    slices: tuple[int, ...]  # for each GPU, its MIG devices
    in_error: tuple[str, ...]  # rows, like the next two
    need_reboot: tuple[str, ...]
    beyond_repair: tuple[str, ...]
    no_nvml: bool
    unrecognised: str

    @classmethod
    def parse(cls, output: Output) -> "Gpus":
        listing, ecc, remapped = texts = sections(output, 3)
        parts = [[line.strip() for line in text.splitlines() if line.strip()] for text in texts]
        odd = [
            line
            for known, part in zip(_KNOWN_LINES, parts, strict=True)
            for line in part
            if not re.fullmatch(known, line)
        ]
        return cls(
            listing=tuple(parts[0]),
            slices=tuple(gpu.count(" MIG ") for gpu in re.split(r"(?m)^GPU \d+:.*", listing)[1:]),
            in_error=tuple(line for part in parts for line in part if ERROR_CELL.search(line)),
            need_reboot=(
                *re.findall(rf"(?m)^{BUS}, *(?:Yes|1), .*", remapped),
                *re.findall(rf"(?m)^{BUS}, *(?:[1-9]\d*,.*|[^,]*, *Yes)$", ecc),
            ),
            beyond_repair=tuple(re.findall(rf"(?m)^{BUS}, *[^,]*, *(?:Yes|1)$", remapped)),
            no_nvml="Failed to initialize NVML: Unknown Error" in listing,
            unrecognised=odd[0] if odd else "" if parts[0] and parts[1] else "(nothing)",
        )

    @property
    def counted(self) -> bool:
        return bool(self.slices) or any("No devices" in line for line in self.listing)


def _rule(case: Case) -> Iterator[Observation | Unread]:
    yield from _check_fabric_manager(case)
    output, gpus = case.host.output(GPU_LIST), case.host.read(GPU_LIST, Gpus.parse)
    if not (output and gpus):
        yield from _check_installed(case)
        return
    theirs = read_all(case.peers, GPU_LIST, Gpus.parse)
    if found := deepest(output.stdout.replace("\0", "\n"), output.source, _DRIVER_CAUSES):
        evidence = tuple(quote(each.source, [each.text]) for each in found.evidence)
        actions = () if found.cause == "gpu.driver-not-loaded" else _REBOOT
        yield Observation(found.cause, "measured", evidence=evidence, actions=actions)
    elif not gpus.slices and usual(not other.slices and other.listing == gpus.listing for other in theirs):
        yield Unread("GPUs", "the account sees none on nodes that are in service either; allow it the devices")
    elif gpus.no_nvml:
        evidence = (quote(output.source, gpus.listing),)
        yield Observation("gpu.init-failed", "measured", {}, evidence, confidence=Confidence.LIKELY, actions=_REBOOT)
    else:
        said = [*_check_count(case, gpus, output.source), *_check_errors(gpus, output.source)]
        yield from said
        if gpus.unrecognised and not said:
            yield Unread("nvidia-smi", f'it printed what drainbot does not know: "{clip(gpus.unrecognised, 150)}"')


def _check_installed(case: Case) -> Iterator[Observation]:
    output = case.host.outputs.get(GPU_LIST())
    if output and output.status == 127 and usual(bool(peer.output(GPU_LIST)) for peer in case.peers):
        evidence = (Evidence(output.source, "not installed, though it is on the node's peers"),)
        yield Observation("gpu.driver-not-loaded", "measured", evidence=evidence, confidence=Confidence.LIKELY)


def _check_count(case: Case, gpus: Gpus, source: str) -> Iterator[Observation | Unread]:
    """Slurm counts each MIG device as a GPU, and its type says whether it is one."""
    configured, cards = case.node.gpus, len(gpus.slices)
    whole, slices = gpus.slices.count(0), sum(gpus.slices)
    if wanted := sum(map(int, _MIG_GRES.findall(case.node.gres))):
        seen = min(slices, wanted) + min(whole, configured - wanted)
    else:
        seen = whole + slices
    devices = case.host.files.devices if case.host.files else ()
    files = sum(bool(re.fullmatch(r"/dev/nvidia\d+", device)) for device in devices)
    if gpus.counted and seen < configured:
        values = {"found": seen, "configured": count(configured, "GPU")}
        yield Observation("node.gres-count", "driver", values, (quote(source, gpus.listing[:16]),), actions=_REBOOT)
    elif slices and not wanted and cards < configured and (seen != configured or cards < files):
        yield Unread("GPUs", f"MIG devices make up the count, but the driver sees only {count(cards, 'whole GPU')}")


def _check_errors(gpus: Gpus, source: str) -> Iterator[Observation]:
    if gpus.beyond_repair:
        evidence = (quote(source, ["bus, remapping pending, remapping failed", *gpus.beyond_repair]),)
        yield Observation("gpu.ecc", "remap-failed", evidence=evidence)
    elif gpus.need_reboot:
        evidence = (quote(source, ["bus, uncorrected errors or remapping pending, pages pending", *gpus.need_reboot]),)
        yield Observation("gpu.ecc", "reboot", evidence=evidence, actions=_REBOOT)
    if cell := ERROR_CELL.search("\n".join(gpus.in_error)):
        evidence = (quote(source, gpus.in_error[:8]),)
        yield Observation("gpu.needs-reset", "measured", {"said": cell[0]}, evidence, actions=_REBOOT)


def _check_fabric_manager(case: Case) -> Iterator[Observation]:
    manager, files = case.host.units.get("nvidia-fabricmanager"), case.host.files
    if manager and manager.state != "active" and files and "/dev/nvidia-nvswitch0" in files.devices:
        evidence = (Evidence(f"systemctl on {case.node.name}", str(manager)),)
        yield Observation("gpu.fabric-manager", "stopped", evidence=evidence)


GPUS = NodeCheck(
    subject="GPUs",
    applies=lambda case: case.node.gpus > 0,
    probes=lambda case: [GPU_LIST()],
    rule=_rule,
    asks_peers=True,
)
