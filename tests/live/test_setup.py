"""docs/setup.md, followed on a real cluster: each piece of advice must work as it is printed."""

import re
from pathlib import Path

import pytest

from bot.settings import Settings
from diagnostics.slurm.site import SlurmSite
from diagnostics.transport import ssh
from diagnostics.transport.commands import Barrier, Unreachable
from handlers.check import check_site
from tests.diagnostics.transport.scripts import call

MANUAL = (Path(__file__).parents[2] / "docs/setup.md").read_text()


async def failed_checks(site):
    [checks, _] = (await check_site(Settings(approvals={"approvers": "U0KIM"}), {"lab": site})).values()
    return {check.name: check for check in checks if not check.passed}


async def test_one_command_on_the_login_host_makes_every_node_trusted(cluster, tmp_path):
    (tmp_path / "known_hosts").write_text((cluster.ssh_config.parent / "known_hosts").read_text().replace("*", "ctl"))
    (tmp_path / "config").write_text(f"UserKnownHostsFile {tmp_path}/known_hosts\n{cluster.ssh_config.read_text()}")
    site = SlurmSite(ssh="ctl", ssh_config=tmp_path / "config")
    before, after = site.transport(), site.transport()
    try:
        with pytest.raises(Unreachable) as caught:
            await before.run([call("hostname")], "node02")
        assert caught.value.barrier is Barrier.HOST_KEY
        cluster.run("ctl", re.search(r"^sinfo .*ssh-keyscan.*", MANUAL, re.MULTILINE)[0], user="oncall")
        assert [(await after.run([call("hostname")], node))[0].stdout.strip() for node in cluster.nodes] == [
            *cluster.nodes
        ]
    finally:
        await before.close()
        await after.close()


async def test_after_the_advised_usermod_a_connected_bot_reads_the_logs(cluster, monkeypatch):
    monkeypatch.setattr(ssh, "RENEW_SECONDS", 0)
    site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config)
    transport = site.transport()
    try:
        before = {check.name: check for check in await site.system(transport).check()}
        assert not before["Node logs"].passed
        for host in ("ctl", *cluster.nodes):
            cluster.run(host, re.search(r"usermod -aG \S+ \w+", before["Node logs"].fix)[0])
        assert [check.name for check in await site.system(transport).check() if not check.passed] == []
    finally:
        await transport.close()


@pytest.mark.parametrize("known_to_accounting", [True, pytest.param(False, marks=pytest.mark.long)])
async def test_following_all_advice_on_the_admin_level_leaves_nothing_to_fix(cluster, known_to_accounting):
    cluster.grant_journal()
    cluster.run("ctl", "echo PrivateData=jobs,events | tee -a /etc/slurm/slurmdbd.conf >>/etc/slurm/slurm.conf")
    cluster.run("ctl", "systemctl restart slurmdbd slurmctld")
    cluster.wait_for("ctl", "sinfo -h -t idle -o %t | grep -x idle && sacctmgr -n show cluster")
    undo = "modify user oncall set AdminLevel=None" if known_to_accounting else "delete user oncall"
    cluster.run("ctl", f"sacctmgr -i {undo}")
    site = SlurmSite(ssh="ctl", ssh_config=cluster.ssh_config, actions=["resume", "release"])
    failed = await failed_checks(site)
    assert "AdminLevel=Operator" not in repr(failed)
    [advice] = {check.fix for check in failed.values() if check.fix.startswith("sacctmgr")}
    cluster.run("ctl", advice.replace("sacctmgr", "sacctmgr -i"))
    assert await failed_checks(site) == {}
