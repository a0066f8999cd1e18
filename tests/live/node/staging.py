"""Doing to a cluster what a person would."""

import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from diagnostics import hostlist


def side_by_side(work, items):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, items))


def install_nvidia_smi(cluster, node):
    cluster.write(node, "/usr/local/bin/nvidia-smi", Path(__file__).with_name("nvidia-smi").read_text())
    cluster.run(node, "chmod 755 /usr/local/bin/nvidia-smi")


def wait_for_state(cluster, node, pattern):
    cluster.wait_for("ctl", f"sinfo -hN -o %t -n {node} | grep -E '{pattern}'", seconds=240)


def run_as_printed(cluster, finding):
    """Every command of a finding, up to the resume, which waits for a new diagnosis."""
    for step in finding.next_steps:
        if step.command and step.action != "resume":
            hosts = hostlist.expand(step.host or "ctl")
            side_by_side(lambda host, step=step: cluster.run(host, step.command, step.run_as or "oncall"), hosts)


@contextmanager
def broken(cluster, fault, host):
    cluster.break_(fault, host)
    try:
        yield
    finally:
        cluster.mend(fault, host)


@contextmanager
def drained(cluster, nodes, reason):
    time.sleep(1)  # accounting counts in seconds, and has to see the nodes in service first
    cluster.run("ctl", f"scontrol update NodeName={nodes} State=DRAIN Reason={shlex.quote(reason)}")
    try:
        yield
    finally:
        cluster.run("ctl", f"scontrol update NodeName={nodes} State=RESUME")
