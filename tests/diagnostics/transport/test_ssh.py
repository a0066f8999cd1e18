import asyncio
import shutil
from pathlib import Path

import pytest

from diagnostics.transport import ssh, ssh_connections
from diagnostics.transport.commands import Barrier, Unreachable
from tests.bot.ledger.servers import eventually
from tests.diagnostics.transport.scripts import call, command
from tests.diagnostics.transport.sshd import free_port, new_key

HELLO = call("echo hello")
NAMING_ITS_SERVER = "ForceCommand SERVER=$PPID /bin/sh -s"  # the sshd process of this connection


async def barrier(transport, host=None):
    with pytest.raises(Unreachable) as caught:
        await transport.run([HELLO], host)
    return caught.value.barrier


async def test_a_reply_cut_off_is_not_whole_and_the_next_call_reconnects(serve):
    server, transport = serve(NAMING_ITS_SERVER)
    first, cut = await transport.run([HELLO, call("seq 1000; sleep 0.1; kill -9 $SERVER; seq 10")])
    assert (cut.status, cut.stdout) == (None, "")
    assert "connection was lost" in cut.why
    assert first.stdout in ("hello\n", "")
    assert (await transport.run([HELLO]))[0].stdout == "hello\n"
    assert server.logins == 2


async def test_an_invalid_byte_spoils_neither_the_reply_nor_the_connection(serve):
    server, transport = serve()
    [odd], [plain] = await asyncio.gather(transport.run([call(r"printf 'a\377b'")]), transport.run([HELLO]))
    assert (odd.stdout, plain.stdout, server.logins) == ("a\ufffdb", "hello\n", 1)


@pytest.mark.parametrize("first", ["true", 'trap "" TERM'])
async def test_a_command_past_its_deadline_is_ended_on_the_host(serve, tmp_path, first):
    _, transport = serve()
    script = f"echo part; sh -c '{first}; echo $$ >{tmp_path}/pid; exec sleep 60'; echo late"
    late, quick = await transport.run([call(script, seconds=1), HELLO])
    assert (late.status, late.stdout, late.why, quick.stdout) == (None, "", "no answer in 1 s", "hello\n")
    process = Path("/proc", (tmp_path / "pid").read_text().strip())
    await eventually(lambda: not process.exists(), seconds=20)


@pytest.mark.parametrize("script", ["yes", 'yes "$mark"'])
async def test_output_past_the_cap_is_dropped(serve, script):
    _, transport = serve()
    [flood] = await transport.run([call(script, max_bytes=5000)])
    assert (flood.status, flood.stdout, flood.why) == (None, "", "more than 5,000 bytes")


async def test_an_account_that_floods_the_channel_is_cut_off(serve):
    _, transport = serve("ForceCommand yes")
    [output] = await transport.run([call("true", max_bytes=10)])
    assert output.status is None
    assert "more than" in output.why


@pytest.mark.parametrize("most_sessions", [10, 2])
async def test_more_calls_than_sessions_all_run_on_one_connection(serve, most_sessions):
    server, transport = serve(f"MaxSessions {most_sessions}", "MaxStartups 1")
    replies = await asyncio.gather(*(transport.run([HELLO]) for _ in range(14)))
    assert [output.stdout for [output] in replies] == ["hello\n"] * 14
    assert server.logins == 1


async def test_a_hang_up_past_max_startups_is_tried_again(serve):
    server, transport = serve("MaxStartups 1")
    _, squatter = await asyncio.open_connection("127.0.0.1", server.port)
    reply = asyncio.create_task(transport.run([HELLO]))
    while "MaxStartups" not in server.log:
        await asyncio.sleep(0.005)
    squatter.close()
    assert (await reply)[0].ok


async def test_noise_from_rc_files_is_left_out(serve):
    _, transport = serve('ForceCommand echo Welcome; echo oops >&2; eval "$SSH_ORIGINAL_COMMAND"; printf bye')
    [output] = await transport.run([HELLO])
    assert (output.stdout, output.stderr) == ("hello\n", "")


