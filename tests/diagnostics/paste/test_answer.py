import gzip
import io
from dataclasses import asdict

import pytest

from diagnostics.errors import BadInput
from diagnostics.paste import reading
from diagnostics.paste.answer import explain
from diagnostics.signatures.scan import scan
from diagnostics.signatures.scanner import Scanner
from tests.diagnostics.paste.cases import causes, report, top

ZERO_BYTES = "error: slurm_receive_msg: Zero Bytes were transmitted or received\n"
LOG_OWNER = 'munged: Error: Logfile is insecure: "/var/log/munge/munged.log" should be owned by UID 126\n'
QUIET = "[2025-03-02T04:10:11.120] sched: Allocate JobId=12 NodeList=node01 #CPUs=2 Partition=batch\n"
SLURM_CONF = """ClusterName=lab
SlurmctldHost=ctl
GresTypes=gpu
NodeName=node[01-02] CPUs=4 RealMemory=8000
NodeName=gpu01 CPUs=4 RealMemory=4000 Gres=gpu:4
PartitionName=batch Nodes=node[01-03],gpu01
"""
HARDWARE = "NodeName={} CPUs={} Boards=1 SocketsPerBoard=1 CoresPerSocket={} ThreadsPerCore=1 RealMemory={}\n"


def stamps(decoded):
    return f"ENCODED: Sun Mar 02 04:10:11 2025\nDECODED: {decoded} 2025"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mem NOT SATISFIED (256.0 > 176.0)", "256 MB of memory, and the offer has 176: 80 short"),
        (stamps("Sun Mar 02 17:10:11"), "13 hours apart: the clock of the host that logged this is ahead"),
        (stamps("Sun Mar 02 17:10:41"), "suggests a time zone"),
        (stamps("Sun Mar 02 03:55:11"), "15 minutes apart: the clock of the host that logged this is behind"),
        (LOG_OWNER, "/var/log/munge/munged.log should be owned by UID 126"),
        ("NVRM: Xid (PCI:0000:1b:00): 31, pid=7", "Xid 31: a GPU memory page fault. It is usually the application's"),
        ("NVRM: Xid (PCI:0000:1b:00 GPU-I:05): 95, pid=7", "reset the GPU or reboot"),
        ("NVRM: Xid (PCI:0000:1b:00): 999, pid=7", "Xid 999 is not a common one"),
        ("Node n1 has low real_memory size (7821 < 8000)", "7,821 MiB, 179 less than the 8,000"),
        ("Node n1 has low real_memory size (4000 < 8000)", "failed DIMM"),
        ("gres/gpu count reported lower than configured (3 < 4)", "3 of the 4 gres/gpu"),
        ("slurmctld: fatal: Failed to set GID to 64030", 'gave up with "Failed to set GID to 64030"'),
    ],
)
def test_the_numbers_are_pulled_out(text, said):
    assert said in top(text).detail


@pytest.mark.parametrize(
    ("ports", "cause"),
    [
        ("", "marathon.constraints"),
        ("1 dynamic", "marathon.insufficient-resources"),
        ("[80] required", "marathon.insufficient-resources"),
    ],
)
def test_an_offer_with_enough_cpus_is_short_only_of_ports(ports, cause):
    offer = 'resources { name: "cpus" type: SCALAR scalar { value: 8.0 } }'
    text = f"Insufficient resources for [/a] (need cpus=1.0, ports=({ports}), available in offer: [{offer}]"
    assert causes(text) == [cause]


def test_a_controller_that_does_not_resolve_explains_a_missing_config():
    text = 'slurmd: error: slurm_set_addr: Unable to resolve "ctl"\nfatal: Could not establish a configuration source'
    assert causes(text)[0] == "net.name-resolution"


def test_an_applications_xids_do_not_hide_one_of_the_gpus():
    xids = [f"NVRM: Xid (PCI:0000:1b:00): {code}, pid=7\n" for code in (13, 31, 43, 45, 119)]
    assert top("".join(xids[:-1])).severity == "warning"
    finding = top("".join(xids))
    assert (finding.severity, finding.detail[:7]) == ("fault", "Xid 119")


def test_an_uneven_gap_is_not_blamed_on_a_time_zone():
    assert "zone" not in top(stamps("Sun Mar 02 17:22:11")).detail


def test_the_times_of_an_undecodable_credential_are_no_clock_fault():
    text = (
        "Munge decode failed: Invalid credential\nENCODED: Thu Jan 01 00:00:00 1970\nDECODED: Sun Mar 02 04:10:11 2025"
    )
    assert causes(text) == ["munge.key-mismatch"]


