"""Every Reason that Slurm or NHC writes is recognised, and a person's words never are."""

import pytest

from diagnostics.slurm.node_reasons import cause_of, recognise_reason

REASONS = {
    "node.low-memory": ["Low RealMemory", "Low RealMemory (reported:7 < 100.00% of configured:9) : Not responding"],
    "node.cpu-topology": ["Low socket*core*thread count, Low CPUs", "Low CPUs", "CoreSpec differ", "Bad core count"],
    "node.low-tmp-disk": ["Low TmpDisk"],
    "node.gres-count": [
        "gres/gpu count reported lower than configured (1 < 2)",
        "gres/gpu:a100 count too low (0 < 4)",
        "gres/mps count changed and jobs are using them (1 != 2)",
        "gres/gpu type (v100) reported but not configured",
    ],
    "node.invalid-registration": [
        "Could not unpack gres data",
        "RestrictedCoresPerGPU=2 but no gpus on node n1",
        "Failed to set topology 'x'",
        "gres/gpu GRES core specification 0-3 for node n1 doesn't match socket boundaries. (Socket 0 is cores 0-7)",
        "Invalid GRES Links value (0,-1) on node n1: i=2 >= link_len=2.",
    ],
    "node.not-responding": ["Not responding"],
    "node.unexpected-reboot": ["Node unexpectedly rebooted"],
    "node.prolog-failed": ["Prolog error", "Prolog/Epilog failure"],
    "node.epilog-failed": ["Epilog error"],
    "node.slurmd-error": ["Duplicate jobid", "batch job complete failure", "Failed to set node feature(s): 'x'"],
    "node.kill-task-failed": ["Kill task failed", "Kill task failed (JobId=1 StepId=batch)", "Job step not running"],
    "node.disk-full": ["SlurmdSpoolDir is full"],
    "node.resume-timeout": ["ResumeTimeout reached"],
    "node.power-down": ["POWER_DOWN_ASAP", "Powered down after SuspendTimeout"],
    "node.reboot-pending": ["reboot requested", "Reboot ASAP", "new kernel : reboot issued"],
    "node.reboot-timeout": ["reboot timed out", "Low TmpDisk : reboot issued : reboot timed out"],
    "node.held-after-reboot": ["BIOS : reboot issued : reboot complete"],
    "node.not-in-use": ["Set in slurm.conf"],
    "node.health-check": ["NHC: check_fs_mount:  /home not mounted"],
    "node.site-check": [
        "[node_problem] gpu_health_check: failed [prolog]",
        "[user_problem] boot_disk_full [hc_program]",
        "slurm-operator: (KernelDeadlock: task blocked)",
        "healthagent: link test failed",
    ],
    "node.being-replaced": ["Action:Replace", "Action:Reboot"],
    "node.managed": ["slurm-operator: Pod is terminating", "[compute_maintenance] node reboot process", "keep_alive"],
    "cloud.launch-failed": ["GCP Error: Internal error", "cyclecloud_node_failure"],
    "cloud.instance-gone": ["Instance stopped/deleted", "cyclecloud_no_node", "cyclecloud_zombie_node"],
    "net.name-resolution": ["NO NETWORK ADDRESS FOUND"],
}


@pytest.mark.parametrize(("cause", "reasons"), REASONS.items())
def test_a_programs_reason_names_its_cause(cause, reasons):
    assert {reason: recognise_reason(reason)[0].id for reason in reasons} == dict.fromkeys(reasons, cause)


@pytest.mark.parametrize(
    "reason",
    [
        "was Not responding all week",
        "Not responding to IPMI, keep it out",
        "ticket-42 : Not responding",
        "Prolog error under investigation",
        "Kill task failed twice, do not resume",
        "Low RealMemory again, DIMM on order",
        "Low CPUs, vendor called",
        "Node unexpectedly rebooted 3 times; keep out",
        "gres/gpu count too low, RMA 123",
        "reboot requested by the vendor",
    ],
)
def test_a_person_who_uses_slurms_words_is_still_a_person(reason):
    assert recognise_reason(reason) is None
    assert cause_of(reason, "root") == "node.admin-drain"


@pytest.mark.parametrize(
    ("reason", "by", "cause"),
    [
        ("gpu-health: Xid 79 GPU has fallen off the bus", "root", "gpu.fallen-off-bus"),
        ("gpucheck: uncorrectable ECC error on GPU 3", "monitor", "gpu.ecc"),
        ("NVIDIA-SMI has failed", "root", "gpu.driver-not-loaded"),
        ("[hardware_problem] nvidia: GPU is lost [hc_program]", "root", "gpu.fallen-off-bus"),
        ("GPU has fallen off the bus, RMA is open", "kim", "node.admin-drain"),
        ("drainbot: A GPU on n1 has fallen off the bus: reboot it", "root", "node.admin-drain"),
        ("ticket: replace the GPU", "root", "node.admin-drain"),
    ],
)
def test_the_signatures_are_run_over_what_a_program_wrote(reason, by, cause):
    assert cause_of(reason, by) == cause