async def test_arguments_stay_text_under_tcsh(serve):
    assert shutil.which("tcsh"), "install tcsh"
    _, transport = serve('ForceCommand tcsh -f -c "$SSH_ORIGINAL_COMMAND"')
    text = "a!b 'c' \"d\" $(id) `id` \\ ; 디스크"
    [output] = await transport.run([command('printf %s "$text"', {"text": ".*"})(text=text)])
    assert output.stdout == text


async def test_an_account_without_a_shell_says_so(serve):
    _, transport = serve("ForceCommand echo This account is currently not available.")
    [output] = await transport.run([HELLO])
    assert output.why == "the account ran no command: This account is currently not available."


async def test_nodes_share_the_connection_to_the_jump_host(serve):
    server, transport = serve()
    replies = await asyncio.gather(transport.run([HELLO]), *(transport.run([HELLO], "node1") for _ in range(3)))
    assert [output.source for [output] in replies] == ["test.script", *["test.script on node1"] * 3]
    assert server.logins == 2


@pytest.mark.parametrize("setting", ["none", "/dev/null", "/nonexistent"])
async def test_host_keys_are_checked_whatever_the_config_says(serve, setting):
    server, transport = serve()
    lax = f"UserKnownHostsFile {setting}\nStrictHostKeyChecking no\n"
    server.ssh_config.write_text(lax + server.ssh_config.read_text())
    assert await barrier(transport) == Barrier.HOST_KEY
    assert server.logins == 0


async def test_a_jump_hosts_key_is_checked_too(serve):
    server, transport = serve(ssh="node1")
    server.ssh_config.write_text("Host login\n UserKnownHostsFile none\n" + server.ssh_config.read_text())
    assert await barrier(transport) == Barrier.JUMP_HOST
    assert server.logins == 0


async def test_a_changed_host_key_is_refused_until_the_file_is_mended(serve, tmp_path):
    server, transport = serve()
    right = server.known_hosts.read_text()
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {new_key(tmp_path / 'other')}")
    assert await barrier(transport) == Barrier.HOST_KEY
    server.known_hosts.write_text(f"a line that is no entry\n@what ever is this\nshort\n{right}")
    assert (await transport.run([HELLO]))[0].ok


async def test_a_refused_key_is_told_apart_and_keys_are_read_at_each_login(serve, tmp_path):
    server, transport = serve()
    renewed = new_key(tmp_path / "renewed")
    server.authorized_keys.write_text(renewed)
    assert await barrier(transport) == Barrier.KEY_REFUSED
    (tmp_path / "renewed").replace(tmp_path / "key")
    assert (await transport.run([HELLO]))[0].ok


async def test_only_an_action_uses_the_action_key(serve, tmp_path):
    public = new_key(tmp_path / "action")
    server, transport = serve("PermitUserEnvironment yes", action_key=tmp_path / "action")
    server.authorized_keys.write_text(server.authorized_keys.read_text() + f'environment="KEY=action" {public}')
    [read], [change] = [await transport.run([call('echo "$KEY"', changes=changes)]) for changes in (False, True)]
    assert (read.stdout, change.stdout) == ("\n", "action\n")


async def test_the_next_login_host_is_tried(serve):
    _, transport = serve(ssh=[f"127.0.0.1:{free_port()}", "login"])
    assert (await transport.run([HELLO]))[0].ok


async def test_a_closed_port_is_not_a_dead_host(serve):
    _, transport = serve(ssh=f"127.0.0.1:{free_port()}")
    assert await barrier(transport) == Barrier.PORT_CLOSED


async def test_a_jump_host_that_will_not_forward_is_not_a_dead_node(serve):
    _, transport = serve("AllowTcpForwarding no")
    assert await barrier(transport, "node1") == Barrier.JUMP_HOST


async def test_a_silent_host_is_given_up_on(serve, monkeypatch):
    monkeypatch.setattr(ssh_connections, "CONNECT_SECONDS", 0.2)
    writers = []
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1") as silent:
        _, transport = serve(ssh=f"127.0.0.1:{silent.sockets[0].getsockname()[1]}")
        assert await barrier(transport) == Barrier.NO_ANSWER
        for writer in writers:
            writer.close()