@pytest.mark.parametrize(
    ("text", "subjects"),
    [
        ("batch*  up  infinite  2  down* node[01-02]\nbatch*  up  infinite  1  idle node03", ("node01", "node02")),
        ("Kill task failed     root      2025-03-02T04:10:11 hoth", ("hoth",)),
        ("NodeName=gpu7 Arch=x86_64\n  State=IDLE+DRAIN\n  Reason=Prolog error [slurm@2025-03-02T04:10:11]", ("gpu7",)),
        (f"Mar  2 04:10:11 node02.lab munged[7]: {LOG_OWNER}", ("node02",)),
        (f"[root@node02 ~]# munged\n{LOG_OWNER}", ("node02",)),
        (f"[root@ctl ~]# ssh node02 munged\n{LOG_OWNER}", ()),
        ("$ pdsh -a nvidia-smi\ngpu3: Failed to initialize NVML: Driver/library version mismatch", ("gpu3",)),
        ("Mar  2 04:10:11 ctl slurmctld[7]: error: Munge decode failed: Invalid credential", ()),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", ()),
        ("srun: error: Task launch for 12.0 failed on node hoth: Job prolog failed", ("hoth",)),
        ("Failed to launch following nodes: (x2) ['a-st-c-1', 'a-st-c-3']", ("a-st-c-1", "a-st-c-3")),
        ("  4812_7  batch  a  alice PD  0:00  1 (JobHeldUser)", ("4812_7",)),
    ],
)
def test_the_subjects_are_those_that_the_text_names(text, subjects):
    assert top(text).subjects == subjects


def test_a_job_offers_a_diagnosis_of_the_nodes_that_it_waits_for():
    finding = top("12 batch a alice PD 0:00 1 (ReqNodeNotAvail, UnavailableNodes:node[02-03])")
    assert (finding.subjects, finding.diagnose) == (("12",), ("node02", "node03"))


def test_a_command_has_a_blank_for_what_the_text_does_not_name():
    assert top("(JobHeldUser)").next_steps[-1].command == "scontrol release JOBID"
    resume = top("Low RealMemory").next_steps[-1]
    assert (resume.command, resume.host) == ("scontrol update NodeName=NODE State=RESUME", None)


def test_a_reason_is_somebodys_own_only_if_no_program_writes_it():
    rows = [("new rack", "root"), ("Low socket*core*thre", "root"), ("Kill task failed", "kim"), ("odd", "slurm")]
    table = "".join(f"{words:20} {who:9} 2025-03-02T04:10:11 n{at}\n" for at, (words, who) in enumerate(rows))
    drained = report(f"REASON USER TIMESTAMP NODELIST\n{table}").findings[-1]
    assert (drained.cause, drained.subjects) == ("node.admin-drain", ("n0",))
    assert drained.detail == 'root wrote "new rack". A site\'s script also signs as root.'


def test_a_reason_is_explained_once_and_by_the_name_that_was_pasted():
    assert top("(ReqNodeNotAvail, UnavailableNodes:n1)").detail.count("ReqNodeNotAvail") == 1
    assert "JobHeldUser" not in top("(launch failed requeued held)").detail


def test_symptoms_and_repeats_fold_under_the_deepest_cause():
    text = (
        ZERO_BYTES * 50
        + "error: Nodes node02 not responding\nFailed to start MUNGE authentication service.\n"
        + LOG_OWNER
    )
    (finding,) = report(text).findings
    assert finding.cause == "munge.bad-permissions"
    assert finding.diagnose == ("node02",)
    assert finding.evidence[0].text == LOG_OWNER.strip()
    assert [each.source for each in finding.evidence if "Zero Bytes" in each.text] == ["paste, 50 such lines"]
    assert "chown munge: /var/log/munge/munged.log" in finding.next_steps[-1].command


def test_a_symptom_on_other_nodes_stays_a_finding():
    text = f"Mar  2 04:10:11 node02 munged[7]: {LOG_OWNER}error: Nodes node[02-03] not responding"
    deeper, rest = report(text).findings
    assert (deeper.subjects, rest.cause, rest.subjects) == (("node02",), "node.not-responding", ("node03",))
    assert rest.summary == "node03: Not responding."


def test_each_cause_quotes_only_the_lines_of_its_own_nodes():
    refused = "error: _slurm_rpc_node_registration node={}: Invalid argument\n"
    text = "Node n1 has low real_memory size (1 < 2)\nNode n2 has low cpu count (1 < 2)\n"
    memory, cpus = report(text + refused.format("n1") + refused.format("n2")).findings
    assert [line.text for line in memory.evidence][1:] == [refused.format("n1").strip()]
    assert [line.text for line in cpus.evidence][1:] == [refused.format("n2").strip()]


def test_a_message_that_two_logs_hold_is_quoted_once():
    assert (
        len(top(journal=f"Mar  2 04:10:11 ctl slurmctld[7]: {ZERO_BYTES}", log=f"[04:10:11] {ZERO_BYTES}").evidence)
        == 1
    )


def test_a_symptom_alone_is_called_one():
    finding = top(ZERO_BYTES)
    assert "only a symptom. The usual causes are" in finding.detail
    assert "unmunge" in f"{finding.next_steps[0].text} {finding.next_steps[0].command}"


@pytest.mark.parametrize("path", ["/etc/shadow", "/etc/munge/../shadow", "$(reboot)/munge", "--reference=x"])
def test_a_pasted_path_that_is_not_munges_stays_out_of_commands(path):
    finding = top(f'Keyfile is insecure: "{path}" should be owned by UID 126')
    assert not any(path in (step.command or "") for step in finding.next_steps)


