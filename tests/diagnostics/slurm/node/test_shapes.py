"""What the sandbox cannot stage: a real recording, with some probes' output replaced.

No GPU was at hand. The shapes of nvidia-smi and the kernel log follow NVIDIA's documentation and public reports.
"""

from dataclasses import replace
from datetime import timedelta

import pytest

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.slurm.node.answer import MOST_PROBED, why_node
from diagnostics.slurm.node.slurmd import releases_fit
from diagnostics.system import PastReason
from diagnostics.transport.replay import Replay
from tests.diagnostics.slurm.node.scenes import RECORDINGS

TWO_GPUS = "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aa)\nGPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-bb)\n"
GRES_REASON = "gres/gpu count reported lower than configured (1 < 2)"
HANGS = object()


class Doctored:
    """node04, which is drained and has recovered. A change is a probe's new stdout, or a function of its output."""

    def __init__(self, changes):
        self._replay, self._changes = Replay.load(RECORDINGS / "26.05" / "gpu-drained.json.gz"), changes

    async def run(self, calls, host=None):
        outputs = await self._replay.run(calls, host)
        return [self._doctor(call.command.id, output, host) for call, output in zip(calls, outputs, strict=True)]

    def _doctor(self, probe, output, host):
        change = self._changes.get(probe if host else f"login:{probe}")
        if change is HANGS:
            return replace(output, status=None, stdout="", stderr="no answer in 20 s")
        if change is None:
            return output
        changed = change(output) if callable(change) else change
        return replace(output, status=0, stdout=changed, stderr="") if isinstance(changed, str) else changed


def swap(old, new, count=-1):
    def change(output):
        assert old in output.stdout
        return output.stdout.replace(old, new, count)

    return change


def fails(stderr):
    return lambda output: replace(output, status=1, stdout="", stderr=stderr)


def kernel(code, seconds_ago=1):
    def log(output):
        time = output.at - timedelta(seconds=seconds_ago)
        return f"+0000\n{time:%FT%T%z} node04 kernel: NVRM: Xid (PCI:0000:3b:00): {code}, pid=7, name=python\n"

    return log


async def verdict(changes, remembered=()):
    first = (await why_node(Doctored(changes), "node04", remembered)).findings[0]
    return first.cause, first.resume, first.summary


@pytest.mark.parametrize(
    ("smi", "cause", "says"),
    [
        (
            TWO_GPUS + "\0" + "00000000:07:00.0, 0, [N/A]\n\0" + "00000000:07:00.0, No, No\n",
            "node.recovered",
            "is gone",
        ),
        (TWO_GPUS + "\0" + "00000000:07:00.0, [N/A], [N/A]\n\0ERROR: Option not recognized\n", "node.recovered", ""),
        ("GPU 0: A100 (UUID: GPU-aa)\n  MIG 3g.40gb Device 0:\n  MIG 3g.40gb Device 1:\n", "node.recovered", ""),
        ("GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-aa)\n", "node.gres-count", "1 of its 2 GPUs"),
        ("No devices were found\n", "node.gres-count", "0 of its 2 GPUs"),
        ("Unable to determine the device handle for GPU0000:07:00.0: Unknown Error", "gpu.fallen-off-bus", "reboot"),
        ("Failed to initialize NVML: Driver/library version mismatch\n", "gpu.driver-mismatch", "reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "gpu.driver-not-loaded", ""),
        (TWO_GPUS + "\0" + "00000000:07:00.0, 2, [N/A]\n", "gpu.ecc", "reboot"),
        (TWO_GPUS + "\0" + "00000000:07:00.0, 0, Yes\n", "gpu.ecc", "reboot"),
        (TWO_GPUS + "\0\0" + "00000000:07:00.0, Yes, No\n", "gpu.ecc", "reboot"),
        (TWO_GPUS + "\0\0" + "00000000:07:00.0, 0, 1\n", "gpu.ecc", "call the vendor"),
    ],
)
async def test_nvidia_smi(smi, cause, says):
    found, resume, summary = await verdict({"node.gpus": smi})
    assert (found, resume) == (cause, "ready" if cause == "node.recovered" else "will-fail")
    assert says in summary


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (kernel(79), ("gpu.fallen-off-bus", "will-fail")),
        (kernel(48), ("gpu.ecc", "will-fail")),
        (kernel(119), ("gpu.xid", "unknown")),
        (kernel(31), ("node.recovered", "ready")),
        (kernel(79, seconds_ago=1800), ("node.recovered", "ready")),  # before this boot
    ],
)
async def test_xid_errors(log, expected):
    assert (await verdict({"node.gpus": TWO_GPUS, "node.kernel-log": log}))[:2] == expected


