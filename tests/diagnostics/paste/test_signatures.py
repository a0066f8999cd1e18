import pytest

from deploy.docs.causes import page
from diagnostics.causes import catalogue, holes
from diagnostics.paste import known
from diagnostics.signatures.patterns import compiled
from diagnostics.signatures.scanner import Scanner
from diagnostics.slurm.pending.reasons import look_up
from tests.diagnostics.paste.cases import CAUSE_IDS, PASTES, causes, top

SIGNATURES = known.signatures().signatures

HARMLESS = [
    "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\ncomp*   up   infinite   4   idle node[01-04]",
    "NODELIST NODES PARTITION STATE\nnode01   1   mix*  idle\nnode02   1   batch*  alloc",
    "cloud*  up  infinite  9  idle~ cloud-dy-c5-[1-9]\ncloud*  up  infinite  1  alloc# cloud-dy-c5-10",
    "NodeName=cloud1 State=IDLE+CLOUD+NOT_RESPONDING+POWERING_UP",
    "REASON               USER      TIMESTAMP           NODELIST",
    "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n12 priority resources alice R 1:02 1 node01",
    "JOBID PARTITION PRIORITY SITE AGE FAIRSHARE JOBSIZE\n12 batch 1000 0 0 1000 0",
    "JobId=12 JobName=a\n Priority=100 QOS=normal\n JobState=RUNNING Reason=None Dependency=(null)",
    "Name Priority GraceTime Flags MaxJobsPU GrpTRES\nlong 10 00:00:00 PartitionTimeLimit 4 cpu=8",
    "srun: job 12 queued and waiting for resources\nsrun: job 12 has been allocated resources",
    "ResumeTimeout = 60 sec\nUnkillableStepTimeout = 60 sec\nHealthCheckProgram = /usr/sbin/nhc\nProlog = (null)",
    "Node node01 now responding\nnode node01 returned to service",
    "Slurmctld(primary) at ctl is UP\nSlurmctld(backup) at ctl2 is DOWN",
    "Loaded: loaded (/lib/systemd/system/munge.service; enabled)\nActive: active (running)",
    "$ grep 'Low RealMemory' /var/log/slurmctld.log\n$",
    "The node is *down* for now, and the web server is not responding.",
    "An error occurred: expired credentials; run aws sso login",
    "remote: Invalid credentials",
    "Remapped Rows\n Correctable Error : 0\n Uncorrectable Error : 0\n Pending : No\n Remapping Failure Occurred : No",
    'DCGM_FI_DEV_XID_ERRORS{gpu="0"} 0',
    "cpus SATISFIED (0.1 <= 0.1), mem SATISFIED (128.0 <= 128.0)",
    '[{"reason": "UnfulfilledRole", "declined": 0}, {"reason": "InsufficientCpus", "declined": 0}]',
    "ZOO_INFO@check_events@1750: session establishment complete on server [10.0.0.5:2181]",
    "Process: 811 ExecStartPre=/opt/mesosphere/bin/check-time (code=exited, status=0/SUCCESS)",
    "INFO - Partitions bootstrap failure count: {}, cluster will be set into protected mode if it reaches 10",
    "If slurmctld is stopped, jobs go on. When an uncorrectable ECC error occurs, the driver retires the page.",
    "error: ### StateSaveLocation DIRECTORY IS WORLD WRITABLE ###",
    "A cluster with running jobs does not go into protected mode, so its fleet status stays RUNNING.",
    "fatal: [ctl]: FAILED! => cannot read slurmctld.log",
    "$ cat slurmctld.log slurmd.log\n[04:10:11.121] fatal: either of them may have said this",
    "Check whether the prolog failed.",
    "Uncorrectable ECC error count: 0",
    "node-mark-online:  Marking node01 online and clearing note (NHC: check_fs_mount:  /scratch not mounted)",
    "warning: No cred_state_list, unable to clear expired credential states",
    "error: Security violation, REQUEST_UPDATE_JOB RPC from uid=1003",
    "REASON USER TIMESTAMP NODELIST\nPOWER_DOWN_ASAP      root      2025-03-02T04:10:11 cloud3",
    "The job is pending because of its low priority",
    '{"status": "RUNNING", "lastStatusUpdatedTime": "2025-03-02T04:10:11Z"}',
    "ZOO_WARN@zookeeper_interest@1570: Exceeded deadline by 12ms",
    "error: s_p_parse_file: unable to status file /etc/slurm/slurm.conf: Permission denied",
    "systemd[1]: slurmctld.service: Failed to read pids.max for control group /system.slice, ignoring: No data",
    "error: Couldn't load specified plugin name for mpi/pmix: Plugin init() callback failed",
    # Other programs use the same words.
    "EDAC MC1: uncorrectable ECC error on DIMM B2",
    "Module nvidia.cublas not found",
    "the plugin system not yet initialized, so wait",
    "Invalid authentication credential. Sign in again.",
    "Failed to read /proc/7/cgroup: permission denied",
    "warning: this socket is insecure without TLS",
    "ssh: connect to host git.example port 22: Connection timed out",
    "-- slurmdbd is not available.  Sleeping ...\n-- slurmdbd is now active ...",
    "CPUS   0.5   3 / 3   100.00%\nDISK   0   0 / 0   ---",
]