def test_harmless_text_has_no_known_cause():
    answer = report(QUIET)
    assert answer.findings == ()
    assert answer.headline.startswith("This text shows no known cause. ")
    assert "Paste the lines before and after it" in report("all is well").headline
    assert "why-pending" in report("12 batch a alice PD 0:00 1 (None)").headline
    assert "why-failed" in report("srun: Terminating StepId=12.0").headline
    assert "sinfo -R" in report("PARTITION NODES STATE NODELIST\nbatch* 2 drain node[01-02]").headline
    assert "no text" in report("").headline


def test_secrets_are_masked_in_quotes_and_in_sentences():
    address = "https://b.example/app.tgz?X-Amz-Signature=hunter2hunter2"
    answer = report(
        f"mesos-fetcher token=hunter2 {'x ' * 300} Failed to fetch '{address}': Error downloading resource: 403"
    )
    assert answer.findings[0].cause == "mesos.fetch-failed"
    assert "Failed to fetch" in answer.findings[0].evidence[0].text
    assert "hunter2" not in str(asdict(answer))


def test_files_are_checked_against_each_other():
    files = {
        "slurm.conf": SLURM_CONF,
        "gpu01/gres.conf": "Name=gpu File=/dev/nvidia[0-1]\n",
        "hardware.txt": HARDWARE.format("node01", 4, 4, 7821) + HARDWARE.format("node02", 2, 2, 8000),
        "slurmctld.log": "Node node01 has low real_memory size (7821 < 8000)\nerror: Nodes gpu01 not responding\n",
        "gpu01/munged.log": LOG_OWNER,
    }
    found = {finding.cause: finding for finding in report(**files).findings}
    assert {cause: finding.subjects for cause, finding in found.items()} == {
        "munge.bad-permissions": ("gpu01",),
        "config.unknown-node": ("node03",),
        "node.low-memory": ("node01",),
        "node.cpu-topology": ("node02",),
        "node.gres-count": ("gpu01",),
    }
    assert "NodeName=node01 CPUs=4 RealMemory=7600" in found["node.low-memory"].next_steps[0].text
    assert found["node.low-memory"].evidence[-1].source == "slurmctld.log"


def test_a_password_that_differs_between_configs_is_not_quoted():
    conf = SLURM_CONF.replace("[01-03]", "[01-02]")
    answer = report(**{"ctl/slurm.conf": f"{conf}JobCompPass=hunter2\n", "node01/slurm.conf": conf})
    assert [finding.cause for finding in answer.findings] == ["config.mismatch"]
    assert "hunter2" not in str(asdict(answer))


def test_a_pasted_fragment_of_a_config_proves_nothing():
    assert causes(SLURM_CONF) == []


def test_a_match_is_counted_once_wherever_the_blocks_end(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1024)
    finding = top(f"{QUIET * 3}{stamps('Sun Mar 02 17:10:11')}\n" * 40)
    assert finding.evidence[0].source == "paste, 40 such lines"


def test_a_file_that_is_one_long_line_is_read():
    assert causes("word " * 120_000 + ZERO_BYTES.strip() + " word" * 1000) == ["rpc.zero-bytes"]


def test_a_rotated_log_is_unpacked_and_its_damage_is_reported():
    packed = gzip.compress(QUIET.encode()) + gzip.compress(LOG_OWNER.encode())
    assert causes(packed) == ["munge.bad-permissions"]
    answer = report(packed[:-4])
    assert (len(answer.findings), answer.unread[0].why) == (1, "its compressed data is cut short")


def test_a_byte_that_is_not_utf8_is_marked_and_not_dropped():
    assert top("slurmd: fatal: échec".encode("cp1252")).evidence[0].text == "slurmd: fatal: \ufffdchec"
    assert top("slurmd: fatal: échec".encode("utf-16")).evidence[0].text == "slurmd: fatal: échec"


def test_a_picture_is_unread_and_alone_is_refused():
    picture = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    assert report(QUIET, screenshot=picture).unread[0].source == "screenshot"
    with pytest.raises(BadInput, match="screenshot cannot be read: it is not text"):
        report(screenshot=picture)


def test_too_large_a_file_is_refused_before_any_of_it_is_matched(tmp_path, monkeypatch):
    monkeypatch.delattr(Scanner, "read")
    with (tmp_path / "huge.log").open("w+b") as file:
        file.truncate(reading.MAX_BYTES + 1)
        with pytest.raises(BadInput, match="256 MB"):
            explain([("huge.log", file)])


def test_the_limit_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 2**20)
    monkeypatch.delattr(Scanner, "read")
    with pytest.raises(BadInput, match="1 MB"):
        explain([("bomb.gz", io.BytesIO(gzip.compress(b" " * 2**21)))])


def test_scan_names_its_source():
    (finding,) = scan(QUIET + LOG_OWNER, "journal on node02")
    assert (finding.cause, finding.evidence[0].source) == ("munge.bad-permissions", "journal on node02")
    assert scan("", "journal") == []
