"""`drainbot explain` on logs of 100 MB, beside an ordinary one and beside a tenth of each: CPU time and peak memory.

Run as `python -m tests.benchmarks.explain [MEGABYTES]`.
"""

import re
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from diagnostics.signatures.signatures import shipped

EXAMPLES = [signature.example for signature in shipped()]
# It reports on itself, because the peak that wait4 gives is never less than the parent's.
MEASURED = """
import atexit, sys, time
from handlers.cli.main import main
atexit.register(lambda: print(time.process_time(), open("/proc/self/status").read(), file=sys.stderr))
main()
"""


def controller_log(n):
    if n % 500 == 0:
        return f"[2025-03-02T04:10:11.120] error: Nodes node{n % 977} not responding\n"
    return f"[2025-03-02T04:10:11.120] sched: Allocate JobId={n} NodeList=node{n % 977} #CPUs=2 Partition=batch\n"


def nothing_but_faults(n):
    return f"Mar  2 04:10:11 node{n % 977} relay[{n}]: {EXAMPLES[n % len(EXAMPLES)]}\n"


def an_outage(n):
    """What 10,000 nodes log when they all fail, each line with its own time, process, port or job."""
    node = f"gpu{n * 7919 % 10_000:05}"
    message = (
        f"ctl slurmctld[811]: error: Nodes {node} not responding",
        f"{node} kernel: NVRM: Xid (PCI:0000:1b:00): 119, pid={n}, Timeout waiting for RPC from GSP!",
        f"{node} slurmd[{n % 32768}]: error: [job {n}] prolog failed status=1:0",
        f"ctl slurmctld[811]: error: slurm_receive_msg [10.0.0.{n % 250}:{n % 60000}]: Zero Bytes were transmitted",
        f"ctl slurmctld[811]: error: Node {node} has low real_memory size (7821 < 8192)",
        f"{node} slurmd[{n % 32768}]: error: Munge decode failed: Expired credential",
        f"ctl slurmctld[811]: sched: JobId={n % 50_000}. State=PENDING. Reason=Resources. Priority=7.",
    )[n % 7]
    return f"Mar  2 04:{n // 60_000 % 60:02}:{n // 1000 % 60:02} {message}\n"


def one_line_of_near_misses(n):
    return f"ENCODED: Sun Mar 02 04:10:11 2025 Reason=a ({n} password <http://a[0m munge.service; "


def write(path, line, megabytes):
    with path.open("w") as file:
        size = 0
        for n in count():
            size += file.write(line(n))
            if size >= megabytes * 10**6:
                return


def measure(path):
    """CPU seconds, and peak memory in MB."""
    command = [sys.executable, "-c", MEASURED, "explain", "--json", path]
    seconds, status = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split(maxsplit=1)
    return float(seconds), int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def main(megabytes=100):
    ordinary = None
    for line in (controller_log, nothing_but_faults, an_outage, one_line_of_near_misses):
        with tempfile.TemporaryDirectory() as folder:
            figures = []
            for size in (megabytes / 10, megabytes):
                write(Path(folder, "log"), line, size)
                figures.append(measure(Path(folder, "log")))
        (small_time, small_memory), (time, memory) = figures
        ordinary = ordinary or time
        print(
            f"{line.__name__}: {time / ordinary:.1f} times the ordinary log's time ({time:.1f} s); "
            f"10 times the size takes {time / small_time:.1f} times the time "
            f"and {memory / small_memory:.2f} times the memory ({memory:.0f} MB)",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
