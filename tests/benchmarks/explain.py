"""`drainbot explain` on a log of 100 MB beside one of 10 MB: time and peak memory, each in a process of its own.

Run as `python -m tests.benchmarks.explain [MEGABYTES]`.
"""

import re
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from diagnostics.paste import known

EXAMPLES = [signature.example for signature in known.signatures().signatures]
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
    for line in (controller_log, nothing_but_faults, one_line_of_near_misses):
        with tempfile.TemporaryDirectory() as folder:
            figures = []
            for size in (megabytes / 10, megabytes):
                write(Path(folder, "log"), line, size)
                figures.append(measure(Path(folder, "log")))
        (small_time, small_memory), (time, memory) = figures
        print(
            f"{line.__name__}: 10 times the size takes {time / small_time:.1f} times the time ({time:.1f} s) "
            f"and {memory / small_memory:.2f} times the memory ({memory:.0f} MB)",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
