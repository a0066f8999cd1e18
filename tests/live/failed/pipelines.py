"""A fourth set of staged failures, mostly of shell pipelines and tools. Model-labelled before any was run.

node05 has lost /refs, node06 has a closed /tmp, node07 has a full /tmp, and node08 is set down.
"""

from tests.live.failed.stage import Staged

NAME = "pipelines"
GROWS = "perl -e 'my @a; for (1..30) { push @a, chr() x (10 << 20); select undef, undef, undef, 0.1 } sleep 20'"
THREAD = "python3 -c 'import threading as t; x = t.Thread(target=lambda: 1 / 0); x.start(); x.join(); print(\"done\")'"
CHILD = "python3 -c 'import subprocess; subprocess.run({}, check=True)'"
NVLINK = "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"
LOST = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.6]:4411"


def prepare(cluster):
    for node in cluster.nodes:
        cluster.run(node, "mkdir /refs; mount -t tmpfs refs /refs; echo ACGT >/refs/hg38.fa")
    cluster.run("node05", "umount /refs")
    cluster.run("node06", "chmod 700 /tmp")
    cluster.run("node07", "mount -t tmpfs -o size=1m tmp /tmp; cat /dev/zero >/tmp/left-behind 2>&- || true")


CASES = [
    Staged("thread-dies-job-passes", None, None, THREAD),
    Staged("steps-pass", None, None, "srun true; srun echo 0 errors, 0 failed", "-p sound -N2"),
    Staged("sed", "program-error", "job", "sed 's/a/b' /etc/hosts"),
    Staged("arithmetic", "program-error", "job", "set -e; n=0; m=$((10 / n)) || exit 1"),
    Staged("truncated-gzip", "program-error", "job", "seq 9999 | gzip | head -c 999 >in.gz; gunzip in.gz"),
    Staged("indentation", "program-error", "job", "printf 'if 1:\\npass\\n' >a.py; python3 a.py"),
    Staged(
        "exit-with-a-message", "program-error", "job", "python3 -c 'raise SystemExit(\"Invalid config: no key seed\")'"
    ),
    Staged("sqlite", "program-error", "job", 'python3 -c \'import sqlite3; sqlite3.connect("d").execute("select x")\''),
    Staged("child-is-missing", "not-found", "job", CHILD.format('["samtools", "view"]')),
    Staged("grep-lacks-a-file", "not-found", "job", "grep -c '>' contigs.fa"),
    Staged("redirect-to-no-folder", "not-found", "job", "set -e; date >results/date.txt"),
    Staged("env-lacks-r", "not-found", "job", "printf '#!/usr/bin/env Rscript\\n' >a.R; chmod +x a.R; ./a.R"),
    Staged("mkdir-denied", "permission", "job", "mkdir -p /opt/results"),
    Staged("own-file-closed", "permission", "job", "touch f; chmod 000 f; sort f"),
    Staged("child-crashes", "crash", "job", CHILD.format('"kill -SEGV $$", shell=True')),
    Staged("sigill-in-a-step", "illegal-instruction", "job", "srun -l sh -c 'kill -ILL $$'", "-p sound -n2"),
    Staged("perl-grows", "out-of-memory", "job", GROWS, "-p sound --mem=80", says="--mem="),
    Staged("second-step-fails", "not-found", "job", "srun true; srun bwa; srun true", says="COMPLETED"),
    Staged("wrong-node", "step-request", "job", "srun -w node03 true", "-w node01"),
    Staged("no-such-folder", "output-file", "job", "true", "-p sound -o /nowhere/%j.out"),
    Staged(
        "no-name", "network", "unknown", "python3 -c 'import socket; socket.create_connection((\"db.invalid\", 1))'"
    ),
    Staged("cancels-itself", "cancelled", "person", "scancel $SLURM_JOB_ID; sleep 20"),
    Staged("quiet-exit", "unknown", "unknown", "echo aligning; grep -q x /dev/null"),
    Staged("refs-gone", "not-found", "node", "wc -c /refs/hg38.fa", "-w node05", "node05"),
    Staged("mktemp-denied", "permission", "node", "set -e; d=$(mktemp -d)", "-w node06", "node06"),
    Staged("copy-to-full-tmp", "disk-full", "node", "cp /bin/bash /tmp/", "-w node07", "node07"),
    Staged("bug-beside-a-full-tmp", "program-error", "job", "python3 -c 'None.x'", "-w node07"),
    Staged(
        "nvlink",
        "gpu-fault",
        "node",
        f'srun -l sh -c \'if [ $SLURMD_NODENAME = node06 ]; then echo "[rank$SLURM_PROCID]: {NVLINK}"; exit 1; fi\n'
        f'sleep 1; echo "[rank$SLURM_PROCID]: {LOST}"; exit 1\'',
        "-w node[05-07]",
        "node06",
    ),
    Staged(
        "down-under-an-array-task",
        "node-failure",
        "node",
        "sleep 99",
        "-w node08 -a 1 --no-requeue",
        "node08",
        then="running; scontrol update NodeName=node08 State=DOWN Reason='BMC says overheating'",
    ),
]
