"""A message means different things in different surroundings."""

from dataclasses import asdict

import pytest

from diagnostics.paste import reading
from diagnostics.paste.recovery import signs
from diagnostics.signatures.patterns import compiled
from tests.diagnostics.paste.cases import causes, report, top

NO_CONTROLLER = (
    "[2025-03-02T04:10:11.120] error: Unable to register: Unable to contact slurm controller (connect failure)\n"
)
LAUNCHED = "[2025-03-02T04:20:00.000] Launching batch job 2 for UID 1001\n"
SINFO = "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\n"
SQUEUE = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n   88 cloud sim nora PD 0:00 8 (Resources)\n"


def test_a_fault_with_jobs_launched_after_it_is_over():
    (finding,) = report(NO_CONTROLLER + LAUNCHED).findings
    assert (finding.cause, finding.severity) == ("controller.unreachable", "notice")
    assert finding.summary == 'The log shows a fault that is over ("The controller does not answer").'
    assert finding.evidence[-1].text == LAUNCHED.strip()
    assert "restart" not in str(finding.next_steps)


@pytest.mark.parametrize(
    "log",
    [
        NO_CONTROLLER + LAUNCHED + NO_CONTROLLER.replace("04:10", "04:30"),
        NO_CONTROLLER.replace("04:10", "04:30") + LAUNCHED,  # newest first
        'Mar  2 04:10:11 n1 slurmd[7]: error: Failed to access "/run/munge/munge.socket.2": No such file\n'
        "Mar  2 04:20:00 n2 slurmd[7]: Launching batch job 2 for UID 1001",
    ],
)
def test_a_fault_is_not_over_by_an_earlier_line_or_another_hosts(log):
    (finding,) = report(log).findings
    assert finding.severity != "notice"


def in_a_terminal(log):
    return "\n".join(line[at : at + 80] for line in log.splitlines() for at in range(0, len(line), 80))


@pytest.mark.parametrize("earlier", ["", "error: Unable to contact slurm controller (connect failure)\n"])
def test_a_fault_that_a_terminal_broke_in_two_is_over_only_by_a_later_line(earlier):
    chatter = f"[2025-03-02T04:00:00.000] {'all is well, ' * 20}\n"
    fault = "[2025-03-02T04:30:11.120] error: while the node was starting up: Unable to contact slurm controller\n"
    before, after = LAUNCHED, LAUNCHED.replace("04:20", "04:40")

    assert top(in_a_terminal(chatter + earlier + before + fault)).severity == "critical"
    assert top(in_a_terminal(chatter + earlier + fault + after)).severity == "notice"


@pytest.mark.parametrize("reason", ["Prolog error", "Epilog error", "Kill task failed", "NHC: check_fs_mount"])
@pytest.mark.parametrize("then", ["update_node: node n2 state set to IDLE", "node n2 returned to service"])
def test_a_resume_does_not_show_that_a_fault_was_mended(reason, then):
    finding = top(f"update_node: node n2 reason set to: {reason}\n{then}")
    assert (finding.subjects, finding.severity) == (("n2",), "fault")


def test_only_the_nodes_that_came_back_are_over():
    current, over = report("error: Nodes n[1-3] not responding\nNode n2 now responding").findings
    assert (current.subjects, current.severity, over.subjects, over.severity) == (
        ("n1", "n3"),
        "fault",
        ("n2",),
        "notice",
    )


@pytest.mark.parametrize("sign", signs(), ids=lambda sign: sign.ends[0])
def test_a_sign_of_recovery_matches_its_example_and_is_no_fault(sign):
    assert compiled(sign.match).search(sign.example.encode())
    assert causes(sign.example) == []


def test_a_port_probe_is_no_fault():
    """As slurmd and slurmctld 22.05 log a connection that is opened and closed."""
    closed = "Zero Bytes were transmitted or received"
    on_a_node = f"error: slurm_receive_msg_and_forward: [[ctl]:45098] failed: {closed}\n"
    assert causes(f"{on_a_node}error: service_connection: slurm_receive_msg: {closed}") == []
    finding = top(f"error: slurm_receive_msg [192.0.2.102:42114]: {closed}")
    assert finding.severity == "notice"
    assert "munge" not in str(asdict(finding)).lower()


@pytest.mark.parametrize("name", ["wren3", "node01", "gpu-007", "cpu00012"])
def test_a_tables_heading_is_not_run_into_its_first_row(name):
    names = (name, "abcdefgh", "bcdefghi")
    table = "REASON               USER      TIMESTAMP           NODELIST\n"
    table += "".join(f"Kill task failed     root      2025-06-11T07:02:44 {each}\n" for each in names)
    assert [(each.cause, each.subjects) for each in report(table).findings] == [("node.kill-task-failed", names)]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            "cloud* up infinite 12 idle# vm[01-12]\ncloud* up infinite 3 idle vm[13-15]",
            "3 nodes in service, and 12 powering up",
        ),
        ("cloud* up infinite 9 drng@ vm[1-9]", "0 nodes in service, and 9 waiting for a reboot"),
        ("cloud* up infinite 0 n/a", "0 nodes in service."),
    ],
)
def test_the_pasted_sinfo_overrules_ordinary_waiting(rows, said):
    findings = report(f"{SINFO}{rows}\n{SQUEUE}").findings
    assert (findings[-1].cause, findings[-1].subjects) == ("job.nodes-unavailable", ("88",))
    assert said in findings[-1].detail
    assert "running jobs" not in str(findings)


