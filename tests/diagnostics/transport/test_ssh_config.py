"""Configs as people write them, read by the real `ssh` and used against a real sshd."""

import getpass
import os
import pwd
import subprocess

import pytest

from diagnostics.errors import BadInput
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.commands import Barrier, Unreachable
from diagnostics.transport.ssh_config import SshConfig
from tests.diagnostics.transport.scripts import call
from tests.diagnostics.transport.sshd import new_key

HELLO = call("echo hello")
ME = getpass.getuser()


def config_of(folder, text):
    (folder / "config").write_text(text)
    return SshConfig(folder / "config")


async def test_whatever_openssh_accepts_logs_in(serve, tmp_path, monkeypatch):
    server, transport = serve()
    monkeypatch.setenv("KEPT_IN", str(tmp_path))
    server.known_hosts.rename(tmp_path / "known hosts")
    (tmp_path / "key").rename(tmp_path / f"{ME}@login")
    text = f"""# caf\xe9\r
Host old # was login
  Port 1
Host login  # the real one
  HostName=127.0.0.1
  ConnectTimeout 10s
  ServerAliveInterval 1m
  CertificateFile {tmp_path}/missing-cert.pub
  IdentityFile {tmp_path}/authorized_keys
  IdentityFile ~no-such-user/key
  IdentityFile ${{KEPT_IN}}/%r@%n # mine
  IdentityAgent none
  UserKnownHostsFile /nonexistent "${{KEPT_IN}}/known hosts"
Match final host 127.0.0.1
  Port {server.port}
"""
    server.ssh_config.write_bytes(text.encode("latin-1"))
    assert (await transport.run([HELLO]))[0].ok


async def test_a_public_key_picks_its_private_one_from_the_agent(serve, tmp_path):
    server, transport = serve()
    socket = tmp_path / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", tmp_path / "key"], env=os.environ | {"SSH_AUTH_SOCK": socket}, check=True)
            (tmp_path / "key").unlink()
            lines = f"IdentityAgent {socket}\nIdentitiesOnly yes\n{server.ssh_config.read_text()}"
            server.ssh_config.write_text(lines)
            with pytest.raises(Unreachable) as caught:
                await transport.run([HELLO])
            assert caught.value.barrier == Barrier.KEY_REFUSED
            (tmp_path / "mine.pub").write_text(server.authorized_keys.read_text())
            server.ssh_config.write_text(f"IdentityFile {tmp_path}/mine.pub\n{lines}")
            assert (await transport.run([HELLO]))[0].ok
        finally:
            agent.terminate()


async def test_certificates_work_both_ways_and_known_hosts_may_be_hashed(serve, tmp_path):
    server, transport = serve(f"TrustedUserCAKeys {tmp_path}/ca.pub")
    (tmp_path / "ca.pub").write_text(authority := new_key(tmp_path / "ca"))
    (tmp_path / "mine.pub").write_text(server.authorized_keys.read_text())
    (tmp_path / "host_key.pub").write_text(server.host_key)
    for words in (["-n", ME, "mine.pub"], ["-h", "-n", "signed-name", "host_key.pub"]):
        subprocess.run(["ssh-keygen", "-q", "-s", "ca", "-I", "test", *words], cwd=tmp_path, check=True)
    subprocess.run(["ssh-keygen", "-H", "-f", server.known_hosts], capture_output=True, check=True)
    server.known_hosts.write_text(f"{server.known_hosts.read_text()}@cert-authority signed-* {authority}")
    server.authorized_keys.write_text("")
    server.restart_with(f"HostCertificate {tmp_path}/host_key-cert.pub")
    lines = f"CertificateFile {tmp_path}/mine-cert.pub\nHost node1\n HostKeyAlias signed-name\n"
    server.ssh_config.write_text(lines + server.ssh_config.read_text())
    assert (await transport.run([HELLO], "node1"))[0].ok


async def test_a_proxy_command_is_run_by_a_shell_with_its_tokens(serve):
    server, transport = serve()
    proxy = "Host login\n ProxyCommand socat - TCP:%h:$((%p + 0))\n"
    server.ssh_config.write_text(proxy + server.ssh_config.read_text())
    assert (await transport.run([HELLO]))[0].ok


