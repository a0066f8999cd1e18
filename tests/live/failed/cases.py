"""Staged failures, model-labelled. There are no GPUs, so a job prints what CUDA would, and logger what NVRM would.

node05 has lost /data, node06 has a /tmp that only root can write, node07 has a broken GPU, and node08 is set down.
"""

from tests.live.failed.stage import Staged

NAME = "cases"
HOG = """python3 -c 'import time; x = bytearray(b"x") * (300 << 20); time.sleep(30)'"""
SEGFAULT = "python3 -c 'import ctypes; ctypes.string_at(0)'"
ON_NODE07 = '[ "$SLURMD_NODENAME" = node07 ]'
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
WAITED = (
    "[rank$SLURM_PROCID]:[E ProcessGroupNCCL.cpp:563] [Rank $SLURM_PROCID] Watchdog caught collective operation"
    " timeout: WorkNCCL(SeqNum=812, OpType=GATHER, Timeout(ms)=600000) ran for 600011 milliseconds before timing out."
)


def prepare(cluster):
    for node in cluster.nodes:
        cluster.run(node, "mkdir /data; echo data /data tmpfs defaults 0 0 >>/etc/fstab; mount /data; echo 1 >/data/in")
        cluster.run(node, "install -m 755 /bin/true /usr/local/bin/solver")
    cluster.run("node05", "umount /data; sed -i 's|^data /data tmpfs|ctl:/export /data nfs|' /etc/fstab")
    cluster.run("node06", "chmod 755 /tmp")
    cluster.run("node07", "rm /usr/local/bin/solver")
    cluster.write("node07", "/etc/slurm/prolog", XID_PROLOG)
    cluster.run("ctl", "install -d -m 1777 /home/small; mount -t tmpfs -o size=1m small /home/small")
    for node in cluster.nodes[:4]:
        cluster.run(node, "mount -t tmpfs -o size=1m small /home/small; mkdir /ref; mount -t tmpfs -o ro ref /ref")


XID_PROLOG = """#!/bin/sh
[ "$(squeue -hj "$SLURM_JOB_ID" -o %j)" != xid ] ||
  logger -t kernel 'NVRM: Xid (PCI:0000:3b:00): 79, pid=4242, GPU has fallen off the bus.'
"""

