"""GPUs fail closed. No GPU was at hand: the shapes follow NVIDIA's documentation and public captures."""

import subprocess
from datetime import timedelta

import pytest

from diagnostics.slurm.node.checks.gpu_log import KERNEL_LOG
from tests.diagnostics.slurm.node.doctored import fails, swap, verdict

ONE = "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aa)\n"
TWO = ONE + "GPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-bb)\n"
SLICE = "  MIG 3g.40gb     Device  0: (UUID: MIG-cc)\n"
READY, UNPROVEN = ("node.recovered", "ready"), ("node.gres-count", "unknown")
XID = "NVRM: Xid (PCI:0000:3b:00):"


def smi(listing=TWO, ecc="0, [N/A]", rows="No, No"):
    return f"{listing}\0" + f"00000000:07:00.0, {ecc}\n\0" + f"00000000:07:00.0, {rows}\n"


def failing(cause):
    return cause, "will-fail"


@pytest.mark.parametrize(
    ("output", "expected", "says"),
    [
        (smi(), READY, "No fault found"),
        (smi(ecc="[N/A], [N/A]", rows="[N/A], [N/A]"), READY, ""),
        (smi().rpartition("\0")[0] + "\0ERROR: Option --query-remapped-rows is not recognized.\n", READY, ""),
        (smi(TWO + SLICE), READY, ""),
        (smi(ONE), failing("node.gres-count"), "1 of its 2 GPUs"),
        (smi(ONE + SLICE), failing("node.gres-count"), "1 of its 2 GPUs"),
        (smi(ONE + 2 * SLICE), UNPROVEN, ""),  # two device files, and one card
        (smi(ONE + 7 * SLICE), UNPROVEN, ""),
        ("No devices were found\n", failing("node.gres-count"), "0 of its 2 GPUs"),
        ("Unable to determine the device handle for GPU0000:07:00.0: Unknown Error", failing("gpu.fallen-off-bus"), ""),
        ("Failed to initialize NVML: Driver/library version mismatch\n", failing("gpu.driver-mismatch"), "reboot"),
        ("Failed to initialize NVML: Unknown Error\n", failing("gpu.init-failed"), ""),
        (
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
            failing("gpu.driver-not-loaded"),
            "",
        ),
        (smi(ecc="2, [N/A]"), failing("gpu.ecc"), "reboot"),
        (smi(ecc="0, Yes"), failing("gpu.ecc"), "reboot"),
        (smi(rows="Yes, No"), failing("gpu.ecc"), "reboot"),
        (smi(rows="0, 1"), failing("gpu.ecc"), "call the vendor"),
        (smi(ecc="[GPU requires reset], [N/A]"), failing("gpu.needs-reset"), "reboot"),
        (smi(rows="[Unknown Error], [Unknown Error]"), failing("gpu.needs-reset"), "reboot"),
        (smi(ecc="ERR!, ERR!"), failing("gpu.needs-reset"), "reboot"),
        (smi(ecc="[Something New], [N/A]"), UNPROVEN, ""),
        (smi(TWO + "WARNING: infoROM is corrupted at gpu 0000:07:00.0\n"), UNPROVEN, ""),
        ("Segmentation fault\n", UNPROVEN, ""),
        (TWO, UNPROVEN, ""),
        ("", UNPROVEN, ""),
        (fails("nvidia-smi is not installed"), UNPROVEN, ""),
    ],
)
async def test_what_nvidia_smi_lists(output, expected, says):
    cause, resume, summary = await verdict({"node.gpus": output})
    assert (cause, resume) == expected
    assert says in summary


@pytest.mark.parametrize(
    ("listing", "expected"),
    [(ONE + 2 * SLICE + TWO.removeprefix(ONE), READY), (ONE + 3 * SLICE, failing("node.gres-count"))],
)
async def test_mig_devices_and_whole_gpus_are_counted_apart_where_slurm_names_their_types(listing, expected):
    changes = {"node.gpus": smi(listing), "login:slurm.nodes": swap("Gres=gpu:2", "Gres=gpu:3g.40gb:1,gpu:a100:1")}
    assert (await verdict(changes))[:2] == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (swap("None", "Reboot", 1), failing("gpu.needs-reset")),
        (swap("None", "Drain and Reset", 1), failing("gpu.needs-reset")),
        (swap("Not Active", "Active", 1), failing("gpu.slowdown")),
        (swap("Completed", "In Progress"), failing("gpu.fabric-manager")),
        (swap("Completed", "N/A"), READY),
        ("\0\0\0" + "124", ("gpu.unresponsive", "unknown")),
        ("pci.bus_id,driver_version\nsomething else\0\0\0" + "0", UNPROVEN),
    ],
)
async def test_what_the_driver_says_of_each_gpu(change, expected):
    assert (await verdict({"node.gpu-status": change}))[:2] == expected


def kernel(*lines, seconds_ago=1):
    def log(output):
        time = output.at - timedelta(seconds=seconds_ago)
        return "+0000\n" + "".join(f"{time:%FT%T%z} node04 kernel: {line}\n" for line in lines)

    return log


NEEDS_REBOOT = f"{XID} 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
RECOVERED = f"{XID} 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (kernel(f"{XID} 79, pid=7, GPU has fallen off the bus."), failing("gpu.fallen-off-bus")),
        (kernel("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."), failing("gpu.fallen-off-bus")),
        (kernel(f"{XID} 48, pid=7"), failing("gpu.ecc")),
        (kernel(f"{XID} 119, pid=7"), ("gpu.xid", "unknown")),
        (kernel(f"{XID} 999, pid=7"), ("gpu.xid", "unknown")),
        (kernel(NEEDS_REBOOT), failing("gpu.needs-reset")),
        (kernel(f"{XID} 119, pid=7", RECOVERED), READY),
        (
            kernel("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"),
            failing("gpu.nvlink"),
        ),
        (
            kernel("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error"),
            READY,
        ),
        (kernel("NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x26:0x56:1474)"), ("gpu.init-failed", "unknown")),
        (kernel(f"{XID} 31, pid=7"), READY),
        (kernel(f"{XID} 79, pid=7", seconds_ago=1800), READY),  # before this boot
        (fails("permission denied"), UNPROVEN),
    ],
)
async def test_the_kernels_log(log, expected):
    assert (await verdict({"node.kernel-log": log}))[:2] == expected


def test_thousands_of_one_xid_do_not_crowd_out_another(tmp_path):
    first = [f"{XID} 79, pid=7", "nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal"]
    (tmp_path / "ring").write_text("".join(f"{line}\n" for line in [*first, *[f"{XID} 13, pid=8"] * 9000]))
    stand_ins = f"journalctl() {{ false; }}; dmesg() {{ cat {tmp_path}/ring; }}"
    shown = subprocess.run(["sh", "-c", f"{stand_ins}\n{KERNEL_LOG.script}"], capture_output=True, text=True)
    assert shown.stdout.splitlines()[1:] == [*first, *[f"{XID} 13, pid=8"] * 3]


@pytest.mark.parametrize(
    ("devices", "cause"), [("/dev/nvidia-nvswitch0 ", "gpu.fabric-manager"), ("", "node.recovered")]
)
async def test_fabric_manager_matters_only_with_an_nvswitch(devices, cause):
    unit = "\n\nId=nvidia-fabricmanager.service\nLoadState=loaded\nActiveState=failed\nResult=exit-code\n"
    changes = {"node.units": lambda out: out.stdout + unit, "node.config-files": swap("devices=", f"devices={devices}")}
    assert (await verdict(changes))[0] == cause