def test_a_job_waits_for_running_jobs_only_if_nodes_are_busy():
    assert (
        top(f"{SINFO}cloud* up infinite 9 alloc vm[1-9]\nother up infinite 1 drain a1\n{SQUEUE}").severity == "notice"
    )
    assert "no job holds them" in top(f"{SINFO}cloud* up infinite 9 idle vm[1-9]\n{SQUEUE}").detail


@pytest.mark.parametrize(
    "refusal",
    [
        "Requested time limit is invalid (missing or exceeds some limit)",
        "Node count specification invalid",
        "More processors requested than permitted",
        "Invalid qos specification",
        "Job dependency problem",
        "Requested node configuration is not available",
        "User's group not permitted to use this partition",
    ],
)
def test_a_refused_job_is_to_be_submitted_again(refusal):
    finding = top(f"sbatch: error: Batch job submission failed: {refusal}")
    assert finding.summary.startswith("Slurm refused the job")
    assert "it again" in finding.next_steps[-1].text
    assert not any(word in str(finding.next_steps) for word in ("JOBID", "need not"))


def test_a_job_under_a_minimum_is_not_told_to_ask_for_less():
    finding = top(
        "sbatch: error: QOSMinNode\nsbatch: error: Batch job submission failed: Job violates accounting/QOS policy"
    )
    assert "at least" in finding.next_steps[-1].text
    assert "less" not in str(finding.next_steps)


@pytest.mark.parametrize(
    "prose",
    [
        'Last year we often saw "Munge decode failed: Invalid credential" on new nodes.',
        "The wiki mentions Kill task failed as a common reason.",
        "`Low RealMemory` means that slurm.conf promises too much.",
        'Il y a un an on voyait "Zero Bytes were transmitted or received" partout.',
        "Users sometimes ask about CUDA out of memory errors.",
    ],
)
def test_prose_that_quotes_a_message_is_only_possible(prose):
    assert top(prose).confidence == "possible"


@pytest.mark.parametrize(
    "line",
    [
        "frobctl --auth Zx9fK2mQ7vLp && munge: Error: Expired credential",
        "error: Munge decode failed: Expired credential ; frobctl login Zx9fK2mQ7vLp",
        "error: Munge decode failed: Expired credential (tried Zx9fK2mQ7vLp)",
        "BMC=correcthorse error: Munge decode failed: Expired credential -q correcthorse",
    ],
)
def test_a_secret_of_an_unknown_shape_beside_the_evidence_is_not_quoted(line):
    (evidence,) = top(line).evidence
    assert "Expired credential" in evidence.text
    assert "Zx9f" not in evidence.text
    assert "horse" not in evidence.text


def test_no_node_is_lost_however_often_the_message_came_before():
    noise = "[2025-03-02T04:10:11.120] error: Nodes node001 not responding\n" * 2500
    finding = top(
        noise + "".join(f"[2025-03-02T04:10:12.000] error: Nodes node{n} not responding\n" for n in (207, 99))
    )
    assert set(finding.subjects) == {"node001", "node207", "node99"}
    assert finding.evidence[0].source == "paste, 2,502 such lines"


def test_a_long_log_gives_what_each_of_its_lines_gives(monkeypatch):
    """Repeats are counted by their shape, which must not hide a number that matters."""
    lines = [
        f"Mar  2 04:10:11 gpu{n % 30:02} kernel: NVRM: Xid (PCI:0000:1b:00): 13, pid={n}\n" for n in range(100, 400)
    ]
    log = "".join(lines) + lines[-1].replace(": 13,", ": 79,").replace("gpu09", "gpu77")
    whole = report(log)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1024)
    assert report(log) == whole
    assert (whole.findings[0].cause, whole.findings[0].subjects) == ("gpu.fallen-off-bus", ("gpu77",))


def test_a_daemons_log_is_about_a_job_only_if_it_holds_few():
    ended = "[04:10:11] sched: Allocate JobId={0}\n[04:10:12] _job_complete: JobId={0} WTERMSIG 9\n"
    assert (top(ended.format(7)).cause, top(ended.format(7)).subjects) == ("failure.killed", ("7",))
    assert causes("".join(map(ended.format, range(9)))) == []
    assert causes("slurmd version 22.05.8 started\nerror: cannot open /a: No such file or directory\n" + LAUNCHED) == []


def test_log_lines_of_one_length_are_not_run_together():
    refused = "slurmctld: error: _slurm_rpc_node_registration node=node0{}: Invalid argument\n"
    low = "slurmctld: error: Setting node node02 state to INVAL with reason:Low CPUs\n"
    cpus, rest = report(refused.format(1) + low + refused.format(2)).findings
    assert (cpus.cause, cpus.subjects, rest.subjects) == ("node.cpu-topology", ("node02",), ("node01",))


def test_a_table_of_sacct_is_read_and_a_log_beside_it_says_more():
    table = "JobID State ExitCode\n----- ------ --------\n812 FAILED 1:0\n812.batch FAILED 1:0\n"
    assert causes(table.replace("FAILED", "TIMEOUT")) == ["failure.time-limit"]
    assert causes(table + "\nModuleNotFoundError: No module named 'torch'") == ["failure.not-found"]


def test_a_jobs_error_is_found_in_the_middle_of_a_long_log(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1024)
    work = "epoch 1 step 7 loss 0.5\n" * 200
    log = f"OSError: [Errno 28] No space left on device\n{work}[rank3]: KeyError: 'lr'\n"
    finding = top(log + "[rank1]: RuntimeError: Connection reset by peer\n" * 200)
    assert (finding.cause, finding.evidence[0].text) == ("failure.program-error", "[rank3]: KeyError: 'lr'")
