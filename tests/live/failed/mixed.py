"""A third set of staged failures, with patterns across jobs and users. Model-labelled before any was run.

node05 lacks a library, node06 has /scratch mounted noexec, node07 reports a GPU fault, and node08 loses its slurmd.
"""

from tests.live.failed.stage import Staged

NAME = "mixed"
NEEDS_LIBRARY = "python3 -c 'import curses.panel' && sleep 1"
STOP_UNDER_A_JOB = "'until pgrep -x sleep -u alice; do sleep 1; done; systemctl stop slurmd'"
CUDA = "echo 'RuntimeError: CUDA error: {}' >&2; exit 1"


def prepare(cluster):
    for node in cluster.nodes:
        cluster.run(node, "mkdir /scratch; mount -t tmpfs scratch /scratch")
    cluster.run("node05", "rm /usr/lib/*/libpanelw.so.6")
    cluster.run("node06", "mount -o remount,noexec /scratch")
    cluster.write("node07", "/etc/slurm/prolog", XID_PROLOG)
    cluster.run(
        "node08", "systemd-run -q sh -c 'until pgrep -x sleep -u alice; do sleep 1; done; systemctl stop slurmd'"
    )


XID_PROLOG = """#!/bin/sh
case $(squeue -hj "$SLURM_JOB_ID" -o %j) in
  ecc) logger -t kernel 'NVRM: Xid (PCI:0000:b1:00): 48, pid=77, An uncorrectable double bit error was detected' ;;
esac
"""

CASES = [
    Staged("step-retried-in-a-loop", None, None, "for n in 1 2; do ls none-$n || true; done; srun true"),
    Staged("json", "program-error", "job", "python3 -c 'import json; json.loads(\"{\")'", says="JSONDecodeError"),
    Staged("awk", "program-error", "job", "awk '{ print $1 ' /etc/hosts"),
    Staged(
        "own-message", "program-error", "job", "echo 'ERROR: reference genome does not match the index' >&2; exit 2"
    ),
    Staged(
        "chained", "program-error", "job", "python3 -c $'try: {}[1]\\nexcept KeyError: raise TypeError(\"bad key\")'"
    ),
    Staged("pipefail", "not-found", "job", "set -eo pipefail; zcat reads.fq.gz | wc -l"),
    Staged("no-script", "not-found", "job", "python3 src/main.py"),
    Staged("conda", "not-found", "job", "conda activate ml\npython train.py"),
    Staged("writes-to-another-home", "permission", "job", "cp job.sh /home/bob/"),
    Staged("step-not-executable", "permission", "job", "touch app; srun ./app", "-p sound -N2"),
    Staged(
        "bus-error",
        "crash",
        "job",
        'python3 -c \'import mmap; f=open("m","w+b"); f.truncate(9); m=mmap.mmap(f.fileno(),0); f.truncate(0); m[1]\'',
    ),
    Staged("floating-point", "crash", "job", "srun sh -c 'kill -FPE $$'"),
    Staged("device-full", "disk-full", "job", 'python3 -c \'f = open("/dev/full", "w"); f.write("x"); f.close()\''),
    Staged("terminated", "killed", "unknown", "kill -TERM $$"),
    Staged(
        "memory-in-array",
        "out-of-memory",
        "job",
        "python3 -c \"import time; x = bytearray(b'x') * ($SLURM_ARRAY_TASK_ID << 20); time.sleep(4)\"",
        "-p sound -a 1,2,200 --mem=60",
        says="--array=200",
    ),
    Staged("cpus-per-task", "step-request", "job", "srun -I5 -c 4 true"),
    Staged("error-file-closed", "output-file", "job", "true", "-p sound -e /home/bob/err"),
    Staged(
        "logs-in-a-folder",
        "program-error",
        "job",
        "#SBATCH --output=logs/%x_%A_%a.txt\npython3 -c '[].pop()'",
        "-p sound -H -a 3",
        then="as alice mkdir logs; scontrol release $id",
    ),
    Staged("ssh-to-nowhere", "network", "unknown", "ssh -p 9 localhost true"),
    Staged(
        "array-cancelled", "cancelled", "person", "sleep 99", "-p sound -a 1-20%1", then="running; as alice scancel $id"
    ),
    Staged(
        "library-in-array",
        "not-found",
        "node",
        NEEDS_LIBRARY,
        "-a 1-16 -x node[01-02,06-08] -c2 -H",
        "node05",
        then='until [ -z "$(squeue -hp sound,gpu)" ]; do sleep 1; done; scontrol release $id',
    ),
    Staged(
        "library-side-by-side",
        "not-found",
        "node",
        NEEDS_LIBRARY,
        "-w node05",
        "node05",
        then="again -w node01; again -w node05",
        user="bob",
    ),
    Staged("noexec", "permission", "node", "cp /bin/true /scratch/app$$; /scratch/app$$", "-w node06", "node06"),
    Staged("assert-on-a-gpu", "program-error", "job", CUDA.format("device-side assert triggered"), "-w node07"),
    Staged(
        "launch-failure-with-xid",
        "gpu-fault",
        "node",
        CUDA.format("unspecified launch failure"),
        "-w node07 -J ecc",
        "node07",
    ),
    Staged(
        "illegal-access-alone",
        "crash",
        "unknown",
        CUDA.format("an illegal memory access was encountered"),
        "-p gpu --gres=gpu:1",
    ),
    Staged("slurmd-dies", "node-failure", "node", "srun sleep 200", "-w node[07,08] --no-requeue", "node08"),
]