# Other forms of a cause than its signatures' examples, and texts in which two causes compete.
FORMS = [
    ("slurmstepd: error: --task-prolog failed status=1", "failure.launch"),  # the job's own, not the node's
    ("Reason=CoreSpec differ [slurm@2025-03-02T04:10:11]", "node.cpu-topology"),
    ("gres/gpu:tesla count slurm     2025-03-02T04:10:11 gpu07", "node.gres-count"),
    ("slurmd[811]: error: Waiting for gres.conf file /de>", "node.gres-device-missing"),
    ("Job step not running root      2025-03-02T04:10:11 node02", "node.kill-task-failed"),
    ("error: prolog_slurmctld JobId=12 prolog exit status 1:0", "node.prolog-failed"),
    ("error: run_command: epilog can not be executed (/etc/slurm/epilog) No such file", "node.epilog-failed"),
    ("fatal: mkdir (/var/spool/slurmd): Permission denied", "node.slurmd-down"),
    ("slurmd.service loaded failed failed Slurm node daemon", "node.slurmd-down"),
    ("munge.service - MUNGE authentication service\n   Active: inactive (dead)", "munge.not-running"),
    ("systemd[811]: Failed at step USER spawning /usr/sbin/munged: No such process", "munge.not-running"),
    ("error: REQUEST_PING has authentication error: Invalid credential", "munge.key-mismatch"),
    ("HASH_VAL                = Different Ours=0x1 Slurmctld=0x2", "config.mismatch"),
    ("slurmd.service; enabled)\nActive: inactive\nConditionPathExists=/etc/slurm.conf was not met", "config.not-found"),
    ("fatal: Can not recover assoc_usage state, incompatible version", "controller.unreachable"),
    ("Error executing action `run` in aws-parallelcluster\nProblem talking to the database", "accounting.unreachable"),
    ("Cluster has been set to PROTECTED mode due to failures in static node provisioning", "pcluster.protected-mode"),
    ("Failed to launch container: image shop/web:9 not found", "mesos.fetch-failed"),
    ("12 PENDING alice 0:00 2 Resources", "job.resources"),
    ("(Priority)", "job.priority"),
    ("2025-03-02T04:10:11.1234567Z Prolog failed: see the log", "node.prolog-failed"),
    ("Mar  2 04:10:11 node02 slurmd[811]: fatal: no memory", "node.slurmd-down"),
    ("slurm[811]: Could not find /etc/slurm/slurm.conf", "config.not-found"),
    ("FATAL: Error inserting nvidia (/lib/modules/6.8.0/nvidia.ko): No such device", "gpu.driver-not-loaded"),
    ("slurmctld: fatal: mkdir(/var/spool/slurmd): Permission denied", "controller.state-dir"),
    ("error: run_command: epilog poll timeout @ 60000 msec", "node.epilog-failed"),
    ("error: /etc/slurm/prolog.sh: exited with status 0x0200", "node.prolog-failed"),
    ("ssh: connect to host node04 port 22: No route to host", "node.unreachable"),
    ("Failed to determine agent resources: no GPUs: NVML is not available", "mesos.nvml-missing"),
    ("State change: LOST (org.apache.curator.framework.state.ConnectionStateManager)", "mesos.zookeeper"),
    ("dial tcp 10.0.0.5:2181: connect: connection refused", "mesos.zookeeper"),
    ("[ERROR] Command chef (cinc-client --local-mode) failed", "pcluster.bootstrap-failed"),
    ("sched: JobId=12. State=PENDING. Reason=Resources. Priority=7.", "job.resources"),
    ("error: unable to create root cpuset xcgroup", "node.cgroup-plugin"),
    ("fatal: Partition gpu has an invalid AllowQOS (long), please check your configuration", "config.invalid"),
    ("fatal: slurmdbd.conf owned by 1000 not SlurmUser(64030) or root", "accounting.unreachable"),
    ("The capacity reservation ID '<removed>' was not found", "pcluster.expired-reservation"),
    ("Status Reason: Insufficient capacity. Launching EC2 instance failed.", "pcluster.insufficient-capacity"),
    ("Status Reason: The key pair is unknown. Launching EC2 instance failed.", "pcluster.launch-failed"),
    # The reason is in the host's language, or the line is cut.
    ('munge: Error: Failed to access "/run/munge/munge.socket.2": Permission non accordée', "munge.bad-permissions"),
    ('munged: Error: Failed to open logfile "/var/log/munge/munged.log": 权限不够', "munge.bad-permissions"),
    ('munged: Error: Failed to check keyfile "/etc/munge/munge.key": Perm>', "munge.bad-permissions"),
    ('munge.socket.2": Resource temporarily unavailable', "munge.overloaded"),
    ("12 batch a alice PD 0:00 1 (Prior", "job.priority"),
    ("12 batch a alice PD 0:00 1 (Dependenc", "job.dependency"),
    ("12 batch a alice PD 0:00 1 (Nodes requi", "job.nodes-unavailable"),
]


