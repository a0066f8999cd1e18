"""A real OpenSSH server on loopback, run as whoever runs the tests."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import asyncssh


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def new_key(path):
    """Writes a key pair, and returns the public line."""
    key = asyncssh.generate_private_key("ssh-ed25519")
    path.touch(0o600)
    key.write_private_key(path)
    return key.export_public_key().decode()


class Sshd:
    """Known to `ssh_config` as `login`, and as `node1` to `node9` behind it. Options are lines of sshd_config."""

    def __init__(self, folder, *options):
        self.folder, self.port = Path(folder), free_port()
        self.ssh_config, self.known_hosts = self.folder / "ssh_config", self.folder / "known_hosts"
        self.authorized_keys = self.folder / "authorized_keys"
        self.authorized_keys.write_text(new_key(self.folder / "key"))
        self.host_key = new_key(self.folder / "host_key")
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {self.host_key}")
        self.ssh_config.write_text(
            f"Host node?\n ProxyJump login\nHost login node?\n HostName 127.0.0.1\n Port {self.port}\n"
            f"Host *\n User {getpass.getuser()}\n IdentityFile {self.folder}/key\n IdentityAgent none\n"
            f" UserKnownHostsFile {self.known_hosts}\n"
        )
        defaults = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder}/host_key",
            f"AuthorizedKeysFile {self.authorized_keys}",
            f"SetEnv HOME={self.folder}",  # so that the account's own rc files stay out of it
            "StrictModes no",
            "PidFile none",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
        ]
        (self.folder / "sshd_config").write_text("\n".join([*options, *defaults, ""]))

    def __enter__(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        program = shutil.which("sshd") or "/usr/sbin/sshd"
        self.process = subprocess.Popen([program, "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"])
        while "listening" not in self.log:
            assert self.process.poll() is None, self.log
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def restart_with(self, option):
        self.__exit__()
        (self.folder / "log").unlink()
        with (self.folder / "sshd_config").open("a") as file:
            print(option, file=file)
        self.__enter__()

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    @property
    def logins(self):
        return self.log.count("Accepted publickey")