async def test_the_config_in_home_is_used_though_the_account_has_another_home(serve, tmp_path, monkeypatch):
    server, _ = serve()
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text(f"Host login\n HostName 127.0.0.1\n Port {server.port}\n")
    server.known_hosts.rename(tmp_path / ".ssh/known_hosts")
    (tmp_path / "key").rename(tmp_path / ".ssh/id_ed25519")
    transport = SlurmSite(ssh="login").transport()
    assert (await transport.run([HELLO]))[0].ok
    await transport.close()


def test_the_home_token_is_the_accounts_home(tmp_path):
    route = config_of(tmp_path, "UserKnownHostsFile %d/known\nIdentityFile %d/key\n").route("login")
    home = pwd.getpwuid(os.getuid()).pw_dir
    assert (route.known_hosts[0], route.identity.keys) == (f"{home}/known", (f"{home}/key",))


def test_a_node_is_reached_through_the_login_host_unless_it_has_its_own_way(tmp_path):
    config = config_of(
        tmp_path,
        "Host direct\n HostName 127.0.0.2\nHost far\n ProxyJump a@one:2200,two\n User bob\n"
        "Host login\n IdentityFile /keys/login\nHost ipa\n ProxyCommand /usr/bin/sss_ssh_knownhostsproxy -p %p %h\n",
    )
    login = config.route("oncall@login")
    for name in ("plain", "Upper", "ipa"):
        node = config.node_route(name, login)
        assert (node.via, node.proxy_command, node.user, node.identity) == (login, None, "oncall", login.identity)
    assert config.node_route("direct", login).via is None
    far = config.node_route("far", login)
    first = far.via.via
    assert (far.user, far.via.host, first.host, first.user, first.port) == ("bob", "two", "one", "a", 2200)


def test_a_node_keeps_a_user_that_is_also_the_local_one(tmp_path):
    config = config_of(tmp_path, f"Host gpu*\n User {ME}\n")
    login = config.route("oncall@login")
    assert [config.node_route(node, login).user for node in ("gpu1", "cpu1")] == [ME, "oncall"]


def test_a_jump_host_is_looked_up_once_for_all_nodes_until_a_route_fails(tmp_path):
    config = config_of(tmp_path, "Host node*\n ProxyJump gate\n")
    first = config.route("node1").via
    assert config.route("node2").via is first
    config.forget("node2")
    assert config.route("node2").via is not first


def test_ssh_runs_once_for_a_host_until_its_route_fails_or_the_config_changes(tmp_path):
    config = config_of(tmp_path, f'User oncall\nMatch exec "echo %n >>{tmp_path}/asked"\n')
    for _ in range(3):
        config.node_route("node1", login := config.route("login"))
    config.forget("node1", login)
    config.node_route("node1", login)
    assert (tmp_path / "asked").read_text().split() == ["login", "node1", "node1"]
    (tmp_path / "config").write_text("Port 2200")
    assert config.node_route("node1", login).port == 2200


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("Host login\n ProxyJump hop\nHost hop\n ProxyJump login\n", "circle"),
        ("Port many\n", "cannot be used .*config line 1: Bad port"),
        ("Port 99999\n", "Bad port"),
        ("\nHostNmae login\n", "line 2: Bad configuration option: hostnmae"),
    ],
)
def test_a_bad_config_is_named_with_its_line(tmp_path, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        config_of(tmp_path, text).route("login")


def test_a_missing_config_or_program_is_named(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="No such file"):
        SshConfig(tmp_path / "missing").route("login")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="install openssh-client"):
        config_of(tmp_path, "").route("login")


@pytest.mark.parametrize("destination", ["-oX", "login:0", "login:", "kim:hunter2@login", "kim:hunter2@login:ssh"])
def test_a_destination_that_is_no_host_is_refused_without_its_password(tmp_path, destination):
    with pytest.raises(BadInput, match=r"write it as \[user@]host") as caught:
        config_of(tmp_path, "").route(destination)
    assert "hunter2" not in str(caught.value)