@pytest.mark.parametrize(("text", "cause"), FORMS)
def test_another_form_of_a_cause(text, cause):
    assert top(text).cause == cause


@pytest.mark.parametrize("paste", PASTES, ids=lambda paste: paste["id"])
def test_a_labelled_paste(paste):
    found = causes(paste["text"])
    assert found[0] in paste["expect"] if paste["expect"] else found == []


@pytest.mark.parametrize("text", HARMLESS)
def test_a_look_alike_is_harmless(text):
    assert causes(text) == []


@pytest.mark.parametrize("signature", SIGNATURES, ids=lambda signature: signature.cause)
def test_a_signature_is_triggered_by_its_example(signature):
    scanner = Scanner(known.signatures(), "example")
    scanner.read(signature.example)
    assert signature.match in [each.signature.match for each in scanner.matches]
    assert top(signature.example).cause == ("node.reboot-pending" if signature.cause == "unknown" else signature.cause)
    captured = {name.decode() for name in compiled(signature.match).groupindex}
    assert all(holes(sentence) <= captured for sentence in signature.says)


def test_every_labelled_cause_is_catalogued_and_has_a_signature():
    for cause_id in CAUSE_IDS:
        cause = catalogue()[cause_id]
        assert all((cause.meaning, cause.confirm)), cause_id
        assert cause.repair or cause.severity == "notice", cause_id
    # Only a probe can show that a fault is gone.
    assert set(CAUSE_IDS) - {signature.cause for signature in SIGNATURES} == {"node.recovered"}


@pytest.mark.parametrize(
    "reason",
    [
        *("AssocGrpBillingMinutes", "AssociationJobLimit", "QOSGrpGRES", "QOSMinCpuNotSatisfied", "QOSJobLimit"),
        *("MaxCpuPerAccount", "JobHeldAdmin", "JobHoldMaxRequeue", "PartitionInactive", "InvalidQOS", "Licenses"),
        *("ReqNodeNotAvail, May be reserved for other job", "job requeued in held state", "AccountNotAllowed"),
        *("MaxPoweredUpNodes", "PowerNotAvail"),
    ],
)
def test_a_pending_reason_has_the_cause_that_why_pending_gives_it(reason):
    known = look_up(reason)
    for text in (
        f"12 batch a alice PD 0:00 1 ({reason})",
        f"JobId=12\nJobState=PENDING Reason={reason.replace(' ', '_')} Dependency=(null)",
    ):
        finding = top(text)
        assert (finding.cause, finding.subjects) == (known.cause, ("12",))
        assert known.explanation in finding.detail


def test_the_docs_page_tells_a_cause_with_its_message_and_its_steps():
    section = page().partition("### `munge.key-mismatch`")[2].partition("###")[0]
    assert "**MUNGE keys differ** (fault)." in section
    assert "```text\nerror: Munge decode failed: Invalid credential\n" in section
    assert all(f"\n- {label}: " in section for label in ("Confirm", "Repair", "Accounts for"))


def test_the_docs_page_has_each_cause_that_the_labelled_pastes_name_and_no_unfilled_hole():
    text = page()
    assert [cause_id for cause_id in CAUSE_IDS if text.count(f"### `{cause_id}`\n") != 1] == []
    assert "{subjects}" not in text


def test_an_empty_offer_hides_no_shortage_in_the_next():
    empty = "Offer [a]. Not all basic resources satisfied: cpus not in offer, mem not in offer"
    cut_off = "Offer [b]. Not all basic resources satisfied: cpus SATISFIED (0.5 <= 1.0), mem NOT SATISFIED (51"
    assert causes(f"{empty}\n{cut_off}")[0] == "marathon.insufficient-resources"
