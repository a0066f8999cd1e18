"""GPUs as the NVIDIA driver sees them."""

import re
from collections.abc import Iterator
from datetime import timedelta

from diagnostics.findings import Confidence, Evidence, Resume
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.evidence import sections
from diagnostics.slurm.node.host import Case
from diagnostics.slurm.node.logs import Log, deepest, quote
from diagnostics.slurm.node.observation import Observation
from diagnostics.words import count

_DRIVER_CAUSES = ("gpu.fallen-off-bus", "gpu.driver-mismatch", "gpu.driver-not-loaded")
_XID = re.compile(r"Xid \([^)]*\): (\d+)")
# An application's own fault, or a memory error that the GPU has contained or corrected: it may stay in service.
_HARMLESS_XIDS = frozenset({"8", "13", "31", "43", "45", "68", "69", "92", "94", "121", "137", "154"})
_LEAD_UP = timedelta(hours=1)
_REBOOT = ("reboot",)


def check_gpus(case: Case) -> Iterator[Observation]:
    if not case.node.gpus:
        return
    measured = list(_check_driver(case))
    yield from measured
    yield from (seen for seen in _check_kernel_log(case) if seen.cause not in {each.cause for each in measured})
    manager, files = case.host.units.get("nvidia-fabricmanager"), case.host.files
    if manager and manager.state != "active" and files and "/dev/nvidia-nvswitch0" in files.devices:
        evidence = (Evidence(f"systemctl on {case.node.name}", str(manager)),)
        yield Observation("gpu.fabric-manager", "stopped", evidence=evidence)


def _check_driver(case: Case) -> Iterator[Observation]:
    if not (output := case.host.output(probes.GPUS)):
        return
    listing, ecc, rows = sections(output, 3)
    evidence: tuple[Evidence, ...] = (quote(output.source, listing.strip().splitlines()[:16]),)
    if found := deepest(listing + ecc, output.source, _DRIVER_CAUSES):
        evidence = tuple(quote(each.source, [each.text]) for each in found.evidence)
        actions = () if found.cause == "gpu.driver-not-loaded" else _REBOOT
        yield Observation(found.cause, "measured", evidence=evidence, actions=actions)
        return
    seen = len(re.findall(r"^GPU \d+:", listing, re.MULTILINE))
    # MIG slices count as GPUs of their own.
    if (seen or "No devices" in listing) and seen < case.node.gpus and "MIG" not in listing:
        values = {"found": seen, "configured": count(case.node.gpus, "GPU")}
        yield Observation("node.gres-count", "driver", values, evidence, actions=_REBOOT)
    failed = re.findall(r"^[\w:.]+, *\w+, *(?:Yes|1)$", rows, re.MULTILINE)
    pending = re.findall(r"^[\w:.]+, *(?:Yes|1), *\w+$", rows, re.MULTILINE)
    pending += re.findall(r"^[\w:.]+, *(?:[1-9]\d*,.*|[^,]*, *Yes)$", ecc, re.MULTILINE)
    if failed:
        evidence = (quote(output.source, ["bus, remapping pending, remapping failed", *failed]),)
        yield Observation("gpu.ecc", "remap-failed", evidence=evidence)
    elif pending:
        evidence = (quote(output.source, ["bus, uncorrected errors or remapping pending, pages pending", *pending]),)
        yield Observation("gpu.ecc", "reboot", evidence=evidence, actions=_REBOOT)


def _check_kernel_log(case: Case) -> Iterator[Observation]:
    """Xid errors of this boot, from shortly before the node went out. A reset of the GPU leaves no trace here."""
    if not (output := case.host.output(probes.KERNEL_LOG)):
        return
    booted = case.host.identity.booted if case.host.identity else None
    start = min((reason.start for reason in case.reasons), default=output.at) - _LEAD_UP
    log = Log.parse(output).since(start).since(booted)
    lines = [text for _, text in log.lines if (xid := _XID.search(text)) and xid[1] not in _HARMLESS_XIDS]
    if found := deepest("\n".join(lines), log.source, ("gpu.fallen-off-bus", "gpu.ecc", "gpu.xid")):
        codes = ", ".join(sorted(set(_XID.findall("\n".join(lines))), key=int))
        resume = Resume.UNKNOWN if found.cause == "gpu.xid" else Resume.WILL_FAIL
        evidence = (quote(log.source, lines[-3:]),)
        yield Observation(found.cause, "logged", {"codes": codes}, evidence, resume, Confidence.LIKELY, actions=_REBOOT)
