"""The job of the action `test`, run by a real shell with stand-ins for Slurm's commands and the mounts."""

import os
import subprocess
from pathlib import Path

import pytest

from diagnostics.slurm.actions.testing import commands

JOB = Path(commands.__file__).with_name("job.sh")


@pytest.mark.parametrize(
    ("script", "status", "last_line"),
    [
        ("echo fine", 0, "fine"),
        ("printf fine", 0, "fine"),
        ("true", 0, ""),
        ("echo 0; exit 3", 1, "exited with status 3"),
    ],
)
def test_the_sites_script_passes_by_its_status_alone(tmp_path, script, status, last_line):
    comment = tmp_path / "comment"
    scontrol = f'[ "$1" != update ] || printf %s "${{3#Comment=}}" >{comment}'
    for name, body in {"srun": "true", "findmnt": "true", "scontrol": scontrol, "site": script}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "gpus": "0", "minutes": "1", "site_script": "site"}
    assert subprocess.run(["sh", JOB], env=env, check=False).returncode == status
    assert comment.read_text().rpartition("\n")[2].removeprefix("site ") == last_line