CASES = [
    Staged("passes", None, None, "echo 'WARNING: deprecated'; echo 'error: 0.003' >&2"),
    Staged("passes-after-traceback", None, None, "python3 -c 'raise OSError(5, \"retrying\")' || echo fine"),
    Staged("leaves-a-step-running", None, None, "srun sleep 100 & sleep 2"),
    Staged("exception", "program-error", "job", "python3 -c '{}[\"lr\"]'", says="KeyError: 'lr'"),
    Staged("syntax", "program-error", "job", "if true; then echo"),
    Staged("typo", "not-found", "job", "pyhton train.py"),
    Staged("no-module", "not-found", "job", "python3 -c 'import torch'"),
    Staged("no-input", "not-found", "job", "python3 -c 'open(\"input.csv\")'"),
    Staged("no-binary", "not-found", "job", "srun ./a.out"),
    Staged("no-log-127", "not-found", "job", "gromacs", "-p sound -o /dev/null"),
    Staged("not-executable", "permission", "job", "touch run; ./run"),
    Staged("closed-folder", "permission", "job", 'python3 -c \'open("/root/out", "w")\''),
    Staged("segfault", "crash", "job", SEGFAULT),
    Staged("segfault-in-step", "crash", "job", f"srun {SEGFAULT}", "-p sound -N2"),
    Staged("abort", "crash", "job", "python3 -c 'import os; os.abort()'"),
    Staged("grumble-then-crash", "crash", "job", f"module load gcc; {SEGFAULT}"),
    Staged("sigill", "illegal-instruction", "job", "sh -c 'kill -ILL $$'; exit $?"),
    Staged("memory", "out-of-memory", "job", HOG, "-p sound --mem=50", says="sbatch --mem="),
    Staged("memory-per-cpu", "out-of-memory", "job", f"#SBATCH --mem-per-cpu=40\n{HOG}", says="--mem-per-cpu="),
    Staged("memory-hidden", "out-of-memory", "job", f"srun {HOG}; echo done", "-p sound --mem=50", says="COMPLETED"),
    Staged("step-hidden", "program-error", "job", "srun python3 -c '1/0'; echo done", says="COMPLETED"),
    Staged("output-folder", "output-file", "job", "true", "-p sound -o /root/out.log"),
    Staged("too-many-tasks", "step-request", "job", "srun -n 9 true"),
    Staged("too-much-memory", "step-request", "job", "srun --mem=900 true", "-p sound --mem=50"),
    Staged("no-pmi", "launch", "job", "srun --mpi=nonesuch true"),
    Staged(
        "disk-full",
        "disk-full",
        "job",
        "dd if=/dev/zero of=/home/small/$$ bs=1M count=5; s=$?; rm /home/small/$$; exit $s",
    ),
    Staged("read-only", "filesystem", "unknown", 'python3 -c \'open("/ref/x", "w")\''),
    Staged("refused", "network", "unknown", "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 9))'"),
    Staged("silent", "unknown", "unknown", "echo step 1 of 2; exit 3", says="step 1 of 2"),
    Staged("sigkill", "killed", "unknown", "sh -c 'kill -KILL $$'; exit $?"),
    Staged("error-file", "program-error", "job", "#SBATCH -o %x.out -e %x-%5j.err\npython3 -c 'int(\"x\")'"),
    Staged("local-log", "program-error", "job", "python3 -c 'int(\"x\")'", "-p sound -o /var/tmp/%j.out"),
    Staged("odd-name", "program-error", "job", "python3 -c 'int(\"x\")'", "-p sound -J $'a|b *\\n%j' -o '%x.%j'"),
    Staged(
        "buried",
        "gpu-out-of-memory",
        "job",
        "seq 200000; echo '[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.'\n"
        f'for SLURM_PROCID in $(seq 4 3000); do echo "{WAITED}"; done; exit 1',
    ),
    Staged("by-owner", "cancelled", "person", "sleep 99", then="running; as alice scancel $id", says="the owner"),
    Staged("by-root", "cancelled", "person", "sleep 99", then="running; scancel $id", says="by root"),
    Staged("while-held", "cancelled", "person", "true", "-H", then="as alice scancel $id", says="never started"),
    Staged(
        "dependency", "cancelled", "job", "false", then="id=$(again -d afterok:$id --kill-on-invalid-dep=yes); ended"
    ),
    Staged(
        "preempted",
        "preempted",
        "cluster",
        "sleep 99",
        "-w node08 -c2",
        then="running; as bob sbatch -w node08 -c2 -q urgent -o /dev/null --wrap true; ended",
        says="bob's job",
    ),
    Staged(
        "array-input",
        "program-error",
        "job",
        'python3 -c "1/($SLURM_ARRAY_TASK_ID % 3)"',
        "-p sound -a 1-6",
        says="2 of the 6",
    ),
    Staged("mount-missing", "not-found", "node", "cat /data/in", "-w node05", "node05", says="--exclude=node05"),
    Staged("typo-on-a-bad-node", "not-found", "job", "cat /home/alice/nothing", "-w node05"),
    Staged("tmp-closed", "permission", "node", "echo 1 >/tmp/scratch.$$", "-w node06", "node06"),
    Staged("exception-on-a-bad-node", "program-error", "job", "python3 -c '1/0'", "-w node06"),
    Staged("array-on-one-node", "not-found", "node", "solver && sleep 2", "-a 1-12 -x node[01-04,08] -c2", "node07"),
    Staged(
        "mended-in-between",
        "not-found",
        "job",
        "cat input",
        "-w node01",
        then="ended; touch input; sleep 1; ended $(again -w node02)",
    ),
    Staged(
        "ecc",
        "gpu-fault",
        "node",
        f'srun -l bash -c \'if {ON_NODE07}; then echo "{ECC}"; else sleep 2; echo "{WAITED}"; fi; exit 1\'',
        "-w node[05-07]",
        "node07",
    ),
    Staged("ranks-time-out", "network", "unknown", f"srun bash -c 'echo \"{WAITED}\"; exit 1'", "-p sound -N3"),
    Staged(
        "xid",
        "gpu-fault",
        "node",
        "echo 'RuntimeError: CUDA error: unknown error'; exit 1",
        "-w node07 -J xid",
        "node07",
    ),
    Staged(
        "node-down",
        "node-failure",
        "node",
        "srun sleep 99",
        "-w node[03,08] --no-requeue -H",
        "node08",
        then="until sacct -nX -u bob -q urgent -o State | grep -q COMPLETED; do sleep 1; done;"
        " scontrol release $id; running; scontrol update NodeName=node08 State=DOWN Reason='PSU failed'",
        says="PSU failed",
    ),
    Staged(
        "busy-to-the-end",
        "time-limit",
        "job",
        "while :; do seq 300000 >/dev/null; sleep 0.02; done",
        "-p sound -t 1",
        says="--time=00:02:00",
    ),
    Staged("idle-to-the-end", "time-limit", "job", "sleep 999", "-p sound -t 1", says="more time is unlikely"),
    Staged("step-time", "time-limit", "job", "srun -t 1 sleep 999", "-p sound -t 9", says="its own time limit"),
    Staged(
        "deadline",
        "deadline",
        "job",
        "true",
        "-H -t 1 --deadline=now+65",
        then="sleep 7; scontrol release $id; ended",
    ),
]
