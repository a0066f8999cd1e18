"""A second set of staged failures, from how people really write jobs. Model-labelled before any was run.

node05 has a full /tmp, node06 has lost /apps, node07 has /scratch read-only, and node08 is set down.
"""

from tests.live.failed.stage import Staged

NAME = "habits"
HOG = """python3 -c 'import time; x = bytearray(b"x") * (300 << 20); time.sleep(30)'"""
POOL = """cat >pool.py <<END
from concurrent.futures import ProcessPoolExecutor
def load(n): return open(f"shard{n}.bin").read()
if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool: list(pool.map(load, range(4)))
END
python3 pool.py"""
RETRIES = """cat >train.py <<END
import socket, traceback
try: socket.create_connection(("127.0.0.1", 9))
except OSError: traceback.print_exc()
for epoch in range(40): print(f"epoch {epoch} loss {1 / (epoch + 1):.3f}", flush=True)
assert epoch > 100, "did not converge"
END
python3 train.py"""


def prepare(cluster):
    mounts = "mkdir /apps /scratch; mount -t tmpfs apps /apps; mount -t tmpfs scratch /scratch"
    for node in cluster.nodes:
        cluster.run(node, f"{mounts}; install /bin/true /apps/blast")
    cluster.run("node05", "mount -t tmpfs -o size=1m tmp /tmp; cat /dev/zero >/tmp/left-behind 2>&- || true")
    cluster.run("node06", "umount /apps")
    cluster.run("node07", "mount -o remount,ro /scratch")


CASES = [
    Staged("warns-and-passes", None, None, "ls nothing; python3 -W always -c 'import warnings; warnings.warn(\"x\")'"),
    Staged("array-passes", None, None, "echo Error rate: 0.1", "-p sound -a 1-3"),
    Staged("perl-dies", "program-error", "job", "perl -e 'my $x; $x->run'"),
    Staged("perl-module", "not-found", "job", "perl -MBio::SeqIO -e 1"),
    Staged("unbound", "program-error", "job", "set -eu; echo $SAMPLE_ID"),
    Staged(
        "argparse", "program-error", "job", "python3 -c 'import argparse as a; a.ArgumentParser().parse_args()' --lr 1"
    ),
    Staged("crlf-helper", "not-found", "job", r"printf '#!/bin/bash\r\ntrue\r\n' >run; chmod +x run; ./run"),
    Staged("bad-cd", "not-found", "job", "set -e; cd /home/alice/projcet; ls"),
    Staged("no-venv", "not-found", "job", "source venv/bin/activate\npython3 -c 'import numpy'"),
    Staged(
        "shared-library", "not-found", "job", "sed 's/libc.so.6/libz.so.9/' /bin/true >app; chmod +x app; srun ./app"
    ),
    Staged("worker-lacks-a-file", "not-found", "job", POOL),
    Staged("retried-then-asserts", "program-error", "job", RETRIES, says="did not converge"),
    Staged("corrupt-archive", "program-error", "job", "echo x >in.tgz; tar xzf in.tgz"),
    Staged("ulimit", "out-of-memory", "job", "ulimit -v 200000; python3 -c 'bytearray(1 << 30)'"),
    Staged(
        "one-rank-too-large",
        "out-of-memory",
        "job",
        f"cat >rank.sh <<'END'\n[ $SLURM_PROCID = 0 ] && sleep 20 || {HOG}\nEND\nsrun -K bash rank.sh",
        "-p sound -N2 --mem=60",
    ),
    Staged("deep-recursion", "crash", "job", "ulimit -s 256; bash -c 'f() { f; }; f'; exit $?"),
    Staged("gpus-not-asked-for", "step-request", "job", "srun --gres=gpu:1 true"),
    Staged("more-nodes", "step-request", "job", "srun -N3 true"),
    Staged("log-is-a-folder", "output-file", "job", "true", "-p sound -o /home/alice"),
    Staged(
        "no-host", "network", "unknown", "python3 -c 'import urllib.request as r; r.urlopen(\"http://localhost:9\")'"
    ),
    Staged("by-an-operator", "cancelled", "person", "sleep 99", then="running; as slurm scancel $id", says="by slurm"),
    Staged("second-part-fails", "program-error", "job", "srun --het-group=1 python3 -c '[][0]'", "-p sound : -p sound"),
    Staged(
        "array-tail-lacks-input",
        "not-found",
        "job",
        "touch in1 in2 in3; cat in$SLURM_ARRAY_TASK_ID && sleep 8",
        "-p sound -a 1-12 -c2",
    ),
    Staged("tmp-full", "disk-full", "node", "seq 100000 | sort -S 64K -o /tmp/sorted", "-w node05", "node05"),
    Staged("apps-gone", "not-found", "node", "/apps/blast", "-w node06", "node06"),
    Staged("typo-where-apps-is-gone", "not-found", "job", "blsat", "-w node06"),
    Staged("scratch-read-only", "filesystem", "node", "mkdir /scratch/$SLURM_JOB_ID", "-w node07", "node07"),
    Staged("one-rank-lacks-apps", "not-found", "node", "srun /apps/blast", "-w node[05-07]", "node06"),
    Staged(
        "set-down-and-requeued",
        "node-failure",
        "node",
        "sleep 99",
        "-w node08",
        "node08",
        then="running; scontrol update NodeName=node08 State=DOWN Reason='Not responding'; sleep 3",
    ),
]
