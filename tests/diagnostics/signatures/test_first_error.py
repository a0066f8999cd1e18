import pytest

from diagnostics.causes import catalogue
from diagnostics.signatures.first_error import first_error
from diagnostics.signatures.signatures import of_job_output

STEPS = "".join(f"epoch 1 step {step} loss 0.{step}\n" for step in range(20))
TIME_LIMIT = "slurmstepd: error: *** JOB 812 ON gpu01 CANCELLED AT 2025-03-02T04:10:11 DUE TO TIME LIMIT ***\n"
TIMED_OUT = "[rank{0}]:[E ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation timeout\n"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=812.0.\n"
EXITED = "srun: error: {}: {}: Exited with exit code 1\n"
ROOT_CAUSE = """torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
Root Cause (first observed failure):
[0]:
  time      : 2025-03-02_04:10:11
  host      : {}.example.org
  rank      : {} (local_rank: 3)
  exitcode  : 1 (pid: 4242)
"""


def traceback(exception, prefix=""):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>', "    main()", exception]
    return "".join(f"{prefix}{line.rstrip()}\n" for line in lines)


@pytest.mark.parametrize("signature", of_job_output().signatures, ids=lambda signature: signature.cause)
def test_a_signature_leads_on_its_example(signature):
    assert first_error(signature.example).signature.match == signature.match
    assert signature.cause in catalogue()
    assert signature.what


def test_the_rank_that_failed_is_found_behind_those_that_waited_for_it():
    log = STEPS + TIMED_OUT.format(0) + traceback(ECC, "[rank27]: ") + TIMED_OUT.format(1)
    error = first_error(log + ROOT_CAUSE.format("gpu01", 0) + ROOT_CAUSE.format("gpu07", 27))
    assert (error.cause, error.rank, error.host, error.followers) == ("failure.gpu-fault", 27, "gpu07", 2)
    assert (error.blame, error.needs_witness, error.weak) == ("node", False, False)
    assert error.line == f"[rank27]: {ECC.strip()}"


def test_sruns_label_is_placed_by_its_exit_line():
    log = traceback("RuntimeError: Connection reset by peer", "0: ") + traceback("KeyError: 'lr'", "5: ")
    log += EXITED.format("node01", "tasks 0-3") + EXITED.format("node02", "tasks 4,5")
    error = first_error(log)
    assert (error.cause, error.rank, error.host, error.values["exception"]) == (
        "failure.program-error",
        5,
        "node02",
        "KeyError",
    )


@pytest.mark.parametrize(
    "log",
    [
        ECC + EXITED.format("gpu01", "task 0") + EXITED.format("gpu02", "task 1"),
        f"[rank9]: {ECC}srun: error: gpu01: task 0: Exited with exit code 1",
        f"[rank9]: {ECC}" + ROOT_CAUSE.format("gpu01", 0),
        f"[rank1]: {ECC}gpu01:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 16\n"
        "gpu02:7:7 [0] NCCL INFO comm 0x2 rank 1 nranks 2",
        TIMED_OUT.format(0) + ROOT_CAUSE.format("gpu01", 0),
        "slurmstepd-gpu01: error: *** JOB 812 ON gpu01 CANCELLED AT 2025-03-02T04:10:11 DUE TO NODE FAILURE ***",
    ],
)
def test_no_host_is_named_that_may_be_a_bystander(log):
    assert first_error(log).host is None