async def test_a_kept_connection_that_died_silently_is_replaced(serve, monkeypatch):
    server, transport = serve(NAMING_ITS_SERVER)
    [frozen] = await transport.run([call("echo $SERVER")])
    await (await asyncio.create_subprocess_exec("kill", "-STOP", frozen.stdout.strip())).wait()
    monkeypatch.setattr(ssh, "_OPEN_SECONDS", 1)
    try:
        assert (await transport.run([HELLO]))[0].ok
    finally:
        await (await asyncio.create_subprocess_exec("kill", "-CONT", frozen.stdout.strip())).wait()
    assert server.logins == 2


async def test_idle_connections_are_closed(serve, monkeypatch):
    monkeypatch.setattr(ssh_connections, "IDLE_SECONDS", 0.1)
    server, transport = serve()
    await transport.run([HELLO])

    async def hung_up():
        return "isconnect" in server.log

    await eventually(hung_up)
    assert (await transport.run([HELLO]))[0].ok


async def test_nodes_are_left_alone_when_the_site_says_so(serve):
    server, transport = serve(probe_nodes=False)
    assert await barrier(transport, "node1") == Barrier.NO_ACCESS
    assert server.logins == 0


async def test_only_so_many_idle_nodes_stay_connected(serve, monkeypatch):
    monkeypatch.setattr(ssh_connections, "MOST_IDLE", 3)
    server, transport = serve()
    for node in ("node1", "node2", "node3", "node3", "node2"):
        await transport.run([HELLO], node)
    assert server.logins == 4
    await transport.run([HELLO], "node1")
    assert server.logins == 5


def in_group_since_login(folder):
    """As with real groups, a connection keeps what was true when it logged in."""
    return call(f"""[ -e {folder}/of.$SERVER ] || cat {folder}/groups >{folder}/of.$SERVER
    grep journal {folder}/of.$SERVER || {{ echo permission denied >&2; exit 1; }}""")


async def test_a_denied_read_is_tried_on_a_new_login_while_other_work_goes_on(serve, tmp_path, monkeypatch):
    server, transport = serve(NAMING_ITS_SERVER)
    (tmp_path / "groups").write_text("users")
    read = in_group_since_login(tmp_path)
    assert ((await transport.run([read]))[0].why, server.logins) == ("permission denied", 1)
    (tmp_path / "groups").write_text("journal")
    monkeypatch.setattr(ssh, "RENEW_SECONDS", 0)
    slow = asyncio.create_task(transport.run([call(f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo done")]))
    outputs = await transport.run([HELLO, read])
    (tmp_path / "go").touch()
    assert [output.stdout for output in (*outputs, *await slow)] == ["hello\n", "journal\n", "done\n"]


async def test_a_denied_action_is_never_sent_again(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(ssh, "RENEW_SECONDS", 0)
    _, transport = serve()
    await transport.run([call(f"echo sent >>{tmp_path}/sent; echo Permission denied >&2; exit 1", changes=True)])
    assert (tmp_path / "sent").read_text() == "sent\n"


@pytest.mark.parametrize(
    ("here", "on_login", "trusted"),
    [
        ("", "{right}", True),
        ("", "", False),
        ("", "{wrong}", False),
        ("{wrong}", "{right}", False),
        ("@revoked {right}", "{right}", False),
    ],
)
async def test_a_node_unknown_here_is_trusted_as_the_login_host_trusts_it(serve, tmp_path, here, on_login, trusted):
    server, transport = serve()
    keys = {"right": f"node1 {server.host_key}", "wrong": f"node1 {new_key(tmp_path / 'other')}"}
    server.ssh_config.write_text("Host node1\n HostKeyAlias node1\n" + server.ssh_config.read_text())
    server.known_hosts.write_text(server.known_hosts.read_text() + here.format(**keys))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(on_login.format(**keys))
    if trusted:
        assert (await transport.run([HELLO], "node1"))[0].ok
    else:
        assert await barrier(transport, "node1") == Barrier.HOST_KEY
