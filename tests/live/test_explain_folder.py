"""The configs and logs of a real cluster, copied into a folder and explained without any access to it."""

import json
import subprocess
import sys

import pytest

from tests.diagnostics.paste.cases import report

FAULTS = {"low-memory": "node01", "low-cpus": "node02", "gres-conf": "node04", "munge-log-owner": "node03"}
# The logs may truly hold these: a slurmd can start before the controller, or register while slurm.conf is rolled out.
PASSING = {"controller.unreachable", "config.mismatch"}
COPIES = {
    "slurm.conf": "cat /etc/slurm/slurm.conf",
    "gres.conf": "cat /etc/slurm/gres.conf",
    "slurmd-C.txt": "slurmd -C",
    "slurm.log": "cat /var/log/slurm/*.log",
    "journal.txt": "journalctl --no-pager -u munge -u slurmd -u slurmctld",
}


def explained(cluster, folder):
    for host in ("ctl", *cluster.nodes):
        (folder / host).mkdir(parents=True)
        for name, command in COPIES.items():
            (folder / host / name).write_text(cluster.run(host, command, check=False))
    command = [sys.executable, "-c", "from handlers.cli.main import main; main()", "explain", "--json", folder]
    findings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["findings"]
    return [each for each in findings if each["cause"] not in PASSING or each["confidence"] == "confirmed"]


@pytest.mark.long
def test_a_controller_that_came_back_and_a_port_probe_are_no_faults(cluster):
    log = "/var/log/slurm/slurmd*.log"
    cluster.run("ctl", "systemctl stop slurmctld")
    cluster.run("node01", "systemctl restart --no-block slurmd")
    cluster.wait_for("node01", f"grep -q 'Unable to register' {log}")
    assert [each.severity for each in report(cluster.run("node01", f"cat {log}")).findings] == ["critical"]
    cluster.run("ctl", "systemctl start slurmctld")
    cluster.wait_for("ctl", "srun -w node01 true")
    cluster.run("ctl", "bash -c 'true </dev/tcp/node01/6818'")
    cluster.run("ctl", "srun -w node01 true")

    findings = report(cluster.run("node01", f"cat {log}")).findings

    assert [(each.cause, each.severity) for each in findings] == [("controller.unreachable", "notice")]


def test_a_folder_with_four_faults_gives_all_four(cluster, tmp_path):
    assert explained(cluster, tmp_path / "healthy") == []
    for fault, node in FAULTS.items():
        cluster.break_(fault, node)
    cluster.wait_for("ctl", "sinfo -R | grep -q gres/gpu")

    findings = explained(cluster, tmp_path / "broken")

    assert [(finding["cause"], finding["subjects"]) for finding in findings] == [
        ("munge.bad-permissions", ["node03"]),
        ("node.low-memory", ["node01"]),
        ("node.cpu-topology", ["node02"]),
        ("node.gres-count", ["node04"]),
    ]
    corrections = [" ".join(step["text"] for step in finding["next_steps"]) for finding in findings[1:]]
    assert all(line in text for line, text in zip(("RealMemory=", "CPUs=", "gpu"), corrections, strict=True))
