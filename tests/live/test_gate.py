"""The gate, installed on every host as its own instructions say, for an account that is a Slurm administrator."""

import asyncio
import subprocess

import asyncssh
import pytest

from diagnostics.actions import Target
from diagnostics.slurm.actions import ACTIONS
from diagnostics.slurm.node.checks.munged import MUNGE_FILES
from diagnostics.slurm.node.readings.logs import LOG
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport.gate import SUDOERS_PATH
from diagnostics.transport.script import REFUSED

ENABLED = ("resume", "restart-munged")


@pytest.fixture(scope="module")
def gated(cluster):
    cluster.grant_admin()
    cluster.install_gate(ENABLED)
    for host in ("ctl", "node02"):
        cluster.run(host, "usermod -s /bin/tcsh oncall")
    cluster.run("ctl", "echo 'echo Welcome!' >~oncall/.tcshrc")
    return cluster


@pytest.fixture
def site(gated):
    return SlurmSite(ssh="ctl", ssh_config=gated.ssh_config, action_key=gated.action_key, actions=list(ACTIONS))


@pytest.fixture
async def transport(site):
    opened = site.transport()
    yield opened
    await opened.close()


async def done(action, transport, text):
    [target] = await action.precheck(transport, text)
    assert (await action.send(transport, target, "OPS-42")).ok
    async with asyncio.timeout(120):
        while (await action.verify(transport, [target]))[target.name].result != "done":
            await asyncio.sleep(0.5)


async def test_a_fault_is_found_in_roots_log_and_mended(gated, site, transport):
    gated.break_("munge-log-owner", "node02")
    gated.run("ctl", "scontrol update NodeName=node02 State=DOWN Reason='Not responding'")
    report = await site.system(transport).why_node("node02")
    assert "Logfile is insecure" in str(report.findings[0].evidence)
    assert not [unread for unread in report.unread if "gate" in unread.why]

    gated.run("node02", "chown munge: /var/log/munge/munged.log")
    await done(ACTIONS["restart-munged"], transport, "node02")
    await done(ACTIONS["resume"], transport, "node02")
    assert gated.node_state("node02") == "idle"


async def test_without_sudo_a_probe_reads_what_the_account_can(gated, transport):
    assert (await transport.run([LOG(unit="slurmd")], "node03"))[0].ok
    gated.run("node03", f"rm {SUDOERS_PATH}")
    log, files = await transport.run([LOG(unit="slurmd"), MUNGE_FILES()], "node03")
    assert "permission denied" in log.why
    assert "/etc/munge munge" in files.stdout
    assert "munge.key" not in files.stdout


async def test_check_says_which_actions_the_gate_allows(site, transport):
    checks = await site.check_actions(transport)
    assert [check.name for check in checks if check.passed] == [f"Action {name}" for name in ENABLED]
    assert all("generate the gate again" in check.text for check in checks if not check.passed)


async def test_each_key_keeps_to_its_part(gated, site, transport):
    gated.run("ctl", "scontrol update NodeName=node04 State=DRAIN Reason=fan")
    node04 = Target(name="node04", state="drained")
    reader = site.model_copy(update={"action_key": None}).transport()
    refused = await ACTIONS["resume"].send(reader, node04, "")
    await reader.close()
    assert (refused.status, "set action_key" in refused.why) == (REFUSED, True)
    assert (await ACTIONS["drain"].send(transport, node04, "other")).status == REFUSED
    assert "named ALL" in (await ACTIONS["resume"].send(transport, Target(name="ALL", state=""), "")).why
    assert gated.run("ctl", "sinfo -hn node04 -p batch -o '%t %E'") == "drain fan\n"

    shell = subprocess.run(["ssh", "-F", gated.ssh_config, "node04", "id"], capture_output=True, text=True)
    assert (shell.returncode, "uid=" in shell.stdout) == (REFUSED, False)


async def test_the_read_key_jumps_only_to_the_nodes_ssh_port(gated):
    async with asyncssh.connect("ctl", config=[gated.ssh_config], agent_path=None) as login:
        reader, _ = await login.open_connection("node01", 22)
        assert (await reader.readline()).startswith(b"SSH-2.0")
        for host, port in (("node01", 6818), ("ctl", 6817), ("ctl", 22)):
            with pytest.raises(asyncssh.ChannelOpenError):
                await login.open_connection(host, port)
        with pytest.raises(asyncssh.ChannelOpenError):  # which would be the administrator's MUNGE credentials
            await login.open_unix_connection("/run/munge/munge.socket.2")
        with pytest.raises(asyncssh.ChannelListenError):
            await login.start_server(lambda *_: None, "localhost", 7000)
    options = {"config": [gated.ssh_config], "agent_path": None, "client_keys": [gated.action_key]}
    async with asyncssh.connect("ctl", **options) as login:
        with pytest.raises(asyncssh.ChannelOpenError):
            await login.open_connection("node01", 22)
