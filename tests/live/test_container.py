"""The image, built by podman and run as the Compose file runs it. Needs root, and a package index."""

import asyncio
import json
import shlex
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from deploy.sandbox.bot import Bot
from deploy.sandbox.cluster import Cluster
from deploy.sandbox.slack import LocalSlack

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
BASE = "docker.io/library/python:3.13-slim-trixie"
LIMITS = "--ulimit nofile=1024 --ulimit nproc=1024"  # podman's own are more than some hosts allow
CONFINED = "--read-only --read-only-tmpfs=false --tmpfs /tmp --cap-drop ALL --security-opt no-new-privileges"


def run(line):
    done = subprocess.run(["bash", "-o", "pipefail", "-ec", line], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    """One version of Slurm is enough."""
    with Cluster() as booted:
        yield booted


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    """With a store of its own. No registry is asked: the base is Debian's Python 3.13, under the official name."""
    store = tmp_path_factory.mktemp("podman")
    options = "--runtime runc --storage-driver overlay --storage-opt overlay.skip_mount_home=true"
    podman = f"podman {options} --root {store}/root --runroot /run/{store.parent.name}-{store.name}"
    certificates = ssl.get_default_verify_paths().cafile  # those by which this machine trusts its package index
    run(f"""
        mmdebstrap --variant=apt --aptopt='Acquire::Check-Valid-Until "false"' \
          --include=python3-venv,python-is-python3,ca-certificates \
          --customize-hook='upload {certificates} /etc/ssl/index.pem' trixie - |
          {podman} import --change ENV=PIP_CERT=/etc/ssl/index.pem --change ENV=PATH=/usr/sbin:/usr/bin - {BASE}
        cd {ROOT}
        {podman} build --pull=never --network host --format docker -f deploy/container/Containerfile -t drainbot .
    """)
    yield podman
    run(f"{podman} rm --all --force; {podman} rmi --all --force")


@pytest.fixture
def config(cluster, tmp_path):
    """The folder that the container sees as /etc/drainbot. The cluster's sshd is forwarded to a loopback port."""
    folder, sandbox, port = tmp_path / "config", cluster.ssh_config.parent, free_port()
    folder.mkdir()
    for name in ("key", "known_hosts"):
        shutil.copy(sandbox / name, folder)
    (folder / "ssh_config").write_text(
        f"Host ctl\n HostName 127.0.0.1\n Port {port}\n HostKeyAlias ctl\nHost node*\n ProxyJump ctl\n"
        "Host *\n User oncall\n IdentityFile /etc/drainbot/key\n UserKnownHostsFile /etc/drainbot/known_hosts\n"
    )
    (folder / "drainbot.toml").write_text('[clusters.lab]\nssh = "ctl"\nssh_config = "/etc/drainbot/ssh_config"')
    run(f"chown -R 10001 {folder}")
    with subprocess.Popen(["socat", f"TCP-LISTEN:{port},bind=127.0.0.1,fork", f"UNIX:{sandbox}/ssh.sock"]) as forward:
        yield folder
        forward.terminate()


@pytest.fixture(params=["private Redis", "REDIS_URL"])
def ledger(request, tmp_path):
    if request.param == "private Redis":
        yield {}
        return
    port = free_port()
    options = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --requirepass sesame"
    with subprocess.Popen(["redis-server", *options.split()], cwd=tmp_path, stdout=subprocess.DEVNULL) as redis:
        yield {"REDIS_URL": f"redis://:sesame@127.0.0.1:{port}/0"}
        redis.terminate()


async def test_it_answers_and_keeps_its_ledger_over_a_restart(podman, cluster, config, ledger, tmp_path):
    cluster.run("ctl", "scontrol update NodeName=node02 State=DRAIN Reason='PSU swap, OPS-42'")
    async with LocalSlack(ack_seconds=30) as slack:
        env = {**slack.env, **ledger, "DRAINBOT_HTTP__LISTEN": f"127.0.0.1:{free_port()}"}
        variables = " ".join(f"--env {shlex.quote(f'{name}={value}')}" for name, value in env.items())
        volumes = f"--volume {config}:/etc/drainbot:ro --volume {config.parent.name}:/var/lib/drainbot"
        container = f"{podman} run --rm --init --network host {LIMITS} {CONFINED} {volumes} {variables} drainbot"
        program = tmp_path / "serve"
        program.write_text(f"#!/bin/sh\nexec {container}\n")
        program.chmod(0o755)

        async with Bot(program, slack.env, program) as bot:
            await slack.alice.command("/drainbot pin node02 waiting for the part")
            await slack.message("waiting for the part", within=60)
            assert await bot.stop() == 0
        slack.workspace.messages.clear()
        async with Bot(program, slack.env, program):
            await slack.alice.command("/why-node node02")
            assert "PSU swap, OPS-42" in (await slack.message("waiting for the part", within=90)).text

        report = json.loads(await asyncio.to_thread(run, f"{container} why-node node01 --json"))
        assert report["passed"] == ["node01"]
        await asyncio.to_thread(run, f"{container} audit --verify")