def test_the_failed_node_is_the_one_that_srun_names():
    log = TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE") + "srun: error: Node failure on gpu04"
    assert first_error(log).host == "gpu04"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (traceback("OSError: [Errno 28] No space left on device") + STEPS + TIME_LIMIT, "time-limit"),
        ("=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   EXIT CODE: 139", "crash"),
        ("Process `align` terminated with an error exit status (137)", "killed"),
        ('Can\'t call method "run" on an undefined value at -e line 1.', "program-error"),
        ("tar: Error is not recoverable: exiting now", "program-error"),
        ("MPIDI_OFI_handle_cq_error(1059): OFI poll failed (Input/output error - CANCELED)", "network"),
        ("job.sh: 31: solver: not found", "not-found"),
        (traceback("RuntimeError: Parent directory out does not exist.") + TIMED_OUT.format(1), "not-found"),
        ('Exception in thread "main" java.lang.OutOfMemoryError: Java heap space', "out-of-memory"),
        ("terminate called after throwing an instance of 'E'\n  what():  CUDA out of memory", "gpu-out-of-memory"),
        ("Error in file(f) : cannot open\nIn file(f) :\n  cannot open file 'a': No such file", "not-found"),
        ("ERROR: LoadError: TaskFailedException\n  nested task error: IOError: connection refused", "network"),
        ("Fatal error:\nThe box is too small\ncp: cannot stat 'out': No such file or directory", "program-error"),
        ("0: Fatal error:\n1: OSError: [Errno 111] Connection refused", "program-error"),
        ("KeyError: 'lr'\nOSError: [Errno 111] Connection refused", "program-error"),
        ("(Worker pid=7) ERROR 03-02 04:10:11 [core.py:3] KeyError: 'lr'\n" + TIMED_OUT.format(1), "program-error"),
        ("Finished the mesh.\nsolver: cannot split a cell", "program-error"),
        ("RuleException:\nCalledProcessError in line 3 of Snakefile:\nCommand 'a' returned exit status 137.", "killed"),
        ("Command exit status:\n  127", "not-found"),
        ("[04:10:11][solver][ERROR] - the mesh has no cells", "program-error"),
        (
            "ERROR: no checkpoint yet\n" + "working\n" * 12 + EXITED.format("n1", "task 0").replace("1\n", "137"),
            "killed",
        ),
        (STEPS + traceback("ValueError: no data") + TIME_LIMIT, "program-error"),
        ("srun: error: gpu02: task 1: Terminated\n" + TIME_LIMIT + traceback("OSError: closed"), "time-limit"),
        (traceback("RuntimeError: DataLoader worker (pid 7) exited unexpectedly") + OOM_KILL, "out-of-memory"),
        ("slurm_script: line 3: conda: command not found\n" + traceback("SyntaxError: invalid syntax"), "not-found"),
        ("slurm_script: line 3: conda: command not found\n" + "working\n" * 40 + TIME_LIMIT, "time-limit"),
        (
            traceback("KeyError: 1")
            + "\nDuring handling of the above exception, another exception occurred:\n\n"
            + traceback("PermissionError: [Errno 13] Permission denied: '/a'"),
            "permission",
        ),
        (
            "[04:10:11.120] error: *** JOB 8 ON n1 CANCELLED AT 04:10:11 DUE to SIGNAL Terminated ***",
            "cancelled",
        ),
    ],
)
def test_the_error_that_ended_the_job_leads(log, cause):
    assert first_error(log).cause == f"failure.{cause}"


@pytest.mark.parametrize(
    "log",
    [
        "",
        STEPS,
        "train.py:7: UserWarning: CUDA initialization: CUDA unknown error - this may be due to the environment",
        "WARNING: upload failed with ConnectionRefusedError, retrying",
        "[node01:4242] PMIX ERROR: ERROR in file gds_ds12_lock_pthread.c at line 168",
        "gpu01:7:7 [0] NCCL INFO NET/Plugin : libnccl-net.so: cannot open shared object file",
        "E tensorflow/stream_executor/cuda/cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE",
        "ERROR: ld.so: object 'libx.so' from LD_PRELOAD cannot be preloaded (cannot open shared object file): ignored.",
        "ERROR: no cache, so building one\nPipeline completed successfully",
        "sh: 1: a: not found\nsh: 2: b: not found\n" + "working\n" * 40,
        "WARNING: the file of defaults does not exist",
        "Cannot find checkpoint file, starting from scratch",
        "Could not set the locale\nDone.",
        "Could not set the locale\n" + "working\n" * 3,
        "I0302 04:10:11.120 7 xla_bridge.py:3] no 'tpu': libtpu.so: cannot open shared object file: No such file",
        "/sbin/ldconfig.real: Can't create temporary cache file /etc/ld.so.cache~: Read-only file system",
        traceback("ConnectionRefusedError: [Errno 111] Connection refused") + "Retrying in 5 s",
        "Mean Error: 0.02\nStandardError: 0.1\nRMSError: 3e-4",
        "Note: The following floating-point exceptions are signalling: IEEE_UNDERFLOW_FLAG",
        "cp: cannot stat 'old.chk': No such file or directory\n Normal termination of Gaussian 16",
        "sigFpe : Enabling floating point exception trapping (FOAM_SIGFPE).",
        "Exception ignored in: <function A.__del__ at 0x7f00>\n" + traceback("AttributeError: x"),
        traceback("torch.OutOfMemoryError: CUDA out of memory.") + STEPS,
    ],
)
def test_warnings_and_outlived_errors_are_nothing(log):
    assert first_error(log) is None


def test_the_path_of_an_error_is_quoted():
    line = "sort: close failed: /tmp/sortsN7zHK: No space left on device"
    assert first_error(line).line == line


def test_sruns_own_line_names_its_host():
    crashed = "srun: error: node0{0}: task {0}: Segmentation fault\n"
    error = first_error(crashed.format(1) + crashed.format(2))
    assert (error.rank, error.host) == (1, "node01")


def test_a_secret_in_the_error_is_masked():
    error = first_error(traceback("ValueError: bad login, password=Zx9fK2mQ7vLp"))
    assert error.line == "ValueError: bad login, password=[masked]"


@pytest.mark.parametrize(
    ("log", "line"),
    [
        ("RuntimeError: \n\n    The shapes differ.\n    See above.\n", "RuntimeError: The shapes differ."),
        ("0: RuntimeError: \n1: loading\n0:     The shapes differ.\n", "0: RuntimeError: The shapes differ."),
        ("ValueError: \n  cannot run tool --key hunter2\n", "ValueError: cannot run tool …"),
        ("AssertionError\nCleaning up\n", "AssertionError"),
    ],
)
def test_a_message_that_starts_on_the_next_line_is_quoted(log, line):
    assert first_error(log).line == line