@pytest.mark.parametrize(
    ("devices", "cause"), [("/dev/nvidia-nvswitch0 ", "gpu.fabric-manager"), ("", "node.recovered")]
)
async def test_fabric_manager_matters_only_with_an_nvswitch(devices, cause):
    unit = "\n\nId=nvidia-fabricmanager.service\nLoadState=loaded\nActiveState=failed\nResult=exit-code\n"
    changes = {"node.units": lambda out: out.stdout + unit, "node.config-files": swap("devices=", f"devices={devices}")}
    assert (await verdict(changes))[0] == cause


@pytest.mark.parametrize("probe", ["node.gpus", "node.mounts", "node.slurmd", "node.processes", "node.disks"])
async def test_a_probe_that_hangs_is_never_taken_for_health(probe):
    assert (await verdict({probe: HANGS}))[:2] == ("node.gres-count", "unknown")


async def test_a_site_without_munge_or_slurm_conf_on_its_nodes_has_no_fault():
    def settings(output):
        return "AuthType = auth/slurm\nSlurmctldParameters = enable_configless\n" + output.stdout

    changes = {
        "login:slurm.running-config": settings,
        "node.config-files": "sum=4294967295\nconf=\ndevices=\n",
        "node.processes": swap("munged", "other"),
    }
    assert (await verdict(changes))[:2] == ("node.recovered", "ready")


async def test_an_account_with_another_uid_on_the_node_is_no_munge_fault():
    refused = "unmunge: Error: Unauthorized credential for client UID=7 GID=7\nstatus=18\n"
    assert (await verdict({"node.munge-decode": refused}))[:2] == ("node.recovered", "ready")


async def test_a_newer_slurmd_is_a_version_mismatch():
    cause, resume, summary = await verdict({"node.hardware": swap("26.05.", "26.11.")})
    assert (cause, resume) == ("node.version-mismatch", "will-fail")
    assert "26.11" in summary


@pytest.mark.parametrize(
    ("slurmd", "slurmctld", "fit"),
    [
        ("22.05.8", "22.05.2", True),
        ("20.11.9", "22.05.8", True),
        ("20.02.7", "22.05.8", False),
        ("23.02.1", "22.05.8", False),
        ("22.05.8", "24.05.1", False),
        ("23.02.7", "24.11.5", True),
        ("24.11.5", "26.05.5", True),
        ("24.05.8", "26.05.5", False),
    ],
)
def test_which_releases_work_together(slurmd, slurmctld, fit):
    assert releases_fit(slurmd, slurmctld) is fit


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("+DRAIN+REBOOT_REQUESTED", ("node.reboot-pending", "ask-owner")),
        ("+DRAIN+INVALID_REG", ("node.gres-count", "will-fail")),
    ],
)
async def test_the_state_forbids_a_resume(flags, expected):
    assert (await verdict({"login:slurm.nodes": swap("+DRAIN", flags)}))[:2] == expected


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("fans : reboot issued : reboot timed out", ("node.admin-drain", "ask-owner")),
        ("Reboot ASAP : reboot issued : reboot timed out", ("node.recovered", "ready")),
        ("ticket-42 : Not responding", ("node.admin-drain", "ask-owner")),
        ("Duplicate jobid", ("node.slurmd-error", "unknown")),
    ],
)
async def test_what_the_reason_asks(reason, expected):
    changes = {"login:slurm.nodes": swap(GRES_REASON, reason), "login:node.events-of": ""}
    assert (await verdict(changes))[:2] == expected


