"""The Python face of `clusterctl`."""

import os
import secrets
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from diagnostics.slurm.actions import ACTIONS
from diagnostics.transport import gate

VERSIONS = ("22.05", "24.11", "26.05")
CLUSTERCTL = Path(__file__).with_name("clusterctl")
POLL_SECONDS = 0.5


class ClusterError(Exception):
    """The cluster did not boot, or a command on it failed."""


class Cluster:
    """The hosts `ctl`, `node01`, `node02`, ... with the users root, oncall, alice and bob.

    A cluster lasts until `down()`, or until the process that booted it ends, however it ends.
    """

    gated = False  # whether `up` installs the gate, with every action but no reads as root

    def __init__(self, version: str = VERSIONS[0], name: str | None = None, nodes: int = 4) -> None:
        self.version = version
        self.name = name or f"{version}-{secrets.token_hex(4)}"
        self.nodes = [f"node{number:02}" for number in range(1, nodes + 1)]
        self.action_key: Path | None = None  # the setting of that name, once a gate is installed
        self._holder: subprocess.Popen[bytes] | None = None

    @classmethod
    def attach(cls, name: str) -> Self:
        """A cluster that is already up."""
        cluster = cls(name=name)
        cluster.version = cluster.run("ctl", r"sinfo -V | grep -o '[0-9]\+\.[0-9]\+'").strip()
        cluster.nodes = cluster.run("ctl", r"grep -o 'node[0-9]\+$' /etc/hosts").split()
        return cluster

    def __enter__(self) -> Self:
        return self.up()

    def __exit__(self, *_: object) -> None:
        self.down()

    def up(self) -> Self:
        """Boot, and return once every node is idle."""
        with tempfile.TemporaryFile() as errors:
            # In its own session, the holder survives a Ctrl-C or kill of this process group, and so can clean up.
            holder = subprocess.Popen(
                [CLUSTERCTL, "_hold"],
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            assert holder.stdout
            if holder.stdout.readline() != b"up\n":
                holder.communicate()
                errors.seek(0)
                raise ClusterError(f"Slurm {self.version} did not boot:\n{_decode(errors.read())}")
        self._holder = holder
        if self.gated:
            self.install_gate(root_reads=False)
        return self

    def down(self) -> None:
        if self._holder:
            self._holder.communicate(b"\n")
            self._holder = None
        self._clusterctl("down")

    @property
    def ssh_config(self) -> Path:
        """For `ssh -F` and asyncssh: every host, as oncall, with host keys checked."""
        return Path(self._clusterctl("ssh-config").strip())

    def run(self, host: str, shell_line: str, user: str = "root", check: bool = True) -> str:
        """Run a line of bash on a host, not through SSH, and return its stdout as it is."""
        return self._clusterctl("exec", f"{user}@{host}", shell_line, check=check)

    def write(self, host: str, path: str, text: str) -> None:
        """Write a file as root. One that exists keeps its owner and mode."""
        self._clusterctl("exec", host, f"cat >{shlex.quote(path)}", stdin=text)

    def wait_for(self, host: str, shell_line: str, seconds: float = 120, user: str = "root") -> str:
        """Repeat a line of bash until it exits 0, and return its stdout."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                return self.run(host, shell_line, user)
            except ClusterError as error:
                if time.monotonic() > deadline:
                    raise ClusterError(f"still failing after {seconds} s: {error}") from None
            time.sleep(POLL_SECONDS)

    def sbatch(self, options: str | Sequence[str] = "", user: str = "alice", script: str = "sleep 600") -> str:
        """Submit a job and return its id. Options are shell text, or a list of words."""
        if not isinstance(options, str):
            options = shlex.join(options)
        line = f"sbatch --parsable -o /dev/null --wrap {shlex.quote(script)} {options}"
        return self.run("ctl", line, user).strip()

    def node_state(self, node: str) -> str:
        """The state as `sinfo` abbreviates it: `idle`, `drain`, `down*`, `inval`, ..."""
        states = self.run("ctl", f"sinfo -hN -o %t -n {shlex.quote(node)}").split()
        if not states:
            raise ClusterError(f"Slurm knows no node {node!r}")
        return states[0]

    def faults(self) -> list[str]:
        return self._clusterctl("faults").split()

    def break_(self, fault: str, node: str) -> None:
        """Cause a fault. Slurm may take most of a minute to notice."""
        self._clusterctl("break", fault, node)

    def mend(self, fault: str, node: str) -> None:
        """Remove a fault's cause. This never sends RESUME."""
        self._clusterctl("mend", fault, node)

    def reboot(self, node: str) -> None:
        self._clusterctl("reboot", node)

    def scale(self, nodes: int, jobs: int) -> None:
        """Add the nodes s00001, ... (no slurmd; a tenth drained, the rest busy) and pending jobs in partition `big`."""
        self._clusterctl("scale", str(nodes), str(jobs))

    def grant_admin(self) -> None:
        """Give oncall AdminLevel=Admin, and wait until the controller knows."""
        self._clusterctl("grant-admin")

    def grant_journal(self) -> None:
        """Let oncall read the journal on every host, from the next SSH connection on."""
        self._clusterctl("grant-journal")

    def install_gate(
        self, actions: Iterable[str] = ACTIONS, root_reads: bool = True, search_path: str = "", job_logs: bool = False
    ) -> None:
        """Put oncall's key behind the gate on every host, from the next SSH connection on, and make an action key."""
        folder = self.ssh_config.parent
        self.action_key = folder / "action_key"
        if not self.action_key.exists():
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self.action_key], check=True)
        made = gate.Gate(
            account="oncall",
            actions=[ACTIONS[name] for name in actions],
            search_path=search_path,
            job_logs=job_logs,
            jump_to=self.nodes,
            read_key=(folder / "key.pub").read_text().strip(),
            action_key=(folder / "action_key.pub").read_text().strip(),
        )
        sudoers = replace(
            made, use_sudo=root_reads, job_logs=False
        ).sudoers()  # without its line, the gate has to fall back
        self.write("ctl", "/home/gate", made.script())  # /home is shared
        self.write("ctl", "/home/sudoers", "".join(f"{line}\n" for line in sudoers))
        self.write("ctl", "/home/oncall/.ssh/authorized_keys", "".join(f"{line}\n" for line in made.authorized_keys()))
        for host in ("ctl", *self.nodes):
            self.run(host, f"install /home/gate {gate.PATH} && install -m 440 /home/sudoers {gate.SUDOERS_PATH}")

    def _environment(self) -> dict[str, str]:
        return os.environ | {
            "SANDBOX_NAME": self.name,
            "SANDBOX_VERSION": self.version,
            "SANDBOX_NODES": str(len(self.nodes)),
        }

    def _clusterctl(self, *words: str, check: bool = True, stdin: str = "") -> str:
        done = subprocess.run([CLUSTERCTL, *words], env=self._environment(), input=stdin.encode(), capture_output=True)
        if check and done.returncode:
            output = _decode(done.stdout + done.stderr).strip()
            raise ClusterError(f"`{' '.join(words)}` exited {done.returncode}: {output}")
        return _decode(done.stdout)


def _decode(output: bytes) -> str:
    # Slurm cuts text in the middle of a character.
    return output.decode(errors="replace")