async def test_the_ledger_remembers_a_reason_that_accounting_does_not():
    now = (await why_node(Doctored({}), "node04")).read_at
    past = PastReason(node="node04", state="drained", reason="leaks; keep out", reason_by="kim", start=now)
    _, resume, summary = await verdict({}, [past])
    assert resume == "ask-owner"
    assert "kim" in summary
    assert "leaks; keep out" in summary


@pytest.mark.parametrize(
    ("error", "resume"),
    [("Access/permission denied", "unknown"), ("You are not running a supported accounting_storage plugin", "ready")],
)
async def test_a_reason_that_overwrites_needs_the_history_where_one_is_kept(error, resume):
    assert (await verdict({"login:node.events-of": fails(error)}))[1] == resume


async def test_past_the_limit_a_sample_is_probed_and_the_rest_are_not_called_ready():
    names = hostlist.expand("n[001-200]")

    def many(output):
        record = output.stdout.strip()
        records = [record.replace("node04", name) for name in names]
        return "\n\n".join([*records[:-1], records[-1].replace(GRES_REASON, "Prolog error")])

    class Many(Doctored):
        visited = set()  # noqa: RUF012

        async def run(self, calls, host=None):
            self.visited.add(host)
            calls = [call.command(nodes="node04") if "nodes" in call.command.params else call for call in calls]
            return await super().run(calls, host and "node04")

    transport = Many({"login:slurm.nodes": many, "node.identity": swap("host=node04", "host=alias")})
    report = await why_node(transport, "n[001-200]")
    probed = transport.visited - {None}
    assert len(probed) == MOST_PROBED
    assert "n200" in probed
    ready = {name for finding in report.findings if finding.resume == "ready" for name in finding.subjects}
    assert ready == probed - {"n200"}
    assert {name for finding in report.findings for name in finding.subjects} == set(names)
    assert any("sample of 64" in unread.why for unread in report.unread)


@pytest.mark.parametrize("nodes", ["", "node04;reboot", "n[1-99999]"])
async def test_what_is_no_list_of_nodes_is_refused(nodes):
    with pytest.raises(BadInput):
        await why_node(Doctored({}), nodes)


async def test_a_prolog_whose_interpreter_is_absent_fails_whatever_the_reason():
    cause, resume, summary = await verdict({"node.scripts": "Prolog /etc/slurm/prolog 755 1700000000 /bin/tcsh\n"})
    assert (cause, resume) == ("node.prolog-failed", "will-fail")
    assert "interpreter" in summary


async def test_a_prolog_that_starts_while_ps_runs_is_not_130_years_old():
    young = swap("\0", "\0" + "900 80 4123168608 /bin/sh /etc/slurm/prolog\n", 1)
    assert (await verdict({"node.processes": young}))[:2] == ("node.recovered", "ready")


async def test_a_missing_library_counts_only_if_slurmd_has_failed():
    changes = {"node.hardware": fails("slurmd: error while loading shared libraries: libhwloc.so.15: cannot open")}
    assert (await verdict(changes))[0] == "node.recovered"
    failed = "Id=slurmd.service\nLoadState=loaded\nActiveState=failed\nResult=exit-code\n"
    cause, _, summary = await verdict(changes | {"node.units": failed})
    assert cause == "node.broken-install"
    assert "libhwloc.so.15" in summary


async def test_a_file_that_is_closed_to_the_account_is_not_an_invalid_one():
    rehearsal = (
        'error: s_p_parse_file: unable to read "/etc/slurm/slurm.conf": Permission denied\n'
        "fatal: Unable to process configuration file\nstatus=1\n"
    )
    changes = {"node.slurmd": rehearsal, "node.rehearsal": rehearsal}
    assert (await verdict(changes))[:2] == ("node.gres-count", "unknown")


async def test_an_outage_of_slurmdbd_is_told_before_a_node_that_is_ready():
    changes = {
        "login:slurm.nodes": swap(GRES_REASON, "Not responding"),
        "login:node.events-of": fails("sacctmgr: error: Sending PersistInit msg: Connection refused"),
    }
    report = await why_node(Doctored(changes), "node04")
    assert [finding.cause for finding in report.findings] == ["accounting.unreachable", "node.recovered"]
    assert report.headline == "ctl: slurmdbd does not answer; node04: Fault gone."
